// firmware/products_test.cpp: on this CPU, each set's products in words are the 128-bit sums, to the ends of their
// range.
#include "firmware/board.h"
#include "gguf/blocks.h"
#include "simd/kernels.h"
#include "simd/portable_words.h"

namespace {

using namespace nf;

constexpr uint32_t kRows = 3, kMaxWidth = 256;
enum class Codes : uint8_t { kRandom, kLowest, kHighest };

uint8_t weights[1 + kRows * kMaxWidth * 4];
int64_t x[kMaxWidth], rounded[kMaxWidth];
alignas(8) int32_t words[Operands::word_count(kMaxWidth)];
int32_t scratch[prepare_scratch(kMaxWidth)];
uint32_t products_in_words;

uint64_t random() {
  static uint64_t state;
  return state = state * 6364136223846793005U + 1;
}
int64_t random_below(int bits) { return static_cast<int64_t>(random()) >> (63 - bits); }

// Misaligned rows whose weights are below 2^bits in Q24, with scales of either sign, some of them subnormal.
template <class Type>
Matrix draw_matrix(uint32_t width, int bits, Codes codes) {
  const uint32_t row_bytes = width / Type::kValues * Type::kBytes;
  const Span<uint8_t> bytes(weights + 1, size_t{kRows} * row_bytes);
  for (uint8_t& byte : bytes)
    byte = codes == Codes::kRandom ? static_cast<uint8_t>(random() >> 56) : codes == Codes::kLowest ? 0x80 : 0x7F;
  const auto pattern = [](FloatFormat format, int size) {
    return format.encode({random_below(random() >> 61 == 0 ? 8 : size) * 15 / 16, -kFractionBits});
  };
  for (uint8_t* block = bytes.begin(); block != bytes.end(); block += Type::kBytes) {
    if constexpr (Type::kIsFloat && Type::kBytes == 4) {
      store_le(block, static_cast<uint32_t>(pattern(Type::kFormat, bits)));
    } else if constexpr (Type::kIsFloat) {
      store_le(block, static_cast<uint16_t>(pattern(Type::kFormat, bits)));
    } else if constexpr (Type::kId == TensorType::kMXFP4) {
      *block = static_cast<uint8_t>(100 + bits);
    } else {
      const int size = bits - bit_width(Type::kScale.max_factor + Type::kOffset.max_factor);
      const blocks::Half halves[] = {Type::kScale, Type::kOffset};
      for (const blocks::Half half : halves) {
        if (half.max_factor != 0) half.store(block, static_cast<uint16_t>(pattern(kFloat16, size)));
      }
    }
  }
  return {bytes.data(), Type::kId, kRows, width, row_bytes, weight_bound(Type::kId, bytes)};
}

void check(const Kernels& kernels, const Matrix& matrix, Precision precision) {
  Operands inputs{kernels.form_for(matrix, precision), matrix.columns, rounded, matrix.columns};
  if (inputs.form == Form::kQ24) inputs.blocks = x;
  inputs.words = words;
  kernels.prepare(inputs, 0, x, scratch);
  int64_t found[kRows];
  int64_t wanted[kRows];
  kernels.multiply({matrix, &inputs, 1, kFractionBits, found, kRows, nullptr});
  if (bit_width(matrix.bound) <= reinterpret_cast<const simd::WordsHeader*>(words)->weight_bits) ++products_in_words;
  inputs.words = nullptr;
  kPortableKernels.multiply({matrix, &inputs, 1, kFractionBits, wanted, kRows, nullptr});
  require(__builtin_memcmp(found, wanted, sizeof found) == 0, type_info(matrix.type).name);
}

template <class Type>
void check_type() {
  constexpr int kBits[][2] = {{24, 26}, {31, 20}, {20, 31}, {26, 27}, {22, 40}};  // of weights and of inputs
  for (uint32_t trial = 0; trial < 30; ++trial) {
    const int* bits = kBits[trial % 5];
    const auto codes = static_cast<Codes>(trial % 3);
    const uint32_t width = Type::kIsFloat ? 1 + 2 * trial + trial / 15 : round_up(32 * (1 + trial % 4), Type::kValues);
    const Matrix matrix = draw_matrix<Type>(width, bits[0], codes);
    for (int64_t& value : x)
      value = trial < 20 ? random_below(bits[1] - (trial % 2 != 0 ? 6 : 0)) : -(int64_t{1} << bits[1]);
    x[random() >> 59] = -(int64_t{1} << bits[1]);
    for (const Kernels* kernels : all_kernels()) {
      check(*kernels, matrix, Precision::kLossless);
      check(*kernels, matrix, Precision::kEightBit);
    }
    board_feed_watchdog();
  }
}

}  // namespace

int program() {
  for (const TensorType type : blocks::Types::kIds) {
    blocks::Types::visit(type, []<class Type>(Type) {
      products_in_words = 0;
      check_type<Type>();
      require(products_in_words >= 30 * all_kernels().size(), "half of the products are made in words");
    });
  }
  print("kernels: ");
  print(best_kernels(0).name);
  print("\n");
  return 0;
}
