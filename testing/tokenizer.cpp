// testing/tokenizer.cpp: writes made-up vocabularies as GGUF, and loads them.
#include "testing/tokenizer.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <bit>

#include "gguf/writer.h"
#include "host/os/mapped_file.h"

namespace nf {
namespace {

constexpr uint8_t kJunk = 0xA5;

std::string mapped(const std::string& bytes) {
  std::string result;
  for (const char byte : bytes) {
    char spelled[2];
    result.append(spelled, tokenizer::spell_mapped(static_cast<uint8_t>(byte), spelled));
  }
  return result;
}

void put(const MadeUpVocabulary& vocabulary, gguf::Writer& writer) {
  const auto put_list = [&](Text key, gguf::ValueType type, const auto& list, auto element) {
    writer.begin_array({"tokenizer.ggml", key}, type, static_cast<uint32_t>(list.size()));
    for (const auto& item : list) writer.put_element(element(item));
  };
  const auto text = [](const std::string& item) { return Text(item); };
  for (const auto& [key, value] : vocabulary.texts) writer.put_text(Text(key), value);
  for (const auto& [key, value] : vocabulary.ids) writer.put_count({"tokenizer.ggml", key}, value);
  for (const auto& [key, value] : vocabulary.flags) writer.put_flag({"tokenizer.ggml", key}, value);
  for (const auto& [key, list] : vocabulary.lists) {
    put_list(key, gguf::ValueType::kI32, list, [](Token id) { return uint64_t{static_cast<uint32_t>(id)}; });
  }
  if (!vocabulary.character_map.empty()) {
    put_list("precompiled_charsmap", gguf::ValueType::kU8, vocabulary.character_map,
             [](char byte) { return uint64_t{static_cast<uint8_t>(byte)}; });
  }
  put_list("tokens", gguf::ValueType::kString, vocabulary.tokens, text);
  put_list("merges", gguf::ValueType::kString, vocabulary.merges, text);
  put_list("token_type", gguf::ValueType::kI32, vocabulary.kinds,
           [](TokenKind kind) { return static_cast<uint64_t>(kind); });
  put_list("scores", gguf::ValueType::kF32, vocabulary.scores,
           [](float score) { return uint64_t{std::bit_cast<uint32_t>(score)}; });
}

}  // namespace

MadeUpVocabulary MadeUpVocabulary::bpe(const std::string& rule) {
  MadeUpVocabulary vocabulary{.texts = {{"tokenizer.ggml.model", "gpt2"}, {"tokenizer.ggml.pre", rule}}};
  for (int byte = 0; byte < 256; ++byte) vocabulary.add(mapped({static_cast<char>(byte)}));
  return vocabulary;
}

MadeUpVocabulary MadeUpVocabulary::sentencepiece() {
  MadeUpVocabulary vocabulary{.texts = {{"tokenizer.ggml.model", "llama"}},
                              .flags = {{"add_bos_token", false}, {"add_space_prefix", false}}};
  const std::string digits = "0123456789ABCDEF";
  for (const char high : digits) {
    for (const char low : digits) vocabulary.add({'<', '0', 'x', high, low, '>'}, TokenKind::kByte);
  }
  return vocabulary;
}

MadeUpVocabulary MadeUpVocabulary::wordpiece(const std::vector<std::string>& pieces) {
  MadeUpVocabulary vocabulary{.texts = {{"tokenizer.ggml.model", "bert"}},
                              .ids = {{"unknown_token_id", 0}, {"bos_token_id", 1}, {"seperator_token_id", 2}}};
  for (const char* special : {"[UNK]", "[CLS]", "[SEP]"}) vocabulary.add(special, TokenKind::kControl);
  for (const std::string& piece : pieces) vocabulary.add(piece.starts_with("##") ? piece.substr(2) : "▁" + piece);
  return vocabulary;
}

MadeUpVocabulary MadeUpVocabulary::unigram(const std::vector<std::pair<std::string, float>>& pieces) {
  MadeUpVocabulary vocabulary{
      .texts = {{"tokenizer.ggml.model", "t5"}},
      .ids = {{"unknown_token_id", 0}, {"bos_token_id", 1}, {"eos_token_id", 2}},
      .flags = {{"add_bos_token", true}, {"add_space_prefix", true}, {"remove_extra_whitespaces", true}}};
  vocabulary.add("<unk>", TokenKind::kUnknown);
  for (const char* special : {"<s>", "</s>"}) vocabulary.add(special, TokenKind::kControl);
  for (const auto& [piece, score] : pieces) vocabulary.add(piece, TokenKind::kNormal, score);
  return vocabulary;
}

// Each node's children get 256 units of their own.
std::string character_map_of(const std::map<std::string, std::string>& replacements) {
  std::vector<uint32_t> units(512);
  units[0] = 256 << 10;
  std::string texts;
  for (const auto& [key, replacement] : replacements) {
    uint32_t node = 0;
    for (const char character : key) {
      const auto byte = static_cast<uint8_t>(character);
      node ^= units[node] >> 10 ^ byte;
      if (units[node] != 0) continue;
      units[node] = (node ^ static_cast<uint32_t>(units.size())) << 10 | byte;
      units.resize(units.size() + 256);
    }
    units[node] |= 256;
    units[node ^ units[node] >> 10] = 0x80000000 | static_cast<uint32_t>(texts.size());
    texts.append(replacement).push_back('\0');
  }
  units.insert(units.begin(), static_cast<uint32_t>(4 * units.size()));
  std::vector<uint8_t> bytes(4 * units.size());
  for (size_t i = 0; i < units.size(); ++i) store_le(&bytes[4 * i], units[i]);
  return std::string(bytes.begin(), bytes.end()).append(texts);
}

Token MadeUpVocabulary::add(const std::string& stored, TokenKind kind, float score) {
  tokens.push_back(stored);
  kinds.push_back(kind);
  scores.push_back(score);
  return static_cast<Token>(tokens.size() - 1);
}

Token MadeUpVocabulary::merge(const std::string& left, const std::string& right) {
  merges.push_back(mapped(left) + " " + mapped(right));
  const auto known = std::ranges::find(tokens, mapped(left + right));
  return known == tokens.end() ? add(mapped(left + right)) : static_cast<Token>(known - tokens.begin());
}

std::string MadeUpVocabulary::file() const {
  gguf::Writer measured;
  put(*this, measured);
  std::vector<uint8_t> bytes(static_cast<size_t>(measured.size()));
  gguf::Writer writer(measured, bytes);
  put(*this, writer);
  check(writer.finish());
  return {bytes.begin(), bytes.end()};
}

TestTokenizer::TestTokenizer(std::string file, Poll poll) : file_(std::move(file)) {
  gguf::File container;
  check(container.open(bytes_of(file_)));
  Arena measured;
  check(plan(container, measured));
  arena_.assign(static_cast<size_t>(measured.needed()) + 1, kJunk);
  Arena arena(&arena_[1], arena_bytes());
  check(plan(container, arena));
  check(load({.poll = poll}));
}

Tokens TestTokenizer::ids(std::string_view text, const EncodeOptions& options) const {
  std::vector<uint8_t> scratch(static_cast<size_t>(scratch_bytes(text.size())) + 1, kJunk);
  Tokens tokens(static_cast<size_t>(max_tokens(text.size())));
  size_t count = 0;
  check(encode(text, options, Span<uint8_t>(scratch).from(1), tokens, count));
  tokens.resize(count);
  return tokens;
}

std::string TestTokenizer::text(const Tokens& tokens, const DecodeOptions& options) const {
  size_t size = 0;
  static_cast<void>(decode(tokens, options, {}, size));
  std::string result(size, '\0');
  check(decode(tokens, options, result, size));
  return result;
}

}  // namespace nf
