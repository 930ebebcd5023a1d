// testing/accuracy.cpp: runs a model, and measures its distance from the better answer.
#include "testing/accuracy.h"

#include <doctest/doctest.h>

#include "testing/distance.h"
#include "testing/reference.h"

namespace nf {

void check_lossless(const TestModel& model, size_t count) {
  const std::vector<Token> tokens = random_tokens(count, model.config.vocabulary);
  TestContext context(model, {.kernels = &best_kernels(detect_cpu())});
  const Distance found =
      distance(reference_logits(model.file(), tokens), context.all_logits(tokens), model.config.vocabulary);
  CHECK(found.mean_kl <= 1e-9);
  CHECK(found.worst_logit <= 1e-3);
}

void check_edit(const Recipe& recipe, const std::function<void(EditedFile&)>& edit) {
  EditedFile file(recipe);
  edit(file);
  const TestModel plain(recipe);
  const TestModel edited(file.bytes());
  check_lossless(edited);
  const std::vector<Token> tokens = random_tokens(40);
  const std::vector<double> before = reference_logits(plain.file(), tokens);
  CHECK(distance(before, TestContext(edited).all_logits(tokens), recipe.vocabulary).worst_logit > 0.01);
}

// Random weights lack the structure that makes trained ones forgiving, so the limit is looser than for real models.
void check_fast_modes(const Recipe& recipe) {
  const TestModel model(recipe);
  const Kernels* kernels = &best_kernels(detect_cpu());
  const std::vector<Token> prompt = random_tokens(16, recipe.vocabulary);
  const std::vector<Token> reply = random_tokens(32, recipe.vocabulary, 2);
  TestContext lossless(model, {.kernels = kernels});
  const std::vector<int32_t> exact_prompt = lossless.all_logits(prompt);
  const std::vector<double> exact = real_logits(lossless.all_logits(reply, Origin::kGenerated));
  CHECK(lossless.eight_bit_products() == 0);
  for (const Mode mode : {Mode::kW8a8, Mode::kHybrid}) {
    TestContext fast(model, {.mode = mode, .kernels = kernels});
    CHECK((fast.all_logits(prompt) == exact_prompt) == (mode == Mode::kHybrid));
    const Distance found = distance(exact, fast.all_logits(reply, Origin::kGenerated), recipe.vocabulary);
    CHECK(found.mean_kl > 1e-6);
    CHECK(found.mean_kl < 4e-3);
    CHECK(fast.eight_bit_products() > 0);
  }
}

}  // namespace nf
