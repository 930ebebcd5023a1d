// host/serve/request.h: a prompt to continue, and what came of it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "host/constraint.h"
#include "host/serve/logprobs.h"
#include "host/timing.h"
#include "runtime/handles.h"

namespace nf {

struct Request {
  static constexpr int32_t kNoLimit = -1;
  static constexpr uint32_t kMaxTopLogprobs = 1024;

  std::vector<Token> prompt{};
  int32_t count = kNoLimit;  // the most tokens to generate
  nf_sampling sampling{};    // the engine sets its pointers
  std::vector<std::string> stop_strings{};
  std::vector<Token> stop_tokens{};
  uint32_t draft = Sequence::kMaxDraft;  // the most tokens in one draft
  // Of the prompt's first tokens, for a conversation that holds earlier replies. The rest are Origin::kPrompt.
  std::vector<Origin> origins{};
  // A file that keeps the prompt's state for later runs, or empty. It needs a prompt with no earlier replies.
  std::string prompt_cache{};
  std::vector<nf_logit_bias> logit_bias{};
  ConstraintSpec constraint{};
  // Each asks for the tokens' log-probabilities, with this many of the likeliest in each one's place.
  std::optional<uint32_t> logprobs{};
  std::optional<uint32_t> prompt_logprobs{};
  // Each is scored after the prompt, in place of a reply, so `count` must be 0.
  std::vector<std::vector<Token>> continuations{};

  // For the prompt and what follows it. With kNoLimit it is more than any context holds.
  uint64_t positions_needed() const {
    uint64_t more = static_cast<uint32_t>(count);
    for (const std::vector<Token>& tokens : continuations) more = max<uint64_t>(more, tokens.size());
    return prompt.size() + more;
  }
  Origin origin(size_t position) const { return position < origins.size() ? origins[position] : Origin::kPrompt; }
  // How many of the sequence's first tokens can serve as the prompt's. A client that sends an earlier reply back makes
  // it part of the prompt, which outside hybrid mode changes only its digests.
  uint32_t shared_with(const Sequence& sequence) const {
    const size_t limit = min<size_t>(sequence.size(), prompt.size());
    const bool origin_matters = sequence.options().mode == Mode::kHybrid;
    uint32_t size = 0;
    for (bool digests_differ = false; size < limit && sequence.tokens()[size] == prompt[size]; ++size) {
      digests_differ = digests_differ || sequence.origins()[size] != origin(size);
      if (digests_differ && (origin_matters || origin(size) == Origin::kGenerated)) break;
    }
    return size;
  }
  // Gives that many such tokens the prompt's origins.
  void adopt(Sequence& sequence, uint32_t size) const {
    uint32_t alike = 0;
    while (alike < size && sequence.origins()[alike] == origin(alike)) ++alike;
    sequence.mark_as_prompt(alike, size);
  }
};

// How many tokens were drafted, and how many of those were right.
struct DraftCounts {
  uint64_t drafted = 0;
  uint64_t accepted = 0;
  uint64_t model_passes = 0;  // of a draft model, leaving out those for the prompt

  DraftCounts& operator+=(DraftCounts other) {
    return *this = {drafted + other.drafted, accepted + other.accepted, model_passes + other.model_passes};
  }
};

// A request that has ended. What it refers to lasts only as long as the callback that is given it.
struct Completion {
  const Request& request;
  nf_context& context;
  size_t prompt_size;
  std::string_view text;  // empty if the model has no tokenizer
  int32_t stop_reason;    // NF_STOP_CALLER if a callback declined, or it was cancelled
  uint32_t reused;        // how many of the prompt's tokens did not have to run
  Timing prefill;         // up to the first token
  Timing decode;          // of the later ones

  Span<const TokenLogprobs> logprobs;         // one for each of the ids, if it asked
  Span<const TokenLogprobs> prompt_logprobs;  // of the prompt from its second token on; fewer if it was cancelled
  Span<const nf_continuation> scores;         // one for each continuation; none if it was cancelled
  bool broke_constraint;                      // it was stopped where its constraint needs more

  // Whether the reply is incomplete: a limit ended it, or something else did before its constraint was met.
  bool cut() const { return broke_constraint || stop_reason == NF_STOP_LENGTH || stop_reason == NF_STOP_CONTEXT_FULL; }
  const Sequence& sequence() const { return context.sequence; }
  Span<const Token> ids() const { return sequence().tokens().from(prompt_size); }
  DraftCounts drafts() const {
    const uint64_t passes = context.model_drafter != nullptr ? context.model_drafter->counts.passes : 0;
    return {context.generator.drafted, context.generator.accepted, passes};
  }
};

}  // namespace nf
