// simd/primitives.h: the contract of every primitive that an instruction set supplies to the shared loops.
//
// An instruction set (`Isa`) is a struct of types, constants and static functions. It lives in an unnamed namespace and
// its functions are NF_INLINE, so that the linker can never hand its code to a caller on another CPU. Arithmetic,
// shifts, comparisons and selects are the compiler's own vector operators, and need no primitive.
//
// Every primitive is exact within the range stated here. Lanes count from the lowest address. A "part" is 128 bits of
// a vector. A "word" is 4 bytes that pack four 8-bit values or two 16-bit ones, lowest first. No pointer that a vector
// primitive takes need be aligned.
#pragma once

#include "fixedpoint/round.h"
#include "simd/lanes.h"

namespace nf::simd {

template <class A, class B>
concept Is = __is_same(A, B);

// The 32-bit lanes of an accumulator. One that is a struct keeps each lane's products apart until its `finish`.
template <class Accumulator>
NF_INLINE auto finish(Accumulator accumulator) {
  if constexpr (__is_class(Accumulator)) {
    return accumulator.finish();
  } else {
    return accumulator;
  }
}

// clang-format off

// What attention and the element-wise loops need. fixedpoint/one_lane.h has these for plain integers.
//
// I32, U32, I64 and U64 are one register of such lanes. Scalar is a OneLane, for the ends of loops. An Int16Accumulator
// starts as {} and is read with finish().
template <class Isa>
concept ElementwisePrimitives = requires(typename Isa::I32 i32, typename Isa::U32 u32, typename Isa::I64 i64,
                                         typename Isa::U64 u64, typename Isa::Int16Accumulator sum16,
                                         const Cubic* table, uint8_t* bytes, int16_t* int16s, int32_t* int32s) {
  typename Isa::Scalar;

  // multiply32(a, b): the whole product of each lane's low 32 bits, read with signs. The high 32 bits may be anything.
  { Isa::multiply32(i64, i64) } -> Is<decltype(i64)>;
  // broadcast_low(x): x in the low 32 bits of each lane, for multiply32.
  { Isa::broadcast_low(int32_t{}) } -> Is<decltype(i64)>;
  // dot_int16(sum, a, b): sum + a0 * b0 + a1 * b1 in each lane, on its two signed 16-bit values, modulo 2^32.
  { Isa::dot_int16(sum16, i32, i32) } -> Is<decltype(sum16)>;
  { finish(sum16) } -> Is<decltype(i32)>;
  // shift_up(x, bits): x << bits in each lane, for fewer than 32 bits.
  { Isa::shift_up(u32, u32) } -> Is<decltype(u32)>;
  // any(x): whether any bit is set.
  { Isa::any(i32) } -> Is<bool>;
  { Isa::any(i64) } -> Is<bool>;
  // cubics(table, index): the coefficients of table[index] for each lane, in its low 32 bits.
  Isa::cubics(table, i64).c0;
  // widen(from, to): loads one value for each lane of `to`, and no more. Bytes have no sign.
  Isa::widen(int32s, i64);
  Isa::widen(bytes, i64);
  Isa::widen(bytes, i32);
  // narrow(from, to): stores one value for each lane. I64 keeps its low 32 bits; I32 must fit 16 bits.
  Isa::narrow(i64, int32s);
  Isa::narrow(i32, int16s);
  // pin(sum): changes no value. It holds a sum in a register, and stops the compiler from regrouping its additions.
  Isa::pin(i32);
  Isa::pin(i64);
};

// Moves between lanes, and between lanes and memory.
template <class Isa>
concept ShufflePrimitives = requires(typename Isa::I32 i32, typename Isa::U32 u32, typename Isa::I64 i64,
                                     uint8_t* bytes, size_t step, const uint8_t (&table)[16], const uint16_t (&grid)[256], typename Isa::U32 (&vectors)[2]) {
  // narrow(a, b): the low 32 bits of a's lanes, and then of b's.
  { Isa::narrow(i64, i64) } -> Is<decltype(i32)>;
  // odd_lanes(x): lane 2 i + 1 of x in the low 32 bits of lane i. The high 32 bits may be anything.
  { Isa::odd_lanes(i32) } -> Is<decltype(i64)>;
  // repeat(at): the same 16 bytes in every part.
  { Isa::repeat(bytes) } -> Is<decltype(i32)>;
  // join(first, step) loads part p from first + p * step, and split(x, first, step) stores it there.
  { Isa::join(bytes, step) } -> Is<decltype(i32)>;
  Isa::split(i32, bytes, step);
  // join_two(first, step): join(first, step) and join(first + 16, step).
  { Isa::join_two(bytes, step) } -> Is<Zipped<decltype(i32)>>;
  // zip32(a, b): within each part, {a0 b0 a1 b1} and {a2 b2 a3 b3}. zip64 does the same with pairs of lanes.
  { Isa::zip32(u32, u32) } -> Is<Zipped<decltype(u32)>>;
  { Isa::zip64(u32, u32) } -> Is<Zipped<decltype(u32)>>;
  // look_up(table, x): table[byte] for each byte of x, which is below 16.
  { Isa::look_up(table, u32) } -> Is<decltype(u32)>;
  // look_up_halves(grid, vectors): replaces each 16-bit index by that entry. The grid's size is a power of two.
  Isa::look_up_halves(grid, vectors);
};

// What turns the file's bytes into codes and scales.
template <class Isa>
concept DecodePrimitives = requires(typename Isa::I32 i32, typename Isa::U32 u32, uint32_t odd) {
  // high_bytes(x): bytes 1 and 3 of each lane, as two 16-bit values with no sign.
  { Isa::high_bytes(i32) } -> Is<decltype(i32)>;
  // signed_bytes(x, odd): bytes 0 and 2 of each lane, or 1 and 3 if `odd` is 1, as two 16-bit values with signs.
  { Isa::signed_bytes(i32, odd) } -> Is<decltype(i32)>;
  // with_sign(x, sign): x, negated where `sign` is negative. Where `sign` is 0, x must be too.
  { Isa::with_sign(i32, i32) } -> Is<decltype(i32)>;
  // with_sign16(x, sign): the same for each 16-bit value.
  { Isa::with_sign16(u32, u32) } -> Is<decltype(u32)>;
  // half(bits): the F16 in the low 16 bits of each lane, in Q24. It must fit.
  { Isa::half(u32) } -> Is<decltype(i32)>;
  // shift_down(x, bits): x >> bits in each lane, with the sign. More than 31 bits count as 31.
  { Isa::shift_down(i32, u32) } -> Is<decltype(i32)>;
  // add_fifth_bits(codes, bits, picks, masks): for each byte i, adds 16 to codes[i], which is below 16, if byte
  // picks[i] of the same part of `bits` has the one bit of masks[i].
  { Isa::add_fifth_bits(u32, u32, u32, u32) } -> Is<decltype(u32)>;
};

// The inner loops of matrix products. Vectors, below, has defaults for some of these, and WideAccumulators has the
// last five for a set that adds products of bytes in whole 32-bit lanes.
template <class Isa>
concept ProductPrimitives = requires(typename Isa::I32 i32, typename Isa::Int8Accumulator sum8, const void* words,
                                     uint32_t index, int code_bits) {
  // The most input columns whose sums with two vectors of rows fit the registers.
  requires Isa::kTileColumns >= 2;
  // input_word(words, index): one word of the inputs, to meet every lane. It may be of any type that dot_int8 takes,
  // and dot_int16 too unless kSplitsLimbs. With it, dot_int16 adds to an I32, and takes codes in to_panel's order.
  Isa::dot_int8(sum8, i32, Isa::input_word(words, index));
  // to_panel(codes): reorders 16-bit codes as that dot_int16 likes, and from_panel undoes it.
  { Isa::from_panel(Isa::to_panel(i32)) } -> Is<decltype(i32)>;
  // less_shifted(sum, x, bits): sum - (x << bits) in each lane.
  { Isa::less_shifted(i32, int32_t{}, int{}) } -> Is<decltype(i32)>;
  // round_totals(x, shift): round_shift in each lane.
  { Isa::round_totals(typename Isa::I64{}, int{}) } -> Is<typename Isa::I64>;
  // keep(x): changes no value. The compiler must compute x, and then forgets what it is. For benchmarks.
  Isa::keep(i32);

  // dot_int8(sum, codes, inputs): adds the four products of each lane's bytes. Inputs have signs; codes have them only
  // if kSignedCodes. It must be exact for int8_steps calls in a row, on inputs within the limits of the 8-bit rule
  // (simd/product/eight_bit.h). If kSplitsLimbs, it must be exact on any bytes, modulo 2^32.
  { Isa::dot_int8(sum8, i32, i32) } -> Is<decltype(sum8)>;
  { finish(sum8) } -> Is<decltype(i32)>;
  // int8_steps(code_bits): how many dot_int8 one accumulator holds, for codes of this width: 2, or at least 4.
  requires Isa::int8_steps(8) >= 2;
  // centres_accumulators(code_bits): whether it must start from Int8Block::starts, which takes off a zero point of 128.
  { Isa::centres_accumulators(code_bits) } -> Is<bool>;
  // add_accumulators(a, b): the sum of two finished accumulators, whose steps add up to int8_steps or fewer.
  { Isa::add_accumulators(i32, i32) } -> Is<decltype(i32)>;
  // widen_accumulator(sum, m * kMultiplierCopies): a finished accumulator's value times m, for 0 < m < 2^15.
  { Isa::widen_accumulator(i32, i32) } -> Is<decltype(i32)>;
  requires Isa::kMultiplierCopies != 0;
};

// How 32-bit lanes reach 64-bit sums. x86 multiplies the even lanes, which needs only multiply32 and odd_lanes. A set
// that multiplies the low or the high half of a vector, as NEON does, says so with kWidensHalves and has two more.
template <class Isa>
concept WidensHalves = Isa::kWidensHalves;
template <class Isa>
concept HalvesPrimitives = requires(typename Isa::I32 i32, typename Isa::U64 u64) {
  // add_products(first, second, a, b): adds the products of the low half's lanes to `first`, and of the high half's to
  // `second`, with signs and modulo 2^64.
  Isa::add_products(u64, u64, i32, i32);
  // add_pairs(a, b): the sums of adjacent lanes of a, and then of b.
  { Isa::add_pairs(i32, i32) } -> Is<decltype(i32)>;
};

// A set of 128 bits with kSplitsLimbs that multiplies small matrices of signed bytes; see product/two_by_two.h.
template <class Isa>
concept MultipliesTwoByTwo = requires(typename Isa::I32 i32) {
  // multiply_two_by_two(sums, a, b): adds to lane 2 i + j the dot product of half i of a with half j of b.
  { Isa::multiply_two_by_two(i32, i32, i32) } -> Is<decltype(i32)>;
  // for_other_products(): a set with the same forms of inputs, which takes floats and single tokens.
  Isa::for_other_products();
};

// All that a set with vectors of 16, 32 or 64 bytes supplies. Its target is little-endian.
template <class Isa>
concept VectorPrimitives = ElementwisePrimitives<Isa> && ShufflePrimitives<Isa> && DecodePrimitives<Isa> &&
                           ProductPrimitives<Isa> && (!WidensHalves<Isa> || HalvesPrimitives<Isa>);

// clang-format on

// The base of every set with registers of `Size` bytes: its types, and defaults that it may hide with its own.
template <class Isa, size_t Size>
struct Vectors {
  using Scalar = OneLane<Isa>;
  using I32 = typename VectorOf<int32_t, Size>::Type;
  using U32 = typename VectorOf<uint32_t, Size>::Type;
  using I64 = typename VectorOf<int64_t, Size>::Type;
  using U64 = typename VectorOf<uint64_t, Size>::Type;
  using Int16Accumulator = I32;
  using Int8Accumulator = I32;
  static constexpr bool kSignedCodes = false;       // whether dot_int8 reads the weights' codes with signs
  static constexpr bool kSplitsLimbs = false;       // whether lossless products use dot_int8; see product/split_limbs.h
  static constexpr uint32_t kFewTokensStrip = 128;  // the columns of a panel that a few tokens meet
  static constexpr uint32_t kFoldedRowVectors = Size == 64 ? 4 : 2;  // in a tile of product/folded.h
  static constexpr bool kMayRunInOrder =
      false;                                    // whether some CPUs issue in order, where each instruction takes a slot
  static constexpr bool kCanPair = Size == 64;  // Winograd's pairing takes 32 registers
  static constexpr bool kStationaryWeights = Size == 64;  // so do two slices of 8-bit codes beside a tile's sums

  // These become the fields of the same names in Kernels. At 512 bits, one token waits for memory and not multiplies.
  static constexpr bool kApproximateHead = Size < 64;
  static constexpr uint8_t kExtraTokenPercentLossless = 50;
  static constexpr uint8_t kExtraTokenPercentEightBit = 33;

  NF_INLINE static I32 input_word(const void* words, uint32_t index) {
    return broadcast<I32>(load<int32_t>(static_cast<const uint8_t*>(words) + size_t{4} * index));
  }
  NF_INLINE static Zipped<I32> join_two(const uint8_t* first, size_t step) {
    return {Isa::join(first, step), Isa::join(first + 16, step)};
  }
  NF_INLINE static U32 shift_up(U32 x, U32 bits) { return x << bits; }
  template <size_t Count>
  NF_INLINE static void look_up_halves(const uint16_t* grid, U32 (&vectors)[Count]) {
    auto* const bytes = reinterpret_cast<uint8_t*>(vectors);
#pragma GCC unroll 8
    for (size_t at = 0; at < sizeof vectors; at += 4) {
      store(bytes + at, grid[load<uint16_t>(bytes + at)] | uint32_t{grid[load<uint16_t>(bytes + at + 2)]} << 16);
      asm("");  // compilers vectorise this into something slower
    }
  }
  NF_INLINE static I32 half(U32 bits) {
    const U32 size = bits & 0x7FFF;
    const U32 shift = max(size >> 10, broadcast<U32>(1)) - 1;
    return Isa::with_sign(as<I32>(Isa::shift_up(size - (shift << 10), shift)), as<I32>(bits << 16));
  }
  NF_INLINE static I32 less_shifted(I32 sum, int32_t x, int bits) {
    I32 lanes = broadcast<I32>(x);
    Isa::pin(lanes);
    return sum - (lanes << bits);
  }
  NF_INLINE static I64 round_totals(I64 totals, int shift) { return round_shift(totals, shift); }
  NF_INLINE static I32 to_panel(I32 codes) { return codes; }
  NF_INLINE static I32 from_panel(I32 codes) { return codes; }
};

}  // namespace nf::simd
