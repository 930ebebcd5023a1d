// gates/invariance/invariance.cpp: the table of axes, and the trials that each of them makes.
#include "gates/invariance/invariance.h"

#include "gates/invariance/invariance_trial.h"
#include "runtime/sequence/saved_state.h"

namespace nf {
namespace {

using namespace invariance;  // NOLINT(google-build-using-namespace): this file is that namespace's entry point

void vary_kernels(Variants& variants) {
  for (const Kernels* kernels : variants.options.kernels) {
    if (kernels == variants.baseline.options.kernels) continue;
    Variant& variant = variants.add(kernels->name);
    variant.options.kernels = kernels;
    if (kernels == &kPortableKernels) variant.tokens = min(variant.tokens, variants.options.portable_tokens);
  }
}

void vary_threads(Variants& variants) {
  for (const uint32_t threads : {1U, 2U, 3U, 7U}) {
    if (threads != variants.baseline.threads) variants.add(std::to_string(threads)).threads = threads;
  }
}

void vary_batch(Variants& variants) {
  const uint32_t whole = variants.baseline.tokens;
  const uint32_t usual = variants.baseline.options.batch;
  for (const uint32_t batch : {1U, 7U, 64U}) {
    if (min(batch, whole) != min(usual, whole)) variants.add(std::to_string(batch)).options.batch = batch;
  }
}

void vary_context(Variants& variants) {
  const uint32_t larger = min(variants.baseline.options.capacity + 4099, variants.model.config.context_length);
  for (const uint32_t capacity : {variants.baseline.tokens, larger}) {
    if (capacity == variants.baseline.options.capacity || capacity < variants.baseline.tokens) continue;
    variants.add(std::to_string(capacity)).options.capacity = capacity;
  }
}

void vary_stepping(Variants& variants) {
  variants.add("by token").play = [](Trial& trial) { trial.step(trial.open(), trial.size()); };
  variants.add("by turn").play = [](Trial& trial) { trial.run_prompt(trial.open(), trial.size()); };
}

void vary_rewinding(Variants& variants) {
  variants.add("from other tokens").play = [](Trial& trial) {
    Sequence& sequence = trial.open();
    const uint32_t kept =
        trial.size() / 2 | 1;  // odd, to split a pair of positions that share a packed word of the KV cache
    trial.run_prompt(sequence, kept);
    trial.run_other_tokens(sequence, trial.size());
    check(sequence.rewind(kept));
    trial.compare_last(sequence);
    trial.prefill(sequence, trial.size());
    check(sequence.rewind(trial.size() - 1));
    trial.step(sequence, trial.size());
  };
}

// As `chat` runs: prefill each message, decode each reply, and rewind over the reply's end token.
void vary_chat(Variants& variants) {
  variants.add("warm, over two turns").play = [](Trial& trial) {
    Sequence& sequence = trial.open();
    for (uint32_t end = 0; end < trial.size();) {
      while (end < trial.size() && trial.origin(end) == Origin::kPrompt) ++end;
      trial.run_prompt(sequence, end);
      while (end < trial.size() && trial.origin(end) == Origin::kGenerated) trial.step(sequence, ++end);
      if (end == trial.size()) break;
      check(sequence.append(0, Origin::kGenerated));
      check(sequence.rewind(end));
    }
  };
}

// Asks for no logits until the end, where the digest covers every generated position.
void vary_replay(Variants& variants) {
  variants.add("cold, from ids and marks").play = [](Trial& trial) {
    Sequence& sequence = trial.open();
    for (uint32_t begin = 0, end = 0; begin < trial.size(); begin = end) {
      while (end < trial.size() && trial.origin(end) == trial.origin(begin)) ++end;
      check(sequence.evaluate(trial.tokens().slice(begin, end - begin), trial.origin(begin)));
    }
    trial.compare_last(sequence);
  };
}

void vary_restoring(Variants& variants) {
  variants.add("whole and in part, over other tokens").play = [](Trial& trial) {
    Sequence& source = trial.open();
    trial.run_prompt(source, trial.size() - 1);
    const std::vector<uint8_t> state = state_of(source);

    ContextOptions other = source.options();
    other.batch = other.batch / 2 + 1;
    other.capacity = trial.size();
    Sequence& sequence = trial.open(other);
    trial.run_other_tokens(sequence, 4);
    for (const uint32_t kept : {trial.size() / 2 | 1, trial.size() - 1}) {
      check(SavedState(sequence, 0).restore(state, kept));
      trial.compare_last(sequence);
      trial.step(sequence, kept + 1);
    }
  };
}

// Each axis varies one thing that must not change a bit. A new such feature adds a row.
constexpr struct Axis {
  const char* name;
  void (*vary)(Variants& variants);
} kAxes[] = {
    {"kernels", vary_kernels},   {"threads", vary_threads},     {"batch", vary_batch},       {"context", vary_context},
    {"stepping", vary_stepping}, {"rewinding", vary_rewinding}, {"chat", vary_chat},         {"replay", vary_replay},
    {"restore", vary_restoring}, {"drafts", vary_drafts},       {"together", vary_batching}, {"head", vary_head},
};

void attempt(const Model& model, Script& script, const Variant& variant, TrialReport& report) {
  Trial trial(model, script, variant, report);
  try {
    variant.play(trial);
  } catch (const Error& error) {
    report.verdict.outcome = Verdict::kFail;
    report.verdict.reasons.push_back(std::string("it stopped where the baseline did not: ") + error.what());
  }
  if (report.verdict.outcome == Verdict::kFail) return;
  const std::string idle = trial.why_idle();
  report.verdict = idle.empty() ? Verdict{Verdict::kPass, {}} : Verdict{Verdict::kSkip, {idle}};
}

// The verdict of the worst trial. The first of them gives the reason.
Verdict judge_trials(const std::vector<TrialReport>& trials) {
  for (const Verdict::Outcome outcome : {Verdict::kFail, Verdict::kSkip}) {
    for (const TrialReport& trial : trials) {
      if (trial.verdict.outcome != outcome || (outcome == Verdict::kSkip && trial.excused)) continue;
      return {outcome, {trial.axis + " " + trial.name + ": " + trial.verdict.reasons[0]}};
    }
  }
  return {Verdict::kPass, {}};
}

}  // namespace

InvarianceReport gate_invariance(const Model& model, Span<const Token> tokens, const InvarianceOptions& options) {
  constexpr size_t kMinTokens = 8;
  InvarianceReport report;
  if (tokens.size() < kMinTokens) {
    report.verdict.reasons = {"two turns need at least " + std::to_string(kMinTokens) + " tokens, and the input has " +
                              std::to_string(tokens.size())};
    return report;
  }
  const auto size = static_cast<uint32_t>(tokens.size());
  const uint32_t capacity = options.capacity != 0 ? options.capacity : size;
  const Variant baseline{
      "",
      {.mode = options.mode, .capacity = capacity, .batch = options.batch, .kernels = options.kernels.at(0)},
      options.threads,
      size,
      [](Trial& trial) { trial.prefill(trial.open(), trial.size()); }};
  Script script(tokens);
  {
    TrialReport unused;
    Trial recording(model, script, baseline, unused);
    Sequence& sequence = recording.open();
    recording.prefill(sequence, size);
    script.state = hash_state(sequence);
  }
  Sha256 all;
  for (const Digest& row : script.rows) all.add(row.bytes);
  all.add(script.digests.back().bytes);
  report.logits = all.finish();

  for (const Axis& axis : kAxes) {
    if (options.progress) options.progress(static_cast<size_t>(&axis - kAxes), std::size(kAxes));
    Variants variants{model, options, script, baseline};
    axis.vary(variants);
    for (const Variant& variant : variants.list) {
      report.trials.push_back({axis.name, variant.name});
      attempt(model, script, variant, report.trials.back());
    }
  }
  report.verdict = judge_trials(report.trials);
  return report;
}

}  // namespace nf
