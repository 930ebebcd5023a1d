// gates/bench/slow_matrices_test.cpp: a matrix is named when many of its rows leave the vector kernels.
#include "gates/bench/slow_matrices.h"

#include "testing/edited_file.h"
#include "testing/kernels.h"

namespace nf {
namespace {

TEST_CASE("a matrix is slow with huge weights in one row of twenty, but not with fewer, nor on the portable set" *
          doctest::skip(testing::lacks_vector_kernels())) {
  constexpr size_t kWidth = 64, kHidden = 160;
  constexpr TensorType kFloats[] = {TensorType::kF32};
  EditedFile file({.width = kWidth, .hidden = kHidden, .types = kFloats, .outliers = Outliers::kNone});
  const auto found_with = [&file](const Kernels& kernels) {
    const TestModel model(file.bytes());
    return slow_matrices(model, {.kernels = &kernels});
  };
  for (size_t row = 0; row < kHidden / 20; ++row) {
    CHECK(found_with(best_kernels(detect_cpu())).empty());
    file.set_float("blk.1.ffn_up.weight", 3 * row * kWidth + row, 64);
  }
  const std::vector<SlowMatrix> found = found_with(best_kernels(detect_cpu()));
  REQUIRE(found.size() == 1);
  CHECK(found[0].name == "blk.1.ffn_up.weight");
  CHECK(found[0].describe().starts_with("8 of 160 rows"));
  CHECK(found_with(kPortableKernels).empty());
}

}  // namespace
}  // namespace nf
