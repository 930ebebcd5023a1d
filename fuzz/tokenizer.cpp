// fuzz/tokenizer.cpp: vocabularies, the encoder, the decoder and the markers of a chat.
//
// An input's first part is a GGUF file, or one byte that picks a sound vocabulary. Its other parts are messages.
#include "testing/tokenizer.h"

#include <deque>
#include <numeric>
#include <utility>

#include "fuzz/targets.h"
#include "host/chat/markers.h"

namespace nf::fuzz {
namespace {

struct VocabularyStyle {
  const char* rule;  // of BPE; null for SentencePiece
  std::vector<const char*> markers;
};

const std::vector<VocabularyStyle>& styles() {
  static const std::vector<VocabularyStyle> all = {
      {"qwen2", {"<|im_start|>", "<|im_end|>", "<think>"}},
      {"llama-bpe", {"<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"}},
      {nullptr, {"<start_of_turn>", "<end_of_turn>"}},
      {"deepseek-v3", {"<｜User｜>", "<｜Assistant｜>", "<｜end▁of▁sentence｜>"}},
      {"deepseek-llm", {"<｜end▁of▁sentence｜>"}},
      {"gpt-2", {}},
      {"smollm", {}},
      {"deepseek-coder", {}},
      {"falcon", {}},
      {"default", {}},
      {"tekken", {}}};
  return all;
}

// Without `every_byte` it is small, so that mutations more often meet something that matters.
MadeUpVocabulary vocabulary_of(const VocabularyStyle& style, bool every_byte) {
  MadeUpVocabulary made = style.rule != nullptr ? MadeUpVocabulary::bpe(style.rule) : MadeUpVocabulary::sentencepiece();
  if (!every_byte) made = {.texts = made.texts};
  if (style.rule != nullptr) {
    if (!every_byte) made.add("a"), made.add("b");
    for (const auto& [left, right] : {std::pair{"a", "b"}, {"a", "a"}, {"ab", "ab"}, {"b", "aa"}})
      made.merge(left, right);
  } else {
    float score = 0;
    for (const char* piece : {"a", "b", "▁", "ab", "aa", "▁a", "abab"}) made.add(piece, TokenKind::kNormal, --score);
    if (!every_byte) made.add("<0x0A>", TokenKind::kByte);
  }
  made.texts["tokenizer.chat_template"] = "<s>";
  made.texts["general.name"] = "made up";
  made.ids["bos_token_id"] = static_cast<uint32_t>(made.add("<s>", TokenKind::kControl));
  made.ids["eos_token_id"] = static_cast<uint32_t>(made.add("</s>", TokenKind::kControl));
  made.flags["add_eos_token"] = false;
  made.add("<tool>", TokenKind::kUserDefined);
  for (const char* marker : style.markers) made.add(marker, TokenKind::kControl);
  return made;
}

Inputs seeds() {
  const std::string separator(kSeparator);
  const std::string letters = separator + "abab<s>baa<tool>a" + separator + "ab";
  const std::string prose = separator + " It's 12345 é\u00A0中文 😀!\r\n\n  <|im_end|>\xFF" + separator +
                            "<think>a</think>\n\nb " + separator + "abab baa\tWE'LL";
  Inputs inputs;
  for (size_t i = 0; i < styles().size(); ++i) {
    inputs.push_back(static_cast<char>(i) + prose);
    inputs.push_back(vocabulary_of(styles()[i], false).file() + letters);
  }
  MadeUpVocabulary longest_match{.texts = {{"tokenizer.ggml.model", "rwkv"}}};
  for (const char* text : {"a", "b", "ab", "<s>", "<tool>", "\\x00\\t\\\\"}) longest_match.add(text);
  inputs.push_back(longest_match.file() + letters);
  inputs.push_back(vocabulary_of(styles()[0], true).file() + prose);
  MadeUpVocabulary normalising = vocabulary_of(styles()[0], true);
  normalising.flags["normalizer.nfc"] = true;
  inputs.push_back(normalising.file() + separator + "\u00EA\u0323 \u1112\u1161\u11AB \u09DF");
  const std::string accents =
      separator + "A\u00C1b \u2260\u4E2D\U0001D16D\U0001D165 a\u2581b\r\n[SEP]\uFB01\u0301 a\u0301";
  inputs.push_back(MadeUpVocabulary::wordpiece({"a", "ab", "##a", "##b", "##abab", "=", "<"}).file() + letters +
                   accents);
  MadeUpVocabulary unigram = MadeUpVocabulary::unigram({{"▁", -2}, {"a", -3}, {"b", -3}, {"ab", -4}, {"▁abab", -9}});
  inputs.push_back(unigram.file() + letters + accents);
  unigram.character_map = character_map_of({{"A", "ab ab"}, {"\r", ""}});
  inputs.push_back(unigram.file() + letters + accents);
  return inputs;
}

// The stated sizes must be enough, and every id must be one of the vocabulary's.
void check_result(const Tokenizer& tokenizer, const Status& status, Span<const Token> tokens, size_t count) {
  const bool lacks_scratch =
      status.code == Code::kArenaTooSmall && !tokenizer.normalises();  // NFC can lengthen a piece
  expect(!lacks_scratch && status.code != Code::kContextFull, "the stated sizes are enough");
  if (!status.ok()) return;
  expect(std::ranges::all_of(tokens.first(count), [&](Token token) { return tokenizer.contains(token); }),
         "each id is in the vocabulary");
}

void encode(const TestTokenizer& tokenizer, const std::string& text, bool special, bool is_sound) {
  const std::vector<char> exact(text.begin(), text.end());
  std::vector<uint8_t> memory(static_cast<size_t>(Tokenizer::scratch_bytes(text.size())));
  Tokens tokens(static_cast<size_t>(tokenizer.max_tokens(text.size())));
  size_t count = 0;
  const Status status = tokenizer.encode(exact, {special, special}, memory, tokens, count);
  check_result(tokenizer, status, tokens, count);
  tokens.resize(status.ok() ? count : 0);
  const std::string decoded = tokenizer.text(tokens, {.show_special = true, .whole_text = true});
  if (is_sound && !special && text.find("▁") == std::string::npos) expect(decoded == text, "a text decodes to itself");

  // Too little room of either kind is an error, or changes nothing.
  Tokens few(tokens.size() / 2);
  std::vector<uint8_t> little(text.size() * 7 % 512);
  if (tokenizer.encode(exact, {special, special}, little, few, count).code != Code::kContextFull || !status.ok())
    return;
  expect(count == tokens.size() && std::equal(few.begin(), few.end(), tokens.begin()), "room changes no id");
}

// The first and last texts as a pair, cut to fit.
void frame(const Tokenizer& tokenizer, const Inputs& texts) {
  const Text pair[] = {texts.front(), texts.back()};
  std::vector<uint8_t> memory(static_cast<size_t>(Tokenizer::scratch_bytes(max(pair[0].size(), pair[1].size()))));
  Tokens tokens(pair[0].size() % 16);
  Framed framed;
  if (!tokenizer.frame(pair, {.truncate = true}, memory, tokens, framed).ok()) return;
  expect(framed.count == min(framed.full_count, tokens.size()) && framed.second_start <= framed.count,
         "a frame fills its room");
  check_result(tokenizer, {}, tokens, framed.count);
}

// The texts stand between a template's markers, and must add none of their own.
void chat(const Tokenizer& tokenizer, const Inputs& texts, bool is_sound) {
  jinja::String prompt;
  for (const std::string& text : texts) prompt += U"<s>" + jinja::decode(text, 1) + U"<tool>";
  Tokens tokens;
  error_of([&] { tokens = Markers(tokenizer).encode(prompt, false, {}); });
  const auto markers = std::ranges::count_if(tokens, [&](Token token) { return tokenizer.is_special(token); });
  if (is_sound) expect(static_cast<size_t>(markers) == 2 * texts.size(), "a message's text stays text");
}

void use(const TestTokenizer& tokenizer, const Inputs& texts, bool is_sound) {
  for (const std::string& text : texts) {
    for (const bool special : {false, true}) encode(tokenizer, text, special, is_sound);
  }
  if (!texts.empty()) frame(tokenizer, texts);
  chat(tokenizer, texts, is_sound);
}

void run(const std::string& input) {
  Inputs texts = parts_of(input);
  const std::string first = texts.front();
  texts.erase(texts.begin());
  if (first.size() == 1) {
    static std::deque<TestTokenizer> sound;
    while (sound.size() < styles().size()) sound.emplace_back(vocabulary_of(styles()[sound.size()], true));
    return use(sound[static_cast<uint8_t>(first[0]) % sound.size()], texts, true);
  }
  const TestTokenizer tokenizer(first);
  Tokens all(tokenizer.size());
  std::iota(all.begin(), all.end(), 0);
  tokenizer.text(all, {.show_special = true});
  use(tokenizer, texts, false);
}

}  // namespace

const Target kTokenizer{"tokenizer", seeds, run};

}  // namespace nf::fuzz
