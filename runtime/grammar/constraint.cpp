// runtime/grammar/constraint.cpp: follows a reply token by token, and back.
#include "runtime/grammar/constraint.h"

#include "runtime/grammar/characters.h"

using nf::Code;
using nf::Status;

void nf_constraint::begin_at(const Kind& kind, nf::grammar::Place start) {
  kind_ = &kind;
  steering = &nf::kSteering;
  places_[kHistory + 1] = start;
  reset();
  tag = kOpen;
}

void nf_constraint::reset() {
  nf::fill(places_, kHistory + 1, places_[kHistory + 1]);
  size_ = furthest_ = 0;
  user = nullptr;
}

bool nf_constraint::rewind(uint32_t size) {
  if (size > size_ || furthest_ - size > kHistory) return false;
  size_ = size;
  return true;
}

Status nf_constraint::find_next(nf::Token token, nf::grammar::Place& next) {
  if (!tokenizer_->ends_generation(token)) return must_end() ? Status{} : kind_->follow(*this, token, next);
  if (may_end()) next = {place().state, place().within, nf::grammar::Ending::kMust};
  return {};
}

Status nf_constraint::allows(nf::Token token, bool& allowed) {
  nf::grammar::Place next;
  const Status status = find_next(token, next);
  allowed = status.ok() && next.state != 0;
  return status;
}

Status nf_constraint::advance(nf::Token token) {
  nf::grammar::Place next;
  NF_TRY(find_next(token, next));
  if (next.state == 0) {
    return {.code = Code::kBadArgument,
            .what = "the constraint does not allow the token {a} here",
            .a = static_cast<uint32_t>(token)};
  }
  places_[++size_ % (kHistory + 1)] = next;
  furthest_ = nf::max(furthest_, size_);
  return {};
}

Status nf_constraint::scan(nf::Span<uint32_t> bits) {
  nf::fill(bits.data(), bits.size(), 0);
  for (uint32_t token = 0; token < tokenizer_->size(); ++token) {
    nf::grammar::Place next;
    NF_TRY(find_next(static_cast<nf::Token>(token), next));
    if (next.state != 0) nf::grammar::set_bit(bits, token);
  }
  return {};
}

Status nf_constraint::mask(nf::Span<const uint32_t>& bits) {
  NF_TRY(kind_->mask(*this, bits));
  if (may_end()) return {};
  for (const uint32_t word : bits) {
    if (word != 0) return {};
  }
  return {Code::kUnsupported, "the vocabulary has no token for what the constraint needs next"};
}
