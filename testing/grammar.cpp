// testing/grammar.cpp: opens indexes and constraints for tests.
#include "testing/grammar.h"

#include "host/session.h"

namespace nf {
namespace {

constexpr uint8_t kLitter = 0xA5;

}  // namespace

TestIndex::TestIndex(const Tokenizer& tokenizer) {
  Arena measured;
  check(plan(tokenizer, measured));
  arena_.assign(static_cast<size_t>(measured.needed()), kLitter);
  Arena arena(arena_.data(), arena_.size());
  check(plan(tokenizer, arena));
  build();
}

TestConstraint::TestConstraint(const Tokenizer& tokenizer, std::string_view gbnf, nf_constraint_options options) {
  if (options.choices == nullptr) options.grammar = gbnf.empty() ? "" : gbnf.data(), options.grammar_size = gbnf.size();
  if (options.memory == 0) options.memory = kMemory;
  Arena measured;
  check(Matcher().plan(tokenizer, tokenizer.size(), options, measured));
  arena_.assign(static_cast<size_t>(measured.needed()), kLitter);
  Arena arena(arena_.data(), arena_.size());
  check(plan(tokenizer, tokenizer.size(), options, arena));
}

bool TestConstraint::takes(std::string_view text) {
  for (const Token token :
       tokenize(tokenizer(), text, {.add_special = false, .parse_special = true, .continues = true})) {
    const Status status = advance(token);
    if (status.code == Code::kBadArgument) return false;
    check(status);
  }
  return true;
}

bool TestConstraint::accepts(std::string_view text) {
  reset();
  return takes(text) && may_end();
}

Tokens TestConstraint::allowed() { return allowed_tokens(*this); }

std::string TestConstraint::forced() {
  char text[64];
  return {text, forced_text(text)};
}

Tokens allowed_tokens(Constraint& constraint) {
  Span<const uint32_t> bits;
  check(constraint.mask(bits));
  Tokens tokens;
  for (uint32_t token = 0; token < 32 * bits.size(); ++token) {
    if (grammar::has_bit(bits, token)) tokens.push_back(static_cast<Token>(token));
  }
  return tokens;
}

}  // namespace nf
