// simd/attention/attention.h: causal attention on integer codes, written once for every instruction set and for both
// widths of KV cache.
//
// 1. Scores are exact dot products of the query's codes and each key's.
// 2. The softmax takes 2^-(largest score - score). Each value's shift is folded into that, which is rounded once to an
// integer weight.
// 3. The weighted sum of the values' codes is exact, and is divided by the sum of the exponentials last.
//
// So nothing depends on the order of a sum. With 16-bit codes a weight has 15 bits, and each aligned chunk of 32
// positions has its own shift. Otherwise many small weights would round to 0 beside one large one, such as an attention
// sink.
#pragma once

#include "simd/attention/kv_head.h"
#include "simd/attention/latent_values.h"
#include "simd/elementwise.h"

namespace nf::simd {

// Codes16 and Codes32 hold what differs between the two caches. Queries and keys are shifted until their Euclidean
// length is below 2^kLengthBits, so that a dot product fits a Sum. Values are shifted to kValueBits.
template <class Isa>
struct Codes16 {
  using Code = int16_t;
  using Sum = int32_t;
  using V = typename Isa::I32;
  using Accumulator = typename Isa::Int16Accumulator;
  static constexpr int kLengthBits = 15;
  static constexpr int kValueBits = 11;  // with weights below 2^15, the sum over KvHead::kPadding positions fits

  NF_INLINE static V load_words(const Code* at) { return load<V>(at); }
  NF_INLINE static V broadcast_word(const Code* at) { return broadcast<V>(load<int32_t>(at)); }
  NF_INLINE static Accumulator multiply_add(Accumulator sum, V a, V b) { return Isa::dot_int16(sum, a, b); }
  NF_INLINE static auto exponential() {
    return [cubic = kCoarseExp2](V distance) { return coarse_exp2_negative(cubic, distance); };
  }
  // The shift, beyond `least`, that brings a chunk's exponentials to 15 bits.
  NF_INLINE static int extra_shift(const Sum* chunk, int least) {
    V any{};
    NF_UNROLL
    for (uint32_t i = 0; i < KvHead::kPadding; i += kLanes<V>) any |= load<V>(chunk + i);
    return max(bit_width(as<uint32_t>(reduce(any, Or{})) | 1) - 15 - least, 0);
  }
  // Adds adjacent lanes, which are not negative, into 64-bit ones.
  NF_INLINE static typename Isa::U64 widen_sum(V x) {
    if constexpr (kIsVector<V>) {
      return (as<typename Isa::U64>(x) & UINT32_MAX) + (as<typename Isa::U64>(x) >> 32);
    } else {
      return as<uint32_t>(x);
    }
  }
  NF_INLINE static V limit_weight(V weight) { return min(weight, broadcast<V>(INT16_MAX)); }
  // totals += sum << extra
  NF_INLINE static void add_to(int64_t* totals, V sum, Sum extra) {
    using I64 = typename Isa::I64;
    int32_t lanes[kLanes<V>];
    Isa::pin(sum);  // or GCC keeps it in `lanes` throughout the loop that adds it up
    store(lanes, sum);
    NF_UNROLL
    for (uint32_t i = 0; i < kLanes<V>; i += kLanes<I64>) {
      I64 wide;
      Isa::widen(lanes + i, wide);
      store(totals + i, load<I64>(totals + i) + (wide << broadcast<I64>(extra)));
    }
  }
};

template <class Isa>
struct Codes32 {
  using Code = int32_t;
  using Sum = int64_t;
  using V = typename Isa::I64;
  using Accumulator = V;
  static constexpr int kLengthBits = 31;
  static constexpr int kValueBits = 29;  // with weights that add up to about 2^32 at most, the whole sum fits

  NF_INLINE static V load_words(const Code* at) {
    V wide;
    Isa::widen(at, wide);
    return wide;
  }
  NF_INLINE static V broadcast_word(const Code* at) { return Isa::broadcast_low(*at); }
  NF_INLINE static V multiply_add(V sum, V a, V b) {
    sum = as<V>(as<typename Isa::U64>(sum) + as<typename Isa::U64>(Isa::multiply32(a, b)));
    Isa::pin(sum);
    return sum;
  }
  NF_INLINE static auto exponential() {
    return [](V distance) { return exp2_negative<Isa>(distance); };
  }
  NF_INLINE static int extra_shift(const Sum* /*chunk*/, int /*least*/) { return 0; }
  NF_INLINE static typename Isa::U64 widen_sum(V x) { return as<typename Isa::U64>(x); }
  NF_INLINE static V limit_weight(V weight) { return weight; }
  NF_INLINE static void add_to(int64_t* totals, V sum, Sum /*extra*/) { store(totals, load<V>(totals) + sum); }
};

template <class Isa, class Codes>
class Attend {
 public:
  static void store_position(const KvHead& head, uint32_t position, const int64_t* key, const int64_t* value) {
    constexpr uint32_t kKeyStride = KvHead::kTile * kPerWord;
    const auto shift_for_values = [&head](const int64_t* x) {
      return max(bit_width(Loops::magnitudes(x, head.value_size)) - Codes::kValueBits, 0);
    };
    const int key_shift = max(length_shift(key, head.key_size), head.is_latent() ? shift_for_values(key) : 0);
    head.key_shifts[position] = static_cast<uint8_t>(key_shift);
    Code* keys = static_cast<Code*>(head.keys) + head.key_at<Code>(position, 0);
    encode(key, head.key_size, key_shift,
           [keys](uint32_t i) -> Code& { return keys[i / kPerWord * kKeyStride + i % kPerWord]; });

    const int value_shift = head.is_latent() ? key_shift : shift_for_values(value);
    head.value_shifts[position] = static_cast<uint8_t>(value_shift);
    Code* values = static_cast<Code*>(head.values) + head.value_at<Code>(position, 0);
    encode(value, head.stored_value_size(), value_shift,
           [values](uint32_t i) -> Code& { return values[i * kPerWord]; });
  }

  static void attend(const Attention& attention) { Attend(attention).run(); }

 private:
  using Code = typename Codes::Code;
  using Sum = typename Codes::Sum;
  using V = Of<Isa, Sum>;
  using Loops = Elementwise<Isa>;
  static constexpr uint32_t kPerWord = 4 / sizeof(Code);
  static constexpr uint32_t kStep = kLanes<V>;
  static constexpr uint32_t kDepth = 2;                   // vectors in a tile, for each query
  static constexpr uint32_t kRun = kIsVector<V> ? 4 : 1;  // queries in a tile
  static constexpr uint32_t kChunk = KvHead::kPadding;
  static constexpr uint32_t kMaxQueries = Attention::kMaxQueries;
  static constexpr uint32_t kLatentBand = 96;  // dimensions at a time, so that every query's totals stay in L1
  // A range of dimensions of the values.
  struct Band {
    uint32_t first;
    uint32_t size;
  };
  using Exponents = int[2];  // the power of two that a code stands for, in each part of a query

  explicit Attend(const Attention& attention)
      : attention_(attention), head_(*attention.head), second_(attention.second_keys) {
    for (uint32_t q = 0; q < attention.count; ++q) {
      begin_ = min(begin_, attention.queries[q].begin / kChunk * kChunk);
      end_ = max(end_, attention.queries[q].end);
    }
    span_ = (round_up(end_ - begin_, kChunk) + kChunk) | kChunk;  // odd in chunks, so that rows do not share cache sets
    size_ = round_up(max(max(head_.key_size, head_.value_size), in_two_parts() ? second_->key_size : 0), kChunk);
    if (head_.is_latent()) size_ |= kChunk;
    totals_ = static_cast<int64_t*>(attention.scratch);
    scores_ = reinterpret_cast<Sum*>(totals_ + attention.count * size_);
    weights_ = reinterpret_cast<Code*>(scores_ + attention.count * span_);
    codes_ = weights_ + attention.count * span_;
    second_scores_ = reinterpret_cast<Sum*>(codes_ + attention.count * size_);
  }

  NF_INLINE bool in_two_parts() const { return kHasTwoPartKeys && second_ != nullptr; }

  void run() {
    const uint32_t count = attention_.count;
    Exponents exponents[kMaxQueries];
    Dyadic factors[kMaxQueries] = {};
    for (uint32_t part = 0; part < (in_two_parts() ? 2U : 1U); ++part) {
      const KvHead& keys = part == 0 ? head_ : *second_;
      for (uint32_t q = 0; q < count; ++q) {
        const Query& query = attention_.queries[q];
        exponents[q][part] = encode_query(q, part == 0 ? query.vector : query.second, keys.key_size);
      }
      Sum* const scores = part == 0 ? scores_ : second_scores_;
      for (uint32_t position = begin_; position < end_; position += kChunk) {
        for_runs<kRun>(count, [&]<class Count>(Count, uint32_t q) { score<Count::kValue>(keys, scores, q, position); });
      }
    }
    for (uint32_t q = 0; q < count; ++q) factors[q] = softmax(q, exponents[q]);
    fill(totals_, count * size_, int64_t{0});
    const uint32_t most = head_.is_latent() ? kLatentBand : head_.value_size;
    for (uint32_t dimension = 0; dimension < head_.value_size; dimension += most) {
      const Band band{dimension, min(most, head_.value_size - dimension)};
      for (uint32_t position = begin_; position < end_; position += kChunk) {
        const Code* values = chunk_of_values(band, position);
        for_runs<kRun>(count,
                       [&]<class Count>(Count, uint32_t q) { sum_values<Count::kValue>(values, band, q, position); });
      }
    }
    for (uint32_t q = 0; q < count; ++q) {
      const int64_t* totals = totals_ + q * size_;
      Loops::scale_into(totals, Loops::headroom(totals, head_.value_size), factors[q], attention_.queries[q].out,
                        head_.value_size);
    }
  }

  // The values of the kChunk positions from `first`, as [word of positions][dimension of the band].
  NF_INLINE const Code* chunk_of_values(Band band, uint32_t first) const {
    if (head_.is_latent()) {
      auto* transposed = reinterpret_cast<Code*>(second_scores_ + attention_.count * span_);
      KvHead part = head_;
      part.keys = static_cast<Code*>(head_.keys) + head_.key_at<Code>(0, band.first);
      part.value_size = band.size;
      latent_values<Isa>(part, first, transposed);
      return transposed;
    }
    const Code* values = static_cast<const Code*>(head_.values) + head_.value_at<Code>(first, 0);
    const uint32_t bytes = kChunk * head_.value_size * sizeof(Code);
    prefetch(reinterpret_cast<uintptr_t>(values) + bytes, bytes);
    return values;
  }

  // The least shift that is sure to bring the vector's length below 2^kLengthBits, judged from its top 16 bits.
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
  int encode_query(uint32_t q, const int64_t* query, uint32_t size) {
    constexpr int kSpareBits = 12;
    const int up = Loops::headroom(query, size);
    Loops::scale_into(query, up, {attention_.scale.mantissa, up - 31 - kSpareBits}, totals_, size);
    const int shift = length_shift(totals_, size);
    Code* codes = codes_ + q * size_;
    encode(totals_, size, shift, [codes](uint32_t i) -> Code& { return codes[i]; });
    if (size % kPerWord != 0) codes[size] = 0;
    return shift + attention_.scale.exponent - (up - 31 - kSpareBits) - kFractionBits;
  }

  // The micro-kernel of both Q·K and weights·V. At each step, two vectors of cached words, `second` codes apart, meet
  // one word of each query's `own` codes. The next step's are `stride` codes on.
  template <uint32_t Count>
  NF_INLINE static void tile(const Code* cached, size_t second, size_t stride, const Code* own, size_t own_stride,
                             uint32_t steps, V (&sums)[Count][kDepth]) {
    typename Codes::Accumulator accumulators[Count][kDepth]{};
    const Code* owns[Count];
    NF_UNROLL
    for (uint32_t q = 0; q < Count; ++q) owns[q] = opaque_offset(own, q * own_stride * sizeof(Code));
#pragma GCC unroll 2
    for (size_t at = 0; at < size_t{steps} * kPerWord; at += kPerWord, cached += stride) {
      const V words[] = {Codes::load_words(cached), Codes::load_words(cached + second)};
      NF_UNROLL
      for (uint32_t i = 0; i < Count * kDepth; ++i) {
        auto& sum = accumulators[i / kDepth][i % kDepth];
        sum = Codes::multiply_add(sum, words[i % kDepth], Codes::broadcast_word(owns[i / kDepth] + at));
      }
    }
    NF_UNROLL
    for (uint32_t i = 0; i < Count * kDepth; ++i)
      sums[i / kDepth][i % kDepth] = finish(accumulators[i / kDepth][i % kDepth]);
  }

  // Q·K for `Count` queries from q, and the chunk of positions from `first`.
  template <uint32_t Count>
  [[gnu::noinline]] void score(const KvHead& head, Sum* all_scores, uint32_t q, uint32_t first) const {
    const size_t second = head.key_at<Code>(kStep, 0);
    const uint32_t steps = divide_up(head.key_size, kPerWord);
    for (uint32_t position = first; position < min(first + kChunk, end_); position += kDepth * kStep) {
      const Code* keys = static_cast<const Code*>(head.keys) + head.key_at<Code>(position, 0);
      V sums[Count][kDepth]{};
      tile<Count>(keys, second, KvHead::kTile * kPerWord, codes_ + q * size_, size_, steps, sums);
      Sum* const scores = all_scores + q * span_ + (position - begin_);
      const size_t span = span_;
      NF_UNROLL
      for (size_t i = 0; i < Count * kDepth; ++i)
        store(scores + i / kDepth * span + i % kDepth * kStep, sums[i / kDepth][i % kDepth]);
    }
  }

  // Adds weights·V to the totals, for the same queries and positions.
  template <uint32_t Count>
  [[gnu::noinline]] void sum_values(const Code* chunk, Band band, uint32_t q, uint32_t first) const {
    const uint32_t steps = divide_up(min(end_ - first, kChunk), kPerWord);
    Sum extras[Count];
    NF_UNROLL
    for (uint32_t i = 0; i < Count; ++i) extras[i] = extra_shifts(q + i)[(first - begin_) / kChunk];
    for (uint32_t dimension = 0; dimension < band.size; dimension += kDepth * kStep) {
      const Code* values = chunk + size_t{dimension} * kPerWord;
      V sums[Count][kDepth]{};
      tile<Count>(values, kStep * kPerWord, size_t{band.size} * kPerWord, weights_ + q * span_ + (first - begin_),
                  span_, steps, sums);
      int64_t* const totals = totals_ + q * size_ + band.first + dimension;
      const size_t size = size_;
      NF_UNROLL
      for (size_t i = 0; i < Count * kDepth; ++i)
        Codes::add_to(totals + i / kDepth * size + i % kDepth * kStep, sums[i / kDepth][i % kDepth],
                      extras[i / kDepth]);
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

  // top - shifts[i] in each lane, limited to the lane's width.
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

  // Brings some scores to the unit of keys whose shift is `top`, and then calls use(i, keep, scores) for each vector.
  template <class Use>
  NF_INLINE static void align(const Sum* scores, const uint8_t* shifts, uint32_t n, int top, Use use) {
    for_vectors(n, [=](uint32_t i, auto keep) { use(i, keep, load<V>(scores + i) >> shifts_below(top, shifts + i)); });
  }

  // Turns a query's scores into integer weights. Returns the factor that takes their weighted sum to Q24.
  [[gnu::noinline]] Dyadic softmax(uint32_t q, const Exponents& query_exponents) {
    const Query& query = attention_.queries[q];
    const uint32_t n = query.end - query.begin;
    const uint32_t skipped = query.begin - begin_;
    Sum* scores = scores_ + q * span_ + skipped;
    const uint8_t* key_shifts = head_.key_shifts + query.begin;
    const uint8_t* value_shifts = head_.value_shifts + query.begin;
    const int value_shift = largest_shift(value_shifts, n);

    int unit = query_exponents[0] + largest_shift(key_shifts, n);
    V tops = broadcast<V>(-(Sum{1} << (2 * Codes::kLengthBits)));
    const auto note = [&tops, scores](uint32_t i, auto keep, V score) {
      tops = max(tops, keep(score, tops));
      store(scores + i, keep(score, tops));
    };
    if (!in_two_parts()) {
      align(scores, key_shifts, n, unit - query_exponents[0], note);
    } else {
      const uint8_t* second_shifts = second_->key_shifts + query.begin;
      Sum* second = second_scores_ + q * span_ + skipped;
      unit = max(unit, query_exponents[1] + largest_shift(second_shifts, n)) + 1;
      align(second, second_shifts, n, unit - query_exponents[1],
            [second](uint32_t i, auto keep, V score) { store(second + i, keep(score, V{})); });
      align(scores, key_shifts, n, unit - query_exponents[0],
            [&](uint32_t i, auto keep, V score) { note(i, keep, score + load<V>(second + i)); });
    }
    const Sum top = reduce(tops, Max{});

    // A difference of scores times 2^exponent is a distance in Q26. Beyond `reach` its exponential is 0.
    const int exponent = unit - kFractionBits + kDistanceBits;
    const int up = min(max(exponent, 0), 31);
    const int down = min(max(-exponent, 0), 2 * Codes::kLengthBits + 1);
    const Sum reach = INT32_MAX >> up;
    typename Isa::U64 total{};
    const auto exponential_of = Codes::exponential();
    for_vectors(n, [&](uint32_t i, auto keep) {
      const V distance = shift_in_zeros<Isa>(top - load<V>(scores + i), down);
      const V exponential = keep(exponential_of(distance > reach ? broadcast<V>(INT32_MAX) : distance << up), V{});
      total += Codes::widen_sum(exponential);
      // With one more bit, and no sign, so that the rounding to a weight is the only one.
      store(scores + i, shift_in_zeros<Isa>(exponential << 1, shifts_below(value_shift, value_shifts + i)));
    });
    const auto sum = static_cast<int64_t>(reduce(total, Add{}));

    const int least = max(bit_width(static_cast<uint64_t>(sum)) - 32, 0) + 1;
    round_weights(q, least);
    Dyadic factor = reciprocal(sum);
    factor.exponent += least - 1 + value_shift;
    if (query.weights != nullptr) report_weights(q, factor);
    return factor;
  }

  // [chunk]: the extra shift of each chunk of a query's weights. They overwrite scores that are no longer needed.
  NF_INLINE Sum* extra_shifts(uint32_t q) const { return scores_ + q * span_; }

  // Rounds the exponentials, which have replaced the scores, to weights. A position that the query does not see weighs
  // 0.
  void round_weights(uint32_t q, int least) const {
    using Unsigned = typename LanesFor<Isa, Sum>::Unsigned;
    const Query& query = attention_.queries[q];
    const uint32_t count = round_up(end_ - begin_, kChunk);
    Sum* const folded = scores_ + q * span_;
    Code* const weights = weights_ + q * span_;
    fill(folded, query.begin - begin_, Sum{0});
    fill(folded + (query.end - begin_), count - (query.end - begin_), Sum{0});
    for (uint32_t first = 0; first < count; first += kChunk) {
      const int extra = Codes::extra_shift(folded + first, least);
      const auto shift = broadcast<Unsigned>(static_cast<Lane<Unsigned>>(least + extra - 1));
      NF_UNROLL
      for (uint32_t i = 0; i < kChunk; i += kStep) {
        const Unsigned doubled = as<Unsigned>(load<V>(folded + first + i)) >> shift;
        Isa::narrow(Codes::limit_weight(as<V>((doubled + 1) >> 1)), weights + first + i);
      }
      extra_shifts(q)[first / kChunk] = extra;
    }
  }

  void report_weights(uint32_t q, Dyadic factor) const {
    const Query& query = attention_.queries[q];
    fill(query.weights, query.begin, int64_t{0});
    for (uint32_t i = query.begin; i < query.end; ++i) {
      const int shift = static_cast<int>(extra_shifts(q)[(i - begin_) / kChunk]) - head_.value_shifts[i];
      const int64_t weight = weights_[q * span_ + (i - begin_)] * factor.mantissa;
      query.weights[i] = round_scale(weight, factor.exponent + shift + kFractionBits);
    }
  }

  const Attention& attention_;
  const KvHead head_;
  const KvHead* second_;
  uint32_t begin_ = UINT32_MAX;  // the positions that any query sees
  uint32_t end_ = 0;
  size_t span_;         // positions in a row of the scratch, from begin_
  size_t size_;         // dimensions in a row of it
  int64_t* totals_;     // [queries][size_]: the weighted sums
  Sum* scores_;         // [queries][span_]: the scores, and later their exponentials
  Code* weights_;       // [queries][span_]
  Code* codes_;         // [queries][size_]: the scaled queries
  Sum* second_scores_;  // [queries][span_], for two-part keys; a latent head's transposed values follow
};

}  // namespace nf::simd
