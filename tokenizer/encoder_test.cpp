// tokenizer/encoder_test.cpp: encoding, on made-up vocabularies and against slow definitions.
#include <doctest/doctest.h>

#include <algorithm>
#include <random>

#include "testing/files.h"
#include "testing/tokenizer.h"

namespace nf {
namespace {

using Vocab = MadeUpVocabulary;

std::string random_text(std::mt19937& random, size_t size, std::string_view alphabet) {
  std::string text;
  while (text.size() < size) text += alphabet[random() % alphabet.size()];
  return text;
}

// Joins the leftmost pair of the lowest rank, until none has a rank.
template <class Rank>
std::vector<std::string> symbols_of(const std::string& text, Rank rank_of) {
  std::vector<std::string> symbols;
  for (const char letter : text) symbols.push_back({letter});
  for (;;) {
    std::vector<int> ranks;
    for (size_t i = 1; i < symbols.size(); ++i) ranks.push_back(rank_of(symbols[i - 1], symbols[i]));
    const auto best = std::ranges::min_element(ranks);
    if (best == ranks.end() || *best == INT32_MAX) break;
    const auto left = symbols.begin() + (best - ranks.begin());
    left[0] += left[1];
    symbols.erase(left + 1);
  }
  return symbols;
}

template <class Rank>
Tokens joined_slowly(const Tokenizer& tokenizer, const std::string& text, Rank rank_of) {
  Tokens tokens;
  for (const std::string& symbol : symbols_of(text, rank_of)) tokens.push_back(tokenizer.find(symbol));
  return tokens;
}

TEST_CASE("BPE joins the pair of lowest rank, leftmost first, in whatever order the merges come") {
  std::mt19937 random(1);
  for (int round = 0; round < 40; ++round) {
    Vocab vocabulary = Vocab::bpe();
    std::map<std::pair<std::string, std::string>, int> ranks;
    for (int rank = 0; rank < 60; ++rank) {
      const std::string left = random_text(random, 1 + random() % 3, "ab");
      const std::string right = random_text(random, 1 + random() % 3, "ab");
      vocabulary.merge(left, right);
      ranks.insert({{left, right}, rank});
    }
    const TestTokenizer tokenizer(vocabulary);
    const auto rank_of = [&](const std::string& a, const std::string& b) {
      return ranks.contains({a, b}) ? ranks[{a, b}] : INT32_MAX;
    };
    for (const size_t size : {1U, 2U, 7U, 16U, 17U, 100U}) {
      const std::string text = random_text(random, size, "aab");
      CHECK(tokenizer.ids(text) == joined_slowly(tokenizer, text, rank_of));
    }
  }
}

TEST_CASE("Gemma 4 joins characters by its list of merges, whatever their scores") {
  std::mt19937 random(3);
  const auto marked = [](std::string text) {
    for (size_t at = 0; (at = text.find(' ')) != std::string::npos;) text.replace(at, 1, "\u2581");
    return text;
  };
  for (int round = 0; round < 40; ++round) {
    Vocab vocabulary = Vocab::sentencepiece();
    vocabulary.texts["tokenizer.ggml.model"] = "gemma4";
    vocabulary.ids["bos_token_id"] = static_cast<uint32_t>(vocabulary.add("<bos>", TokenKind::kControl));
    for (const char* letter : {"a", "\u2581"}) vocabulary.add(letter);
    std::map<std::pair<std::string, std::string>, int> ranks;
    for (int rank = 0; rank < round; ++rank) {
      const std::string left = random_text(random, 1 + random() % 3, "a ");
      const std::string right = random_text(random, 1 + random() % 3, "a ");
      vocabulary.merges.push_back(marked(left) + " " + marked(right));
      vocabulary.add(marked(left + right), TokenKind::kNormal, static_cast<float>(rank));
      ranks.insert({{left, right}, rank});
    }
    const TestTokenizer tokenizer(vocabulary);
    const auto rank_of = [&](const std::string& a, const std::string& b) {
      return ranks.contains({a, b}) ? ranks[{a, b}] : INT32_MAX;
    };
    for (const size_t size : {1U, 9U, 300U}) {
      const std::string text = random_text(random, size, round % 2 == 0 ? "a " : "a       ");
      Tokens expected;
      for (const std::string& symbol : symbols_of(text, rank_of)) expected.push_back(tokenizer.find(marked(symbol)));
      CHECK(tokenizer.ids(text) == expected);
    }
  }
}

TEST_CASE("Gemma 4 always adds BOS and by default no space, falls back on bytes, and merges into no control token") {
  Vocab vocabulary = Vocab::sentencepiece();
  vocabulary.texts["tokenizer.ggml.model"] = "gemma4";
  vocabulary.flags.erase("add_space_prefix");
  const Token a = vocabulary.add("a");
  const Token bos = vocabulary.add("aa", TokenKind::kControl);
  vocabulary.ids["bos_token_id"] = static_cast<uint32_t>(bos);
  vocabulary.merges = {"a a"};
  const TestTokenizer tokenizer(vocabulary);
  CHECK(tokenizer.ids("aa\xC3\xA9\xFF", {}) == Tokens{bos, a, a, 0xC3, 0xA9, 0xFF});
  CHECK(tokenizer.text({bos, a, 0xC3, 0xA9}) == "a\xC3\xA9");
  CHECK(tokenizer.eos() == kNoToken);
}

TEST_CASE("SentencePiece joins the pair of highest score, leftmost on ties, with -0 equal to +0") {
  std::mt19937 random(2);
  const float scores[] = {2.5F, 0.0F, -0.0F, -1.0F, -1e9F};
  const int ranks_of_scores[] = {0, 1, 1, 2, 3};
  for (int round = 0; round < 40; ++round) {
    Vocab vocabulary = Vocab::sentencepiece();
    for (const char* letter : {"a", "b", "c"}) vocabulary.add(letter);
    std::map<std::string, int> ranks;
    for (int i = 0; i < round; ++i) {
      const std::string text = random_text(random, 2 + random() % 3, "aabc");
      const size_t score = random() % std::size(scores);
      if (ranks.insert({text, ranks_of_scores[score]}).second) vocabulary.add(text, TokenKind::kNormal, scores[score]);
    }
    const TestTokenizer tokenizer(vocabulary);
    const auto rank_of = [&](const std::string& a, const std::string& b) {
      return ranks.contains(a + b) ? ranks[a + b] : INT32_MAX;
    };
    for (const size_t size : {1U, 9U, 300U}) {
      const std::string text = random_text(random, size, "aabc");
      CHECK(tokenizer.ids(text) == joined_slowly(tokenizer, text, rank_of));
    }
  }
}

TEST_CASE("the longest special token claims its text first, wherever it starts") {
  std::mt19937 random(3);
  for (int round = 0; round < 200; ++round) {
    Vocab vocabulary = Vocab::bpe();
    for (size_t size = 5; size >= 2; --size) vocabulary.add(random_text(random, size, "ab"), TokenKind::kUserDefined);
    const std::string text = random_text(random, 40, "ab");
    std::string unclaimed = text;
    Tokens expected(text.begin(), text.end());
    for (size_t id = 256; id < vocabulary.tokens.size(); ++id) {
      const std::string& special = vocabulary.tokens[id];
      for (size_t at = 0; (at = unclaimed.find(special)) != std::string::npos;) {
        unclaimed.replace(at, special.size(), special.size(), '-');
        std::fill_n(&expected[at], special.size(), kNoToken);
        expected[at] = static_cast<Token>(id);
      }
    }
    std::erase(expected, kNoToken);
    CHECK(TestTokenizer(vocabulary).ids(text) == expected);
  }
}

TEST_CASE("control tokens count only on request, and joining never makes one") {
  Vocab vocabulary = Vocab::sentencepiece();
  const Token control = vocabulary.add("<s>", TokenKind::kControl);
  const Token part = vocabulary.add("<s");
  const Token tag = vocabulary.add("<b>", TokenKind::kUserDefined);
  const TestTokenizer tokenizer(vocabulary);
  CHECK(tokenizer.special_ids("<s><b>") == Tokens{control, tag});
  CHECK(tokenizer.ids("<s><b>") == Tokens{part, '>', tag});
}

TEST_CASE("a word that merges cannot reach is whole only under a rule that ignores merges") {
  for (const bool whole : {true, false}) {
    Vocab vocabulary = Vocab::bpe(whole ? "llama-bpe" : "qwen2");
    const Token ab = vocabulary.merge("a", "b");
    const Token abc = vocabulary.add("abc");
    CHECK(TestTokenizer(vocabulary).ids("abc") == (whole ? Tokens{abc} : Tokens{ab, 'c'}));
  }
}

TEST_CASE("a long run needs no deep stack, and is paired from the left") {
  Vocab vocabulary = Vocab::bpe();
  const Token two = vocabulary.merge("\n", "\n");
  Tokens expected(50000, two);
  expected.push_back('\n');
  CHECK(TestTokenizer(vocabulary).ids(std::string(100001, '\n')) == expected);
}

TEST_CASE("the space prefix follows each special token, and BOS is never doubled") {
  Vocab vocabulary = Vocab::sentencepiece();
  const Token bos = vocabulary.add("<s>", TokenKind::kControl);
  const Token eos = vocabulary.add("</s>", TokenKind::kControl);
  const Token spaced = vocabulary.add("▁u");
  vocabulary.ids = {{"bos_token_id", bos}, {"eos_token_id", eos}};
  CHECK(TestTokenizer(vocabulary).special_ids("</s>u") == Tokens{eos, 'u'});
  vocabulary.flags = {{"add_eos_token", true}};
  const TestTokenizer tokenizer(vocabulary);
  CHECK(tokenizer.special_ids("u</s>u") == Tokens{spaced, eos, spaced});
  CHECK(tokenizer.ids("", {.add_eos = true}) == Tokens{bos, eos});
  CHECK(tokenizer.ids("u", {.add_eos = true}) == Tokens{bos, spaced, eos});
  CHECK(tokenizer.ids("<s>u", {.parse_special = true, .add_eos = true}) == Tokens{bos, spaced, eos});
}

TEST_CASE("a prompt gets no EOS, and a document gets one only if the file asks") {
  Vocab vocabulary = Vocab::sentencepiece();
  CHECK(TestTokenizer(vocabulary).ids("u", {.add_eos = true}) == Tokens{'u'});
  vocabulary.flags["add_eos_token"] = true;
  CHECK(TestTokenizer(vocabulary).ids("u", {.add_eos = true}) == Tokens{'u', 2});
  CHECK(TestTokenizer(vocabulary).ids("u", {}) == Tokens{'u'});
}

TEST_CASE("a text that goes on gets neither BOS nor a new space, but one after a special token") {
  Vocab vocabulary = Vocab::sentencepiece();
  const Token end = vocabulary.add("</s>", TokenKind::kControl);
  const Token spaced = vocabulary.add("▁u");
  vocabulary.flags = {};
  const TestTokenizer tokenizer(vocabulary);
  const EncodeOptions going_on{.parse_special = true, .continues = true};
  CHECK(tokenizer.ids(" u", going_on) == Tokens{spaced});
  CHECK(tokenizer.ids("u</s>u", going_on) == Tokens{'u', end, spaced});
  CHECK(tokenizer.ids("</s>u", going_on) == Tokens{end, spaced});
  CHECK(tokenizer.ids(" u", {.add_special = false}) == Tokens{' ', spaced});
  CHECK(tokenizer.adds_space_after(end));
  CHECK_FALSE(tokenizer.adds_space_after(spaced));
}

TEST_CASE("Metaspace adds a space only where its scheme says, and only where there is none") {
  Vocab vocabulary = Vocab::sentencepiece();
  const Token bos = vocabulary.add("<s>", TokenKind::kControl);
  const Token turn = vocabulary.add("<|im_start|>", TokenKind::kControl);
  const Token spaced = vocabulary.add("▁u");
  vocabulary.ids["bos_token_id"] = static_cast<uint32_t>(bos);
  vocabulary.flags = {};
  const auto with_scheme = [&](const char* scheme) {
    vocabulary.texts["tokenizer.ggml.metaspace.prepend_scheme"] = scheme;
    return TestTokenizer(vocabulary);
  };
  CHECK(with_scheme("never").special_ids("u<|im_start|>u") == Tokens{'u', turn, 'u'});
  CHECK(with_scheme("always").special_ids(" u<|im_start|>u") == Tokens{spaced, turn, spaced});
  const TestTokenizer first = with_scheme("first");
  CHECK(first.special_ids("u<|im_start|>u") == Tokens{spaced, turn, 'u'});
  CHECK(first.special_ids("<|im_start|>u") == Tokens{turn, 'u'});
  CHECK(first.ids(" u", {}) == Tokens{bos, spaced});
  CHECK(first.ids("▁u", {}) == Tokens{bos, spaced});
  CHECK(first.text({bos, spaced, turn, spaced}, {.whole_text = true}) == "u u");
}

TEST_CASE("Phi-3 drops the white space after most special tokens") {
  Vocab vocabulary = Vocab::sentencepiece();
  const Token bos = vocabulary.add("<s>", TokenKind::kControl);
  const Token user = vocabulary.add("<|user|>", TokenKind::kControl);
  vocabulary.texts["general.name"] = "Tiny PHI-3";
  CHECK(TestTokenizer(vocabulary).special_ids("<s>\n<|user|>\n a") == Tokens{bos, '\n', user, 'a'});
}

TEST_CASE("the rwkv model takes the longest token, with escapes undone") {
  Vocab vocabulary{.texts = {{"tokenizer.ggml.model", "rwkv"}}};
  for (const char* text : {"a", "ab", "abcd", "c", "\\", "\\n\\xe6", "\\\\\\t", "é"}) vocabulary.add(text);
  const TestTokenizer tokenizer(vocabulary);
  const std::string text = "abcabcd\\\n\xE6\\\téa";
  CHECK(tokenizer.ids(text, {}) == Tokens{1, 3, 2, 4, 5, 6, 7, 0});
  CHECK(tokenizer.text(tokenizer.ids(text)) == text);
  CHECK_ERROR("offset 2 ", tokenizer.ids("ab\n"));
}

TEST_CASE("a byte with no token is an error that gives its offset") {
  for (Vocab vocabulary : {Vocab::bpe(), Vocab::sentencepiece()}) {
    vocabulary.tokens[0xA9] = "unrelated";
    vocabulary.flags["add_space_prefix"] = true;
    vocabulary.add("<x>", TokenKind::kUserDefined);
    CHECK_ERROR("offset 10 of the text, whose value is 169", TestTokenizer(vocabulary).ids("a <x> café"));
  }
}

TEST_CASE("any bytes come back from their tokens, valid UTF-8 or not") {
  std::mt19937 random(4);
  std::vector<Vocab> vocabularies = {Vocab::sentencepiece()};
  vocabularies[0].flags["add_space_prefix"] = true;
  for (const char* text : {"▁", "▁a", "a1", "歪"}) vocabularies[0].add(text);
  for (const char* rule : {"gpt-2", "smollm", "qwen2", "glm4", "deepseek-v3", "deepseek-llm", "deepseek-coder",
                           "falcon", "tekken", "default", "qwen35", "seed-coder", "minicpm5", "gpt-4o", "kimi-k2"}) {
    vocabularies.push_back(Vocab::bpe(rule));
    vocabularies.back().merge(" ", "a");
    vocabularies.back().merge("\xE6", "\xAD");
  }
  for (Vocab& vocabulary : vocabularies) {
    vocabulary.add("''", TokenKind::kControl);
    const TestTokenizer tokenizer(vocabulary);
    for (size_t size = 0; size < 3000; size += 1 + size / 4) {
      const std::string text = random_text(random, size, {"aa  1'\r\n\xE6\xAD\xAA\xFF\xC2\xA0\x7F\0", 16});
      CHECK(tokenizer.text(tokenizer.special_ids(text), {.show_special = true, .whole_text = true}) == text);
    }
  }
}

TEST_CASE("scratch for the longest piece gives the same tokens, and short buffers are errors that say what is needed") {
  std::mt19937 random(5);
  Vocab vocabulary = Vocab::bpe();
  vocabulary.merge("a", "b");
  vocabulary.merge(" ", "ab");
  const TestTokenizer tokenizer(vocabulary);
  std::string text;
  while (text.size() < 20000) text += " " + random_text(random, 1 + random() % 11, "aaab");
  const Tokens expected = tokenizer.ids(text);

  Tokens tokens(expected.size());
  size_t count = 0;
  std::vector<uint8_t> scratch(static_cast<size_t>(Tokenizer::scratch_bytes(12)));
  CHECK(tokenizer.encode(text, {}, scratch, tokens, count).ok());
  CHECK(tokens == expected);

  const std::string word(1000, 'a');
  const Status no_scratch = tokenizer.encode(word, {}, scratch, tokens, count);
  CHECK(no_scratch.code == Code::kArenaTooSmall);
  scratch.resize(static_cast<size_t>(no_scratch.a));
  CHECK(tokenizer.encode(word, {}, scratch, tokens, count).ok());

  Tokens few(100);
  CHECK(tokenizer.encode(text, {}, scratch, few, count).code == Code::kContextFull);
  CHECK(count == expected.size());
  CHECK(std::equal(few.begin(), few.end(), expected.begin()));
}

TEST_CASE("loading and encoding poll all along, and stop when they are cancelled") {
  struct Counter {
    int calls = 0;
    int cancel_at = -1;
    Poll poll() {
      return {[](void* user) {
                return ++static_cast<Counter*>(user)->calls == static_cast<Counter*>(user)->cancel_at ? 1 : 0;
              },
              this};
    }
  };
  Vocab sentencepiece = Vocab::sentencepiece();
  sentencepiece.add("aa");
  const Vocab wordpiece = Vocab::wordpiece(std::vector<std::string>(200, "a"));
  const Vocab unigram = Vocab::unigram(std::vector<std::pair<std::string, float>>(200, {"aa", -1}));
  for (const Vocab& vocabulary : {Vocab::bpe("deepseek-llm"), sentencepiece, wordpiece, unigram}) {
    Counter loading{.cancel_at = 2};
    CHECK_ERROR("cancelled", TestTokenizer(vocabulary.file(), loading.poll()));
    const TestTokenizer tokenizer(vocabulary);
    for (const char letter : {'a', ' '}) {
      const std::string text(20000, letter);
      Counter whole;
      tokenizer.ids(text, {.poll = whole.poll()});
      CHECK(whole.calls >= 40);
      for (int at = 1; at <= whole.calls; at += 1 + at / 4) {
        Counter cut{.cancel_at = at};
        CHECK_ERROR("cancelled", tokenizer.ids(text, {.poll = cut.poll()}));
        CHECK(cut.calls == at);
      }
    }
  }
}

TEST_CASE("an encoder that stops when it is full gives the start of the whole text's tokens, and reads no further") {
  for (MadeUpVocabulary vocabulary : {MadeUpVocabulary::bpe(), MadeUpVocabulary::sentencepiece()}) {
    vocabulary.merge("a", "b");
    vocabulary.add("<s>", TokenKind::kControl);
    const TestTokenizer tokenizer(vocabulary);
    std::string text = "ab abc<s>abc é abab";
    const Tokens whole = tokenizer.special_ids(text);
    std::vector<uint8_t> scratch(static_cast<size_t>(Tokenizer::scratch_bytes(text.size())));
    const auto first = [&](size_t max_count) {
      Tokens tokens(max_count);
      size_t count = 0;
      check(tokenizer.encode(text, {.add_special = false, .parse_special = true, .stop_when_full = true}, scratch,
                             tokens, count));
      tokens.resize(count);
      return tokens;
    };
    for (size_t max_count = 0; max_count < whole.size() + 2; ++max_count) {
      CHECK(first(max_count) == Tokens(whole.data(), whole.data() + min(max_count, whole.size())));
    }
    for (int i = 0; i < 10; ++i) text += " c";
    text.append(100000, 'a');  // one piece, too long for the scratch
    CHECK(first(whole.size()) == whole);
  }
}

}  // namespace
}  // namespace nf
