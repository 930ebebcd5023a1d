// gates/bench.cpp: times the C API on pseudo-random prompts.
#include "gates/bench.h"

#include <optional>

#include "fixedpoint/elementary.h"
#include "gates/timing.h"

namespace nf {
namespace {

// Prompt tokens from the end of the sequence on. They depend on their positions alone.
std::vector<Token> filler(const Session& session, uint32_t count) {
  const nf_model& model = *session.handle()->model;
  std::vector<Token> tokens;
  for (uint32_t position = session.sequence().size(); tokens.size() < count; ++position) {
    const bool bos = position == 0 && model.tokenizer_status.ok() && model.tokenizer.adds_bos();
    tokens.push_back(bos ? model.tokenizer.bos() : static_cast<Token>(draw(0, position) % model.vocabulary()));
  }
  return tokens;
}

void evaluate(const Session& session, const std::vector<Token>& tokens) {
  call_api(nf_evaluate, session.handle(), tokens.data(), tokens.size(), NF_PROMPT, nullptr, size_t{0});
}

Timing prefill(const Session& session, uint32_t count) {
  const std::vector<Token> prompt = filler(session, count);
  Timing timing;
  timing.add(count, [&] {
    evaluate(session, prompt);
    Token next = kNoToken;
    call_api(nf_sample, session.handle(), nullptr, &next);
  });
  return timing;
}

// The first token is appended but not yet run, so `count` picks take `count` steps.
Timing decode(const Session& session, uint32_t count) {
  call_api(nf_append, session.handle(), filler(session, 1)[0], NF_PROMPT);
  nf_generation generation{};
  generation.max_tokens = count;
  generation.sampling.ignore_eos = 1;
  if (session.handle()->model->tokenizer_status.ok()) {
    generation.on_text = [](void* /*user*/, const char* /*text*/, size_t /*size*/) { return 0; };
  }
  const uint32_t before = session.sequence().size();
  Timing timing;
  timing.add(0, [&] { call_api(nf_generate, session.handle(), &generation, nullptr); });
  timing.tokens = session.sequence().size() - before;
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

BenchResult bench(const Session& session, const BenchOptions& options) {
  call_api(nf_rewind, session.handle(), 0U);
  if (options.depth != 0) evaluate(session, filler(session, options.depth));

  uint64_t done = 0;
  const auto repeat = [&](Timing (*test)(const Session&, uint32_t), uint32_t count, uint32_t warm_up) {
    Speeds speeds;
    for (uint32_t run = 0; count != 0 && run <= options.repetitions; ++run) {
      call_api(nf_rewind, session.handle(), options.depth);
      std::optional<StageClock> clock;
      if (options.by_stage && run != 0) clock.emplace(session.sequence(), speeds.stages);
      const Timing timing = test(session, run == 0 ? warm_up : count);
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
