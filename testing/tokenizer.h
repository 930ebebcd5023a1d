// testing/tokenizer.h: made-up vocabularies, and a tokenizer that owns its memory.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "host/os/error.h"
#include "tokenizer/tokenizer.h"

namespace nf {

using Tokens = std::vector<Token>;

struct MadeUpVocabulary {
  // All 256 bytes as tokens 0 to 255, in that model's spelling, with no BOS and no space prefix.
  static MadeUpVocabulary bpe(const std::string& rule = "gpt-2");
  static MadeUpVocabulary sentencepiece();
  // [UNK], [CLS] and [SEP] as tokens 0 to 2, and then these pieces, spelled with ## as in BERT.
  static MadeUpVocabulary wordpiece(const std::vector<std::string>& pieces);
  // <unk>, <s> and </s> as tokens 0 to 2, and then these pieces with their scores. The settings are XLM-RoBERTa's.
  static MadeUpVocabulary unigram(const std::vector<std::pair<std::string, float>>& pieces);

  Token add(const std::string& stored, TokenKind kind = TokenKind::kNormal, float score = 0);
  // Of plain bytes. It also adds the joined token, if that is new, and returns it.
  Token merge(const std::string& left, const std::string& right);
  std::string file() const;

  std::map<std::string, std::string> texts{};  // by whole key
  std::map<std::string, uint32_t> ids{};       // these three by what follows "tokenizer.ggml."
  std::map<std::string, bool> flags{};
  std::map<std::string, Tokens> lists{};
  std::vector<std::string> tokens{};
  std::vector<TokenKind> kinds{};
  std::vector<float> scores{};
  std::vector<std::string> merges{};
  std::string character_map{};
};

// In SentencePiece's precompiled form.
std::string character_map_of(const std::map<std::string, std::string>& replacements);

// Each failure throws an Error. Buffers have exactly the stated sizes, at odd addresses, and start as junk.
class TestTokenizer : public Tokenizer {
 public:
  explicit TestTokenizer(std::string file, Poll poll = {});
  explicit TestTokenizer(const MadeUpVocabulary& vocabulary) : TestTokenizer(vocabulary.file()) {}
  TestTokenizer(const TestTokenizer&) = delete;
  TestTokenizer& operator=(const TestTokenizer&) = delete;

  Tokens ids(std::string_view text, const EncodeOptions& options = {.add_special = false}) const;
  Tokens special_ids(std::string_view text) const { return ids(text, {.add_special = false, .parse_special = true}); }
  std::string text(const Tokens& tokens, const DecodeOptions& options = {}) const;
  size_t arena_bytes() const { return arena_.size() - 1; }

 private:
  std::string file_;
  std::vector<uint8_t> arena_;
};

}  // namespace nf
