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

  // From `tokenizer`, the root of tokenizer.json, or else from the folder's tokenizer.model. `rows` is the embedding's.
  CheckpointVocabulary(const std::string& folder, const Json& tokenizer, uint32_t rows);

  // An entry of "added_tokens" or "added_tokens_decoder". One past the embedding is left out: it could never be used.
  void add_token(uint32_t id, const Json& entry);
  void add_token(uint32_t id, std::string_view text, bool special);
  uint32_t id_of(std::string_view text) const;  // in linear time
  void check_distinct() const;

  std::vector<Piece> pieces;        // one for each row
  std::string pre_tokenizer;        // empty in SentencePiece's style
  std::vector<std::string> merges;  // as "left right"; empty in SentencePiece's style
  SpacePrefix space_prefix;
  bool normalises = false;  // to NFC

 private:
  void read_pieces(const Json& model);
  void read_sentencepiece(const std::string& path);
  bool take_scores(const SentencePieceModel& model);
  void derive_scores(const Json& merge_list);
};

}  // namespace nf
