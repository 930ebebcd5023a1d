// simd/kernel_check_test.cpp: which kernel set is chosen.
#include "simd/kernel_check.h"

#include <doctest/doctest.h>

#include <tuple>

#include "testing/kernels.h"

namespace nf::testing {
namespace {

constexpr CpuFeatures kEveryFeature = UINT32_MAX;

// The fastest that this CPU runs.
const Kernels& correct() { return *runnable_kernel_sets().front(); }

bool is_passed_over(const Kernels& faulty, const Kernels& next) {
  const Kernels* sets[] = {&faulty, &next};
  return &first_correct_kernels(sets, kEveryFeature) == &next;
}

TEST_CASE("a set is chosen only if the CPU has it") {
  CHECK(&best_kernels(0) == &kPortableKernels);
  const Kernels* found = nullptr;
  CHECK(find_kernels("Portable", 0, found).ok());
  CHECK(found == &kPortableKernels);
  CHECK(find_kernels("fastest", 0, found).code == Code::kBadArgument);
  for (const Kernels* kernels : all_kernels())
    CHECK(find_kernels(kernels->name, 0, found).ok() == (kernels->needs == 0));
}

TEST_CASE("every set passes its check, and the fastest is chosen") {
  for_each_kernel_set([](const Kernels& kernels) { CHECK(!is_passed_over(Kernels(kernels), kPortableKernels)); });
  CHECK(&best_kernels(detect_cpu()) == runnable_kernel_sets().front());
}

template <Form Spoiled, uint32_t Tokens>
void multiply_wrongly(const Product& product) {
  correct().multiply(product);
  if (product.inputs->form == Spoiled && product.tokens == Tokens) ++product.out[Tokens * product.stride - 1];
}

template <size_t Codes>
void attend_wrongly(const Attention& attention) {
  correct().attend[Codes](attention);
  ++attention.queries[attention.count - 1].out[0];
}

// Calls the correct kernel, and then flips the lowest bit of its result, or of the first value of argument `Output`.
template <auto Member, size_t Output = 0>
bool flip_is_caught() {
  Kernels faulty = correct();
  faulty.*Member = [](auto... arguments) {
    if constexpr (std::is_void_v<decltype((correct().*Member)(arguments...))>) {
      (correct().*Member)(arguments...);
      *std::get<Output>(std::tuple(arguments...)) ^= 1;
    } else {
      return (correct().*Member)(arguments...) ^ 1;
    }
  };
  return is_passed_over(faulty, correct());
}

TEST_CASE("a set with one wrong bit in any kernel is passed over" * doctest::skip(lacks_vector_kernels())) {
  REQUIRE(!is_passed_over(Kernels(correct()), correct()));
  for (const auto multiply :
       {multiply_wrongly<Form::kInt8, 1>, multiply_wrongly<Form::kInt8, 2>, multiply_wrongly<Form::kInt16, 1>,
        multiply_wrongly<Form::kInt16, 2>, multiply_wrongly<Form::kInt16Limbs, 1>,
        multiply_wrongly<Form::kInt16Limbs, 2>, multiply_wrongly<Form::kInt16Limbs, 3>,
        multiply_wrongly<Form::kInt32, 1>, multiply_wrongly<Form::kInt32, 2>, multiply_wrongly<Form::kInt32Limbs, 1>,
        multiply_wrongly<Form::kInt32Limbs, 2>}) {
    Kernels faulty = correct();
    faulty.multiply = multiply;
    CHECK(is_passed_over(faulty, correct()));
  }
  for (size_t codes = 0; codes < 2; ++codes) {
    Kernels faulty = correct();
    faulty.attend[codes] = codes == 0 ? attend_wrongly<0> : attend_wrongly<1>;
    CHECK(is_passed_over(faulty, correct()));
  }
  Kernels faulty = correct();
  faulty.attend_text = [](const TextHead& head) {
    correct().attend_text(head);
    ++head.out[head.count - 1][0];
  };
  CHECK(is_passed_over(faulty, correct()));
  CHECK(flip_is_caught<&Kernels::coarse_gelu>());
  CHECK(flip_is_caught<&Kernels::add_bias>());
  CHECK(flip_is_caught<&Kernels::magnitudes>());
  CHECK(flip_is_caught<&Kernels::add>());
  CHECK(flip_is_caught<&Kernels::multiply_each>());
  CHECK(flip_is_caught<&Kernels::scale>());
  CHECK(flip_is_caught<&Kernels::normalise, 4>());
  CHECK(flip_is_caught<&Kernels::rotate>());
  CHECK(flip_is_caught<&Kernels::activate, 1>());
  CHECK(flip_is_caught<&Kernels::decode_floats, 1>());
  CHECK(flip_is_caught<&Kernels::narrow, 1>());
  CHECK(flip_is_caught<&Kernels::largest>());
  CHECK(flip_is_caught<&Kernels::find>());
}

}  // namespace
}  // namespace nf::testing
