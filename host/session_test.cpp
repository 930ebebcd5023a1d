// host/session_test.cpp: tokenizing on the heap, whose first guesses at the memory may be too small.
#include "host/session.h"

#include <doctest/doctest.h>

#include "testing/tokenizer.h"

namespace nf {
namespace {

TEST_CASE("a long text gets its ids, or the first of them, however long its pieces are and however many") {
  const TestTokenizer tokenizer(MadeUpVocabulary::bpe());
  const std::string text = "a b " + std::string(450000, 'c');
  const Tokens whole(text.begin(), text.end());
  for (const size_t max_count : {size_t{0}, size_t{3}, size_t{440000}, SIZE_MAX}) {
    CHECK((tokenize(tokenizer, text, {}, max_count) ==
           Tokens(whole.data(), whole.data() + min(max_count, whole.size()))));
  }
}

}  // namespace
}  // namespace nf
