// simd/attention/codes.h: the integer codes of keys, values, queries and weights, which every set's attention shares.
#pragma once

#include "simd/attention/kv_head.h"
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
  NF_INLINE static V broadcast_word(const Code* at) {
    return broadcast<V>(load<int32_t>(__builtin_assume_aligned(at, 4)));
  }
  NF_INLINE static Accumulator multiply_add(Accumulator sum, V a, V b) { return Isa::dot_int16(sum, a, b); }
  NF_INLINE static auto exponential() {
    return [cubic = kCoarseExp2](V distance) { return coarse_exp2_negative(cubic, distance); };
  }
  // The shift, beyond `least`, that brings a chunk's exponentials to 15 bits.
  NF_INLINE static int extra_shift(const Sum* chunk, int least) {
    V any{};
    NF_UNROLL
    for (uint32_t i = 0; i < KvHead::kPadding; i += kLanes<V>) any |= load<V>(chunk + i);
    return extra_shift(as<uint32_t>(reduce(any, Or{})), least);
  }
  NF_INLINE static int extra_shift(uint32_t any, int least) { return max(bit_width(any | 1) - 15 - least, 0); }
  // Adds adjacent lanes, which are not negative, into 64-bit ones.
  NF_INLINE static typename Isa::U64 widen_sum(V x) {
    return (as<typename Isa::U64>(x) & UINT32_MAX) + (as<typename Isa::U64>(x) >> 32);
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
    if constexpr (!kIsVector<V>) return nf::multiply_add(sum, static_cast<int32_t>(a), static_cast<int32_t>(b));
    sum = as<V>(as<typename Isa::U64>(sum) + as<typename Isa::U64>(Isa::multiply32(a, b)));
    Isa::pin(sum);
    return sum;
  }
  NF_INLINE static auto exponential() {
    return [](V distance) { return exp2_negative<Isa>(distance); };
  }
  NF_INLINE static int extra_shift(const Sum* /*chunk*/, int /*least*/) { return 0; }
  NF_INLINE static int extra_shift(uint32_t /*any*/, int /*least*/) { return 0; }
  NF_INLINE static typename Isa::U64 widen_sum(V x) { return as<typename Isa::U64>(x); }
  NF_INLINE static V limit_weight(V weight) { return weight; }
  NF_INLINE static void add_to(int64_t* totals, V sum, Sum /*extra*/) { store(totals, load<V>(totals) + sum); }
};

// The base of each Attend.
template <class Isa, class Codes>
struct SharedAttention {
  using Code = typename Codes::Code;
  using Sum = typename Codes::Sum;
  using V = typename Codes::V;
  using Loops = Elementwise<Isa>;
  static constexpr uint32_t kPerWord = 4 / sizeof(Code);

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

  // Folds the scale into the query, by way of `scratch`. Returns the power of two that a code stands for.
  static int encode_query(const int64_t* query, uint32_t size, Dyadic scale, int64_t* scratch, Code* codes) {
    constexpr int kSpareBits = 12;
    const int up = Loops::headroom(query, size);
    Loops::scale_into(query, up, {scale.mantissa, up - 31 - kSpareBits}, scratch, size);
    const int shift = length_shift(scratch, size);
    encode(scratch, size, shift, [codes](uint32_t i) -> Code& { return codes[i]; });
    if (size % kPerWord != 0) codes[size] = 0;
    return shift + scale.exponent - (up - 31 - kSpareBits) - kFractionBits;
  }

  static int largest_shift(const uint8_t* shifts, uint32_t n) {
    uint8_t largest = 0;
    uint32_t i = 0;
    if constexpr (!kIsVector<V>) {
      // Shifts are below 128, so a sum's top bits show whether any of four passes the largest so far.
      for (uint32_t raise = 0x7F7F7F7F; i + 4 <= n; i += 4) {
        if (((load_le<uint32_t>(shifts + i) + raise) & 0x80808080) == 0) continue;
        for (uint32_t j = i; j < i + 4; ++j) largest = max(largest, shifts[j]);
        raise = (127U - largest) * 0x01010101U;
      }
    }
    for (; i < n; ++i) largest = max(largest, shifts[i]);
    return largest;
  }

  // A difference of scores, in units of 2^unit, is shifted down and then up to a distance in Q26. If it is beyond
  // `reach` in between, its exponential is 0.
  struct Distances {
    int up, down;
    int32_t reach;

    NF_INLINE explicit Distances(int unit)
        : up(min(max(unit - kFractionBits + kDistanceBits, 0), 31)),
          down(min(max(kFractionBits - kDistanceBits - unit, 0), 2 * Codes::kLengthBits + 1)),
          reach(INT32_MAX >> up) {}
  };

  // From the sum of the exponentials: the least shift from a doubled exponential to its weight, and the factor that
  // takes the weighted sum of values to Q24.
  NF_INLINE static int least_shift(int64_t sum) { return max(bit_width(static_cast<uint64_t>(sum)) - 32, 0) + 1; }
  NF_INLINE static Dyadic output_factor(int64_t sum, int value_shift) {
    Dyadic factor = reciprocal(sum);
    factor.exponent += least_shift(sum) - 1 + value_shift;
    return factor;
  }

  // `weights` and the extra shifts of their chunks start at position `first`.
  static void report_weights(const KvHead& head, const Query& query, uint32_t first, const Code* weights,
                             const Sum* extra_shifts, Dyadic factor) {
    fill(query.weights, query.begin, int64_t{0});
    for (uint32_t i = query.begin; i < query.end; ++i) {
      const int shift = static_cast<int>(extra_shifts[(i - first) / KvHead::kPadding]) - head.value_shifts[i];
      query.weights[i] = round_scale(weights[i - first] * factor.mantissa, factor.exponent + shift + kFractionBits);
    }
  }
};

// Has `store_position` and `attend`, for a table of Kernels.
template <class Isa, class Codes>
class Attend;

}  // namespace nf::simd
