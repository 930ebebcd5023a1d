// runtime/grammar/constraint.h: which tokens may come next in one reply.
#pragma once

#include "tokenizer/tokenizer.h"

namespace nf {
// Generation's steps under a constraint. It reaches them through the handle, so firmware that opens none links none.
struct Steering;
extern const Steering kSteering;
}  // namespace nf

namespace nf::grammar {

enum class Ending : uint8_t { kNotYet, kMay, kMust };

// A point in a reply. Each kind of constraint gives the two numbers its own meaning.
struct Place {
  uint32_t state = 0;  // 0 if no allowed reply gets here
  uint32_t within = 0;
  Ending ending = Ending::kNotYet;

  friend bool operator==(const Place&, const Place&) = default;
};

}  // namespace nf::grammar

// What all kinds of constraint share: the reply's last places, and the end tokens. The rest is behind a table, so that
// firmware links only the kinds that it opens. A call fails if it passes a limit, and then nothing changes.
struct nf_constraint {
  static constexpr uint32_t kOpen = 0x736E6F63;
  static constexpr uint32_t kHistory = 16;

  const nf::Tokenizer& tokenizer() const { return *tokenizer_; }
  // The tokens taken since the reply began.
  uint32_t size() const { return size_; }
  void reset();
  // Keeps the first `size` tokens. False if that is more than kHistory before the furthest point reached.
  bool rewind(uint32_t size);

  // The model's end tokens are allowed where the reply may end, and after one of them it must.
  bool may_end() const { return place().ending != nf::grammar::Ending::kNotYet; }
  bool must_end() const { return place().ending == nf::grammar::Ending::kMust; }
  nf::Status allows(nf::Token token, bool& allowed);
  nf::Status advance(nf::Token token);
  // Bit t % 32 of bits[t / 32] says whether token t is allowed, for a whole row of logits. They are valid until the
  // next mask. It is an error if none is set and the reply may not end.
  nf::Status mask(nf::Span<const uint32_t>& bits);

  // These two return how much they wrote, which may be less than is forced. The text is what every continuation
  // starts with. The tokens are that text as the tokenizer splits it, and so only a draft.
  size_t forced_text(nf::Span<char> out) { return kind_->forced_text != nullptr ? kind_->forced_text(*this, out) : 0; }
  size_t forced_tokens(nf::Span<nf::Token> out) {
    return kind_->forced_tokens != nullptr ? kind_->forced_tokens(*this, out) : 0;
  }
  // For a rule that no grammar can state. If the pick breaks it, this clears the pick's bit in the last mask and
  // returns true. `reply` is the tokens so far.
  bool strike(nf::Span<const nf::Token> reply, nf::Token pick) {
    return kind_->strike != nullptr && kind_->strike(*this, reply, pick);
  }

  uint32_t tag = 0;            // kOpen once it may be used
  void* owner = nullptr;       // set by the hosted helper that made it
  const void* user = nullptr;  // whatever follows the reply; `reset` clears it
  const nf::Steering* steering = nullptr;

 protected:
  // Not virtual functions: the core has no RTTI, which hosted code would expect of those.
  struct Kind {
    // Sets `next` if the token, which is not an end token, may follow.
    nf::Status (*follow)(nf_constraint&, nf::Token, nf::grammar::Place& next);
    nf::Status (*mask)(nf_constraint&, nf::Span<const uint32_t>&);
    size_t (*forced_text)(nf_constraint&, nf::Span<char>) = nullptr;
    size_t (*forced_tokens)(nf_constraint&, nf::Span<nf::Token>) = nullptr;
    bool (*strike)(nf_constraint&, nf::Span<const nf::Token>, nf::Token) = nullptr;
  };

  const nf::grammar::Place& place() const { return places_[size_ % (kHistory + 1)]; }
  void begin_at(const Kind& kind, nf::grammar::Place start);
  // Finds the mask by trying each token.
  nf::Status scan(nf::Span<uint32_t> bits);

  const nf::Tokenizer* tokenizer_ = nullptr;
  nf::grammar::Place places_[kHistory + 2];  // a ring, and then the start

 private:
  nf::Status find_next(nf::Token token, nf::grammar::Place& next);

  const Kind* kind_ = nullptr;
  uint32_t size_ = 0;
  uint32_t furthest_ = 0;
};

namespace nf {

using Constraint = nf_constraint;

inline Status check_handle(const Constraint* constraint) {
  if (constraint != nullptr && constraint->tag == Constraint::kOpen) return {};
  return {Code::kBadArgument, "the constraint is not open"};
}

}  // namespace nf
