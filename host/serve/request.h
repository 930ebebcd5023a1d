// host/serve/request.h: a prompt to continue, and what came of it.
#pragma once

#include <string>
#include <vector>

#include "host/timing.h"
#include "runtime/handles.h"

namespace nf {

struct Request {
  static constexpr int32_t kNoLimit = -1;

  std::vector<Token> prompt{};
  int32_t count = kNoLimit;  // the most tokens to generate
  nf_sampling sampling{};
  std::vector<std::string> stop_strings{};
  std::vector<Token> stop_tokens{};
  uint32_t draft = Sequence::kMaxDraft;  // the most tokens in one draft
  // Of the prompt's first tokens, for a conversation that holds earlier replies. The rest are Origin::kPrompt.
  std::vector<Origin> origins{};
  // A file that keeps the prompt's state for later runs, or empty. It needs a prompt with no earlier replies.
  std::string prompt_cache{};

  // For the prompt and the reply. With kNoLimit it is more than any context holds.
  uint64_t positions_needed() const { return uint64_t{prompt.size()} + static_cast<uint32_t>(count); }
  Origin origin(size_t position) const { return position < origins.size() ? origins[position] : Origin::kPrompt; }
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
  nf_context& context;
  size_t prompt_size;
  std::string_view text;  // empty if the model has no tokenizer
  int32_t stop_reason;    // NF_STOP_CALLER if a callback declined, or it was cancelled
  uint32_t reused;        // how many of the prompt's tokens did not have to run
  Timing prefill;         // up to the first token
  Timing decode;          // of the later ones

  const Sequence& sequence() const { return context.sequence; }
  Span<const Token> ids() const { return sequence().tokens().from(prompt_size); }
  DraftCounts drafts() const {
    const uint64_t passes = context.model_drafter != nullptr ? context.model_drafter->counts.passes : 0;
    return {context.generator.drafted, context.generator.accepted, passes};
  }
};

}  // namespace nf
