// testing/stand_ins.cpp: the VNNI sets with primitives in plain C++, so that any x86 CPU tests their shared loops.
#include <utility>

#include "fixedpoint/basics.h"

// Forced inlining would make six times the code. This file has no instructions of its own to keep from other callers.
#undef NF_INLINE
#define NF_INLINE inline

#include "simd/vector_set.h"
#include "simd/wide_accumulators.h"

#if defined(NF_X86) && !defined(NOFLOAT_SANITIZED)
#define NOFLOAT_STAND_INS
namespace nf::simd {
namespace {

template <size_t Size>
struct StandIn : Vectors<StandIn<Size>, Size>, WideAccumulators {
  template <class T>
  using Vector = typename VectorOf<T, Size>::Type;
  using I32 = Vector<int32_t>;
  using U32 = Vector<uint32_t>;
  using I64 = Vector<int64_t>;
  static constexpr uint32_t kTileColumns = 4;

  // Lane i is lane(i).
  template <class T, class V = Vector<T>, class Function>
  static V lanes(Function lane) {
    T values[Size / sizeof(T)];
    for (size_t i = 0; i < Size / sizeof(T); ++i) values[i] = static_cast<T>(lane(i));
    return load<V>(values);
  }
  template <class T, class V>
  static Vector<T> view(V v) {
    return as<Vector<T>>(v);
  }

  template <class V>
  static void pin(V& /*sum*/) {}
  static void keep(I32& /*value*/) {}
  template <class V>
  static bool any(V bits) {
    return reduce(as<I32>(bits), Or{}) != 0;
  }

  // Whole vectors at a time, since this file is not optimised.
  static I32 dot_int16(I32 sum, I32 a, I32 b) {
    return as<I32>(as<U32>(sum) + as<U32>((a << 16 >> 16) * (b << 16 >> 16)) + as<U32>((a >> 16) * (b >> 16)));
  }
  static I32 dot_int8(I32 accumulator, I32 codes, I32 inputs) {
    accumulator = dot_int16(accumulator, codes & 0x00FF00FF, signed_bytes(inputs, 0));
    return dot_int16(accumulator, high_bytes(codes), signed_bytes(inputs, 1));
  }
  static I64 multiply32(I64 a, I64 b) { return (a << 32 >> 32) * (b << 32 >> 32); }
  static I64 broadcast_low(int32_t x) { return as<I64>(broadcast<I32>(x)); }
  static I64 odd_lanes(I32 x) { return as<I64>(view<uint64_t>(x) >> 32); }
  static I32 high_bytes(I32 x) { return as<I32>(view<uint16_t>(x) >> 8); }
  static I32 signed_bytes(I32 x, uint32_t odd) { return as<I32>(view<int16_t>(odd != 0 ? x : x << 8) >> 8); }
  static I32 with_sign(I32 x, I32 sign) { return sign < 0 ? -x : x; }
  static U32 with_sign16(U32 x, U32 signs) {
    return as<U32>(view<int16_t>(signs) < 0 ? -view<int16_t>(x) : view<int16_t>(x));
  }
  static I32 shift_down(I32 x, U32 bits) { return x >> as<I32>(min(bits, U32{} + 31)); }
  static U32 add_fifth_bits(U32 codes, U32 bits, U32 picks, U32 masks) {
    return codes +
           lanes<uint8_t, U32>([bytes = view<uint8_t>(bits), at = view<uint8_t>(picks), mask = view<uint8_t>(masks)](
                                   size_t i) { return (bytes[i / 16 * 16 + at[i]] & mask[i]) != 0 ? 16 : 0; });
  }
  static U32 look_up(const uint8_t (&table)[16], U32 nibbles) {
    return lanes<uint8_t, U32>([&table, at = view<uint8_t>(nibbles)](size_t i) { return table[at[i]]; });
  }

  template <class T, class V>
  static void widen(const T* from, V& to) {
    to = lanes<Lane<V>>([from](size_t i) { return load<T>(static_cast<const void*>(from + i)); });
  }
  static I32 narrow(I64 a, I64 b) {
    return lanes<int32_t>([&](size_t i) { return i < kLanes<I64> ? a[i] : b[i - kLanes<I64>]; });
  }
  template <class V, class T>
  static void narrow(V from, T* to) {
    for (size_t i = 0; i < kLanes<V>; ++i) to[i] = static_cast<T>(from[i]);
  }

  static I32 repeat(const void* part) { return join(static_cast<const uint8_t*>(part), 0); }
  static I32 join(const uint8_t* first, size_t step) {
    uint8_t bytes[Size];
    for (size_t part = 0; part < Size / 16; ++part) __builtin_memcpy(bytes + 16 * part, first + part * step, 16);
    return load<I32>(bytes);
  }
  static void split(I32 x, uint8_t* first, size_t step) {
    for (size_t part = 0; part < Size / 16; ++part)
      copy(reinterpret_cast<uint8_t*>(&x) + 16 * part, 16, first + part * step);
  }
  // In each 128 bits, the lanes of a and b in turn: those of the low halves, and those of the high ones.
  template <class T, class V, size_t... I>
  static Zipped<V> zip(V a, V b, std::index_sequence<I...> /*lanes*/) {
    constexpr size_t kPart = 16 / sizeof(T);
    constexpr size_t kLow[] = {I % 2 * sizeof...(I) + I - I % kPart + I % kPart / 2 ...};
    const Vector<T> first = view<T>(a);
    const Vector<T> second = view<T>(b);
    return {as<V>(__builtin_shufflevector(first, second, kLow[I]...)),
            as<V>(__builtin_shufflevector(first, second, kLow[I] + kPart / 2 ...))};
  }
  template <class V>
  static Zipped<V> zip32(V a, V b) {
    return zip<int32_t>(a, b, std::make_index_sequence<Size / 4>{});
  }
  template <class V>
  static Zipped<V> zip64(V a, V b) {
    return zip<int64_t>(a, b, std::make_index_sequence<Size / 8>{});
  }

  static CubicLanes<I64> cubics(const Cubic* table, I64 index) {
    const auto term = [&](int power) { return lanes<int64_t>([&](size_t i) { return table[index[i]].c[power]; }); };
    return {term(0), term(1), term(2), term(3)};
  }
};

using StandIn256 = StandIn<32>;
using StandIn512 = StandIn<64>;

}  // namespace

NF_VECTOR_SET(StandIn256, "stand-in for avx-vnni", 0);
NF_VECTOR_SET(StandIn512, "stand-in for avx512-vnni", 0);

}  // namespace nf::simd
#endif

namespace nf::testing {

Span<const Kernels* const> stand_in_kernels() {
#ifdef NOFLOAT_STAND_INS
  static constexpr const Kernels* kStandIns[] = {&simd::kStandIn256Kernels, &simd::kStandIn512Kernels};
  return kStandIns;
#else
  return {};
#endif
}

}  // namespace nf::testing
