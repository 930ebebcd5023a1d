// simd/attention.h: causal attention on integer codes, written once for every instruction set and both code widths.
//
// Scores are exact dot products of codes. Their distances from the row's maximum give the exponentials. Each value's
// shift is folded into its exponential, which is rounded once to a weight; the weighted sum is exact, and is divided
// last. Nothing depends on the order of a sum.
#pragma once

#include "simd/elementwise.h"
#include "simd/kv_head.h"

namespace nf::simd {

// A query or key has a Euclidean length below 2^kLengthBits, so that a dot product fits a Sum.
template <class Isa>
struct Codes16 {
  using Code = int16_t;
  using Sum = int32_t;
  using V = typename Isa::I32;
  static constexpr CacheCodes kCodes = CacheCodes::k16Bit;
  static constexpr int kLengthBits = 15;
  static constexpr int kValueBits = 11;  // with weights below 2^15, the sum over KvHead::kPadding positions fits

  NF_INLINE static V cells(const Code* at) { return load<V>(at); }
  NF_INLINE static V cell(const Code* at) { return broadcast<V>(load<int32_t>(at)); }
  NF_INLINE static V multiply_add(V sum, V a, V b) { return Isa::dot_words(sum, a, b); }
  NF_INLINE static auto exponential() {
    return [cubic = kCoarseExp2](V distance) { return coarse_exp2_negative(cubic, distance); };
  }
  NF_INLINE static int weight_shift(uint64_t weights_or, int64_t /*total*/) {
    return max(bit_width(weights_or) - 15, 0);
  }
  // Adds up the lanes, which are not negative, in pairs.
  NF_INLINE static typename Isa::U64 widen_sum(V x) {
    if constexpr (kIsVector<V>) {
      return (as<typename Isa::U64>(x) & UINT32_MAX) + (as<typename Isa::U64>(x) >> 32);
    } else {
      return as<uint32_t>(x);
    }
  }
  NF_INLINE static V limit_weight(V weight) { return min(weight, broadcast<V>(INT16_MAX)); }
  NF_INLINE static void add_to(int64_t* totals, V sum) {
    using I64 = typename Isa::I64;
    int32_t lanes[kLanes<V>];
    store(lanes, sum);
    NF_UNROLL
    for (uint32_t i = 0; i < kLanes<V>; i += kLanes<I64>) {
      I64 wide;
      Isa::widen(lanes + i, wide);
      store(totals + i, load<I64>(totals + i) + wide);
    }
  }
};

template <class Isa>
struct Codes32 {
  using Code = int32_t;
  using Sum = int64_t;
  using V = typename Isa::I64;
  static constexpr CacheCodes kCodes = CacheCodes::k32Bit;
  static constexpr int kLengthBits = 31;
  static constexpr int kValueBits = 29;  // with weights that add up to about 2^32 at most, the whole sum fits

  NF_INLINE static V cells(const Code* at) {
    V wide;
    Isa::widen(at, wide);
    return wide;
  }
  NF_INLINE static V cell(const Code* at) { return Isa::broadcast_low(*at); }
  NF_INLINE static V multiply_add(V sum, V a, V b) {
    sum = as<V>(as<typename Isa::U64>(sum) + as<typename Isa::U64>(Isa::multiply32(a, b)));
    Isa::pin(sum);
    return sum;
  }
  NF_INLINE static auto exponential() {
    return [](V distance) { return exp2_negative<Isa>(distance); };
  }
  NF_INLINE static int weight_shift(uint64_t /*weights_or*/, int64_t total) {
    return max(bit_width(static_cast<uint64_t>(total)) - 32, 0);
  }
  NF_INLINE static typename Isa::U64 widen_sum(V x) { return as<typename Isa::U64>(x); }
  NF_INLINE static V limit_weight(V weight) { return weight; }
  NF_INLINE static void add_to(int64_t* totals, V sum) { store(totals, load<V>(totals) + sum); }
};

template <class Isa, class Codes>
class Attend {
 public:
  static void store_position(const KvHead& head, uint32_t position, const int64_t* key, const int64_t* value) {
    constexpr uint32_t kKeyStride = KvHead::kTile * kCell;
    const int key_shift = length_shift(key, head.key_size);
    head.key_shifts[position] = static_cast<uint8_t>(key_shift);
    Code* keys = static_cast<Code*>(head.keys) + head.key_at<Code>(position, 0);
    encode(key, head.key_size, key_shift,
           [keys](uint32_t i) -> Code& { return keys[i / kCell * kKeyStride + i % kCell]; });

    const int value_shift = max(bit_width(Loops::magnitudes(value, head.value_size)) - Codes::kValueBits, 0);
    head.value_shifts[position] = static_cast<uint8_t>(value_shift);
    Code* values = static_cast<Code*>(head.values) + head.value_at<Code>(position, 0);
    encode(value, head.value_size, value_shift, [values](uint32_t i) -> Code& { return values[i * kCell]; });
  }

  static void attend(const Attention& attention) { Attend(attention).run(); }

 private:
  using Code = typename Codes::Code;
  using Sum = typename Codes::Sum;
  using V = Of<Isa, Sum>;
  using Loops = Elementwise<Isa>;
  static constexpr uint32_t kCell = 4 / sizeof(Code);
  static constexpr uint32_t kStep = kLanes<V>;
  static constexpr uint32_t kDepth = 2;                   // vectors in a tile, for each query
  static constexpr uint32_t kRun = kIsVector<V> ? 4 : 1;  // queries in a tile
  static constexpr uint32_t kChunk = KvHead::kPadding;
  static constexpr uint32_t kMostQueries = Attention::kMostQueries;

  explicit Attend(const Attention& attention) : attention_(attention), head_(*attention.head) {
    for (uint32_t q = 0; q < attention.count; ++q) {
      begin_ = min(begin_, attention.queries[q].begin / kChunk * kChunk);
      end_ = max(end_, attention.queries[q].end);
    }
    span_ = (round_up(end_ - begin_, kChunk) + kChunk) | kChunk;  // an odd number of chunks, to spread over the cache
    size_ = round_up(max(head_.key_size, head_.value_size), kChunk);
    totals_ = static_cast<int64_t*>(attention.scratch);
    scores_ = reinterpret_cast<Sum*>(totals_ + attention.count * size_);
    weights_ = reinterpret_cast<Code*>(scores_ + attention.count * span_);
    codes_ = weights_ + attention.count * span_;
  }

  void run() {
    const uint32_t count = attention_.count;
    int exponents[kMostQueries];
    Dyadic factors[kMostQueries] = {};
    for (uint32_t q = 0; q < count; ++q) exponents[q] = encode_query(q);
    for (uint32_t position = begin_; position < end_; position += kChunk) {
      for_runs<kRun>(count, [&]<class Count>(Count, uint32_t q) { score<Count::kValue>(q, position); });
    }
    for (uint32_t q = 0; q < count; ++q) factors[q] = weigh(q, exponents[q]);
    fill(totals_, count * size_, int64_t{0});
    for (uint32_t position = begin_; position < end_; position += kChunk) {
      prefetch(address_of(head_.values, head_.value_at<Code>(position + kChunk, 0)),
               kChunk * head_.value_size * sizeof(Code));
      for_runs<kRun>(count, [&]<class Count>(Count, uint32_t q) { mix<Count::kValue>(q, position); });
    }
    for (uint32_t q = 0; q < count; ++q) {
      const int64_t* totals = totals_ + q * size_;
      Loops::scale_into(totals, Loops::headroom(totals, head_.value_size), factors[q], attention_.queries[q].out,
                        head_.value_size);
    }
  }

  NF_INLINE static uintptr_t address_of(const void* codes, size_t index) {
    return reinterpret_cast<uintptr_t>(codes) + index * sizeof(Code);
  }

  // The least shift that is sure to bring the vector's length below the limit, from its top 16 bits.
  static int length_shift(const int64_t* x, uint32_t size) {
    const int dropped = max(bit_width(Loops::magnitudes(x, size)) - 16, 0);
    const auto squares =
        static_cast<uint64_t>(reduce_terms<Isa>(x, size, int64_t{0}, Add{}, [dropped]<class L>(L, auto v) {
          const auto above = shift_in_zeros<L>(abs(v), dropped) + 1;
          return L::multiply32(above, above);
        }));
    const int length_bits = (bit_width(squares + squares / 256) + 1) / 2;  // with a margin for rounding the codes
    return max(dropped + length_bits - Codes::kLengthBits, 0);
  }

  template <class Place>
  NF_INLINE static void encode(const int64_t* x, uint32_t size, int shift, Place place) {
    for (uint32_t i = 0; i < size; ++i) place(i) = static_cast<Code>(round_shift(x[i], shift));
  }

  // Folds the scale into the query. Returns the power of two that a code stands for.
  int encode_query(uint32_t q) {
    const uint32_t size = head_.key_size;
    const int64_t* query = attention_.queries[q].vector;
    constexpr int kSpareBits = 12;
    const int up = Loops::headroom(query, size);
    Loops::scale_into(query, up, {attention_.scale.mantissa, up - 31 - kSpareBits}, totals_, size);
    const int shift = length_shift(totals_, size);
    Code* codes = codes_ + q * size_;
    encode(totals_, size, shift, [codes](uint32_t i) -> Code& { return codes[i]; });
    if (size % kCell != 0) codes[size] = 0;
    return shift + attention_.scale.exponent - (up - 31 - kSpareBits) - kFractionBits;
  }

  // Sums `steps` products of cached cells, `stride` codes apart, and each query's own cells.
  template <uint32_t Count>
  NF_INLINE static void tile(const Code* cached, size_t second, size_t stride, const Code* own, size_t own_stride,
                             uint32_t steps, V (&sums)[Count][kDepth]) {
    const Code* owns[Count];
    NF_UNROLL
    for (uint32_t q = 0; q < Count; ++q) owns[q] = displaced(own, q * own_stride * sizeof(Code));
#pragma GCC unroll 2
    for (size_t at = 0; at < size_t{steps} * kCell; at += kCell, cached += stride) {
      const V cells[] = {Codes::cells(cached), Codes::cells(cached + second)};
      NF_UNROLL
      for (uint32_t i = 0; i < Count * kDepth; ++i) {
        V& sum = sums[i / kDepth][i % kDepth];
        sum = Codes::multiply_add(sum, cells[i % kDepth], Codes::cell(owns[i / kDepth] + at));
      }
    }
  }

  // Both of these take a chunk of positions.
  template <uint32_t Count>
  [[gnu::noinline]] void score(uint32_t q, uint32_t first) const {
    const size_t second = head_.key_at<Code>(kStep, 0);
    const uint32_t steps = divide_up(head_.key_size, kCell);
    for (uint32_t position = first; position < min(first + kChunk, end_); position += kDepth * kStep) {
      const Code* keys = static_cast<const Code*>(head_.keys) + head_.key_at<Code>(position, 0);
      V sums[Count][kDepth]{};
      tile<Count>(keys, second, KvHead::kTile * kCell, codes_ + q * size_, size_, steps, sums);
      Sum* const scores = scores_ + q * span_ + (position - begin_);
      const size_t span = span_;
      NF_UNROLL
      for (size_t i = 0; i < Count * kDepth; ++i)
        store(scores + i / kDepth * span + i % kDepth * kStep, sums[i / kDepth][i % kDepth]);
    }
  }

  template <uint32_t Count>
  [[gnu::noinline]] void mix(uint32_t q, uint32_t first) const {
    const uint32_t steps = divide_up(min(end_ - first, kChunk), kCell);
    for (uint32_t dimension = 0; dimension < head_.value_size; dimension += kDepth * kStep) {
      const Code* values = static_cast<const Code*>(head_.values) + head_.value_at<Code>(first, dimension);
      V sums[Count][kDepth]{};
      tile<Count>(values, kStep * kCell, size_t{head_.value_size} * kCell, weights_ + q * span_ + (first - begin_),
                  span_, steps, sums);
      int64_t* const totals = totals_ + q * size_ + dimension;
      const size_t size = size_;
      NF_UNROLL
      for (size_t i = 0; i < Count * kDepth; ++i)
        Codes::add_to(totals + i / kDepth * size + i % kDepth * kStep, sums[i / kDepth][i % kDepth]);
    }
  }

  // Calls body(i, keep) for each vector of n values. keep(x, other) is x, with `other` in the lanes past the end.
  template <class Body>
  NF_INLINE static void for_vectors(uint32_t n, Body body) {
    uint32_t i = 0;
    for (; i + kStep <= n; i += kStep) body(i, [](V x, V /*other*/) { return x; });
    if (i < n)
      body(i, [inside = lane_indexes<V>() < static_cast<Sum>(n - i)](V x, V other) { return inside ? x : other; });
  }

  NF_INLINE static V shifts_below(int top, const uint8_t* shifts) {
    V lanes;
    Isa::widen(shifts, lanes);
    const V most = broadcast<V>(8 * sizeof(Sum) - 1);
    return min(top - lanes, most) & most;  // lanes past the end hold anything
  }

  NF_INLINE static int largest_shift(const uint8_t* shifts, uint32_t n) {
    uint8_t largest = 0;
    for (uint32_t i = 0; i < n; ++i) largest = max(largest, shifts[i]);
    return largest;
  }

  // Turns a query's scores into weights. Returns the factor that takes their weighted sum to Q24.
  [[gnu::noinline]] Dyadic weigh(uint32_t q, int query_exponent) {
    const Query& query = attention_.queries[q];
    const uint32_t n = query.end - query.begin;
    const uint32_t skipped = query.begin - begin_;
    Sum* scores = scores_ + q * span_ + skipped;
    const uint8_t* key_shifts = head_.key_shifts + query.begin;
    const uint8_t* value_shifts = head_.value_shifts + query.begin;
    const int key_shift = largest_shift(key_shifts, n);
    const int value_shift = largest_shift(value_shifts, n);

    V tops = broadcast<V>(-(Sum{1} << (2 * Codes::kLengthBits)));
    for_vectors(n, [&tops, scores, key_shift, key_shifts](uint32_t i, auto keep) {
      const V score = keep(load<V>(scores + i) >> shifts_below(key_shift, key_shifts + i), tops);
      tops = max(tops, score);
      store(scores + i, score);
    });
    const Sum top = reduce(tops, Max{});

    // A difference of scores times 2^exponent is a distance in Q26. Beyond `reach` its exponential is 0.
    const int exponent = query_exponent + key_shift - kFractionBits + kDistanceBits;
    const int up = min(max(exponent, 0), 31);
    const int down = min(max(-exponent, 0), 2 * Codes::kLengthBits + 1);
    const Sum reach = INT32_MAX >> up;
    typename Isa::U64 total{};
    V folded_or{};
    const auto exponential_of = Codes::exponential();
    for_vectors(n, [&](uint32_t i, auto keep) {
      const V distance = shift_in_zeros<Isa>(top - load<V>(scores + i), down);
      const V exponential = keep(exponential_of(distance > reach ? broadcast<V>(INT32_MAX) : distance << up), V{});
      total += Codes::widen_sum(exponential);
      const V folded = shift_in_zeros<Isa>(exponential, shifts_below(value_shift, value_shifts + i));
      folded_or |= folded;
      store(scores + i, folded);
    });
    const auto sum = static_cast<int64_t>(reduce(total, Add{}));

    const int shift = Codes::weight_shift(static_cast<uint64_t>(reduce(folded_or, Or{})), sum);
    Code* weights = weights_ + q * span_;
    fill(weights, skipped, Code{0});
    for (uint32_t i = 0; i < n; i += kStep) {
      const V rounded = shift_in_zeros<Isa>(load<V>(scores + i) + (Sum{1} << shift >> 1), shift);
      Isa::narrow(Codes::limit_weight(rounded), weights + skipped + i);
    }
    fill(weights + skipped + n, round_up(end_, kCell) - query.end, Code{0});
    const Dyadic inverse = reciprocal(sum);
    return {inverse.mantissa, inverse.exponent + shift + value_shift};
  }

  const Attention& attention_;
  const KvHead head_;
  uint32_t begin_ = UINT32_MAX;  // the positions that any query sees
  uint32_t end_ = 0;
  size_t span_;  // the room for each query, in positions and in dimensions
  size_t size_;
  int64_t* totals_;
  Sum* scores_;
  Code* weights_;
  Code* codes_;
};

}  // namespace nf::simd
