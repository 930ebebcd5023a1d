// gates/invariance/invariance_sharing.cpp: the axes for speculative drafts, batched sequences and the approximate head.
#include <algorithm>

#include "gates/invariance/invariance_trial.h"
#include "gates/invariance/rhythm.h"

namespace nf::invariance {
namespace {

constexpr uint32_t kAllLogits = UINT32_MAX;
constexpr nf_sampling kSampled = NF_SAMPLING(800000, 7);

Variant& add_with_room_for_drafts(Variants& variants, std::string name) {
  Variant& variant = variants.add(std::move(name));
  variant.options.batch = max(variant.options.batch, Sequence::kMaxDraft + 1);
  return variant;
}

// Runs the sequence's last token with a draft of the script's next `count`, all correct except at index `wrong`.
void run_draft(const Trial& trial, Sequence& sequence, uint32_t count, uint32_t wrong, uint32_t top_count) {
  const Span<const Token> next = trial.tokens().slice(sequence.size(), count);
  std::vector<Token> drafts(next.begin(), next.end());
  if (wrong < count) drafts[wrong] = trial.other_token(sequence.size() + wrong);
  SharedPass pass;
  pass.add(sequence, drafts, top_count);
  check(pass.run());
}

// A draft of each length from the same token. The rest of the script follows each, and reads the cache that it left.
void force_drafts(Trial& trial, uint32_t start, uint32_t (*accepted_of)(uint32_t length)) {
  Sequence& sequence = trial.open();
  trial.run_prompt(sequence, start - 1);
  trial.append(sequence);
  for (uint32_t length = 1; start + length < trial.size(); ++length) {
    const uint32_t right = accepted_of(length);
    run_draft(trial, sequence, length, right, kAllLogits);
    for (uint32_t taken = 0; taken <= right; ++taken) {
      if (!sequence.has_logits()) trial.idle("a draft's pass left no logits");
      trial.compare_last(sequence);
      trial.append(sequence);
    }
    trial.run_prompt(sequence, trial.size());
    trial.compare_last(sequence);
    trial.compare_cache(sequence);
    check(sequence.rewind(start));
  }
}

// A context to generate in, up to its end. The prompt repeats itself, so that the drafter finds matches.
nf_context& open_prompted(Trial& trial) {
  constexpr uint32_t kMaxTokens = 28;
  ContextOptions options = trial.options();
  options.capacity = min(kMaxTokens, max(trial.model().config.context_length, trial.size()));
  const uint32_t prompt = options.capacity * 4 / 7;
  nf_context& context = trial.open_handle(options);
  for (uint32_t i = 1; i <= prompt; ++i) {
    // In hybrid mode, drafts share a pass only with a generated token.
    call_api(nf_append, &context, trial.tokens()[i % (prompt / 4)], i == prompt ? NF_GENERATED : NF_PROMPT);
  }
  return context;
}

Sequence& generate(nf_context& context, const nf_sampling& sampling, uint32_t max_draft) {
  nf_generation generation{};
  generation.sampling = sampling;
  call_api(nf_limit_draft, &context, max_draft);
  call_api(nf_generate, &context, &generation, nullptr);
  return context.sequence;
}

// Generates with and without drafts.
void generate_twice(Trial& trial, const nf_sampling& sampling) {
  nf_context& drafting = open_prompted(trial);
  generate(drafting, sampling, Sequence::kMaxDraft);
  if (drafting.generator.drafted == 0) return trial.excuse("the drafter offered no draft");
  trial.compare_both(drafting.sequence, generate(open_prompted(trial), sampling, 0));
}

// The same with a draft model, whose context ends first. The model itself drafts rightly, and a seeded one wrongly.
void generate_with_model(Trial& trial, const nf_sampling& sampling, bool right) {
  if (!trial.options().kernels->faster_in_batch()) return trial.excuse("these kernels never run a draft model");
  nf_context& drafting = open_prompted(trial);
  ContextOptions options = drafting.sequence.options();
  options.capacity -= 2;
  if (!right) options.mode = Mode::kLossless;  // or its 8-bit products would count as the model's
  drafting.set_drafter(right ? &trial.open_handle(options) : &trial.open_seeded(options));
  drafting.model_drafter->forced = right ? 4 : 2;
  generate(drafting, sampling, Sequence::kMaxDraft);
  const ModelDrafter::Counts& counts = drafting.model_drafter->counts;
  if (right && counts.accepted == 0) trial.idle("no token of the draft model was accepted");
  if (!right && counts.accepted == counts.drafted) trial.idle("no token of the draft model was rejected");
  trial.compare_both(drafting.sequence, generate(open_prompted(trial), sampling, 0));
}

// Every sampler step and a constraint, with drafts, in passes shared with a second sequence, against a lone sequence
// that has no draft and whole rows. With `by_model`, the model also drafts for itself.
void generate_constrained(Trial& trial, uint32_t temperature, bool by_model) {
  if (!trial.options().kernels->faster_in_batch()) return trial.excuse("these kernels never run a draft");
  nf_context* const contexts[] = {&open_prompted(trial), &open_prompted(trial), &open_prompted(trial)};
  nf_context& drafting = *contexts[0];
  nf_context& alone = *contexts[2];
  if (by_model) {
    drafting.set_drafter(&trial.open_handle(drafting.sequence.options()));
    drafting.model_drafter->forced = 3;
  }
  const nf_logit_bias bias[] = {{trial.tokens()[0], -NF_MILLION}, {trial.tokens()[1], -3 * NF_MILLION}};
  std::deque<Rhythm> constraints;
  for (nf_context* context : contexts) {
    nf_generation generation{};
    generation.sampling = NF_SAMPLING(temperature, context == contexts[1] ? 8U : 7U);
    generation.sampling.repeat_penalty = 1200000;
    generation.sampling.repeat_window = 6;
    generation.sampling.presence_penalty = 500000;
    generation.sampling.frequency_penalty = 250000;
    generation.sampling.logit_bias = bias;
    generation.sampling.logit_bias_count = std::size(bias);
    generation.sampling.constraint = &constraints.emplace_back(*context->model);
    if (context == &alone) generation.on_logits = [](void*, nf_token, const int32_t*) { return 0; };
    call_api(nf_limit_draft, context, context == &alone ? 0 : Sequence::kMaxDraft);
    call_api(nf_start, context, &generation);
  }
  while (drafting.generator.going()) call_api(nf_step, contexts, size_t{2});
  while (alone.generator.going()) call_api(nf_step, &contexts[2], size_t{1});
  check(drafting.generator.status());
  if (drafting.generator.drafted == 0) return trial.excuse("the drafter offered no draft");
  trial.compare_both(drafting.sequence, alone.sequence);
}

// One of several sequences that share passes.
class Member {
 public:
  // Odd members hold other tokens and wrong drafts. Each has its own pace, batch size and first step.
  Member(Trial& trial, uint32_t index) : trial_(trial), index_(index), sequence_(open(trial, index)) {}

  bool finished() const { return is_off_script() || sequence_.size() == trial_.size(); }

  void join(SharedPass& pass, uint32_t step) {
    joined_ = step >= index_ / 2 && sequence_.size() != trial_.size();
    if (is_off_script() && sequence_.size() == trial_.size()) check(sequence_.rewind(index_));
    if (!joined_) return;
    const uint32_t pace = (1 + (index_ + step) % 5) * divide_up(trial_.size(), 24U);
    const uint32_t end = min(sequence_.size() + pace, trial_.size());
    do {
      const uint32_t at = sequence_.size();
      check(sequence_.append(is_off_script() ? trial_.other_token(at) : trial_.tokens()[at], trial_.origin(at)));
    } while (sequence_.size() < end && trial_.origin(sequence_.size()) == Origin::kPrompt);
    pass.add(sequence_, trial_.tokens().first(is_off_script() ? step % 3 : 0), kAllLogits);
    worked_ = false;
    sequence_.listen({[](void* worked, Stage /*stage*/) { *static_cast<bool*>(worked) = true; }, &worked_});
  }

  // Call after the pass. Returns whether the tokens ran in another sequence's Forward.
  bool compare() {
    sequence_.listen({});
    if (!joined_) return false;
    const bool was_carried = sequence_.has_logits() && !worked_;
    if (!is_off_script()) trial_.compare_last(sequence_);
    if (!is_off_script() && finished()) trial_.compare_cache(sequence_);
    return was_carried;
  }

 private:
  // A pass uses the Forward with the largest batch size, so that changes as members come and go.
  static Sequence& open(Trial& trial, uint32_t index) {
    constexpr uint32_t kBatches[] = {1, 16, 64, 5};
    ContextOptions options = trial.options();
    options.batch = kBatches[index % std::size(kBatches)];
    return trial.open(options);
  }
  bool is_off_script() const { return index_ % 2 != 0; }

  Trial& trial_;
  uint32_t index_;
  Sequence& sequence_;
  bool joined_ = false;
  bool worked_ = false;
};

void run_batched(Trial& trial, uint32_t count) {
  std::deque<Member> members;
  for (uint32_t index = 0; index < count; ++index) members.emplace_back(trial, index);
  bool shared = false;
  for (uint32_t step = 0; !std::all_of(members.begin(), members.end(), std::mem_fn(&Member::finished)); ++step) {
    SharedPass pass;
    for (uint32_t i = 0; i < count; ++i)
      members[(i + step) % count].join(pass, step);  // rotates their order in the batch
    check(pass.run());
    for (Member& member : members) shared |= member.compare();
  }
  if (!shared) trial.idle("no pass was shared");
}

// Compares the last position's top logits with its exact row, and that with the baseline's. Returns whether any logit
// was approximate.
bool compare_top(Trial& trial, Sequence& sequence) {
  constexpr uint32_t kCounts[] = {1, 40, 2, Head::kMaxTopLogits};
  const uint32_t position = sequence.size() - 1;
  const uint32_t count = min(kCounts[position % std::size(kCounts)], trial.model().config.vocabulary);
  Span<const int32_t> row;
  check(sequence.top_logits(count, row));
  const std::vector<int32_t> top(row.begin(), row.end());
  trial.compare_last(sequence);
  row = last_row(sequence);

  std::vector<int32_t> ranked(row.begin(), row.end());
  std::nth_element(ranked.begin(), ranked.begin() + static_cast<ptrdiff_t>(count - 1), ranked.end(), std::greater());
  const int32_t threshold = ranked[count - 1];
  const auto agrees = [threshold](int32_t given, int32_t exact) {
    return given == exact || max(given, exact) < threshold;
  };
  if (!std::equal(top.begin(), top.end(), row.begin(), agrees)) trial.differ(position, "the top logits differ");
  return !std::equal(top.begin(), top.end(), row.begin());
}

// Decodes the first turn by token and the last reply with drafts, since some kernels use the approximate head only for
// several rows.
void read_top_logits(Trial& trial) {
  Sequence& sequence = trial.open();
  bool approximate = false;
  while (sequence.size() < trial.size()) {
    if (sequence.size() == 4) trial.run_prompt(sequence, trial.script().last_reply);
    trial.append(sequence);
    if (sequence.size() > 4) run_draft(trial, sequence, min(4U, trial.size() - sequence.size()), UINT32_MAX, 1);
    approximate |= compare_top(trial, sequence);
  }
  if (!approximate) trial.excuse("this model has no approximate head on these kernels");
}

}  // namespace

void vary_drafts(Variants& variants) {
  constexpr struct {
    const char* name;
    uint32_t (*accepted_of)(uint32_t length);
  } kDrafts[] = {{"right", [](uint32_t length) { return length; }},
                 {"wrong", [](uint32_t /*length*/) { return 0U; }},
                 {"mixed", [](uint32_t length) { return length * 2 / 3; }}};
  const uint32_t size = variants.baseline.tokens;
  const uint32_t longest = min(Script::kMaxDraft, size - variants.script.last_reply - 2);
  for (const auto& drafts : kDrafts) {
    add_with_room_for_drafts(variants, "1 to " + std::to_string(longest) + " " + drafts.name).play =
        [start = size - longest - 1, drafts](Trial& trial) { force_drafts(trial, start, drafts.accepted_of); };
  }
  add_with_room_for_drafts(variants, "greedy").play = [](Trial& trial) { generate_twice(trial, {}); };
  add_with_room_for_drafts(variants, "sampled").play = [](Trial& trial) { generate_twice(trial, kSampled); };
  add_with_room_for_drafts(variants, "by a right model").play = [](Trial& trial) {
    generate_with_model(trial, kSampled, true);
  };
  add_with_room_for_drafts(variants, "by a wrong model").play = [](Trial& trial) {
    generate_with_model(trial, {}, false);
  };
  add_with_room_for_drafts(variants, "under a constraint").play = [](Trial& trial) {
    generate_constrained(trial, 0, false);
  };
  add_with_room_for_drafts(variants, "by a model, under a constraint").play = [](Trial& trial) {
    generate_constrained(trial, 800000, true);
  };
}

void vary_batching(Variants& variants) {
  for (const uint32_t count : {2U, 3U, 8U}) {
    variants.add(std::to_string(count)).play = [count](Trial& trial) { run_batched(trial, count); };
  }
}

void vary_head(Variants& variants) { add_with_room_for_drafts(variants, "top logits").play = read_top_logits; }

}  // namespace nf::invariance
