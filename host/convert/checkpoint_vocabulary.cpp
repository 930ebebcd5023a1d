// host/convert/checkpoint_vocabulary.cpp: fills one token for each row of the embedding.
#include "host/convert/checkpoint_vocabulary.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <filesystem>
#include <functional>

#include "tokenizer/vocabulary.h"

namespace nf {
namespace {

// Finds tokens by their text, in a table with open addressing.
class PieceIndex {
 public:
  explicit PieceIndex(const std::vector<Piece>& pieces)
      : pieces_(pieces), slots_(std::bit_ceil(2 * pieces.size() + 1), CheckpointVocabulary::kAbsent) {
    for (uint32_t id = 0; id < pieces.size(); ++id) slots_[slot_of(pieces[id].text)] = id;
  }

  // The last of any repeats.
  uint32_t find(std::string_view text) const { return slots_[slot_of(text)]; }
  bool is_normal(std::string_view text) const {
    const uint32_t id = find(text);
    return id < pieces_.size() && pieces_[id].type == Piece::kNormal;
  }

 private:
  size_t slot_of(std::string_view text) const {
    size_t slot = std::hash<std::string_view>{}(text) & (slots_.size() - 1);
    for (uint32_t seen = 1; slots_[slot] < pieces_.size() && pieces_[slots_[slot]].text != text; ++seen) {
      if (seen == tokenizer::HashIndex::kMaxProbes) throw Error("the tokens were chosen so that their hashes collide");
      slot = (slot + 1) & (slots_.size() - 1);
    }
    return slot;
  }

  const std::vector<Piece>& pieces_;
  std::vector<uint32_t> slots_;
};

// A merge is "left right" or, in newer files, a list of the two.
std::pair<std::string_view, std::string_view> halves_of(const Json& merge) {
  if (merge.is_array()) return {merge.at(0).string(), merge.at(1).string()};
  const std::string_view text = merge.string();
  const size_t space = text.find(' ', 1);
  if (space == std::string_view::npos) merge.fail("should be two tokens with a space between them");
  return {text.substr(0, space), text.substr(space + 1)};
}

std::string with_plain_spaces(std::string_view text) {
  std::string plain;
  while (!text.empty()) {
    const bool is_mark = text.starts_with(kSpaceMark);
    plain += is_mark ? ' ' : text[0];
    text.remove_prefix(is_mark ? kSpaceMark.size() : 1);
  }
  return plain;
}

bool is_byte_name(std::string_view text) { return text.size() == 6 && text.starts_with("<0x") && text.ends_with('>'); }

// Publishers often forget to mark these as special, and a user's text must not turn into them.
bool looks_like_control(std::string_view text) {
  const auto is_between = [text](std::string_view open, std::string_view close) {
    return text.starts_with(open) && text.ends_with(close);
  };
  return is_between("<|", "|>") || is_between("<\uFF5C", "\uFF5C>") || is_between("<unused", ">");
}

}  // namespace

CheckpointVocabulary::CheckpointVocabulary(uint32_t rows) {
  for (uint32_t id = 0; id < rows; ++id) pieces.push_back({"[PAD" + std::to_string(id) + "]", Piece::kUnused});
}

void CheckpointVocabulary::read_bpe(const std::string& folder, const Json& tokenizer, std::string_view strips_left) {
  model = "llama";
  strips_left_ = strips_left;
  std::error_code error;
  const std::string model_path = folder + "/tokenizer.model";
  const bool has_model_file = std::filesystem::exists(model_path, error);
  if (!tokenizer.found()) {
    if (!has_model_file) throw Error(printable(folder) + " has neither tokenizer.json nor tokenizer.model");
    read_sentencepiece(model_path);
    return;
  }

  const Json bpe = tokenizer["model"];
  if (bpe["type"].string("BPE") != "BPE")
    bpe["type"].fail("is " + printable(bpe["type"].string()) + ", and only BPE converts");
  if (is_byte_level(tokenizer)) {
    model = "gpt2";
    normalises = normalises_to_nfc(tokenizer);
    pre_tokenizer = pre_tokenizer_name(tokenizer);
  } else {
    space_prefix = space_prefix_of(tokenizer);
  }
  read_pieces(bpe);
  for (const Json& entry : tokenizer["added_tokens"]) add_token(entry["id"].count(), entry);
  if (pre_tokenizer.empty()) {
    if (!has_model_file || !take_scores(SentencePieceModel(model_path))) derive_scores(bpe["merges"]);
    return;
  }
  for (const Json& merge : bpe["merges"]) {
    const auto [left, right] = halves_of(merge);
    merges.emplace_back(left).append(" ").append(right);
  }
}

void CheckpointVocabulary::read_pieces(const Json& bpe) {
  for (const char* affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!bpe[affix].string("").empty()) bpe[affix].fail("is not supported");
  }
  if (const Json dropout = bpe["dropout"]; dropout.found() && dropout.real().mantissa != 0) {
    dropout.fail("makes the ids random, which GGUF cannot express");
  }
  if (!bpe["vocab"].is_object()) bpe["vocab"].fail("should be an object");
  const bool has_bytes = pre_tokenizer.empty() && bpe["byte_fallback"].boolean(false);
  for (const Json& token : bpe["vocab"]) {
    const uint32_t id = token.count();
    if (id >= pieces.size()) token.fail("lies past the " + std::to_string(pieces.size()) + " rows of the embedding");
    if (token.key().size() > Vocabulary::kMaxTextBytes)
      token.fail("is longer than " + std::to_string(Vocabulary::kMaxTextBytes) + " bytes");
    if (pieces[id].type != Piece::kUnused) token.fail("has the id of another token");
    pieces[id] = {std::string(token.key()), has_bytes && is_byte_name(token.key()) ? Piece::kByte : Piece::kNormal};
  }
}

void CheckpointVocabulary::read_sentencepiece(const std::string& path) {
  const SentencePieceModel file(path);
  if (!file.is_bpe) throw Error(printable(path) + " is not a BPE model, and only those convert");
  if (file.rewrites_text) throw Error(printable(path) + " normalises its text, which GGUF cannot express");
  if (file.pieces.size() > pieces.size()) throw Error(printable(path) + " has more tokens than the embedding has rows");
  std::copy(file.pieces.begin(), file.pieces.end(), pieces.begin());
  space_prefix.added = file.adds_space_prefix;
  for (uint32_t id = 0; id < pieces.size(); ++id) {
    if (pieces[id].type == Piece::kUserDefined) add_token(id, std::string(pieces[id].text), false);
  }
}

void CheckpointVocabulary::add_token(uint32_t id, const Json& entry) {
  for (const std::string_view flag : {"lstrip", "rstrip", "single_word"}) {
    const bool is_honoured = flag == "lstrip" && !strips_left_.empty() && entry["content"].string() == strips_left_;
    if (entry[flag].boolean(false) && !is_honoured) {
      entry[flag].fail("is set for " + printable(entry["content"].string()) + ", which GGUF cannot express");
    }
  }
  add_token(id, entry["content"].string(), entry["special"].boolean(false));
}

void CheckpointVocabulary::add_token(uint32_t id, std::string_view text, bool special) {
  if (id >= pieces.size()) return;
  Piece& piece = pieces[id];
  piece.text = text;
  piece.type = special || looks_like_control(text) ? Piece::kControl : Piece::kUserDefined;
  // GGUF's are matched in the raw text, before its spaces are marked.
  if (pre_tokenizer.empty() && piece.type == Piece::kUserDefined) piece.text = with_plain_spaces(text);
}

uint32_t id_in_key(const Json& entry) {
  uint32_t id = CheckpointVocabulary::kAbsent;
  std::from_chars(entry.key().data(), entry.key().data() + entry.key().size(), id);
  return id;
}

void CheckpointVocabulary::add_tokens(const Json& by_id) {
  for (const Json& entry : by_id) add_token(id_in_key(entry), entry);
}

// The model file has the scores themselves, with their ties. False if tokenizer.json has since been given other tokens.
bool CheckpointVocabulary::take_scores(const SentencePieceModel& file) {
  for (size_t id = 0; id < pieces.size(); ++id) {
    const bool same = id < file.pieces.size() && file.pieces[id].text == pieces[id].text;
    if (!same && pieces[id].type == Piece::kNormal) return false;
  }
  for (size_t id = 0; id < pieces.size(); ++id) {
    if (pieces[id].type == Piece::kNormal) pieces[id].score = file.pieces[id].score;
  }
  return file.is_bpe;
}

// A token scores by its first merge. Scores join any two tokens that make a third, so the merges must do that too.
void CheckpointVocabulary::derive_scores(const Json& merge_list) {
  const PieceIndex index(pieces);
  std::vector<uint32_t> ways(pieces.size());
  int64_t rank = 0;
  for (const Json& merge : merge_list) {
    const auto [left, right] = halves_of(merge);
    const uint32_t id = index.find(std::string(left).append(right));
    if (id != kAbsent && ways[id]++ == 0) pieces[id].score = static_cast<uint32_t>(kFloat32.encode({--rank, 0}));
  }
  for (size_t id = 0; id < pieces.size(); ++id) {
    const std::string_view text = pieces[id].text;
    uint32_t splits = 0;
    for (size_t at = 1; at < text.size() && pieces[id].type == Piece::kNormal; ++at) {
      if (index.is_normal(text.substr(0, at)) && index.is_normal(text.substr(at))) ++splits;
    }
    if (splits > ways[id])
      merge_list.fail("leaves out a way to make " + printable(text) + ", which scores cannot express");
  }
}

uint32_t CheckpointVocabulary::id_of(std::string_view text) const {
  const auto found = std::find_if(pieces.begin(), pieces.end(), [text](const Piece& p) { return p.text == text; });
  return found == pieces.end() ? kAbsent : static_cast<uint32_t>(found - pieces.begin());
}

void CheckpointVocabulary::check_distinct() const {
  const PieceIndex index(pieces);
  for (uint32_t id = 0; id < pieces.size(); ++id) {
    if (index.find(pieces[id].text) != id) {
      throw Error("the tokenizer has two tokens \"" + printable(pieces[id].text) +
                  "\", so transformers would not give its files' ids");
    }
  }
}

}  // namespace nf
