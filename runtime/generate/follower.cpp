// runtime/generate/follower.cpp: advances a constraint, replays its reply, or begins a new one.
#include "runtime/generate/follower.h"

namespace nf {
namespace {

uint64_t mark_of(const Sequence& sequence, uint32_t size) { return load_le<uint64_t>(sequence.digest(size).bytes); }

}  // namespace

void Follower::begin(Constraint& constraint, const Sequence& sequence, uint32_t size) {
  constraint_ = &constraint;
  constraint.user = this;
  start_ = size - constraint.size();
  given_ = size_ = size;
  given_mark_ = mark_ = mark_of(sequence, size);
}

void Follower::restart(Constraint& constraint, const Sequence& sequence, uint32_t size) {
  constraint.reset();
  begin(constraint, sequence, size);
}

Status Follower::follow(Constraint& constraint, const Sequence& sequence, uint32_t size, Span<const Token> stops) {
  const auto holds = [&](uint32_t prefix, uint64_t mark) {
    return prefix <= size && mark_of(sequence, prefix) == mark;
  };
  if (constraint.user == nullptr) {
    if (constraint.size() > size) return {Code::kBadArgument, "the constraint is ahead of the sequence"};
    begin(constraint, sequence, size);
  }
  if (constraint_ != &constraint || !holds(given_, given_mark_)) restart(constraint, sequence, size);
  if (constraint.user != this || constraint.size() != size_ - start_ || !holds(size_, mark_)) {
    constraint.reset();
    constraint.user = this;
    size_ = start_;
    mark_ = mark_of(sequence, size_);
  }
  for (; size_ < size; mark_ = mark_of(sequence, ++size_)) {
    const Token token = sequence.tokens()[size_];
    bool goes_on = true;
    if (size_ >= given_) {
      NF_TRY(constraint.allows(token, goes_on));
      if (sequence.origins()[size_] == Origin::kPrompt || constraint.tokenizer().ends_generation(token))
        goes_on = false;
      for (const Token stop : stops) goes_on = goes_on && token != stop;
    }
    if (!goes_on) return restart(constraint, sequence, size), Status{};
    NF_TRY(constraint.advance(token));
  }
  return {};
}

}  // namespace nf
