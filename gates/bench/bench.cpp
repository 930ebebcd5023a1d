// gates/bench/bench.cpp: times the C API on pseudo-random prompts.
#include "gates/bench/bench.h"

#include <optional>

#include "fixedpoint/elementary.h"
#include "host/timing.h"

namespace nf {
namespace {

using Sessions = Span<const Session>;

// Prompt tokens from the end of the sequence on. They depend on the seed and their positions alone.
std::vector<Token> filler(const Session& session, uint32_t count, uint64_t seed) {
  const nf_model& model = *session.handle()->model;
  std::vector<Token> tokens;
  for (uint32_t position = session.sequence().size(); tokens.size() < count; ++position) {
    const bool bos = position == 0 && model.tokenizer_status.ok() && model.tokenizer.adds_bos();
    tokens.push_back(bos ? model.tokenizer.bos() : static_cast<Token>(draw(seed, position) % model.vocabulary()));
  }
  return tokens;
}

// Appends a different prompt to each session without running it, and returns their handles.
std::vector<nf_context*> append_filler(Sessions sessions, uint32_t count) {
  std::vector<nf_context*> contexts;
  for (const Session& session : sessions) {
    for (const Token token : filler(session, count, contexts.size()))
      call_api(nf_append, session.handle(), token, NF_PROMPT);
    contexts.push_back(session.handle());
  }
  return contexts;
}

Timing prefill(Sessions sessions, uint32_t count) {
  nf_context* const context = sessions[0].handle();
  const std::vector<Token> prompt = filler(sessions[0], count, 0);
  Timing timing;
  timing.add(count, [&] {
    call_api(nf_evaluate, context, prompt.data(), prompt.size(), NF_PROMPT, nullptr, size_t{0});
    Token next = kNoToken;
    call_api(nf_sample, context, nullptr, &next);
  });
  return timing;
}

// The first token is appended but not yet run, so `count` picks take `count` steps.
Timing decode(Sessions sessions, uint32_t count) {
  const std::vector<nf_context*> contexts = append_filler(sessions, 1);
  nf_generation generation{};
  generation.max_tokens = count;
  generation.sampling.ignore_eos = 1;
  if (contexts[0]->model->tokenizer_status.ok()) {
    generation.on_text = [](void* /*user*/, const char* /*text*/, size_t /*size*/) { return 0; };
  }
  for (nf_context* context : contexts) {
    call_api(nf_limit_draft, context, 0U);
    call_api(nf_start, context, &generation);
  }
  const uint32_t before = sessions[0].sequence().size();
  Timing timing;
  timing.add(0, [&] {
    for (uint32_t step = 0; step < count; ++step) call_api(nf_step, contexts.data(), contexts.size());
  });
  for (const Session& session : sessions) {
    int32_t reason = NF_GOING;
    call_api(nf_outcome, session.handle(), &reason);
    timing.tokens += session.sequence().size() - before;
  }
  return timing;
}

}  // namespace

Statistic Speeds::mean() const {
  Statistic sum;
  for (const Statistic sample : samples) sum += sample;
  return sum / samples.size();
}

Statistic Speeds::standard_deviation() const {
  constexpr int kBits = 16;
  const Wide centre = mean().raw;
  Wide squares;
  for (const Statistic sample : samples) {
    const int64_t deviation = round_shift_saturating(sample.raw - centre, Statistic::kBits - kBits);
    squares += multiply(deviation, deviation);
  }
  if (squares == Wide{}) return {};
  const Wide variance = divide(squares << kBits, samples.size() - 1);
  const int excess = max(bit_width(variance) - 61, 0);
  return Statistic::of(exp2(log2({static_cast<int64_t>((variance >> excess).low), excess - 3 * kBits}) / 2));
}

BenchResult bench(Sessions sessions, const BenchOptions& options) {
  const auto rewind = [sessions](uint32_t size) {
    for (const Session& session : sessions) call_api(nf_rewind, session.handle(), size);
  };
  rewind(0);
  const std::vector<nf_context*> contexts = append_filler(sessions, options.depth);
  call_api(nf_evaluate_together, contexts.data(), contexts.size());

  uint64_t done = 0;
  const auto repeat = [&](Timing (*test)(Sessions, uint32_t), uint32_t count, uint32_t warm_up) {
    Speeds speeds;
    for (uint32_t run = 0; count != 0 && run <= options.repetitions; ++run) {
      rewind(options.depth);
      std::optional<StageClock<Sequence>> clock;
      if (options.by_stage && run != 0) clock.emplace(sessions[0].sequence(), speeds.stages);
      const Timing timing = test(sessions, run == 0 ? warm_up : count);
      if (run == 0) continue;
      speeds.samples.push_back(timing.tokens_per_second());
      done += count;
      if (options.progress)
        options.progress(done, (uint64_t{options.prompt} + options.generated) * options.repetitions);
    }
    return speeds;
  };
  return {repeat(prefill, options.prompt, options.prompt), repeat(decode, options.generated, 1)};
}

}  // namespace nf
