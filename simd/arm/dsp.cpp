// simd/arm/dsp.cpp: the kernels for the DSP extension, whose SMLAD adds two products of 16-bit values at once.
//
// Every type goes through its descriptor. Q8_0, Q4_0 and F16, which small models are made of, have their loops in
// assembly too: those need all 14 registers, and LDM, which loads many inputs at once and which compilers do not use.
#include "simd/arm/dsp.h"

#ifdef NF_DSP
#include "simd/portable.h"

namespace nf::simd {
namespace {

struct Dsp : OneLane<Dsp> {
  [[gnu::always_inline]] static I32 dot_int16(I32 sum, I32 a, I32 b) {
    asm("smlad %0, %1, %2, %0" : "+r"(sum) : "r"(a), "r"(b));
    return sum;
  }
};

// What a loop in assembly is given, in the order of the registers that it loads them into.
struct Job {
  const void* x;           // r1
  int32_t unit;            // r4: 2^(32 - shift), since two multiplies shift a total sooner than four shifts do
  int32_t zero;            // r6
  int64_t* out;            // r7
  const int32_t* x_end;    // r8
  uint32_t columns;        // r9
  const int64_t* out_end;  // r10
  uint32_t half[2];        // r2 and r3: 2^(shift - 1)
  const uint8_t* weights;  // r0
  const HalfLines* lines;  // lr
};

// The compiler cannot see what a loop in assembly reads, writes or overwrites, so it must assume nothing.
#ifdef __clang__
#define NF_OPAQUE gnu::noinline
#else
#define NF_OPAQUE gnu::noipa
#endif

// clang-format off

// Runs `row` for each row. That adds the products of the weights at r0 and the inputs at r1 to the total in r2 and r3.
// It must leave r0 one row further on, and keep lr.
#define NF_FOR_EACH_ROW(row) \
  "push {r4-r11, lr}; ldm r0!, {r1, r4, r6-r12}; push {r1, r4, r6-r12}; ldm r0, {r0, lr}\n" \
  "0: ldrd r2, r3, [sp, #28]\n" \
  row \
  "ldm sp, {r1, r4, r6-r10}; umull r2, r5, r2, r4; smlal r5, r6, r3, r4\n" \
  "stm r7!, {r5, r6}; str r7, [sp, #12]; cmp r7, r10; bne 0b\n" \
  "add sp, #36; pop {r4-r11, pc}\n"

// NarrowRow::half, in place in r4. Overwrites r5 and r6.
#define NF_HALF "lsrs r5, r4, #10; add r5, lr, r5, lsl #3; ldrd r5, r6, [r5]; mla r4, r4, r5, r6\n"

// In the loops over blocks, r0 points to a block's codes. It starts a block early, and each block's first load moves it.
// With 8-bit inputs a block's sum is in r12, its CodeBlock's multiplier in r8, and its last word in r9. `code` loads the
// weight's code for the outlier at index r5 into r5.
#define NF_END_OF_CODE_BLOCK(code) \
  "ldrh r4, [r0, #-2]\n" NF_HALF \
  "mul r12, r12, r8; smlal r2, r3, r12, r4\n" \
  "lsls r7, r9, #27; beq 1b\n" \
  "lsrs r7, #28; beq 3f\n" \
  "2: ldm r1!, {r5, r6}\n" code "muls r5, r4, r5; smlal r2, r3, r5, r6; subs r7, #1; bne 2b\n" \
  "lsls r7, r9, #31; beq 1b\n" \
  "3:\n"

// With 32-bit inputs a block's sum is in r11 and r12. SMLAL reads the low word with a sign, which the high one makes up for.
#define NF_END_OF_WORD_BLOCK \
  "ldrh r4, [r0, #-2]\n" NF_HALF \
  "add r12, r12, r11, lsr #31; smlal r2, r3, r11, r4; mla r3, r12, r4, r3\n" \
  "cmp r1, r8; bne 1b\n"

#define NF_UNPACK_BYTES(address) "ldr r10, " address "; sxtb16 r11, r10; sxtb16 r10, r10, ror #8\n"
#define NF_FOUR_BYTES(at, even, odd) \
  NF_UNPACK_BYTES("[r0, #" #at "]") "smlad r12, r11, " #even ", r12; smlad r12, r10, " #odd ", r12\n"

[[gnu::naked, NF_OPAQUE]] void bytes_by_codes(const Job& /*job*/) {
  asm(NF_FOR_EACH_ROW(
      "1: ldm r1!, {r4-r9}\n"
      NF_UNPACK_BYTES("[r0, #34]!") "smuad r12, r11, r4; smlad r12, r10, r5, r12\n"
      NF_FOUR_BYTES(16, r6, r7) NF_FOUR_BYTES(4, r8, r9)
      "ldm r1!, {r4-r9}\n"
      NF_FOUR_BYTES(20, r4, r5) NF_FOUR_BYTES(8, r6, r7) NF_FOUR_BYTES(24, r8, r9)
      "ldm r1!, {r4-r9}\n"
      NF_FOUR_BYTES(12, r4, r5) NF_FOUR_BYTES(28, r6, r7)
      NF_END_OF_CODE_BLOCK("ldrsb r5, [r0, r5]\n")));
}

// r8 holds the mask of two nibbles.
#define NF_SIX_NIBBLES \
  "and r11, r8, r10, lsr #8; smlad r12, r11, r5, r12\n" \
  "and r11, r8, r10, lsr #4; smlad r12, r11, r6, r12\n" \
  "and r11, r8, r10, lsr #12; smlad r12, r11, r7, r12\n"
#define NF_EIGHT_NIBBLES(at) \
  "ldm r1!, {r4-r7}; ldr r10, [r0, #" #at "]; and r11, r8, r10; smlad r12, r11, r4, r12\n" NF_SIX_NIBBLES

[[gnu::naked, NF_OPAQUE]] void nibbles_by_codes(const Job& /*job*/) {
  asm(NF_FOR_EACH_ROW(
      "1: mov r8, #0x000F000F\n"
      "ldm r1!, {r4-r7}; ldr r10, [r0, #18]!; and r11, r8, r10; smuad r12, r11, r4\n" NF_SIX_NIBBLES
      NF_EIGHT_NIBBLES(4) NF_EIGHT_NIBBLES(8) NF_EIGHT_NIBBLES(12)
      "ldm r1!, {r8, r9}; asr r4, r9, #18; sub r12, r12, r4, lsl #3\n"
      NF_END_OF_CODE_BLOCK("bic r10, r5, #16; ldrb r10, [r0, r10]; cmp r5, #16; ite lo\n"
                           "andlo r5, r10, #15; lsrhs r5, r10, #4; subs r5, #8\n")));
}

[[gnu::naked, NF_OPAQUE]] void bytes_by_words(const Job& /*job*/) {
  asm(NF_FOR_EACH_ROW(
      "1: ldm r1!, {r4-r7}\n"
      "ldrsb r9, [r0, #34]!; ldrsb r10, [r0, #1]; smull r11, r12, r9, r4; smlal r11, r12, r10, r5\n"
      "ldrsb r9, [r0, #2]; ldrsb r10, [r0, #3]; smlal r11, r12, r9, r6; smlal r11, r12, r10, r7\n"
      ".irp at, 4, 8, 12, 16, 20, 24, 28\n"
      "ldm r1!, {r4-r7}\n"
      "ldrsb r9, [r0, #\\at]; ldrsb r10, [r0, #\\at + 1]; smlal r11, r12, r9, r4; smlal r11, r12, r10, r5\n"
      "ldrsb r9, [r0, #\\at + 2]; ldrsb r10, [r0, #\\at + 3]; smlal r11, r12, r9, r6; smlal r11, r12, r10, r7\n"
      ".endr\n"
      NF_END_OF_WORD_BLOCK));
}

// With its top bit flipped, a nibble is a signed code.
[[gnu::naked, NF_OPAQUE]] void nibbles_by_words(const Job& /*job*/) {
  asm(NF_FOR_EACH_ROW(
      "1: adds r0, #18; mov r11, #0; mov r12, #0\n"
      ".irp bit, 0, 4\n"
      ".irp at, 0, 4, 8, 12\n"
      "ldm r1!, {r4-r7}; ldr r10, [r0, #\\at]; eor r10, r10, #0x88888888\n"
      "sbfx r9, r10, #\\bit, #4; smlal r11, r12, r9, r4; sbfx r9, r10, #\\bit + 8, #4; smlal r11, r12, r9, r5\n"
      "sbfx r9, r10, #\\bit + 16, #4; smlal r11, r12, r9, r6; sbfx r9, r10, #\\bit + 24, #4; smlal r11, r12, r9, r7\n"
      ".endr\n"
      ".endr\n"
      NF_END_OF_WORD_BLOCK));
}

#define NF_ONE_HALF(input) "ldrh r4, [r0], #2\n" NF_HALF "smlal r2, r3, r4, " #input "\n"
#define NF_FOUR_HALVES "ldm r1!, {r7, r10-r12}\n" NF_ONE_HALF(r7) NF_ONE_HALF(r10) NF_ONE_HALF(r11) NF_ONE_HALF(r12)

// In runs of 16, then of 4, and then one by one. r9 counts down.
[[gnu::naked, NF_OPAQUE]] void halves_by_words(const Job& /*job*/) {
  asm(NF_FOR_EACH_ROW(
      "b 2f\n"
      "1:" NF_FOUR_HALVES NF_FOUR_HALVES NF_FOUR_HALVES NF_FOUR_HALVES
      "2: subs r9, #16; bhs 1b; adds r9, #16; b 4f\n"
      "3:" NF_FOUR_HALVES
      "4: subs r9, #4; bhs 3b; b 6f\n"
      "5: ldr r7, [r1], #4\n" NF_ONE_HALF(r7)
      "6: cmp r1, r8; bne 5b\n"));
}

// The OR of the magnitudes of `fours` times four values. It stops early, and leaves `fours` above 0, before any four
// that do not all fit 32 bits.
[[gnu::naked, NF_OPAQUE]] uint32_t narrow_magnitudes(const int64_t* /*x*/, size_t& /*fours*/) {
  asm("push {r4-r11, lr}; ldr r2, [r1]; movs r3, #0; cbz r2, 2f\n"
      "1: ldm r0!, {r4-r11}\n"
      "cmp r5, r4, asr #31; ittt eq; cmpeq r7, r6, asr #31; cmpeq r9, r8, asr #31; cmpeq r11, r10, asr #31; bne 2f\n"
      "eors r4, r5; subs r4, r5; orrs r3, r4; eors r6, r7; subs r6, r7; orrs r3, r6\n"
      "eor r8, r9; sub r8, r9; orr r3, r8; eor r10, r11; sub r10, r11; orr r3, r10\n"
      "subs r2, #1; bne 1b\n"
      "2: str r2, [r1]; mov r0, r3; pop {r4-r11, pc}");
}

// clang-format on

uint64_t magnitudes(const int64_t* x, size_t n) {
  size_t fours = n / 4;
  const uint32_t found = narrow_magnitudes(x, fours);
  const size_t left = 4 * fours + n % 4;
  return left == 0 ? found : found | Elementwise<Scalar>::magnitudes(x + n - left, left);
}

struct DspDots : PortableDots {
  template <class Type, Form Inputs>
  static constexpr bool kHasRows =
      Type::kId == TensorType::kF16 || Type::kId == TensorType::kQ8_0 || Type::kId == TensorType::kQ4_0;

  template <class Type, Form Inputs>
  static void multiply_rows(const Matrix& matrix, const void* x, int shift, int64_t* out) {
    if (matrix.rows == 0) return;
    const int32_t* x_end = static_cast<const int32_t*>(x) + matrix.columns;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie before the file
    const auto* start = reinterpret_cast<const uint8_t*>(reinterpret_cast<uintptr_t>(matrix.data) + 2 - Type::kBytes);
    const Job job{.x = x,
                  .unit = int32_t{1} << (32 - shift),
                  .zero = 0,
                  .out = out,
                  .x_end = x_end,
                  .columns = matrix.columns,
                  .out_end = out + matrix.rows,
                  .half = {uint32_t{1} << (shift - 1), 0},
                  .weights = start,
                  .lines = &kHalfLines};
    if constexpr (Type::kIsFloat) {
      halves_by_words(job);
    } else if constexpr (Type::kId == TensorType::kQ8_0) {
      Inputs == Form::kQ24 ? bytes_by_words(job) : bytes_by_codes(job);
    } else {
      Inputs == Form::kQ24 ? nibbles_by_words(job) : nibbles_by_codes(job);
    }
  }

  template <class Type>
  static int32_t dot_codes(const NarrowGroup<Type>& group, const int16_t* codes) {
    int32_t sum = 0;
#pragma GCC unroll 8
    for (uint32_t i = 0; i < Type::kGroup; i += 4) {
      const TwoWords pairs(codes + CodeBlock::slot(i));
      int32_t even = 0;
      int32_t odd = 0;
      asm("uxtb16 %0, %2; uxtb16 %1, %2, ror #8" : "=&r"(even), "=r"(odd) : "r"(group.decoded.codes[i / 4]));
      sum = Dsp::dot_int16(Dsp::dot_int16(sum, even, pairs.first), odd, pairs.second);
      keep_order();
    }
    return sum;
  }
};

constexpr Kernels dsp_set() {
  Kernels kernels = scalar_set<DspDots>("dsp");
  kernels.attend[static_cast<size_t>(CacheCodes::k16Bit)] = Attend<Dsp, Codes16<Dsp>>::attend;
  kernels.magnitudes = magnitudes;
  return kernels;
}

}  // namespace

constexpr Kernels kDspKernels = dsp_set();

}  // namespace nf::simd
#endif
