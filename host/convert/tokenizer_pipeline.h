// host/convert/tokenizer_pipeline.h: recognises the steps of a tokenizer.json by their structure, never by a model's
// name.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "host/json/json.h"

namespace nf {

inline constexpr std::string_view kSpaceMark = "\u2581";  // SentencePiece's stand-in for a space

// The steps of a stage of tokenizer.json.
std::vector<Json> normalizers(const Json& tokenizer);
std::vector<Json> pre_tokenizers(const Json& tokenizer);
bool is_step(const Json& step, std::string_view type);
[[noreturn]] void refuse_step(const Json& step);

// Each of the rest takes the whole of tokenizer.json, and refuses a step that GGUF cannot express.

// Whether text is mapped to bytes before merging. Otherwise the tokenizer is in SentencePiece's style.
bool is_byte_level(const Json& tokenizer);
// The value of tokenizer.ggml.pre, for a byte-level tokenizer.
std::string_view pre_tokenizer_name(const Json& tokenizer);
// Whether a byte-level tokenizer normalises its text to NFC.
bool normalises_to_nfc(const Json& tokenizer);

struct SpacePrefix {
  bool added = false;
  std::string scheme{};  // Metaspace's "first" or "always"; empty if every fragment gets a space, as in SentencePiece
};
// For a tokenizer in SentencePiece's style.
SpacePrefix space_prefix_of(const Json& tokenizer);

// The texts of the tokens that are put around a sequence; empty for none.
struct Frame {
  std::string_view before;
  std::string_view after;
};
// Nothing if the tokenizer has no template, and leaves that to tokenizer_config.json.
std::optional<Frame> sequence_frame(const Json& tokenizer);

// An encoder's, which has a token on each side.
struct PairFrame {
  Frame ends;
  std::string layout{};  // of the texts A and B, with < and > for the ends. A token type other than 0 follows its item
};
PairFrame pair_frame(const Json& tokenizer);

}  // namespace nf
