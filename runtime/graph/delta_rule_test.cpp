// runtime/graph/delta_rule_test.cpp: the delta rule's state keeps its accuracy over a long text, on every kernel set.
#include <doctest/doctest.h>

#include <cmath>
#include <numeric>
#include <random>

#include "fixedpoint/elementary.h"
#include "runtime/graph/delta_head.h"
#include "testing/accuracy.h"
#include "testing/files.h"
#include "testing/kernels.h"
#include "testing/reference_recurrences.h"

namespace nf {
namespace {

using reference::Activations;
using reference::Vector;

// One head's inputs, as the integers that a step takes.
struct TestedHead {
  TestedHead(uint32_t head_size, size_t steps, double forgetting, double beta, double value_size) : size(head_size) {
    std::mt19937 random;
    const auto uniform = [&random] { return static_cast<double>(random() % 2001) / 1000 - 1; };
    const auto vector = [&](double length, int bits) {
      Vector x(size);
      for (double& value : x) value = uniform();
      const double scale = length / std::sqrt(std::inner_product(x.begin(), x.end(), x.begin(), 0.0));
      for (double& value : x) value = std::ldexp(std::trunc(std::ldexp(value * scale, bits)), -bits);
      return x;
    };
    for (size_t step = 0; step < steps; ++step) {
      q.push_back(vector(1, DeltaHead::kKeyBits));
      k.push_back(vector(1, DeltaHead::kKeyBits));
      v.push_back(vector(value_size * std::sqrt(size), kFractionBits));
      decays.push_back(std::exp(-forgetting * (1 + uniform() / 2)));
      betas.push_back(beta * (3 + uniform()) / 4);
    }
  }

  Activations run(const Kernels& kernels) const {
    const auto fixed = [](const Vector& x, int bits) {
      std::vector<int64_t> numbers(x.size());
      for (size_t i = 0; i < x.size(); ++i) numbers[i] = std::llround(std::ldexp(x[i], bits));
      return numbers;
    };
    struct alignas(Arena::kAlignment) Line {};
    std::vector<Line> memory(DeltaHead::live_bytes(size) / sizeof(Line));
    auto* live = reinterpret_cast<uint8_t*>(memory.data());
    DeltaHead::load(size, nullptr, 0, live);
    DeltaHead state(kernels, size, live, UINT32_MAX, nullptr);
    const auto key = [&](size_t p) { return fixed(k[p % k.size()], DeltaHead::kKeyBits); };
    state.start(0, key(0).data());
    std::vector<int64_t> out(size);
    Activations results(q.size(), Vector(size));
    bool in_range = true;
    for (size_t p = 0; p < q.size(); ++p) {
      in_range &= state.advance(
          {key(p).data(), fixed(v[p], kFractionBits).data(), fixed({decays[p]}, DeltaHead::kDecayBits)[0],
           to_factor({fixed({betas[p]}, 48)[0], -48}), fixed(q[p], DeltaHead::kKeyBits).data(), key(p + 1).data()},
          out.data());
      for (size_t j = 0; j < size; ++j)
        results[p][j] = std::ldexp(static_cast<double>(out[j]), -kFractionBits - state.extra_bits());
    }
    CHECK(in_range);
    return results;
  }

  // The relative error of the last outputs.
  double drift() const {
    const Activations exact = reference::delta_rule(q, k, v, decays, betas);
    const Activations found = run(kPortableKernels);
    double errors = 0;
    double squares = 0;
    for (size_t p = q.size() - 64; p < q.size(); ++p) {
      for (size_t j = 0; j < size; ++j)
        errors += std::pow(found[p][j] - exact[p][j], 2), squares += std::pow(exact[p][j], 2);
    }
    MESSAGE("drift ", std::sqrt(errors / squares));
    return std::sqrt(errors / squares);
  }

  uint32_t size;
  Activations q, k, v;
  Vector decays, betas;
};

TEST_CASE("a slow head drifts by less than a millionth over 32K tokens, and a quick one by far less") {
  CHECK(TestedHead(8, 32768, 1e-6, 1e-4, 0.01).drift() < 1e-6);
  CHECK(TestedHead(16, 2048, 1e-2, 0.5, 1).drift() < 1e-7);
  CHECK(TestedHead(16, 128, 5, 1, 1e5).drift() < 1e-7);
}

TEST_CASE("every kernel set takes the same steps, at every size" * doctest::skip(testing::lacks_vector_kernels())) {
  for (const uint32_t size : {8U, 40U, DeltaStep::kMaxSize}) {
    for (const double value_size : {1e-5, 1e5}) {
      const TestedHead head(size, 12, 0.1, 1, value_size);
      const Activations expected = head.run(kPortableKernels);
      for (const Kernels* kernels : testing::runnable_kernel_sets())
        CHECK_MESSAGE((head.run(*kernels) == expected), std::string(kernels->name));
    }
  }
}

TEST_CASE("both layouts of qwen35 meet the lossless bar, with the layers that a list marks as recurrent") {
  check_lossless({.architecture = "qwen35", .layers = 4, .attention_period = 4, .joined_gates = true}, 100);
  const Recipe recipe{.architecture = "qwen35", .layers = 3, .heads = 6, .head_size = 40};
  EditedFile listed(recipe);
  listed.erase("qwen35.full_attention_interval")
      .set_array("qwen35.attention.recurrent_layers", gguf::ValueType::kBool, {1, 0, 1});
  check_lossless(TestModel(listed.bytes()));
}

TEST_CASE("a delta rule that could not stay in range is refused") {
  const auto load = [](const EditedFile& file) { const TestModel model(file.bytes()); };
  const EditedFile file(Recipe{.architecture = "qwen35"});
  CHECK_ERROR("blk.0.ssm_a holds a value above 0", load(EditedFile(file).set_float("blk.0.ssm_a", 1, 0.5)));
  CHECK_ERROR("weight of 4096", load(EditedFile(file).set_float("blk.0.ssm_conv1d.weight", 1, 4096)));
  CHECK_ERROR("from 1 to 128", load(EditedFile(file).set_count("qwen35.ssm.state_size", 256)));
  CHECK_ERROR("multiple of 8", load(EditedFile(file).set_count("qwen35.ssm.state_size", 12)));
  CHECK_ERROR("multiple of ssm.group_count", load(EditedFile(file).set_count("qwen35.ssm.group_count", 3)));
  CHECK_ERROR("ssm.inner_size", load(EditedFile(file).set_count("qwen35.ssm.inner_size", 32)));
  CHECK_ERROR("2 or more", load(EditedFile(file).set_count("qwen35.ssm.conv_kernel", 1)));
}

}  // namespace
}  // namespace nf
