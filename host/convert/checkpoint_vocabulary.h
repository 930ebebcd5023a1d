// host/convert/checkpoint_vocabulary.h: a checkpoint's tokens, with the merges or the scores that join them.
#pragma once

#include <optional>

#include "host/convert/sentencepiece_model.h"
#include "host/convert/tokenizer_pipeline.h"
#include "host/json/json.h"

namespace nf {

class CheckpointVocabulary {
 public:
  static constexpr uint32_t kAbsent = UINT32_MAX;

  // With an unused token for each row of the embedding.
  explicit CheckpointVocabulary(uint32_t rows);

  // From `tokenizer`, the root of tokenizer.json, or else from the folder's tokenizer.model. `strips_left` is the one
  // added token that may take the spaces before it.
  void read_bpe(const std::string& folder, const Json& tokenizer, std::string_view strips_left = {});

  // An entry of "added_tokens" or "added_tokens_decoder". One past the embedding is left out: it could never be used.
  void add_token(uint32_t id, const Json& entry);
  void add_token(uint32_t id, std::string_view text, bool special);
  void add_tokens(const Json& by_id);           // all of "added_tokens_decoder"
  uint32_t id_of(std::string_view text) const;  // in linear time
  void check_distinct() const;

  std::string_view model;           // its tokenizer.ggml.model
  std::vector<Piece> pieces;        // one for each row
  std::string pre_tokenizer;        // empty in SentencePiece's style
  std::vector<std::string> merges;  // as "left right"; empty in SentencePiece's style
  SpacePrefix space_prefix;
  bool normalises = false;  // to NFC

 private:
  void read_pieces(const Json& bpe);
  void read_sentencepiece(const std::string& path);
  bool take_scores(const SentencePieceModel& file);
  void derive_scores(const Json& merge_list);

  std::string_view strips_left_;
};

// The id that is the key of an entry of "added_tokens_decoder", or kAbsent.
uint32_t id_in_key(const Json& entry);

}  // namespace nf
