// simd/product/operands.h: the inputs of a product, in the forms that kernels read.
//
// A packed form writes each token's vector as one or two columns of narrow integers. With one, a value is the column's
// times 2^exponent. With two, called limbs, it is low + high * 2^kLimbBits, with the block type's kLimbBits. The few
// values that are too wide for the last column are 0 there, and are listed as outliers. For the lossless and 8-bit
// precisions, every form of a vector holds the same numbers, so the choice of form moves no bit.
#pragma once

#include "fixedpoint/arena.h"
#include "fixedpoint/round.h"
#include "simd/product/matrix.h"

namespace nf {

// kApproximate lets a set round the inputs to 15 bits, where that is quicker. It serves to shortlist logits that are
// then computed exactly, so no result depends on it.
enum class Precision : uint8_t { kLossless, kEightBit, kApproximate };

enum class Form : uint8_t {
  kQ24,         // lossless, portable: the int64_t values as they are
  kQ24Rounded,  // 8-bit, portable: int64_t values after the 8-bit rule
  kInt8,        // 8-bit, packed: a column of Int8Blocks
  kInt16,       // approximate, packed: a column of Int16Blocks
  kInt16Limbs,  // lossless, packed: two columns of Int16Blocks
  kInt32,       // lossless, packed for float weights: a column of Int32Blocks
  kInt32Limbs,  // the same in two columns, for inputs that are too large for one
};
inline constexpr size_t kFormCount = 7;

inline constexpr uint32_t kBlockValues = 32;
inline constexpr uint32_t kMaxChunkValues = 16 * kBlockValues;  // the 8-bit rule works on this many at once
inline constexpr uint32_t kMaxOutliers = 8;                     // of a vector, under the 8-bit rule
inline constexpr int kEightBitValueBits = 18;                   // a code times its multiplier is below 2^18

// Bounds the sum of the magnitudes of a vector that the 8-bit rule has rounded, leaving out its outliers.
NF_INLINE constexpr uint64_t eight_bit_l1_bound(uint32_t width) { return uint64_t{width} << kEightBitValueBits; }

// The sizes of a panel's scratch. See simd/product/panel.h.
inline constexpr uint32_t kStripColumns = 8 * kBlockValues;
inline constexpr uint32_t kPanelTokens = 256;       // that meet a narrow panel before the next is unpacked
inline constexpr uint32_t kPanelBlockVectors = 21;  // the most that 32 quantised columns of a row vector take
inline constexpr uint32_t kPanelCursorBytes = 32;

// An approximate vector is 15-bit codes times 2^exponent. `magnitudes` is from Kernels::magnitudes.
NF_INLINE constexpr int approximate_exponent(uint64_t magnitudes) { return max(bit_width(magnitudes) - 14, 0); }
NF_INLINE constexpr int64_t approximate_code(int64_t x, int exponent) {
  return min(round_shift(x, exponent), int64_t{0x3FFF});
}

// Each block of a column meets one group of weights. Its `sums` are those of its first 16 values, its last 16 and all
// 32, which the weights' zero points and offsets multiply.
//
// In an Int8Block, a value is its code times the multiplier.
struct Int8Block {
  static constexpr uint32_t kValues = kBlockValues;
  static constexpr int kLimbBits = 0;  // it has one column
  int32_t words[kValues / 4];          // four signed codes in each, lowest first
  // What 16-bit accumulators start from, to take a zero point of 128 off the weights. For words i and i + 4: -128 times
  // the sum of their bytes 0 and 1 in the low 16 bits, and of their bytes 2 and 3 in the high 16. In a set with
  // kStationaryWeights, the first is -128 times the sum of all the codes.
  int32_t starts[kValues / 8];
  int32_t sums[3];
  int32_t multiplier;
};
// Its limbs are a bit short of 16, so that one plus a weight still fits, and long runs of products add up in 32 bits.
struct Int16Block {
  static constexpr uint32_t kValues = kBlockValues;
  static constexpr int kLimbBits = 15;
  static constexpr int32_t kBias = 1 << 14;  // a low limb plus this is from 0 to 2^15 - 1, and so is a usual high one
  // A few high limbs may be larger: up to kMaxLimb, if the block's magnitudes add up to less than kMaxLimbSum.
  static constexpr int32_t kMaxWeight = 4096;
  static constexpr int32_t kMaxLimb = INT16_MAX - kMaxWeight;
  static constexpr int32_t kMaxLimbSum = kBias * kValues;
  int16_t values[2][kValues / 2];  // the even ones and the odd ones, to meet those bytes of the weights
  int32_t sums[3];
  uint32_t pair_sum;  // of each even value times the next, in the words that are paired

  // Winograd's pairing takes three in four of the words of each half, which keeps adders and multipliers equally busy.
  NF_INLINE static constexpr bool is_paired(uint32_t word) { return word % 4 != 3; }
};
// Takes the place of an Int16Block in a set with kSplitsLimbs; see simd/product/split_limbs.h.
struct SplitBlock {
  static constexpr uint32_t kValues = kBlockValues;
  static constexpr int kLimbBits = 16;
  static constexpr int32_t kBias = 0x8080;  // a limb plus this is from 0 to 2^16 - 1
  uint8_t bytes[2][kValues];                // the high ones and the low ones
  int32_t sums[3];
};
static_assert(sizeof(SplitBlock) <= sizeof(Int16Block));
// Where the width is no multiple of 8, the last block holds the last 8 values, with zeros for those that the block
// before it has. So no weights are read past the end of a row.
struct Int32Block {
  static constexpr uint32_t kValues = 8;
  static constexpr int kLimbBits = 16;
  int32_t values[kValues];
};

// How many columns lie interleaved, block by block. Both limbs of a token then make one stream through memory.
template <class Block>
inline constexpr uint32_t kInterleaved = __is_same(Block, Int16Block) ? 2 : 1;

struct Outlier {
  uint32_t index;  // in the vector
  int32_t value;   // in the unit of the last column
};

// What a packed vector has beside its columns.
struct OperandInfo {
  uint64_t l1_bound;  // at least the sum of the magnitudes in any one column; kUnfit if the form cannot hold the vector
  Outlier* outliers;  // in order of index, and ended by an index of UINT32_MAX
  int exponent;
};
inline constexpr uint64_t kUnfit = uint64_t{1} << 63;

// The shape of a batch.
struct Extent {
  uint64_t vectors;
  uint32_t width;
};

// A batch of vectors in one form.
struct Operands {
  Form form{};
  uint32_t width = 0;
  void* blocks = nullptr;  // [vectors * limbs][blocks_per_column] blocks; in a Q24 form, [vectors][stride] values
  uint32_t stride = 0;     // only for the Q24 forms
  OperandInfo* tokens = nullptr;  // [vectors]
  Outlier* outliers = nullptr;    // [vectors][max_outliers]
  int32_t* words = nullptr;       // [vectors][word_count], or null: a Q24 form again, as simd/portable_words.h has it
  uint32_t most_outliers = kMaxOutliers;  // that the 8-bit rule takes out

  NF_INLINE static constexpr uint32_t limbs(Form form) {
    return form == Form::kInt16Limbs || form == Form::kInt32Limbs ? 2 : 1;
  }
  NF_INLINE static constexpr uint32_t max_outliers(Form form, uint32_t width) {
    return 1 + (form == Form::kInt16Limbs ? width : kMaxOutliers);
  }
  // Of a Q24 form.
  NF_INLINE int64_t* values(uint32_t vector) const { return static_cast<int64_t*>(blocks) + size_t{vector} * stride; }
  NF_INLINE static constexpr uint32_t word_count(uint32_t width) { return 2 + round_up(width + width / 8, 2); }
  NF_INLINE int32_t* words_of(uint32_t vector) const { return words + size_t{vector} * word_count(width); }
  template <class Block>
  NF_INLINE Block* column(uint32_t index) const {
    const uint32_t place = index % kInterleaved<Block>;
    return static_cast<Block*>(blocks) + size_t{index - place} * blocks_per_column<Block>() + place;
  }
  template <class Block>
  NF_INLINE uint32_t blocks_per_column() const {
    // An odd number of cache lines, so that the same block of many tokens does not crowd into a few sets.
    if constexpr (__is_same(Block, Int8Block)) return round_up(width, kMaxChunkValues) / Block::kValues + 1;
    return divide_up(width, Block::kValues);
  }

  // Takes room for a batch of any one of these shapes.
  void plan(Form wanted, Span<const Extent> extents, Arena& arena);
  // Whether the vector kernels are provably exact for weights up to this bound, with one vector or the first `count`.
  bool fits(uint64_t bound, uint32_t vector) const;
  bool all_fit(uint64_t bound, uint32_t count) const;
};

}  // namespace nf
