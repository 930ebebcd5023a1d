// runtime/generate/model_drafter_test.cpp: a context as drafter, through the C API.
#include <set>

#include "testing/draft_pair.h"
#include "testing/fragile_model.h"
#include "testing/kernels.h"
#include "testing/session.h"

namespace nf {
namespace {

const auto kNeedsVectorKernels = doctest::skip(testing::lacks_vector_kernels());

struct OpenModel : ModelOnDisk, LoadedModel {
  explicit OpenModel(const FileBytes& file) : ModelOnDisk(file), LoadedModel(path()) {}
};

struct Models {
  DraftPair pair;
  OpenModel target{pair.target.bytes()};
  OpenModel drafter{pair.drafter.bytes()};
};

nf_generation generation_of(uint32_t max_tokens, uint32_t temperature = 0) {
  nf_generation generation{};
  generation.max_tokens = max_tokens;
  generation.sampling = NF_SAMPLING(temperature, 3);
  generation.sampling.ignore_eos = 1;
  generation.sampling.repeat_penalty = 2 * NF_MILLION;  // so that there is little to copy
  return generation;
}

struct Prompted : Session {
  Prompted(const LoadedModel& model, const std::vector<Token>& prompt,
           const nf_context_options& options = context_options(NF_W8A8))
      : Session(model.handle(), options) {
    for (const Token token : prompt) call_api(nf_append, handle(), token, NF_PROMPT);
  }

  void draft_with(const Session& drafter, uint32_t forced = 0) const {
    call_api(nf_set_drafter, handle(), drafter.handle());
    handle()->model_drafter->forced = forced;
  }
  // Returns the error's message, or else the saved state.
  std::string generate(const nf_generation& generation) const {
    nf_error error;
    return nf_generate(handle(), &generation, nullptr, &error) == NF_OK ? save() : error.message;
  }
  const ModelDrafter::Counts& counts() const { return handle()->model_drafter->counts; }
};

TEST_CASE("a draft model that agrees gives most tokens, greedy or sampled, and changes no bit" * kNeedsVectorKernels) {
  const Models models;
  for (const int32_t mode : {NF_LOSSLESS, NF_W8A8, NF_HYBRID}) {
    for (const uint32_t temperature : {0U, 2U * NF_MILLION}) {
      const Prompted target(models.target, random_tokens(30), context_options(mode));
      const Prompted plain(models.target, random_tokens(30), context_options(mode));
      const Session drafter(models.drafter.handle(), context_options(NF_W8A8));
      target.draft_with(drafter);
      CHECK((target.generate(generation_of(60, temperature)) == plain.generate(generation_of(60, temperature))));
      CHECK(target.counts().accepted > 30);
      CHECK(target.counts().passes < 90);

      const uint64_t accepted = target.counts().accepted;
      for (const Prompted* session : {&target, &plain}) {
        call_api(nf_rewind, session->handle(), 11U);
        call_api(nf_append, session->handle(), 7, NF_PROMPT);
      }
      CHECK((target.generate(generation_of(30, temperature)) == plain.generate(generation_of(30, temperature))));
      CHECK(target.counts().accepted > accepted + 15);
    }
  }
}

TEST_CASE("a draft model gives way to text that can be copied" * kNeedsVectorKernels) {
  DraftPair pair;
  std::vector<float> bias(Recipe{}.vocabulary);
  bias[270] = 400;
  const OpenModel model(pair.target.set_floats("output.bias", bias).bytes());
  const OpenModel small(pair.drafter.set_floats("output.bias", bias).bytes());
  const Prompted target(model, std::vector<Token>(20, 270));
  const Session drafter(small.handle(), context_options(NF_W8A8));
  target.draft_with(drafter);
  target.generate(generation_of(100));
  CHECK(target.handle()->generator.accepted > 85);
  CHECK(target.counts().passes < 10);
}

TEST_CASE("a draft model that is too short, cancelled, out of range or of other rows changes nothing" *
          kNeedsVectorKernels) {
  const OpenModel model(seeded_file({}));
  const nf_generation generation = generation_of(40, 50 * NF_MILLION);
  // Returns how many tokens it drafted.
  const auto drafted = [&](const FileBytes& file, const nf_context_options& options, Token last = 5) {
    const OpenModel small(file);
    const Session drafter(small.handle(), options);
    std::vector<Token> prompt = random_tokens(20, kOrdinaryTokens);
    prompt.push_back(last);
    const Prompted target(model, prompt);
    target.draft_with(drafter, 3);
    CHECK((target.generate(generation) == Prompted(model, prompt).generate(generation)));
    if (last == kFailsInLayer1) CHECK(target.counts().passes <= 1);
    return target.counts().drafted;
  };
  const FileBytes other = seeded_file({.seed = 1});
  CHECK(drafted(other, context_options(NF_W8A8, 4)) == 0);
  CHECK(drafted(other, context_options(NF_W8A8, 22)) == 1);
  CHECK(drafted(other, context_options(NF_HYBRID, 128, 1)) > 60);
  CHECK(drafted(seeded_file({.seed = 1, .vocabulary = 270}), context_options(NF_W8A8), 319) > 60);
  // The target with more rows, which are never drafted. So every draft is right, and 3 tokens in 4 are drafted.
  CHECK(drafted(seeded_file({.vocabulary = 440}), context_options(NF_W8A8)) == 29);
  CHECK(drafted(fragile_model(), context_options(NF_LOSSLESS), kFailsInLayer1) == 0);
  drafted(fragile_model(), context_options(NF_LOSSLESS), kFailsInHead);

  for (uint32_t period : {1U, 7U, 101U, 997U}) {
    uint32_t polls[] = {0, period};
    nf_context_options options = context_options(NF_W8A8);
    options.platform.user = polls;
    options.platform.poll = [](void* user) {
      auto* counts = static_cast<uint32_t*>(user);
      return ++counts[0] % counts[1] == 0 ? 1 : 0;
    };
    drafted(other, options);
    CHECK(polls[0] >= period);
  }
}

TEST_CASE("a draft model's token raises no error in the target, and hides none" * kNeedsVectorKernels) {
  const OpenModel model(fragile_model());
  std::vector<float> bias(Recipe{}.vocabulary);
  bias[kFailsInLayer0] = 400;
  const OpenModel small(EditedFile(Recipe{}).set_floats("output.bias", bias).bytes());
  std::set<bool> failed;
  for (const uint32_t count : {3U, 500U}) {
    const nf_context_options options = context_options(NF_LOSSLESS, 600);
    nf_generation generation = generation_of(count, 1000 * NF_MILLION);
    generation.sampling.top_k = generation.sampling.top_p = generation.sampling.min_p = 0;
    if (count == 3) generation = generation_of(count);
    const Session drafter(small.handle(), options);
    const Prompted target(model, {1, 5}, options);
    const Prompted plain(model, {1, 5}, options);
    target.draft_with(drafter, 2);
    CHECK((target.generate(generation) == plain.generate(generation)));
    CHECK((target.sequence().digest() == plain.sequence().digest()));
    CHECK(target.counts().drafted != 0);
    failed.insert(target.handle()->generator.status().ok());
  }
  CHECK(failed.size() == 2);
}

TEST_CASE("a drafter serves one context, is left alone while it generates, and may be freed first" *
          kNeedsVectorKernels) {
  const Models models;
  const Prompted target(models.target, random_tokens(9));
  const Prompted plain(models.target, random_tokens(9));
  const nf_generation generation = generation_of(12);
  const auto passes_of_a_reply = [&] {
    const uint64_t before = target.counts().passes;
    CHECK((target.generate(generation) == plain.generate(generation)));
    return target.counts().passes - before;
  };
  nf_context* drafter = nullptr;
  call_api(nf_context_create, &models.drafter.handle(), nullptr, 1U, &drafter);
  CHECK_ERROR("its own drafter", call_api(nf_set_drafter, drafter, drafter));
  {
    const Prompted earlier(models.target, {});
    call_api(nf_set_drafter, earlier.handle(), drafter);
    CHECK_ERROR("serves another context", call_api(nf_set_drafter, target.handle(), drafter));
  }
  call_api(nf_set_drafter, target.handle(), drafter);
  CHECK(passes_of_a_reply() != 0);

  call_api(nf_start, drafter, &generation);
  const Digest digest = drafter->sequence.digest();
  CHECK(passes_of_a_reply() == 0);
  CHECK((drafter->sequence.digest() == digest));
  call_api(nf_generate, drafter, &generation, nullptr);
  CHECK(passes_of_a_reply() != 0);

  call_api(nf_set_drafter, target.handle(), nullptr);
  CHECK(passes_of_a_reply() == 0);
  call_api(nf_set_drafter, target.handle(), drafter);
  nf_context_free(drafter);
  CHECK(passes_of_a_reply() == 0);
}

TEST_CASE("a context whose vocabulary differs is refused as a drafter") {
  const OpenModel model(seeded_file({}));
  const OpenModel other(seeded_file({.architecture = "cosmos"}));
  CHECK_ERROR(R"(token 0 is "<unk>")",
              call_api(nf_set_drafter, Prompted(model, {}).handle(), Prompted(other, {}).handle()));
}

}  // namespace
}  // namespace nf
