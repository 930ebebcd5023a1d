// testing/grammar.h: a token index and a grammar's constraint that own their memory.
#pragma once

#include "runtime/grammar/matcher.h"
#include "testing/tokenizer.h"

namespace nf {

// Each failure throws an Error. Arenas have exactly the stated sizes, and start as junk.
class TestIndex : public nf_token_index {
 public:
  explicit TestIndex(const Tokenizer& tokenizer);

 private:
  std::vector<uint8_t> arena_;
};

class TestConstraint : public grammar::Matcher {
 public:
  static constexpr size_t kMemory = 64 << 10;  // if the options name none; the default is slow to fill with junk

  TestConstraint(const Tokenizer& tokenizer, std::string_view gbnf, nf_constraint_options options = {});

  // Whether the reply can go on with the text, as the tokenizer splits it. If so, it does.
  bool takes(std::string_view text);
  // Whether the text is a whole reply. It starts anew.
  bool accepts(std::string_view text);
  Tokens allowed();
  std::string forced();

 private:
  std::vector<uint8_t> arena_;
};

Tokens allowed_tokens(Constraint& constraint);

}  // namespace nf
