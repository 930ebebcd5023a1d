// runtime/generate/step_test.cpp: drafts and many sequences, through the C API.
#include <deque>

#include "testing/edited_file.h"
#include "testing/session.h"

namespace nf {
namespace {

nf_generation generation_of(uint32_t max_tokens, uint32_t temperature) {
  nf_generation generation{};
  generation.max_tokens = max_tokens;
  generation.sampling.ignore_eos = 1;
  generation.sampling.top_k = 2;
  generation.sampling.temperature = temperature;
  generation.sampling.seed = 3;
  return generation;
}

struct Prompted : Session {
  Prompted(const LoadedModel& model, int32_t mode, uint32_t length) : Session(model.handle(), context_options(mode)) {
    for (const Token token : random_tokens(length)) call_api(nf_append, handle(), token, NF_PROMPT);
  }
};

// Greedy, it repeats one token, so drafts are accepted. At a high temperature it sometimes picks another.
class SeededModel : ModelOnDisk, public LoadedModel {
 public:
  SeededModel() : ModelOnDisk(file()), LoadedModel(path()) {}

 private:
  static FileBytes file() {
    std::vector<float> bias(Recipe{}.vocabulary);
    bias[270] = 400;
    bias[280] = 200;
    return EditedFile(Recipe{}).set_floats("output.bias", bias).bytes();
  }
};

TEST_CASE("drafts change neither the digest nor the saved state, and keep to their cap and the length") {
  const SeededModel model;
  for (const int32_t mode : {NF_LOSSLESS, NF_W8A8, NF_HYBRID}) {
    for (const uint32_t temperature : {0U, 100U * NF_MILLION}) {
      std::string plain;
      for (const uint32_t max_count : {0U, 1U, 99U}) {
        const Prompted session(model, mode, 9);
        const nf_generation generation = generation_of(100, temperature);
        call_api(nf_limit_draft, session.handle(), max_count);
        call_api(nf_generate, session.handle(), &generation, nullptr);
        const Generator& generator = session.handle()->generator;
        const bool pays = max_count != 0 && session.sequence().options().kernels != &kPortableKernels;
        CHECK((generator.accepted != 0) == pays);
        CHECK(generator.drafted <= max_count * (100 - generator.accepted));
        CHECK(session.sequence().size() == 109);
        if (max_count == 0) plain = session.save();
        CHECK((session.save() == plain));
      }
    }
  }
}

TEST_CASE("a reply's first token waits for no copied draft") {
  const SeededModel model;
  const Prompted session(model, NF_W8A8, 0);
  nf_context* const context = session.handle();
  for (int i = 0; i < 20; ++i) call_api(nf_append, context, 270, NF_PROMPT);
  const nf_generation generation = generation_of(30, 0);
  call_api(nf_start, context, &generation);
  call_api(nf_step, &context, size_t{1});
  CHECK(context->generator.drafted == 0);
  call_api(nf_step, &context, size_t{1});
  CHECK((context->generator.accepted != 0) == session.sequence().options().kernels->faster_in_batch());
}

TEST_CASE("sequences that join and leave between steps each end as they would alone") {
  const SeededModel model;
  std::deque<Prompted> sessions;
  std::vector<nf_context*> contexts;
  const auto generation_for = [](size_t i) {
    return generation_of(i == 2 ? 0 : 30 - 5 * static_cast<uint32_t>(i), i % 2 * 50 * NF_MILLION);
  };
  for (uint32_t step = 0; step < 128; ++step) {
    if (step % 3 == 0 && sessions.size() < 5) {
      const nf_generation generation = generation_for(sessions.size());
      contexts.push_back(sessions.emplace_back(model, NF_HYBRID, 4 + step).handle());
      call_api(nf_start, contexts.back(), &generation);
    }
    call_api(nf_step, contexts.data(), contexts.size());
  }
  for (uint32_t i = 0; i < sessions.size(); ++i) {
    const Prompted alone(model, NF_HYBRID, 4 + 3 * i);
    const nf_generation generation = generation_for(i);
    call_api(nf_generate, alone.handle(), &generation, nullptr);
    int32_t reason = NF_GOING;
    call_api(nf_outcome, contexts[i], &reason);
    CHECK(reason == (i == 2 ? NF_STOP_CONTEXT_FULL : NF_STOP_LENGTH));
    CHECK((sessions[i].sequence().digest() == alone.sequence().digest()));
  }
}

TEST_CASE("a sequence that fails does so alone, and a bad list is refused with nothing changed") {
  const SeededModel model;
  const Prompted good(model, NF_W8A8, 3);
  const Prompted empty(model, NF_W8A8, 0);
  int32_t reason = 0;
  CHECK_ERROR("no generation", call_api(nf_outcome, good.handle(), &reason));
  nf_context* contexts[] = {empty.handle(), good.handle(), good.handle(), nullptr};
  for (nf_context* context : Span(contexts, 2)) call_api(nf_start, context, nullptr);
  CHECK_ERROR("listed twice", call_api(nf_step, contexts, size_t{3}));
  CHECK_ERROR("not open", call_api(nf_evaluate_together, contexts + 2, size_t{2}));
  CHECK_ERROR("`contexts` is NULL", call_api(nf_step, nullptr, size_t{1}));
  CHECK(good.sequence().size() == 3);
  call_api(nf_evaluate_together, contexts, size_t{2});
  CHECK(good.sequence().has_logits());
  call_api(nf_step, contexts, size_t{2});
  CHECK_ERROR("before the first token", call_api(nf_outcome, empty.handle(), &reason));
  call_api(nf_outcome, good.handle(), &reason);
  CHECK(reason == NF_GOING);
  CHECK(good.sequence().size() == 4);
}

}  // namespace
}  // namespace nf
