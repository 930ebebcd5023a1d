// simd/product/operands.h: the inputs of a product, in the forms that kernels read.
//
// A SIMD form writes each token's vector as one or two columns of narrow integers. With two, the value is
// low + high * 2^16; with one, it is the column times 2^exponent. A few values that are too wide are left out of the
// last column and listed as spills. Every form of a vector holds the same numbers, so the choice moves no bit.
#pragma once

#include "fixedpoint/arena.h"
#include "fixedpoint/round.h"
#include "simd/product/matrix.h"

namespace nf {

// kRough allows rough_code, where that is quicker. No result may depend on it.
enum class Precision : uint8_t { kLossless, kEightBit, kRough };

enum class Form : uint8_t {
  kPlain,         // the Q24 values as they are: the portable lossless form
  kPlainRounded,  // Q24 values after the 8-bit rule: the portable 8-bit form
  kBytes,         // 8-bit: a column of ByteBlocks
  kWords,         // rough: a column of WordBlocks
  kWordLimbs,     // lossless: two columns of WordBlocks
  kLongs,         // lossless, for float weights: a column of int32_t
  kLongLimbs,     // the same in two columns, for inputs that are too large for one
};
inline constexpr size_t kFormCount = 7;

inline constexpr uint32_t kBlockValues = 32;
inline constexpr uint32_t kMostChunkValues = 16 * kBlockValues;  // the 8-bit rule works on this many at once
inline constexpr uint32_t kMostExactValues = 8;  // the largest values of a vector, which the 8-bit rule spills
inline constexpr int kEightBitValueBits = 18;    // a code times its multiplier is below 2^18
inline constexpr int kLimbBits = 16;

// A rough vector is 16-bit codes times 2^exponent. `magnitudes` is the OR of those of its values.
NF_INLINE constexpr int rough_exponent(uint64_t magnitudes) { return max(bit_width(magnitudes) - (kLimbBits - 1), 0); }
NF_INLINE constexpr int64_t rough_code(int64_t x, int exponent) {
  return min(round_shift(x, exponent), int64_t{0x7F7F});  // the most that two signed bytes hold
}

// `sums` are those of the first 16 values, the last 16 and all 32. They pay for the weights' zero points and offsets.
struct ByteBlock {
  static constexpr uint32_t kValues = kBlockValues;
  int32_t cells[kValues / 4];   // four codes in each, lowest first
  int32_t starts[kValues / 8];  // for cells i and i + 4: -128 times the sum of their low pairs, and of their high pairs
  int32_t sums[3];
  int32_t multiplier;
};
struct WordBlock {
  static constexpr uint32_t kValues = kBlockValues;
  static constexpr int32_t kBias = 0x8000;  // a value plus this is from 0 to 2^16 - 1
  int16_t values[2][kValues / 2];           // the even ones and the odd ones, to meet those bytes of the weights
  int32_t sums[3];
};
// Takes the place of a WordBlock.
struct SplitBlock {
  static constexpr uint32_t kValues = kBlockValues;
  static constexpr int32_t kBias = 0x8080;  // a limb plus this is from 0 to 2^16 - 1
  uint8_t bytes[2][kValues];                // the high ones and the low ones
  int32_t sums[3];
};
static_assert(sizeof(SplitBlock) == sizeof(WordBlock));
// A last block that would be short holds the last 8 values instead, with zeros for those that the one before has.
struct LongBlock {
  static constexpr uint32_t kValues = 8;
  int32_t values[kValues];
};

struct Spill {
  uint32_t index;
  int32_t value;
};

struct Operand {
  uint64_t weight;  // at least the sum of the magnitudes in any one column; kUnfit if the form cannot hold the vector
  Spill* spills;    // in order of index, and ended by an index of UINT32_MAX
  int exponent;
};
inline constexpr uint64_t kUnfit = uint64_t{1} << 63;

// So many vectors of so many values.
struct Extent {
  uint64_t vectors;
  uint32_t width;
};

// A batch of vectors in one form.
struct Operands {
  Form form{};
  uint32_t width = 0;
  void* blocks = nullptr;  // column after column
  uint32_t stride = 0;     // between the vectors of a plain form
  Operand* tokens = nullptr;
  Spill* spills = nullptr;

  NF_INLINE static constexpr uint32_t limbs(Form form) {
    return form == Form::kWordLimbs || form == Form::kLongLimbs ? 2 : 1;
  }
  NF_INLINE static constexpr uint32_t most_spills(Form form, uint32_t width) {
    return 1 + (form == Form::kWordLimbs ? width : kMostExactValues);
  }
  template <class Block>
  NF_INLINE Block* column(uint32_t index) const {
    return static_cast<Block*>(blocks) + size_t{index} * blocks_per_column<Block>();
  }
  template <class Block>
  NF_INLINE uint32_t blocks_per_column() const {
    return divide_up(__is_same(Block, ByteBlock) ? round_up(width, kMostChunkValues) : width, Block::kValues);
  }

  // Takes room for any one of these.
  void plan(Form wanted, Span<const Extent> extents, Arena& arena);
  // Whether the 64-bit sums of the SIMD kernels provably hold the products of this matrix and the first `count`
  // vectors.
  bool fit(const Matrix& matrix, uint32_t count) const;
};

}  // namespace nf
