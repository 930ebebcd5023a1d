// gates/invariance.cpp: the table of axes, and the trials that each of them makes.
#include "gates/invariance.h"

#include <deque>

#include "host/hashing.h"
#include "host/session.h"
#include "runtime/saved_state.h"

namespace nf {
namespace {

// The tokens, and what the baseline made of them.
struct Script {
  Span<const Token> tokens;
  std::vector<Origin> origins{};
  std::vector<Digest> rows{};     // the hash of the logits after each token
  std::vector<Digest> digests{};  // the sequence's, after each token

  explicit Script(Span<const Token> all) : tokens(all) {
    for (size_t i = 0; i < all.size(); ++i) {
      const bool reply = i < 4 ? i >= 2 : i >= all.size() - all.size() / 4;
      origins.push_back(reply ? Origin::kGenerated : Origin::kPrompt);
    }
  }
};

class Trial;

struct Variant {
  std::string name;
  ContextOptions options;
  uint32_t threads;
  uint32_t tokens;  // how much of the script it plays
  void (*play)(Trial& trial);
};

// Lends a variant its contexts, and checks each row and digest that they give. The first to play a position records it.
class Trial {
 public:
  Trial(const Model& model, Script& script, const Variant& variant, TrialReport& report)
      : model_(model), script_(script), variant_(variant), report_(report), pool_(variant.threads) {}

  uint32_t size() const { return variant_.tokens; }
  Span<const Token> tokens() const { return script_.tokens; }
  Origin origin(uint32_t position) const { return script_.origins[position]; }

  // An empty context, which lasts as long as the trial.
  Context& open() { return open(variant_.options); }
  Context& open(ContextOptions options) {
    options.executor = {variant_.threads > 1 ? parallel_for : nullptr, this, variant_.threads};
    auto& [context, memory] = contexts_.emplace_back();
    Arena measured;
    check(context.plan(model_, options, measured));
    memory = allocate(measured.needed());
    Arena arena(memory.get(), static_cast<size_t>(measured.needed()));
    check(context.plan(model_, options, arena));
    return context;
  }

  // Each of these three takes the context on to `end` tokens. In whole batches, with a row for every position:
  void prefill(Context& context, uint32_t end) {
    const size_t width = model_.config.vocabulary;
    const Memory memory = allocate(uint64_t{min(context.options().batch, end)} * width * sizeof(int32_t));
    while (context.size() < end) {
      const uint32_t at = context.size();
      const Span<const Token> tokens = next_tokens(at, min(end, at + context.options().batch));
      const Span<int32_t> rows{reinterpret_cast<int32_t*>(memory.get()), tokens.size() * width};
      check(context.evaluate(tokens, script_.origins[at], rows));
      for (uint32_t i = 0; i < tokens.size(); ++i) compare(context, at + i, rows.slice(i * width, width));
    }
  }
  // As a prompt runs, with no row until its end, which lets the last layer leave out work:
  void skim(Context& context, uint32_t end) {
    while (context.size() < end) {
      check(context.evaluate(next_tokens(context.size(), end), script_.origins[context.size()]));
      compare_last(context);
    }
  }
  // As generation runs:
  void step(Context& context, uint32_t end) {
    while (context.size() < end) {
      check(context.append(script_.tokens[context.size()], script_.origins[context.size()]));
      compare_last(context);
    }
  }

  // Runs other tokens than the script's, up to `end`, and so fills the cache with what must not be seen again.
  void stray(Context& context, uint32_t end) const {
    std::vector<Token> others;
    for (size_t i = context.size(); i < end; ++i) {
      others.push_back(static_cast<Token>((static_cast<uint32_t>(script_.tokens[i]) + 1) % model_.config.vocabulary));
    }
    check(context.evaluate(others, Origin::kPrompt));
  }

  void compare_last(Context& context) {
    Span<const int32_t> row;
    check(context.logits(row));
    compare(context, context.size() - 1, row);
  }

  // Empty if the path under test ran.
  std::string why_idle() const {
    uint64_t products = 0;
    for (const auto& owned : contexts_) products += owned.first.eight_bit_products();
    if (report_.rows == 0) return "no row was compared";
    if (variant_.threads > 1 && shared_loops_ == 0) return "no loop was shared between threads";
    if (variant_.options.mode == Mode::kLossless || products != 0) return "";
    return model_.quantised_matrices != 0 ? "no 8-bit product ran"
                                          : "no 8-bit product ran: the file has no quantised matrix; make one with "
                                            "`nofloat convert MODEL -o q8_0.gguf --type q8_0`";
  }

 private:
  static void parallel_for(void* self, uint32_t count, Executor::Task task, void* argument) {
    auto& trial = *static_cast<Trial*>(self);
    ++trial.shared_loops_;
    const Executor executor = trial.pool_.executor();
    executor.parallel_for(executor.user, count, task, argument);
  }

  // Those of one origin.
  Span<const Token> next_tokens(uint32_t at, uint32_t end) const {
    uint32_t stop = at;
    while (stop < end && script_.origins[stop] == script_.origins[at]) ++stop;
    return script_.tokens.slice(at, stop - at);
  }

  void compare(const Context& context, uint32_t position, Span<const int32_t> row) {
    const Digest hash = hash_row(row);
    const Digest& digest = context.digest(position + 1);
    if (position == script_.rows.size()) {
      script_.rows.push_back(hash);
      script_.digests.push_back(digest);
      return;
    }
    ++report_.rows;
    const bool same_row = hash == script_.rows[position];
    if ((same_row && digest == script_.digests[position]) || position >= report_.first_difference.value_or(SIZE_MAX))
      return;
    report_.first_difference = position;
    report_.verdict = {
        Verdict::kFail,
        {(same_row ? "the digest differs at position " : "the logits differ at position ") + std::to_string(position)}};
  }

  const Model& model_;
  Script& script_;
  const Variant& variant_;
  TrialReport& report_;
  ThreadPool pool_;
  uint64_t shared_loops_ = 0;
  std::deque<std::pair<Context, Memory>> contexts_;
};

// Gathers an axis's variants, each of which starts as a copy of the baseline.
struct Variants {
  const Model& model;
  const InvarianceOptions& options;
  const Variant& baseline;
  std::vector<Variant> list{};

  Variant& add(std::string name) {
    list.push_back(baseline);
    list.back().name = std::move(name);
    return list.back();
  }
};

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
  variants.add("by turn").play = [](Trial& trial) { trial.skim(trial.open(), trial.size()); };
}

void vary_rewinding(Variants& variants) {
  variants.add("from other tokens").play = [](Trial& trial) {
    Context& context = trial.open();
    const uint32_t kept = trial.size() / 2 | 1;  // odd, so that it parts two positions that share a cell of the cache
    trial.skim(context, kept);
    trial.stray(context, trial.size());
    check(context.rewind(kept));
    trial.compare_last(context);
    trial.prefill(context, trial.size());
    check(context.rewind(trial.size() - 1));
    trial.step(context, trial.size());
  };
}

// As `chat` runs: each message at once, each reply by token, and the token that ended a reply taken back.
void vary_chat(Variants& variants) {
  variants.add("warm, over two turns").play = [](Trial& trial) {
    Context& context = trial.open();
    for (uint32_t end = 0; end < trial.size();) {
      while (end < trial.size() && trial.origin(end) == Origin::kPrompt) ++end;
      trial.skim(context, end);
      while (end < trial.size() && trial.origin(end) == Origin::kGenerated) trial.step(context, ++end);
      if (end == trial.size()) break;
      check(context.append(0, Origin::kGenerated));
      check(context.rewind(end));
    }
  };
}

// With no logits until the end, whose digest holds every generated position.
void vary_replay(Variants& variants) {
  variants.add("cold, from ids and marks").play = [](Trial& trial) {
    Context& context = trial.open();
    for (uint32_t begin = 0, end = 0; begin < trial.size(); begin = end) {
      while (end < trial.size() && trial.origin(end) == trial.origin(begin)) ++end;
      check(context.evaluate(trial.tokens().slice(begin, end - begin), trial.origin(begin)));
    }
    trial.compare_last(context);
  };
}

void vary_restoring(Variants& variants) {
  variants.add("whole and in part, over other tokens").play = [](Trial& trial) {
    Context& source = trial.open();
    trial.skim(source, trial.size() - 1);
    std::vector<uint8_t> state(static_cast<size_t>(SavedState::size(source)));
    check(SavedState(source, 0).save(state));

    ContextOptions other = source.options();
    other.batch = other.batch / 2 + 1;
    other.capacity = trial.size();
    Context& context = trial.open(other);
    trial.stray(context, 4);
    for (const uint32_t kept : {trial.size() / 2 | 1, trial.size() - 1}) {
      check(SavedState(context, 0).restore(state, kept));
      trial.compare_last(context);
      trial.step(context, kept + 1);
    }
  };
}

// A feature that must not change a bit adds a row.
constexpr struct Axis {
  const char* name;
  void (*vary)(Variants& variants);
} kAxes[] = {
    {"kernels", vary_kernels}, {"threads", vary_threads},   {"batch", vary_batch},
    {"context", vary_context}, {"stepping", vary_stepping}, {"rewinding", vary_rewinding},
    {"chat", vary_chat},       {"replay", vary_replay},     {"restore", vary_restoring},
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

// By the worst trials, of which the first gives the reason.
Verdict judge(const std::vector<TrialReport>& trials) {
  for (const Verdict::Outcome outcome : {Verdict::kFail, Verdict::kSkip}) {
    for (const TrialReport& trial : trials) {
      if (trial.verdict.outcome != outcome) continue;
      return {outcome, {trial.axis + " " + trial.name + ": " + trial.verdict.reasons[0]}};
    }
  }
  return {Verdict::kPass, {}};
}

}  // namespace

InvarianceReport gate_invariance(const Model& model, Span<const Token> tokens, const InvarianceOptions& options) {
  constexpr size_t kFewestTokens = 8;
  InvarianceReport report;
  if (tokens.size() < kFewestTokens) {
    report.verdict.reasons = {"two turns need at least " + std::to_string(kFewestTokens) +
                              " tokens, and the input has " + std::to_string(tokens.size())};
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
    baseline.play(recording);
  }
  Sha256 all;
  for (const Digest& row : script.rows) all.add(row.bytes);
  all.add(script.digests.back().bytes);
  report.logits = all.finish();

  for (const Axis& axis : kAxes) {
    if (options.progress) options.progress(static_cast<size_t>(&axis - kAxes), std::size(kAxes));
    Variants variants{model, options, baseline};
    axis.vary(variants);
    for (const Variant& variant : variants.list) {
      report.trials.push_back({axis.name, variant.name});
      attempt(model, script, variant, report.trials.back());
    }
  }
  report.verdict = judge(report.trials);
  return report;
}

}  // namespace nf
