// simd/product/multiplier_test.cpp: every product, on every kernel set, is the 128-bit sum rounded once.
#include "simd/product/multiplier.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <string>

#include "fixedpoint/wide.h"
#include "gguf/blocks.h"
#include "testing/kernels.h"

namespace nf::testing {
namespace {

constexpr uint8_t kExtremeBytes[] = {0x00, 0x7F, 0x80, 0xFF};
constexpr int kExtremePairs = 256;  // in place of a byte: 16 rows alternate each pair of the extreme ones

// Random codes, or all of one byte, under scales that keep every weight below 2^bits in Q24.
struct TestMatrix {
  std::vector<uint8_t> bytes;
  Matrix matrix;

  TestMatrix(TensorType type, uint32_t rows, uint32_t columns, int bits, std::mt19937_64& random, int fixed_byte = -1) {
    const TypeInfo info = type_info(type);
    bytes.resize(1 + static_cast<size_t>(info.bytes(uint64_t{rows} * columns)));
    for (uint8_t& byte : bytes)
      byte = static_cast<uint8_t>(fixed_byte < 0 ? random() : static_cast<uint64_t>(fixed_byte));
    for (size_t i = 0; fixed_byte == kExtremePairs && i + 1 < bytes.size(); ++i) {
      const size_t row = i / static_cast<size_t>(info.bytes(columns));
      bytes[1 + i] = kExtremeBytes[(i % 2 == 0 ? row : row / 4) % 4];
    }
    const auto pattern = [&](FloatFormat format, int64_t limit) {
      const int64_t value =
          fixed_byte >= 0 ? limit : static_cast<int64_t>(random() % static_cast<uint64_t>(2 * limit + 1)) - limit;
      const int extra = fixed_byte >= 0 ? 0 : static_cast<int>(random() % 32) - 16;
      return format.encode({value - value / 64, -kFractionBits - max(extra, 0)});
    };
    const int64_t limit = int64_t{1} << bits;
    constexpr int64_t kLargestHalf = 65504 * kOne;
    for (uint8_t* block = &bytes[1]; block != bytes.data() + bytes.size(); block += info.block_bytes) {
      blocks::Types::visit(type, [&]<class Type>(Type) {
        if constexpr (Type::kIsFloat) {
          const uint64_t value =
              pattern(Type::kFormat, Type::kId == TensorType::kF16 ? min(limit, kLargestHalf) : limit);
          Type::kBytes == 2 ? store_le(block, static_cast<uint16_t>(value))
                            : store_le(block, static_cast<uint32_t>(value));
        } else if constexpr (Type::kId == TensorType::kMXFP4) {
          *block = static_cast<uint8_t>(100 + bits - (fixed_byte >= 0 ? 0 : static_cast<int>(random() % 32)));
        } else {
          const int64_t most = min(limit / (Type::kScale.max_factor + Type::kOffset.max_factor), kLargestHalf);
          for (const blocks::Half half : {Type::kScale, Type::kOffset}) {
            if (half.max_factor != 0) half.store(block, static_cast<uint16_t>(pattern(kFloat16, most)));
          }
        }
      });
    }
    matrix = {&bytes[1],
              type,
              rows,
              columns,
              static_cast<uint32_t>(info.bytes(columns)),
              weight_bound(type, Bytes(bytes).from(1))};
    REQUIRE(bit_width(matrix.bound) <= bits);
  }
};

Values product(const Kernels& kernels, const Matrix& matrix, const Values& x, Precision precision,
               int shift = kFractionBits) {
  const auto tokens = static_cast<uint32_t>(x.size() / matrix.columns);
  Multiplier multiplier;
  Span<uint8_t> scratch;
  const auto memory = carve([&](Arena& arena) {
    const Extent extent{tokens, matrix.columns};
    scratch = arena.take<uint8_t>(multiplier.plan(kernels, true, {&extent, 1}, arena));
  });
  const Matrix* matrices[] = {&matrix};
  REQUIRE(multiplier
              .prepare({const_cast<int64_t*>(x.data()), matrix.columns, matrix.columns}, tokens, matrices, precision,
                       {}, scratch.data(), scratch.size())
              .ok());
  Values out(size_t{tokens} * matrix.rows);
  for (uint32_t task = 0; task < multiplier.task_count(matrix); ++task) {
    const RowRange rows = multiplier.task_rows(matrix, task);
    multiplier.multiply(0, rows, shift, &out[rows.first], matrix.rows, scratch.data());
  }
  return out;
}

Values exact_product(const Matrix& matrix, const Values& x, int shift = kFractionBits) {
  const size_t tokens = x.size() / matrix.columns;
  Values out(tokens * matrix.rows);
  Values weights(matrix.columns);
  for (uint32_t row = 0; row < matrix.rows; ++row) {
    decode_exact_weights(matrix.type, matrix.row(row), weights);
    for (size_t token = 0; token < tokens; ++token) {
      Wide sum;
      for (size_t i = 0; i < weights.size(); ++i) sum += multiply(weights[i], x[token * weights.size() + i]);
      out[token * matrix.rows + row] = round_shift_saturating(sum, shift + extra_weight_bits(matrix.type));
    }
  }
  return out;
}

Values rounded_to_eight_bits(const Values& x, uint32_t width) {
  Values out(x.size());
  std::vector<int32_t> scratch(static_cast<size_t>(prepare_scratch(width)));
  for (uint32_t token = 0; token < x.size() / width; ++token) {
    kPortableKernels.prepare({Form::kQ24Rounded, width, out.data(), width}, token, &x[size_t{token} * width],
                             scratch.data());
  }
  return out;
}

void check_every_set(const Matrix& matrix, const Values& x) {
  const Values lossless = exact_product(matrix, x);
  const Values logits = exact_product(matrix, x, 28);
  const Values fast =
      type_info(matrix.type).quantised() ? exact_product(matrix, rounded_to_eight_bits(x, matrix.columns)) : lossless;
  for_each_kernel_set([&](const Kernels& kernels) {
    INFO(std::string(type_info(matrix.type).name), " ", matrix.rows, " x ", matrix.columns, ", ",
         x.size() / matrix.columns, " tokens");
    REQUIRE(product(kernels, matrix, x, Precision::kLossless) == lossless);
    REQUIRE(product(kernels, matrix, x, Precision::kLossless, 28) == logits);
    REQUIRE(product(kernels, matrix, x, Precision::kEightBit) == fast);
    if (kernels.winograd_cpus == 0 || type_info(matrix.type).block_values != 256) return;
    Kernels other = kernels;  // with the pairing if this CPU goes without it, and the reverse
    other.winograd_cpus = (kernels.winograd_cpus & detect_cpu()) != 0 ? 0 : ~CpuFeatures{0};
    REQUIRE(product(other, matrix, x, Precision::kLossless) == lossless);
  });
}

// One token, two and more each take a path of their own.
void check_alone_and_with_opposite(const Matrix& matrix, Values x) {
  for (const size_t tokens : {1U, 2U, 3U}) {
    while (x.size() < tokens * matrix.columns) x.push_back(-x[x.size() - matrix.columns]);
    check_every_set(matrix, x);
  }
}

TEST_CASE("products are exact for every type, with ragged shapes, any batch and a few huge inputs") {
  std::mt19937_64 random(1);
  for (const TensorType type : blocks::Types::kIds) {
    for (const uint32_t tokens : {1U, 1U, 2U, 3U, 4U, 5U, 7U, 13U, 19U}) {
      const uint32_t block = type_info(type).block_values;
      const auto columns = static_cast<uint32_t>(block * (1 + random() % (800 / block)));
      const TestMatrix weights(type, static_cast<uint32_t>(14 + random() % 100), columns,
                               20 + static_cast<int>(random() % 11), random);
      Values x = random_values(random, size_t{tokens} * columns, static_cast<int>(random() % 33));
      for (const int64_t huge : random_values(random, tokens * (random() % 3), 28 + static_cast<int>(random() % 14))) {
        x[static_cast<size_t>(random() % x.size())] = huge;
      }
      check_every_set(weights.matrix, x);
    }
  }
}

TEST_CASE("one token's product with floats is exact at every width, whatever is left over from a vector") {
  std::mt19937_64 random(9);
  for (const TensorType type : {TensorType::kF32, TensorType::kF16, TensorType::kBF16}) {
    for (uint32_t columns = 1; columns <= 72; ++columns) {
      check_every_set(TestMatrix(type, 35, columns, 26, random).matrix, random_values(random, columns, 26));
    }
  }
}

TEST_CASE("products are exact at the edges of each limb, code and accumulator") {
  std::mt19937_64 random(2);
  const int64_t limb = 1 << 15;
  for (const TensorType type : blocks::Types::kIds) {
    for (const int byte : kExtremeBytes) {
      for (const int bits : {30, 31, 32, kWeightBits}) {
        const TestMatrix weights(type, 32, 256, bits, random, byte);
        for (const int64_t edge : {int64_t{0}, int64_t{127}, limb - 1, limb, int64_t{127 * 255}, limb * 65535 - 1,
                                   limb * 65535, limb * 65537 + 1, int64_t{1} << 36, kLargestActivation}) {
          Values x(512, edge);
          std::fill(x.begin() + 256, x.end(), -edge);
          check_every_set(weights.matrix, byte == 0x7F ? Values(256, -edge) : x);
        }
      }
    }
  }
}

TEST_CASE("16-bit accumulators are exact when codes at their limits meet extreme weights of either sign") {
  // Codes 2j, 2j + 1, 2j + 16 and 2j + 17 of a block. The first block is there to lose its largest values.
  constexpr int64_t kFours[][4] = {{127, 0, 127, 0}, {0, 127, 0, 127},  {127, 1, 127, 1},  {127, 0, 127, 0},
                                   {64, 64, 64, 64}, {127, -127, 0, 0}, {0, 0, -127, 127}, {64, -64, 64, -64}};
  std::mt19937_64 random(6);
  for (const TensorType type : blocks::Types::kIds) {
    const TestMatrix weights(type, 32, 256, 30, random, kExtremePairs);
    for (const int64_t multiplier : {1, 2, 1000, 1032}) {  // the last takes a code of 127 to just under 2^17
      Values x(256);
      for (size_t i = 0; i < x.size(); ++i) x[i] = kFours[i / 32][i % 32 / 16 * 2 + i % 2] * multiplier;
      check_alone_and_with_opposite(weights.matrix, x);
    }
  }
}

TEST_CASE("both limbs are exact at the ends of their ranges, as 16-bit values and as pairs of bytes") {
  constexpr int64_t kEnds[] = {-0x8081, -0x8080, -0x8001, -0x8000, 0x7F7F, 0x7F80, 0x7FFF, 0x8000};
  std::mt19937_64 random(7);
  for (const TensorType type : blocks::Types::kIds) {
    Values x(size_t{64} * kBlockValues);
    for (size_t i = 0; i < x.size(); ++i) x[i] = kEnds[i / 256] * 65536 + kEnds[i / 32 % 8];
    check_alone_and_with_opposite(TestMatrix(type, 32, 2048, 30, random, kExtremePairs).matrix, x);
  }
}

TEST_CASE("folded sums are exact when the largest weights meet 15-bit limbs at each of their limits") {
  constexpr int64_t kUsual = Int16Block::kBias, kLarge = Int16Block::kMaxLimb;
  struct Limbs {
    int64_t high, low;
    size_t count;  // of each 32 values; the others' high limbs are 0
  };
  // 18 of the largest high limbs stay below kMaxLimbSum, and 19 do not. The last pair straddles what an Outlier holds.
  constexpr Limbs kEdges[] = {{kUsual - 1, kUsual - 1, 32},
                              {-kUsual, -kUsual, 32},
                              {kUsual, kUsual, 31},
                              {kUsual, -kUsual - 1, 32},
                              {kLarge, 0, 18},
                              {kLarge, 0, 19},
                              {-kLarge, 0, 18},
                              {kLarge + 1, 0, 1},
                              {-kLarge - 1, 0, 2},
                              {INT32_MAX, kUsual - 1, 1},
                              {INT32_MAX, kUsual, 1}};
  std::mt19937_64 random(11);
  for (const TensorType type : blocks::Types::kIds) {
    if (type_info(type).block_values != 256) continue;
    for (const int bytes : {kExtremePairs, 0xFF, 0x80, 0x00}) {
      const TestMatrix weights(type, 32, 512, 24, random, bytes);
      Values x;
      for (const Limbs& edge : kEdges) {
        for (size_t i = 0; i < 512; ++i) x.push_back((i % 32 < edge.count ? edge.high * 2 * kUsual : 0) + edge.low);
      }
      check_every_set(weights.matrix, x);
    }
  }
}

TEST_CASE("a batch of more tokens than a panel serves is exact") {
  std::mt19937_64 random(12);
  const TestMatrix weights(TensorType::kQ4_K, 100, 512, 24, random);
  check_every_set(weights.matrix, random_values(random, size_t{kPanelTokens + 3} * 512, 31));
}

TEST_CASE("codes times their factors are exact in a byte, for every byte that a block can be made of") {
  std::mt19937_64 random(13);
  for (const TensorType type : {TensorType::kQ2_K, TensorType::kQ3_K, TensorType::kTQ1_0}) {
    TestMatrix weights(type, 256, 256, 26, random);
    for (int byte = 0; byte < 256; ++byte) {
      const TestMatrix row(type, 1, 256, 26, random, byte);
      std::copy(row.bytes.begin() + 1, row.bytes.end(),
                &weights.bytes[1 + static_cast<size_t>(byte) * row.matrix.row_bytes]);
      weights.matrix.bound = max(weights.matrix.bound, row.matrix.bound);
    }
    check_alone_and_with_opposite(weights.matrix, Values(256, 127 * 1032));
  }
}

TEST_CASE("64-bit totals are exact as inputs double until every form has had to give way to 128 bits") {
  std::mt19937_64 random(8);
  for (const TensorType type : {TensorType::kQ8_0, TensorType::kQ4_1, TensorType::kQ6_K, TensorType::kF16}) {
    const int weight_bits = type_info(type).quantised() ? 31 : 30;
    const TestMatrix weights(type, 32, 256, weight_bits, random, kExtremePairs);
    REQUIRE(bit_width(weights.matrix.bound) == weight_bits);
    for (int bits = 22; bits <= kActivationBits; ++bits) {
      INFO(bits, " bits");
      check_alone_and_with_opposite(weights.matrix, Values(256, (int64_t{1} << bits) - 1));
      Values few(256, 1);  // these are outliers in both modes, and from the first and the last place
      for (const size_t i : {0U, 31U, 32U, 255U}) few[i] = (int64_t{1} << bits) - 1;
      check_alone_and_with_opposite(weights.matrix, few);
    }
  }
}

TEST_CASE("operands fit a matrix only while their L1 bound times its largest weight is below 2^62") {
  OperandInfo tokens[] = {{1, nullptr, 0}, {uint64_t{1} << 32, nullptr, 0}, {kUnfit, nullptr, 0}};
  const Operands inputs{.form = Form::kInt16Limbs, .tokens = tokens};
  CHECK(inputs.all_fit((1 << 30) - 1, 2));
  CHECK(!inputs.all_fit(1 << 30, 2));
  CHECK(!inputs.all_fit(uint64_t{1} << 32, 2));  // the product is 0 in 64 bits
  CHECK(!inputs.all_fit(0, 3));
}

TEST_CASE("the longest row is exact on both sides of the bound for 64-bit sums") {
  std::mt19937_64 random(3);
  for (const TensorType type : {TensorType::kQ8_0, TensorType::kBF16}) {
    for (const int bits : {29, 30}) {
      const TestMatrix weights(type, 32, kMaxColumns, bits, random, 0x80);
      check_every_set(weights.matrix, Values(kMaxColumns, -(int64_t{65537} << 15)));
    }
  }
  const TestMatrix largest(TensorType::kF32, 1, kMaxColumns, kWeightBits, random, 0);
  Values cancelling(kMaxColumns, kLargestActivation);
  std::fill(cancelling.begin() + kMaxColumns / 2, cancelling.end(), -kLargestActivation);
  --cancelling[0];
  check_every_set(largest.matrix, cancelling);
}

TEST_CASE("a huge weight or input is exact, and takes only its own results from the vector kernels") {
  constexpr uint32_t kRows = 70, kColumns = 256;
  std::mt19937_64 random(10);
  for (const TensorType type : blocks::Types::kIds) {
    TestMatrix weights(type, kRows, kColumns, 26, random);
    for (const auto& [row, bits] : {std::pair{0U, 31}, {17U, 32}, {69U, 38}}) {
      const TestMatrix huge(type, 1, kColumns, bits, random, 0xFF);
      std::copy(huge.bytes.begin() + 1, huge.bytes.end(), &weights.bytes[1 + row * weights.matrix.row_bytes]);
      weights.matrix.bound = max(weights.matrix.bound, huge.matrix.bound);
    }
    for (const size_t tokens : {1U, 3U, 9U}) {
      Values x = random_values(random, tokens * kColumns, 24);
      check_every_set(weights.matrix, x);
      std::fill(x.end() - kColumns, x.end(), kLargestActivation);
      check_every_set(weights.matrix, x);
    }
    for (const Kernels* kernels : runnable_kernel_sets()) {
      CHECK((kernels->form_for(weights.matrix, Precision::kLossless) == Form::kQ24) == !kernels->packs_inputs);
    }
  }
}

TEST_CASE("a vector set takes its own path for every type") {
  std::mt19937_64 random(4);
  for (const Kernels* kernels : runnable_kernel_sets()) {
    for (const TensorType type : blocks::Types::kIds) {
      const TestMatrix weights(type, 64, 256, 26, random);
      for (const Precision precision : {Precision::kLossless, Precision::kEightBit}) {
        const Form form = kernels->form_for(weights.matrix, precision);
        CHECK((form == Form::kQ24 || form == Form::kQ24Rounded) == (kernels == &kPortableKernels));
      }
    }
  }
}

TEST_CASE("the vector sets declare packed inputs, shared attention and quicker batches, and the portable set none") {
  CHECK(kHasVectorKernels == (all_kernels().size() > 1));
  for (const Kernels* kernels : all_kernels()) {
    INFO(std::string(kernels->name));
    const bool vector = kernels != &kPortableKernels;
    CHECK(kernels->packs_inputs == vector);
    CHECK(kernels->faster_in_batch() == vector);
    CHECK(kernels->max_queries == (vector ? Attention::kMaxQueries : 1));
  }
}

TEST_CASE("the 8-bit rule keeps the largest values, and rounds the rest to half a step of their block") {
  std::mt19937_64 random(5);
  Values x = random_values(random, 256, 22);
  for (size_t i = 32; i < 64; ++i) x[i] /= 8;
  for (const size_t i : {0U, 33U, 34U, 255U}) x[i] = (i % 2 == 0 ? 1000 : -999) * kOne / 7;
  const Values rounded = rounded_to_eight_bits(x, 256);
  size_t changed = 0;
  for (size_t i = 0; i < x.size(); ++i) {
    const int64_t limit = abs(x[i]) > kOne ? 1 << 9 : i / 32 == 1 ? (1 << 19) / 120 : (1 << 22) / 120;
    CHECK(abs(rounded[i] - x[i]) <= limit);
    changed += abs(rounded[i] - x[i]) > 1 << 9 ? 1U : 0U;
  }
  CHECK(changed > 200);
}

}  // namespace
}  // namespace nf::testing
