// simd/vectors_128.h: the primitives of 128-bit sets that the compiler's own vector operators do well.
// simd/primitives.h has their contract.
#pragma once

#include "simd/primitives.h"

namespace nf::simd {

// `Isa` adds shuffle_bytes(table, picks): table[pick] for each byte, or 0 where the pick is from 16 to 127.
template <class Isa>
struct Vectors128 : Vectors<Isa, 16> {
  using I8 = VectorOf<int8_t, 16>::Type;
  using I16 = VectorOf<int16_t, 16>::Type;
  using U16 = VectorOf<uint16_t, 16>::Type;
  using I32 = VectorOf<int32_t, 16>::Type;
  using U32 = VectorOf<uint32_t, 16>::Type;
  using I64 = VectorOf<int64_t, 16>::Type;
  using U64 = VectorOf<uint64_t, 16>::Type;

  NF_INLINE static I64 odd_lanes(I32 x) { return as<I64>(as<U64>(x) >> 32); }
  NF_INLINE static I32 high_bytes(I32 x) { return as<I32>(as<U16>(x) >> 8); }
  NF_INLINE static I32 signed_bytes(I32 x, uint32_t odd) {
    return as<I32>(as<I16>(odd != 0 ? as<U16>(x) : as<U16>(x) << 8) >> 8);
  }
  NF_INLINE static I32 with_sign(I32 x, I32 sign) { return sign < 0 ? -x : x; }
  NF_INLINE static U32 with_sign16(U32 x, U32 signs) { return as<U32>(as<I16>(signs) < 0 ? -as<I16>(x) : as<I16>(x)); }
  NF_INLINE static U32 look_up(const uint8_t (&table)[16], U32 nibbles) {
    return Isa::shuffle_bytes(load<U32>(table), nibbles);
  }
  NF_INLINE static U32 add_fifth_bits(U32 codes, U32 bits, U32 picks, U32 masks) {
    return codes | as<U32>((as<I8>(Isa::shuffle_bytes(bits, picks) & masks) == as<I8>(masks)) & 16);
  }

  // These two are for a set that shifts all its lanes by one count. Byte k of 2^bits is 2^(bits - 8 k), or 0.
  NF_INLINE static U32 shift_up(U32 x, U32 bits) {
    const U32 in_each_byte = Isa::shuffle_bytes(bits, U32{0, 0x04040404, 0x08080808, 0x0C0C0C0C});
    return x * Isa::shuffle_bytes(U32{0x08040201, 0x80402010, 0, 0}, in_each_byte ^ 0x18100800);
  }
  NF_INLINE static I32 shift_down(I32 x, U32 bits) {
    bits = min(bits, broadcast<U32>(31));
    NF_UNROLL
    for (int count = 1; count < 32; count *= 2) x = (as<I32>(bits) & count) == 0 ? x : x >> count;
    return x;
  }

  NF_INLINE static void widen(const uint8_t* from, I64& to) { to = I64{from[0], from[1]}; }
  NF_INLINE static I32 narrow(I64 a, I64 b) { return __builtin_shufflevector(as<I32>(a), as<I32>(b), 0, 2, 4, 6); }
  NF_INLINE static void narrow(I64 from, int32_t* to) {
    store(to, __builtin_convertvector(from, VectorOf<int32_t, 8>::Type));
  }
  NF_INLINE static void narrow(I32 from, int16_t* to) {
    store(to, __builtin_convertvector(from, VectorOf<int16_t, 8>::Type));
  }

  NF_INLINE static I32 repeat(const void* part) { return load<I32>(part); }
  NF_INLINE static I32 join(const uint8_t* first, size_t /*step*/) { return load<I32>(first); }
  NF_INLINE static void split(I32 x, uint8_t* first, size_t /*step*/) { store(first, x); }
  template <class V>
  NF_INLINE static Zipped<V> zip32(V a, V b) {
    return {__builtin_shufflevector(a, b, 0, 4, 1, 5), __builtin_shufflevector(a, b, 2, 6, 3, 7)};
  }
  template <class V>
  NF_INLINE static Zipped<V> zip64(V a, V b) {
    return {as<V>(__builtin_shufflevector(as<U64>(a), as<U64>(b), 0, 2)),
            as<V>(__builtin_shufflevector(as<U64>(a), as<U64>(b), 1, 3))};
  }

  NF_INLINE static CubicLanes<I64> cubics(const Cubic* table, I64 index) {
    const auto [low, high] = Isa::zip64(load<I32>(table + index[0]), load<I32>(table + index[1]));
    return {as<I64>(low), odd_lanes(low), as<I64>(high), odd_lanes(high)};
  }
};

}  // namespace nf::simd
