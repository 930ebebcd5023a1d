// gates/invariance/invariance_sharing.cpp: the axes for generation's shortcuts: drafts, shared passes and the rough
// head.
#include <algorithm>

#include "gates/invariance/invariance_trial.h"

namespace nf::invariance {
namespace {

constexpr uint32_t kAllRanks = UINT32_MAX;

Variant& add_with_room_for_drafts(Variants& variants, std::string name) {
  Variant& variant = variants.add(std::move(name));
  variant.options.batch = max(variant.options.batch, Sequence::kMaxDraft + 1);
  return variant;
}

// Runs the context's last token with guesses at the script's next ones, which are right but for number `wrong`.
void run_guesses(const Trial& trial, Sequence& context, uint32_t count, uint32_t wrong, uint32_t ranks) {
  const Span<const Token> next = trial.tokens().slice(context.size(), count);
  std::vector<Token> guesses(next.begin(), next.end());
  if (wrong < count) guesses[wrong] = trial.other_token(context.size() + wrong);
  SharedPass pass;
  pass.add(context, guesses, ranks);
  check(pass.run());
}

// A draft of each length from the same token. The rest of the script follows each, and reads the cache that it left.
void force_drafts(Trial& trial, uint32_t start, uint32_t (*right_of)(uint32_t length)) {
  Sequence& context = trial.open();
  trial.skim(context, start - 1);
  trial.append(context);
  for (uint32_t length = 1; start + length < trial.size(); ++length) {
    const uint32_t right = right_of(length);
    run_guesses(trial, context, length, right, kAllRanks);
    for (uint32_t taken = 0; taken <= right; ++taken) {
      if (!context.has_logits()) trial.idle("a draft's pass left no logits");
      trial.compare_last(context);
      trial.append(context);
    }
    trial.skim(context, trial.size());
    trial.compare_last(context);
    trial.compare_cache(context);
    check(context.rewind(start));
  }
}

// The prompt repeats itself, so that the drafter has something to go on.
void generate_twice(Trial& trial, const nf_sampling& sampling) {
  constexpr uint32_t kMaxTokens = 28;
  ContextOptions options = trial.options();
  options.capacity = min(kMaxTokens, max(trial.model().config.context_length, trial.size()));
  const uint32_t prompt = options.capacity * 4 / 7;
  const auto generate = [&](uint32_t draft) -> nf_context& {
    nf_context& context = trial.open_handle(options);
    for (uint32_t i = 1; i <= prompt; ++i) {
      // In hybrid mode, guesses share a pass only with a generated token.
      call_api(nf_append, &context, trial.tokens()[i % (prompt / 4)], i == prompt ? NF_GENERATED : NF_PROMPT);
    }
    nf_generation generation{};
    generation.sampling = sampling;
    call_api(nf_limit_draft, &context, draft);
    call_api(nf_generate, &context, &generation, nullptr);
    return context;
  };
  nf_context& drafting = generate(Sequence::kMaxDraft);
  if (drafting.generator.drafted == 0) return trial.excuse("the drafter offered no guess");
  trial.compare_both(drafting.sequence, generate(0).sequence);
}

// One of several sequences that share passes.
class Member {
 public:
  // Odd ones hold other tokens, and guess wrongly. Each has its own pace, batch and first step.
  Member(Trial& trial, uint32_t index) : trial_(trial), index_(index), context_(open(trial, index)) {}

  bool finished() const { return strays() || context_.size() == trial_.size(); }

  void join(SharedPass& pass, uint32_t step) {
    joined_ = step >= index_ / 2 && context_.size() != trial_.size();
    if (strays() && context_.size() == trial_.size()) check(context_.rewind(index_));
    if (!joined_) return;
    const uint32_t pace = (1 + (index_ + step) % 5) * divide_up(trial_.size(), 24U);
    const uint32_t end = min(context_.size() + pace, trial_.size());
    do {
      const uint32_t at = context_.size();
      check(context_.append(strays() ? trial_.other_token(at) : trial_.tokens()[at], trial_.origin(at)));
    } while (context_.size() < end && trial_.origin(context_.size()) == Origin::kPrompt);
    pass.add(context_, trial_.tokens().first(strays() ? step % 3 : 0), kAllRanks);
    worked_ = false;
    context_.listen({[](void* worked, Stage /*stage*/) { *static_cast<bool*>(worked) = true; }, &worked_});
  }

  // After the pass. Returns whether another context ran the tokens.
  bool compare() {
    context_.listen({});
    if (!joined_) return false;
    const bool was_carried = context_.has_logits() && !worked_;
    if (!strays()) trial_.compare_last(context_);
    if (!strays() && finished()) trial_.compare_cache(context_);
    return was_carried;
  }

 private:
  // The largest batch leads, so the leader changes as members come and go.
  static Sequence& open(Trial& trial, uint32_t index) {
    constexpr uint32_t kBatches[] = {1, 16, 64, 5};
    ContextOptions options = trial.options();
    options.batch = kBatches[index % std::size(kBatches)];
    return trial.open(options);
  }
  bool strays() const { return index_ % 2 != 0; }

  Trial& trial_;
  uint32_t index_;
  Sequence& context_;
  bool joined_ = false;
  bool worked_ = false;
};

void keep_company(Trial& trial, uint32_t count) {
  std::deque<Member> members;
  for (uint32_t index = 0; index < count; ++index) members.emplace_back(trial, index);
  bool shared = false;
  for (uint32_t step = 0; !std::all_of(members.begin(), members.end(), std::mem_fn(&Member::finished)); ++step) {
    SharedPass pass;
    for (uint32_t i = 0; i < count; ++i) members[(i + step) % count].join(pass, step);  // each takes every place
    check(pass.run());
    for (Member& member : members) shared |= member.compare();
  }
  if (!shared) trial.idle("no pass was shared");
}

// Holds the last position's top logits to its whole row, and that to the baseline's. Returns whether any was rough.
bool compare_top(Trial& trial, Sequence& context) {
  constexpr uint32_t kCounts[] = {1, 40, 2, Head::kMaxTopLogits};
  const uint32_t position = context.size() - 1;
  const uint32_t count = min(kCounts[position % std::size(kCounts)], trial.model().config.vocabulary);
  Span<const int32_t> row;
  check(context.top_logits(count, row));
  const std::vector<int32_t> top(row.begin(), row.end());
  trial.compare_last(context);
  row = last_row(context);

  std::vector<int32_t> ranked(row.begin(), row.end());
  std::nth_element(ranked.begin(), ranked.begin() + static_cast<ptrdiff_t>(count - 1), ranked.end(), std::greater());
  const int32_t least = ranked[count - 1];
  const auto agrees = [least](int32_t given, int32_t exact) { return given == exact || max(given, exact) < least; };
  if (!std::equal(top.begin(), top.end(), row.begin(), agrees)) trial.differ(position, "the top logits differ");
  return !std::equal(top.begin(), top.end(), row.begin());
}

// The first turn by token, and the last reply in drafts, since some kernels take the rough head only for several rows.
void read_top_logits(Trial& trial) {
  Sequence& context = trial.open();
  bool rough = false;
  while (context.size() < trial.size()) {
    if (context.size() == 4) trial.skim(context, trial.script().last_reply);
    trial.append(context);
    if (context.size() > 4) run_guesses(trial, context, min(4U, trial.size() - context.size()), UINT32_MAX, 1);
    rough |= compare_top(trial, context);
  }
  if (!rough) trial.excuse("this model has no rough head on these kernels");
}

}  // namespace

void vary_drafts(Variants& variants) {
  constexpr struct {
    const char* name;
    uint32_t (*right_of)(uint32_t length);
  } kGuesses[] = {{"right", [](uint32_t length) { return length; }},
                  {"wrong", [](uint32_t /*length*/) { return 0U; }},
                  {"mixed", [](uint32_t length) { return length * 2 / 3; }}};
  const uint32_t size = variants.baseline.tokens;
  const uint32_t longest = min(Script::kLongestDraft, size - variants.script.last_reply - 2);
  for (const auto& guesses : kGuesses) {
    add_with_room_for_drafts(variants, "1 to " + std::to_string(longest) + " " + guesses.name).play =
        [start = size - longest - 1, guesses](Trial& trial) { force_drafts(trial, start, guesses.right_of); };
  }
  add_with_room_for_drafts(variants, "greedy").play = [](Trial& trial) { generate_twice(trial, {}); };
  add_with_room_for_drafts(variants, "sampled").play = [](Trial& trial) {
    generate_twice(trial, NF_SAMPLING(800000, 7));
  };
}

void vary_company(Variants& variants) {
  for (const uint32_t count : {2U, 3U, 8U}) {
    variants.add(std::to_string(count)).play = [count](Trial& trial) { keep_company(trial, count); };
  }
}

void vary_head(Variants& variants) { add_with_room_for_drafts(variants, "top logits").play = read_top_logits; }

}  // namespace nf::invariance
