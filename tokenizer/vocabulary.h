// tokenizer/vocabulary.h: a GGUF file's tokens and merges, indexed in place.
#pragma once

#include "gguf/keys.h"
#include "tokenizer/index.h"
#include "tokenizer/pre_tokenizer.h"
#include "tokenizer/selection.h"
#include "tokenizer/spelling.h"
#include "tokenizer/token.h"
#include "tokenizer/unigram/character_map.h"

namespace nf {

// The values of tokenizer.ggml.token_type.
enum class TokenKind : uint8_t { kUndefined, kNormal, kUnknown, kControl, kUserDefined, kUnused, kByte };

// Once loaded it never changes, so any number of threads may use it. The file's bytes must outlive it.
class Vocabulary {
 public:
  static constexpr uint32_t kMaxTokens = 1 << 24;
  static constexpr uint32_t kMaxTextBytes = 4096;  // of one token or merge, as stored
  static constexpr uint32_t kMaxPieceBytes = 255;  // of a token of WordPiece or Unigram
  static constexpr uint32_t kNoRank = UINT32_MAX;
  static constexpr int kScoreFractionBits = 32;

  // What only WordPiece and Unigram need.
  struct Subwords {
    Token unknown = kNoToken;
    bool lowercases = false;  // these four are WordPiece's
    bool strips_accents = false;
    bool states_case = false;
    bool has_second_type = false;
    bool merges_spaces = false;  // the rest are Unigram's
    int64_t unknown_score = 0;
    tokenizer::CharacterMap map;
  };

  // Reads the tokenizer's keys and reserves arena memory, without reading the tokens. A `rule_name` overrides the
  // file's tokenizer.ggml.pre.
  Status plan(const gguf::File& file, Arena& arena, Poll poll = {}, Text rule_name = {});
  // Builds the indexes. `plan` must have had a real arena, not one that only measures.
  Status load(const Executor& executor);

  // These are known after `plan`. An id that the file lacks is kNoToken.
  uint32_t size() const { return texts_.count; }
  bool contains(Token token) const { return static_cast<uint32_t>(token) < size(); }
  Text model_name() const { return model_name_; }  // "gpt2", "llama", "gemma4", "rwkv", "bert" or "t5"
  Text chat_template() const { return chat_template_; }
  Token bos() const { return bos_; }
  Token eos() const { return eos_; }
  bool adds_bos() const { return adds_bos_; }
  bool adds_eos() const { return adds_eos_; }
  // Whether every text gets EOS, because it is an encoder's input and never a prompt.
  bool closes_texts() const { return (tokenizer::kHasBpe || has_subwords()) && closes_texts_; }
  bool doubles_separator() const { return doubles_separator_; }        // between the texts of a pair
  bool adds_space_prefix() const { return adds_space_prefix_; }        // in front of a text
  bool repeats_space_prefix() const { return repeats_space_prefix_; }  // after each special token too
  // Whether a space that is there already serves as the prefix, as in Hugging Face's Metaspace.
  bool reuses_leading_space() const { return reuses_leading_space_; }
  bool normalises() const { return tokenizer::kHasNfc && normalises_; }  // to NFC

  // False for an id outside the vocabulary.
  bool ends_generation(Token token) const { return contains(token) && record(token).ends_generation; }
  bool is_control(Token token) const {
    return contains(token) && (kind(token) == TokenKind::kControl || kind(token) == TokenKind::kUnknown);
  }
  // Whether text that follows this token gets a space in front, as the start of a text does.
  bool adds_space_after(Token token) const {
    return repeats_space_prefix_ && !has_subwords() ? is_special(token) : adds_space_prefix_ && token == bos_;
  }
  bool is_special(Token token) const { return is_control(token) || has_kind(token, TokenKind::kUserDefined); }
  bool has_kind(Token token, TokenKind wanted) const { return contains(token) && kind(token) == wanted; }

  // The token with this text as the file stores it (for "rwkv", with its escapes undone), or kNoToken. Of several,
  // it is the last that is not unused.
  Token find(Text stored) const;

  // The rest serves the encoder and the decoder. Ids must be inside the vocabulary.
  bool is_bpe() const { return tokenizer::kHasBpe && spelling_ == tokenizer::Spelling::kByteMap; }
  bool is_sentencepiece() const {
    return (tokenizer::kHasSentencePiece || is_gemma4()) && spelling_ == tokenizer::Spelling::kSpaceMark &&
           !has_subwords();
  }
  // SentencePiece, with a list of merges in place of scores.
  bool is_gemma4() const { return tokenizer::kHasGemma4 && variant_ == Variant::kGemma4; }
  bool is_wordpiece() const { return tokenizer::kHasWordPiece && variant_ == Variant::kWordPiece; }
  bool is_unigram() const { return tokenizer::kHasUnigram && variant_ == Variant::kUnigram; }
  bool has_subwords() const { return is_wordpiece() || is_unigram(); }
  const Subwords& subwords() const { return (*subwords_).settings; }
  bool has_merges() const { return is_bpe() || is_gemma4(); }
  bool is_longest_match() const { return tokenizer::kHasLongestMatch && spelling_ == tokenizer::Spelling::kEscapes; }
  const tokenizer::Rule& rule() const { return *rule_; }

  TokenKind kind(Token token) const { return static_cast<TokenKind>(record(token).kind); }
  Text stored(Token token) const { return string_at(texts_, record(token).offset); }
  tokenizer::Spelling spelling(Token token) const;
  // Whether the white space after this special token is dropped, as in Phi-3.
  bool strips_after(Token token) const;
  // Likewise before it, as with RoBERTa's mask.
  bool strips_before(Token token) const { return is_bpe() && closes_texts() && stored(token) == "<mask>"; }

  // Lower ranks merge first. merge_rank takes "left right" and may return kNoRank. score_rank is SentencePiece's.
  uint32_t merge_rank(Text merge) const;
  uint32_t score_rank(Token token) const;
  // Unigram's score of a token that text may give, with kScoreFractionBits.
  int64_t score(Token token) const;

  // False only if no SentencePiece token holds these two characters side by side.
  bool may_join(uint32_t left, uint32_t right) const { return filter_.may_contain(pair_hash(left, right)); }
  bool has_user_defined() const { return has_user_defined_; }
  // False only if no special token starts with this byte; control tokens count only on request.
  bool may_start_special(char byte, bool with_control) const;
  // An upper bound on the size of a special token, or any RWKV token, at the start of the text.
  size_t match_bound(Text text) const;
  // Likewise for any token of WordPiece or Unigram. It is at least the first character's size.
  size_t piece_bound(Text text) const { return (*subwords_).bounds.bound(text); }

 private:
  // Which tokenizer it is, of those that write a space as SentencePiece does.
  enum class Variant : uint8_t { kPlain, kGemma4, kWordPiece, kUnigram };
  struct SubwordIndex {
    Subwords settings;
    tokenizer::SizeBounds bounds;
  };
  struct Record {
    uint32_t offset : 28;  // in texts_
    uint32_t kind : 3;
    uint32_t ends_generation : 1;
  };
  struct Strings {
    Bytes bytes;
    uint32_t count = 0;
  };
  // The tokens that a file may name by id. Those before kPadding end generation.
  enum Role { kEos, kEndOfTurn, kEndOfMessage, kFimPad, kFimRepository, kFimSeparator, kPadding, kRoles };

  static Text string_at(const Strings& strings, uint32_t offset) {
    const uint8_t* at = &strings.bytes[offset];
    return gguf::next_string(at);
  }
  static uint32_t pair_hash(uint32_t left, uint32_t right) {
    const auto marked = [](uint32_t code) { return code == ' ' ? tokenizer::kSpaceMarkCode : code; };
    return tokenizer::extend_hash(tokenizer::extend_hash(0, marked(left)), marked(right));
  }
  static Strings read_strings(gguf::Keys& keys, Text key);
  Record& record(Token token) const { return records_[static_cast<size_t>(token)]; }

  Status choose_model(gguf::Keys& keys);
  Status choose_rule(gguf::Keys& keys, Text name);
  void read_ids(gguf::Keys& keys);
  void read_flags(gguf::Keys& keys);
  void read_subwords(gguf::Keys& keys);
  Status finish_subwords(tokenizer::Pacer& pacer);
  Bytes read_numbers(gguf::Keys& keys, Text key, bool may_be_float);
  Status index_tokens(tokenizer::Pacer& pacer);
  Status index_merges(tokenizer::Pacer& pacer);
  bool has_key(Token token, Text key) const;
  void add_to_filter(Token token, Text key);
  void add_prefixes(Text key);
  void set_kind(Token token, TokenKind kind);
  bool is_marker(Token token, tokenizer::Pacer& pacer) const;
  void mark_ends(tokenizer::Pacer& pacer);

  Text model_name_;
  Text chat_template_;
  tokenizer::Spelling spelling_{};
  Variant variant_{};
  bool closes_texts_ = false;
  bool doubles_separator_ = false;
  const tokenizer::Rule* rule_ = nullptr;
  Token bos_ = kNoToken;
  Token eos_ = kNoToken;
  Token roles_[kRoles]{};
  bool adds_bos_ = false;
  bool adds_eos_ = false;
  bool adds_space_prefix_ = false;
  bool repeats_space_prefix_ = false;
  bool reuses_leading_space_ = false;
  bool normalises_ = false;
  bool is_phi3_ = false;
  bool has_float_scores_ = false;
  bool has_user_defined_ = false;

  Strings texts_;
  Strings merges_;
  Bytes kinds_;          // [tokens] of little-endian int32, or empty
  Bytes scores_;         // [tokens] of F32 or int32 bits, or empty
  Bytes extra_eos_ids_;  // eos_token_ids, as little-endian int32

  Span<Record> records_;  // [tokens]
  tokenizer::HashIndex token_index_;
  tokenizer::HashIndex merge_index_;  // gives a merge's offset, which orders merges as their ranks do
  tokenizer::BloomFilter filter_;     // the pairs of may_join, and the prefixes of match_bound
  uint32_t special_starts_[2][8]{};   // bitsets of special tokens' first bytes, without and with control tokens
  size_t longest_prefix_ = 0;
  [[no_unique_address]] tokenizer::IfBuilt<SubwordIndex, tokenizer::kHasWordPiece || tokenizer::kHasUnigram> subwords_;
};

inline bool Vocabulary::may_start_special(char byte, bool with_control) const {
  const auto value = static_cast<uint8_t>(byte);
  return (special_starts_[with_control ? 1 : 0][value / 32] >> value % 32 & 1) != 0;
}

}  // namespace nf
