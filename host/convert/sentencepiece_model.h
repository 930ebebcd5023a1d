// host/convert/sentencepiece_model.h: the fields of SentencePiece's tokenizer.model that decide its ids.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace nf {

// A token as both SentencePiece and GGUF store it.
struct Piece {
  enum Type : uint8_t { kNormal = 1, kUnknown, kControl, kUserDefined, kUnused, kByte };

  std::string text;
  Type type = kNormal;
  uint32_t score = 0;  // an F32 pattern
};

struct SentencePieceModel {
  std::vector<Piece> pieces;
  bool is_bpe = false;
  bool adds_space_prefix = true;
  bool rewrites_text = false;  // beyond marking its spaces

  explicit SentencePieceModel(const std::string& path);
};

}  // namespace nf
