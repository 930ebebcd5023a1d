// fuzz/grammar.cpp: GBNF, a marker, and the picks of a reply. The index and a small memory must change no mask.
#include "testing/grammar.h"

#include "fuzz/targets.h"

namespace nf::fuzz {
namespace {

MadeUpVocabulary grammar_vocabulary() {
  MadeUpVocabulary vocabulary = MadeUpVocabulary::sentencepiece();
  for (const char* text :
       {"a", "ab", "abc", "aaaaaa", "\xE2\x96\x81The", "\":", "\"}", "é", "€a", "a\xE2\x82", "\n\n", "12"})
    vocabulary.add(text);
  vocabulary.add("<think>", TokenKind::kUserDefined);
  vocabulary.add("<|tool|>", TokenKind::kControl);
  vocabulary.ids["eos_token_id"] = static_cast<uint32_t>(vocabulary.add("</s>", TokenKind::kControl));
  return vocabulary;
}

Inputs grammar_seeds() {
  return {
      "root ::= value\nvalue ::= \"[\" (value (\", \" value){0,3})? \"]\" | text | \"-\"? [0-9]+ # JSON\n"
      "text ::= \"\\\"\" ([^\"\\\\\\x00-\\x1F] | \"\\\\\" [nt]){1,5} \"\\\"\"\n====\n\n====\n\2\1abcdefg",
      "root ::= <think> !<|tool|>{0,2} <[97-99,270]> (.* | [a-z]{2,}) \"\\u20AC\\U0001F600é\"\n====\n\n====\n1234567",
      "root ::= (a | b)+ |\r\n a?\r\na ::= [ A-Za-z]{1,3} a | \"\"\r\nb ::= \"a\"* \"b\"\n====\naab\n====\naaab\1\2\3"};
}

void run_grammar(const std::string& input) {
  static const TestTokenizer tokenizer(grammar_vocabulary());
  static const TestIndex index(tokenizer);
  Inputs parts = parts_of(input);
  parts.resize(3);
  nf_constraint_options options{};
  options.start_after = parts[1].c_str();
  TestConstraint plain(tokenizer, parts[0], options);
  options.index = &index;
  options.memory = 4096;
  TestConstraint quick(tokenizer, parts[0], options);

  std::string reply;
  for (const char pick : parts[2].substr(0, 24)) {
    const Tokens allowed = plain.allowed();
    expect(quick.allowed() == allowed, "the index changes no mask");
    expect(quick.may_end() == plain.may_end() && quick.must_end() == plain.must_end(), "both end alike");
    Token draft[4];
    expect(quick.forced_tokens(draft) == 0 || !quick.may_end(), "nothing is forced where the reply may end");
    const Token token = allowed[static_cast<uint8_t>(pick) * size_t{7} % allowed.size()];
    for (TestConstraint* constraint : {&plain, &quick}) {
      const Status status = constraint->advance(token);
      expect(status.code != Code::kBadArgument, "a token of the mask is allowed");
      check(status);
    }
    reply += tokenizer.text({token});
    expect(!plain.may_end() || grammar::is_utf8(reply), "a whole reply is UTF-8");
  }
}

}  // namespace

const Target kGrammar{"grammar", grammar_seeds, run_grammar};

}  // namespace nf::fuzz
