// runtime/grammar/choices.cpp: compares the reply and a token with each choice.
#include "runtime/grammar/choices.h"

#include "runtime/grammar/characters.h"

namespace nf::grammar {

Status check_choices(ChoiceList choices) {
  if (choices.data() == nullptr || choices.empty()) return {Code::kBadArgument, "there are no choices"};
  for (size_t i = 0; i < choices.size(); ++i) {
    if (choices[i] == nullptr || !is_utf8(choices[i]))
      return {.code = Code::kBadArgument, .what = "choice {a} is not UTF-8 text", .a = i + 1};
  }
  return {};
}

void Choices::plan(const Tokenizer& tokenizer, uint32_t vocabulary, Arena& arena) {
  tokenizer_ = &tokenizer;
  mask_ = arena.take<uint32_t>(divide_up(max(vocabulary, tokenizer.size()), 32));
}

Status Choices::open(ChoiceList choices) {
  NF_TRY(check_choices(choices));
  choices_ = choices;
  static constexpr Kind kKind{follow, find_mask};
  begin_at(kKind, after({.state = 1}, kNoToken));
  return {};
}

Place Choices::after(Place from, Token token) const {
  const char* const reply = choices_[from.state - 1];
  const TokenText whole(*tokenizer_, token);
  Place next;
  bool ends = false;
  bool goes_on = false;
  for (uint32_t i = 0; i < choices_.size(); ++i) {
    const char* const choice = choices_[i];
    uint32_t size = 0;
    while (size < from.within && choice[size] == reply[size]) ++size;
    bool matches = size == from.within;
    for (TokenText text = whole; matches && !text.empty(); ++size) {
      matches = choice[size] != '\0' && static_cast<uint8_t>(choice[size]) == text.take();
    }
    if (!matches) continue;
    next = {i + 1, size};
    (choice[size] == '\0' ? ends : goes_on) = true;
  }
  if (ends) next.ending = goes_on ? Ending::kMay : Ending::kMust;
  return next;
}

Status Choices::follow(Constraint& constraint, Token token, Place& next) {
  const Choices& self = static_cast<Choices&>(constraint);
  const Place found = self.after(self.place(), token);
  if (found.within > self.place().within) next = found;
  return {};
}

Status Choices::find_mask(Constraint& constraint, Span<const uint32_t>& bits) {
  auto& self = static_cast<Choices&>(constraint);
  bits = self.mask_;
  return self.scan(self.mask_);
}

}  // namespace nf::grammar
