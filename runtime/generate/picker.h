// runtime/generate/picker.h: samples a context's next token, with what the model and the sequence add to the options.
#pragma once

#include "runtime/generate/follower.h"
#include "runtime/generate/sampler.h"

namespace nf {

class Picker;

struct Steering {
  Status (*follow)(const Picker&, nf_context&, bool begins, bool& must_end);
  Status (*pick)(const Picker&, nf_context&, uint32_t size, bool has_row, Span<const int32_t>& row, Token&);

  static Status follow_reply(const Picker& picker, nf_context& context, bool begins, bool& must_end);
  static Status pick_allowed(const Picker& picker, nf_context& context, uint32_t size, bool has_row,
                             Span<const int32_t>& row, Token& token);
};

// What the options point to must outlive it. No call appends a token.
class Picker {
 public:
  // Checks the options. `stops` matter only under a constraint, which treats them as end tokens.
  Status prepare(const nf_model& model, const nf_sampling& sampling, Span<const Token> stops = {});
  // In place of the end tokens that ignore_eos bans, as a receipt records them.
  Status ban_instead(Span<const Token> ends);
  // Makes every logit of the row that `pick` gives exact.
  void need_whole_rows() { whole_rows_ = true; }

  uint32_t temperature() const { return sampling_.temperature; }
  uint32_t top_logits_needed(const nf_context& context) const;
  // Null if there is none.
  Constraint* constraint() const { return sampling_.constraint; }
  // Brings the constraint to the end of the context's sequence. If a generation `begins` after a reply that had to end,
  // that starts a new one.
  Status follow(nf_context& context, bool begins, bool& must_end) const {
    return constraint()->steering->follow(*this, context, begins, must_end);
  }
  Status follow(nf_context& context) const;

  Status pick(nf_context& context, Span<const int32_t>& row, Token& token) const;
  // The token to follow the first `size` of the context's sequence, given the exact row after those.
  Status pick_after(nf_context& context, uint32_t size, Span<const int32_t> row, Token& token) const;
  // The target's likely pick, by the logits of a draft model that is some tokens ahead of it. See Sampler::guess.
  Status guess(nf_context& target, nf_context& drafter, Token& token, uint32_t& confidence) const;

 private:
  friend struct Steering;

  Span<const Token> banned() const { return {banned_, banned_count_}; }
  bool counts_reply() const { return sampling_.presence_penalty != 0 || sampling_.frequency_penalty != 0; }
  PickTerms terms_after(const nf_context& context, uint32_t size) const;
  uint32_t top_logits_needed(const PickTerms& terms) const;
  Status ban(Token token);
  Status add_mask(PickTerms& terms) const;
  Status mask_ahead(nf_context& target, Span<const Token> draft, PickTerms& terms) const;
  Status pick(nf_context& context, uint32_t size, bool has_row, Span<const int32_t>& row, Token& token) const;
  Status sample(nf_context& context, uint32_t size, const PickTerms& terms, bool has_row, Span<const int32_t>& row,
                Token& token) const;

  nf_sampling sampling_{};
  Span<const Token> stops_;
  Token banned_[Sampler::kMaxBanned]{};
  uint32_t banned_count_ = 0;
  bool whole_rows_ = false;
};

}  // namespace nf
