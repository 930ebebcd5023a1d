// simd/elementwise.h: the loops over one vector, written once for every instruction set. simd/kernels.h says what
// each one does.
#pragma once

#include "fixedpoint/curves.h"
#include "fixedpoint/elementary.h"
#include "simd/primitives.h"

namespace nf::simd {

// round_shift for |x| <= 2^62. It shifts unsigned values, since AVX2 has no signed 64-bit shift.
template <class Isa, class I64 = typename Isa::I64>
NF_INLINE I64 round_lanes(I64 x, int shift) {
  if constexpr (!kIsVector<I64>) return round_shift(x, shift);
  using U64 = typename Isa::U64;
  constexpr uint64_t kBias = uint64_t{1} << 63;
  return as<I64>(((as<U64>(x) + (kBias + (uint64_t{1} << shift >> 1))) >> shift) - (kBias >> shift));
}

// x * factor / 2^31, rounded down, for |x| < 2^62 and a factor from 0 to 2^31 - 1.
template <class Isa, class I64 = typename Isa::I64>
NF_INLINE I64 times_fraction(I64 x, int64_t factor) {
  const I64 lanes = broadcast<I64>(factor);
  return Isa::multiply32(shift_in_zeros<Isa>(x, 31), lanes) +
         shift_in_zeros<Isa>(Isa::multiply32(x & INT32_MAX, lanes), 31);
}

// Out of line, so that the loop around it keeps its registers. `Isa` gives each set its own copy.
template <class Isa>
[[gnu::noinline]] int64_t multiply_wide(int64_t a, int64_t b, int shift) {
  return multiply_saturating(a, b, shift);
}

// multiply_saturating, on one value or in each lane. Nearly always both values fit 32 bits, and one multiply is enough.
template <class Isa>
[[gnu::always_inline]] inline int64_t multiply_lanes(int64_t a, int64_t b, int shift) {
  if ((excess(a) | excess(b)) != 0 || shift < 1 || shift > 31) [[unlikely]]
    return multiply_wide<Isa>(a, b, shift);
  return short_shift(multiply_add(uint32_t{1} << (shift - 1), static_cast<int32_t>(a), static_cast<int32_t>(b)), shift);
}
template <class Isa, class I64 = typename Isa::I64>
requires kIsVector<I64> NF_INLINE I64 multiply_lanes(I64 a, I64 b, int shift) {
  const I64 high_halves = ((a - INT32_MIN) | (b - INT32_MIN)) & ~int64_t{UINT32_MAX};
  if (!Isa::any(high_halves)) [[likely]]
    return round_lanes<Isa>(Isa::multiply32(a, b), shift);
  int64_t left[kLanes<I64>];
  int64_t right[kLanes<I64>];
  store(left, a);
  store(right, b);
  for (uint32_t i = 0; i < kLanes<I64>; ++i) left[i] = multiply_saturating(left[i], right[i], shift);
  return load<I64>(left);
}

// F32 patterns, in the low 32 bits of each lane, to Q24. The results must leave a lane's top two bits free.
template <class Isa, class V>
NF_INLINE V float_to_fixed(V bits) {
  constexpr int kWidth = 8 * sizeof(Lane<V>);
  constexpr int kLeading = kWidth - 3;
  const V aligned = bits << (kWidth - 32);
  const V mantissa = shift_in_zeros<Isa>(aligned << 9, 3) | Lane<V>{1} << kLeading;
  const V sign = aligned >> (kWidth - 1);
  const V exponent = shift_in_zeros<Isa>(aligned << 1, kWidth - 8);
  const V shift = min(kLeading - kFractionBits + 127 - exponent, broadcast<V>(kWidth - 1));
  const V half = shift_in_zeros<Isa>(broadcast<V>(Lane<V>{1} << (kWidth - 2)), kWidth - 1 - shift);
  return ((mantissa ^ sign) - sign + half) >> shift;
}

template <class Isa>
struct Elementwise {
  // Where 32-bit operations give the same bits, a set without vectors takes them: they are a small CPU's own.
  static constexpr bool kIsScalar = !kIsVector<typename Isa::I64>;
  static constexpr size_t kActivationRun = 64;

  static uint64_t magnitudes(const int64_t* x, size_t n) {
    uint64_t found = 0;
    if constexpr (kIsScalar) {
      for (; n >= 4; n -= 4, x += 4) {
#pragma GCC unroll 4
        for (size_t i = 0; i < 4; ++i) found |= as<uint64_t>(x[i] < 0 ? -x[i] : x[i]);
      }
    }
    return found | as<uint64_t>(reduce_terms<Isa>(x, n, int64_t{0}, Or{}, [](auto, auto v) { return abs(v); }));
  }

  static void add(int64_t* x, const int64_t* addend, size_t n) {
    for_lanes<Isa>(n, [=]<class L>(L, size_t i) { store(x + i, get<L>(x + i) + get<L>(addend + i)); });
  }

  static uint64_t add_bias(int64_t* x, size_t stride, uint32_t count, const int64_t* bias, size_t n) {
    using I64 = typename Isa::I64;
    I64 found{};
    for (; count != 0; --count, x += stride) {
      I64 own{};  // so that one vector need not wait for the last
      for_lanes<Isa>(n, [=, &own]<class L>(L, size_t i) {
        auto value = get<L>(x + i);
        if (bias != nullptr) store(x + i, value += get<L>(bias + i));
        own |= abs(value);
      });
      found |= own;
    }
    return as<uint64_t>(reduce(found, Or{}));
  }

  static void multiply_each(int64_t* x, const int64_t* factor, int shift, size_t n) {
    for_lanes<Isa>(
        n, [=]<class L>(L, size_t i) { store(x + i, multiply_lanes<L>(get<L>(x + i), get<L>(factor + i), shift)); });
  }

  static void scale(int64_t* x, Dyadic factor, size_t n) { scale_into(x, headroom(x, n), factor, x, n); }

  static void normalise(const int64_t* x, const int64_t* weight, Dyadic epsilon, bool centre, int64_t* out, size_t n) {
    constexpr int kNormalBits = 28;  // a weight may be large, so keep more bits than the result has
    if (centre) {
      const auto count = static_cast<int64_t>(n);
      const int64_t raised = reduce_terms<Isa>(x, n, int64_t{0}, Add{}, [](auto, auto v) { return v; }) + count / 2;
      const int64_t mean = raised / count - (raised % count < 0 ? 1 : 0);  // by the shared rounding rule
      for_lanes<Isa>(n, [=]<class L>(L, size_t i) { store(out + i, get<L>(x + i) - mean); });
      x = out;
    }
    // Square the top 30 bits of each value, and drop just enough of each square for the sum to fit.
    const int up = headroom(x, n);
    const int dropped = bit_width(n);
    const int64_t squares = sum_of_squares(x, n, up, dropped);
    const Dyadic total{squares, dropped + 2 * (32 - up - kFractionBits)};
    Dyadic factor = squares == 0 ? Dyadic{} : rsqrt(total / static_cast<uint32_t>(n) + epsilon);
    factor.exponent += kNormalBits - kFractionBits;
    if constexpr (!kIsScalar) {
      // Nearly always x and the weights fit 32 bits, and their products 62. Then one loop with no branch does.
      const int shift = -factor.exponent;
      const int scaled_bits = 62 - up + 31 - shift;
      if (up >= 31 && shift >= 1 && shift <= 62 && scaled_bits <= 38 &&
          bit_width(magnitudes(weight, n)) <= min(62 - scaled_bits, 31)) {
        return for_lanes<Isa>(n, [=]<class L>(L, size_t i) {
          const auto mantissa = broadcast<typename L::I64>(factor.mantissa);
          const auto scaled = round_lanes<L>(L::multiply32(get<L>(x + i), mantissa), shift);
          const auto high = L::multiply32(shift_in_zeros<L>(scaled, 8), get<L>(weight + i));
          store(out + i, round_lanes<L>((high << 8) + L::multiply32(scaled & 255, get<L>(weight + i)), kNormalBits));
        });
      }
    }
    scale_into(x, up, factor, out, n);
    multiply_each(out, weight, kNormalBits, n);
  }

  static void rotate(int64_t* x, const int64_t* partner, const int64_t* cosine, const int64_t* sine, size_t n) {
    constexpr int kExtraBits = 8;
    for_lanes<Isa>(n, [=]<class L>(L, size_t i) {
      const auto own = multiply_lanes<L>(get<L>(x + i), get<L>(cosine + i), kCurveBits - kExtraBits);
      const auto other = multiply_lanes<L>(get<L>(partner + i), get<L>(sine + i), kCurveBits - kExtraBits);
      store(x + i, round_lanes<L>(own + other, kExtraBits));
    });
  }

  static void activate(Curve tail, int64_t* x, size_t n) {
    if constexpr (!kIsScalar) {
      for (; n >= kActivationRun; n -= kActivationRun, x += kActivationRun) activate_run(tail, x);
    }
    for_lanes<Isa>(n, [=]<class L>(L, size_t i) { store(x + i, nf::activate<L>(tail, get<L>(x + i))); });
  }

  // nf::activate a step at a time. The segments' indexes go through memory, which is quicker than taking them out of a
  // vector, and each later step is a short chain.
  NF_INLINE static void activate_run(const Curve& tail, int64_t* x) {
    using I64 = typename Isa::I64;
    using U64 = typename Isa::U64;
    constexpr int kDropped = kCurveBits - kFractionBits;
    constexpr size_t kTogether = 4;
    const int bits = kFractionBits - tail.step_bits;
    const auto shift = broadcast<U64>(static_cast<uint64_t>(bits));
    const auto last = broadcast<I64>((int64_t{tail.count} << bits) - 1);
    int64_t indexes[kActivationRun];
    int64_t offsets[kActivationRun];
    for (size_t i = 0; i < kActivationRun; i += kLanes<I64>) {
      const I64 inside = min(abs(load<I64>(x + i)), last);
      store(indexes + i, as<U64>(inside) >> shift);
      store(offsets + i, inside & ((int64_t{1} << bits) - 1));
    }
#pragma GCC unroll 1
    for (size_t first = 0; first < kActivationRun; first += kTogether * kLanes<I64>) {
      NF_UNROLL
      for (size_t j = 0; j < kTogether; ++j) {
        const size_t i = first + j * kLanes<I64>;
        const CubicLanes<I64> cubic = Isa::cubics(tail.segments, load<I64>(opaque_offset(indexes + i, 0)));
        const I64 t = load<I64>(offsets + i);
        const auto plus = [&](I64 sum, I64 c) NF_INLINE_LAMBDA {
          return as<I64>((as<U64>(Isa::multiply32(sum, t)) >> shift) + as<U64>(c));
        };
        const U64 raised = as<U64>(plus(plus(plus(cubic.c3, cubic.c2), cubic.c1), cubic.c0)) + (1 << (kDropped - 1));
        store(x + i, max(load<I64>(x + i), I64{}) - as<I64>((raised & UINT32_MAX) >> kDropped));
      }
    }
  }

  static void coarse_gelu(int64_t* x, size_t n) {
    for (size_t size = 0; n != 0; n -= size, x += size) {
      size = min(n, kActivationRun);
      int32_t tails[kActivationRun];
      for_lanes<Isa, int32_t>(size, [x, &tails]<class L>(L, size_t i) {
        const auto most = broadcast<typename L::I64>(4 * kOne - 1);
        store(tails + i, coarse_gelu_tail(load_narrowed<L>(x + i, [most](auto v) { return min(abs(v), most); })));
      });
      for_lanes<Isa>(size, [x, &tails]<class L>(L, size_t i) {
        typename L::I64 tail{};
        L::widen(tails + i, tail);
        store(x + i, max(get<L>(x + i), typename L::I64{}) - tail);
      });
    }
  }

  static void decode_floats(const uint8_t* floats, int64_t* out, size_t n) {
    for_lanes<Isa>(n, [=]<class L>(L, size_t i) {
      typename L::I64 bits{};
      if constexpr (kIsVector<typename L::I64>) {
        L::widen(reinterpret_cast<const int32_t*>(floats + 4 * i), bits);  // vector loads need no alignment
      } else {
        const auto word = load_le<uint32_t>(floats + 4 * i);
        if (kIsScalar && word << 1 >> 24 < 127 + 7) return store(out + i, int64_t{small_float_to_fixed(word)});
        bits = word;
      }
      store(out + i, float_to_fixed<L>(bits));
    });
  }

  static void narrow(const int64_t* x, int32_t* out, size_t n) {
    for_lanes<Isa>(n, [=]<class L>(L, size_t i) { L::narrow(get<L>(x + i), out + i); });
  }

  static int32_t largest(const int32_t* logits, size_t n) {
    return reduce_terms<Isa>(logits, n, int32_t{INT32_MIN}, Max{}, [](auto, auto v) { return v; });
  }

  static size_t find(const int32_t* logits, int32_t threshold, size_t n) {
    using I32 = typename Isa::I32;
    size_t i = 0;
    while (i + kLanes<I32> <= n && !Isa::any(I32(load<I32>(logits + i) >= threshold))) i += kLanes<I32>;
    while (i < n && logits[i] < threshold) ++i;
    return i;
  }

  // Of the top 32 bits of each x << up, with `dropped` bits taken off each square.
  static int64_t sum_of_squares(const int64_t* x, size_t n, int up, int dropped) {
    if (kIsScalar && up >= 32) {
      int64_t squares = 0;
      for (size_t i = 0; i < n; ++i) {
        const int32_t top = static_cast<int32_t>(x[i]) << (up - 32);
        squares += short_shift(int64_t{top} * top, dropped);
      }
      return squares;
    }
    return reduce_terms<Isa>(x, n, int64_t{0}, Add{}, [=]<class L>(L, auto v) {
      const auto top = shift_in_zeros<L>(v << up, 32);
      return shift_in_zeros<L>(L::multiply32(top, top), dropped);
    });
  }

  // The left shift that brings the largest value to 62 bits.
  static int headroom(const int64_t* x, size_t n) { return 62 - bit_width(magnitudes(x, n)); }

  // out = x * factor, rounded once. `up` is headroom(x, n).
  static void scale_into(const int64_t* x, int up, Dyadic factor, int64_t* out, size_t n) {
    const int down = up - 31 - factor.exponent;
    const int64_t mantissa = down > 62 ? 0 : factor.mantissa;
    const int shift = min(max(down, 0), 62);  // only a vector of zeros would need less than 0
    if (kIsScalar && up >= 31) {
      const auto narrow = static_cast<int32_t>(mantissa);
      for (size_t i = 0; i < n; ++i)
        out[i] = round_shift(int64_t{static_cast<int32_t>(x[i]) << (up - 31)} * narrow, shift);
      return;
    }
    for_lanes<Isa>(n, [=]<class L>(L, size_t i) {
      store(out + i, round_lanes<L>(times_fraction<L>(get<L>(x + i) << up, mantissa), shift));
    });
  }

  template <class L>
  NF_INLINE static typename L::I64 get(const int64_t* at) {
    return load<typename L::I64>(at);
  }
};

}  // namespace nf::simd
