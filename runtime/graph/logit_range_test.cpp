// runtime/graph/logit_range_test.cpp: a logit at the edge of 32 bits is exact or an error, on every kernel set.
#include <doctest/doctest.h>

#include "testing/edited_file.h"
#include "testing/files.h"
#include "testing/kernels.h"

namespace nf {
namespace {

constexpr uint32_t kRow = 77;

// Its logit `kRow` is exactly whole + fraction: the layers add nothing, and the last norm sees equal values.
FileBytes model_with_logit(float whole, float fraction) {
  EditedFile file(Recipe{.layers = 1, .types = kOnlyF32, .outliers = Outliers::kNone, .tied_head = false});
  const auto fill_tensor = [&file](const std::string& name, float value) {
    for (size_t i = 0; i < file.tensors[name].data.size() / 4; ++i) file.set_float(name, i, value);
  };
  fill_tensor("token_embd.weight", 0x1p20F);
  fill_tensor("output_norm.weight", 1);
  for (const char* name : {"blk.0.attn_output.weight", "blk.0.ffn_down.weight", "output.weight"}) fill_tensor(name, 0);
  constexpr size_t kFirst = size_t{kRow} * Recipe{}.width;
  file.set_float("output_norm.weight", 0, 64).set_float("output.weight", kFirst, whole / 64);
  return file.set_float("output.weight", kFirst + 1, fraction).bytes();
}

TEST_CASE("a logit that rounds to less than 2048 in magnitude is exact, and the next is a range error") {
  const TestModel highest(model_with_logit(2048, -0x1p-21F - 0x1p-24F));
  const TestModel lowest(model_with_logit(-2048, 0x1p-21F));
  const TestModel too_high(model_with_logit(2048, -0x1p-21F));
  const TestModel too_low(model_with_logit(-2048, 0x1p-21F - 0x1p-24F));
  const TestModel wraps_to_zero(model_with_logit(4032, 64));
  for (const Kernels* kernels : testing::runnable_kernel_sets()) {
    for (const std::vector<Token>& tokens : {std::vector<Token>{1}, {1, 2, 3}}) {
      INFO(std::string(kernels->name), ", ", tokens.size(), " tokens");
      const auto logit = [&](const Model& model) {
        return TestContext(model, {.capacity = 3, .kernels = kernels}).all_logits(tokens)[kRow];
      };
      CHECK(logit(highest) == INT32_MAX);
      CHECK(logit(lowest) == -INT32_MAX);
      for (const Model* model : {&too_high, &too_low, &wraps_to_zero}) CHECK_ERROR("in step logits", logit(*model));
    }
  }
}

}  // namespace
}  // namespace nf
