// host/convert/encoder/encoder_tokenizer.cpp: recognises BERT's, RoBERTa's and XLM-RoBERTa's tokenizers by their steps.
#include "host/convert/encoder/encoder_tokenizer.h"

#include <filesystem>

#include "host/convert/checkpoint.h"
#include "host/os/files.h"
#include "host/text/saved_text.h"
#include "tokenizer/vocabulary.h"

namespace nf {
namespace {

std::string from_base64(const Json& value) {
  constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string_view text = value.string("");
  while (text.ends_with('=')) text.remove_suffix(1);
  std::string bytes;
  uint32_t bits = 0;
  int count = 0;
  for (const char character : text) {
    const size_t digit = kDigits.find(character);
    if (digit == std::string_view::npos) value.fail("is not in Base64");
    bits = bits << 6 | static_cast<uint32_t>(digit);
    count += 6;
    if (count >= 8) bytes += static_cast<char>(bits >> (count -= 8));
  }
  return bytes;
}

void require_flag(const Json& value, bool wanted) {
  if (value.boolean(wanted) != wanted) value.fail(wanted ? "must be true" : "must be false");
}

class EncoderTokenizerReader {
 public:
  EncoderTokenizerReader(const std::string& folder, const EncoderSettings& encoder, uint32_t rows)
      : folder_(folder),
        encoder_(encoder),
        documents_{read_if_present(folder + "/tokenizer.json"), read_if_present(folder + "/tokenizer_config.json")},
        tokenizer_(documents_[0].root()),
        settings_(documents_[1].root()),
        result_{.vocabulary = CheckpointVocabulary(rows), .adds_bos = true, .adds_eos = true} {}

  CheckpointTokenizer read() {
    // Older files name no type.
    const Json model = tokenizer_["model"];
    const std::string_view type = model["type"].string(model["vocab"].is_array() ? "Unigram"
                                                       : model["merges"].found() ? "BPE"
                                                                                 : "WordPiece");
    if (type == "WordPiece") {
      read_wordpiece(model);
    } else if (type == "Unigram") {
      read_unigram(model);
    } else if (is_byte_level(tokenizer_)) {
      read_bpe();
    } else {
      model["type"].fail("is " + printable(type) + ", and only WordPiece, Unigram and byte-level BPE convert");
    }
    if (encoder_.lowercases && type != "WordPiece") {
      throw Error("sentence-transformers' \"do_lower_case\" is set, which GGUF can express only for WordPiece");
    }
    tokenizer_.found() ? read_frame() : assume_frame();
    if (type == "WordPiece") mark_word_starts();
    return std::move(result_);
  }

 private:
  CheckpointVocabulary& vocabulary() { return result_.vocabulary; }
  // Whether transformers uses this class, which builds its own steps, and not those of tokenizer.json.
  bool is_class(std::string_view name) const {
    const std::string_view stored = settings_["tokenizer_class"].string(name);
    return stored == name || stored == std::string(name).append("Fast");
  }

  void read_bpe() {
    require_flag(settings_["add_prefix_space"], false);
    vocabulary().read_bpe(folder_, tokenizer_, "<mask>");
    if (vocabulary().pre_tokenizer == "gpt-2") vocabulary().pre_tokenizer = "roberta-bpe";
    vocabulary().add_tokens(settings_["added_tokens_decoder"]);
    vocabulary().check_distinct();
  }

  void read_wordpiece(const Json& model) {
    vocabulary().model = "bert";
    if (tokenizer_.found()) {
      if (const Json prefix = model["continuing_subword_prefix"]; prefix.string("##") != "##")
        prefix.fail("must be ##");
      if (const Json most = model["max_input_chars_per_word"]; most.count(100) != 100) most.fail("must be 100");
      if (!model["vocab"].is_object()) model["vocab"].fail("should be an object");
      for (const Json& token : model["vocab"]) put_piece(token.count(), token.key());
    } else {
      read_word_list();
    }
    read_special_tokens();
    name_role("unknown", tokenizer_.found() ? model["unk_token"].string() : token_text("unk", "[UNK]"));
    if (!tokenizer_.found()) {
      for (const std::string_view text : {token_text("pad", "[PAD]"), token_text("mask", "[MASK]"),
                                          token_text("cls", "[CLS]"), token_text("sep", "[SEP]")}) {
        vocabulary().add_token(vocabulary().id_of(text), text, true);
      }
    }
    read_bert_normalizer();
  }

  // GGUF marks the pieces that start a word, where BERT marks the others. Special tokens must be known by now.
  void mark_word_starts() {
    for (Piece& piece : vocabulary().pieces) {
      if (piece.type != Piece::kNormal) continue;
      const bool continues = piece.text.size() > 2 && piece.text.starts_with("##");
      piece.text = continues ? piece.text.substr(2) : std::string(kSpaceMark).append(piece.text);
      if (continues && piece.text.starts_with(kSpaceMark) && piece.text != kSpaceMark) {
        throw Error("the token ##" + printable(piece.text) + " would pass for the start of a word in GGUF");
      }
    }
  }

  // vocab.txt has a token on each line.
  void read_word_list() {
    const std::string path = folder_ + "/vocab.txt";
    if (std::error_code error; !std::filesystem::exists(path, error)) {
      throw Error(printable(folder_) + " has neither tokenizer.json nor vocab.txt");
    }
    if (!is_class("BertTokenizer")) settings_["tokenizer_class"].fail("must be BertTokenizer without a tokenizer.json");
    const std::string saved = read_file(path);
    std::string_view rest = utf8_text(saved, path);
    rest = rest.substr(0, rest.find_last_not_of("\r\n") + 1);
    for (uint32_t id = 0; !rest.empty(); ++id) {
      std::string_view line = rest.substr(0, rest.find('\n'));
      rest.remove_prefix(min(line.size() + 1, rest.size()));
      if (line.ends_with('\r')) line.remove_suffix(1);
      put_piece(id, line);
    }
    const JsonDocument added = read_if_present(folder_ + "/added_tokens.json");
    for (const Json& token : added.root()) token.fail("is an added token, which needs a tokenizer.json");
  }

  void read_bert_normalizer() {
    const Json normalizer = tokenizer_["normalizer"];
    if (tokenizer_.found()) {
      for (const auto& [stage, type] :
           {std::pair{"normalizer", "BertNormalizer"}, {"pre_tokenizer", "BertPreTokenizer"}}) {
        if (tokenizer_[stage]["type"].string("") != type) tokenizer_[stage].fail(std::string("must be ").append(type));
      }
    }
    const bool is_rebuilt = is_class("BertTokenizer");
    const auto setting = [&](const char* name, const char* in_normalizer) {
      return is_rebuilt ? settings_[name] : normalizer[in_normalizer];
    };
    require_flag(normalizer["clean_text"], true);
    require_flag(setting("tokenize_chinese_chars", "handle_chinese_chars"), true);
    const bool lowercases = setting("do_lower_case", "lowercase").boolean(true);
    result_.flags["normalizer.lowercase"] = lowercases || encoder_.lowercases;
    result_.flags["normalizer.strip_accents"] = setting("strip_accents", "strip_accents").boolean(lowercases);
  }

  void read_unigram(const Json& model) {
    vocabulary().model = "t5";
    require_flag(model["byte_fallback"], false);
    uint32_t id = 0;
    for (const Json& entry : model["vocab"]) {
      const Dyadic score = entry.at(1).real();
      if (score.mantissa != 0 && score.integer_bits() > 15) entry.fail("has a score that is too large");
      if (entry.at(0).string().find(kSpaceMark, 1) != std::string_view::npos) entry.fail("spans two words");
      put_piece(id++, entry.at(0).string()).score = static_cast<uint32_t>(kFloat32.encode(score));
    }
    const uint32_t unknown = model["unk_id"].count();
    if (unknown >= id) model["unk_id"].fail("names no token");
    read_unigram_steps();
    read_special_tokens();
    vocabulary().pieces[unknown].type = Piece::kUnknown;
    result_.special_ids["unknown"] = unknown;
  }

  // transformers has written SentencePiece's removal of spaces in several ways.
  void read_unigram_steps() {
    bool merges = false, strips = false, splits = false, marks = false;
    for (const Json& step : normalizers(tokenizer_)) {
      if (is_step(step, "Precompiled") && !merges && !strips && result_.character_map.empty()) {
        result_.character_map = from_base64(step["precompiled_charsmap"]);
        if (!tokenizer::CharacterMap().open(bytes_of(result_.character_map)).ok()) {
          step["precompiled_charsmap"].fail("is not a character map");
        }
      } else if (is_step(step, "Strip") && step["strip_right"].boolean(false)) {
        strips = true;
      } else if (is_step(step, "Replace") && step["pattern"]["Regex"].string("") == " {2,}" &&
                 (step["content"].string() == " " || step["content"].string() == kSpaceMark)) {
        merges = true;
      } else {
        refuse_step(step);
      }
    }
    for (const Json& step : pre_tokenizers(tokenizer_)) {
      if (is_step(step, "WhitespaceSplit") && !marks) {
        splits = true;
      } else if (is_step(step, "Metaspace") && step["replacement"].string() == kSpaceMark) {
        for (const char* flag : {"split", "add_prefix_space"}) require_flag(step[flag], true);
        if (step["prepend_scheme"].string("always") != "always") step["prepend_scheme"].fail("must be always");
        marks = true;
      } else {
        refuse_step(step);
      }
    }
    if (!marks) tokenizer_["pre_tokenizer"].fail("must have a Metaspace step");
    require_flag(settings_["add_prefix_space"], true);
    splits = splits || is_class("XLMRobertaTokenizer");
    if (!splits && merges != strips) {
      tokenizer_["normalizer"].fail("must both merge spaces and strip the last, or do neither");
    }
    vocabulary().space_prefix.added = true;
    result_.flags["remove_extra_whitespaces"] = splits || merges;
  }

  Piece& put_piece(uint32_t id, std::string_view text) {
    std::vector<Piece>& pieces = vocabulary().pieces;
    const auto fail = [text](const char* complaint) { throw Error("the token " + printable(text) + complaint); };
    if (id >= pieces.size()) fail(" lies past the last row of the embedding");
    if (pieces[id].type != Piece::kUnused) fail(" has the id of another token");
    if (text.size() + kSpaceMark.size() > Vocabulary::kMaxPieceBytes) fail(" is too long");
    return pieces[id] = {std::string(text)};
  }

  // Any other added token is sought in the normalised text, which GGUF cannot express.
  void read_special_tokens() {
    const bool drops_spaces = vocabulary().model == "bert" || result_.flags["remove_extra_whitespaces"];
    const auto add = [&](uint32_t id, const Json& entry) {
      const std::string_view text = entry["content"].string();
      if (!entry["special"].boolean(false)) {
        entry["special"].fail("is not set for the added token " + printable(text) + ", which GGUF cannot express");
      }
      require_flag(entry["single_word"], false);
      drops_spaces ? vocabulary().add_token(id, text, true) : vocabulary().add_token(id, entry);
    };
    for (const Json& entry : tokenizer_["added_tokens"]) add(entry["id"].count(), entry);
    for (const Json& entry : settings_["added_tokens_decoder"]) add(id_in_key(entry), entry);
  }

  std::string_view token_text(const std::string& role, std::string_view usual) const {
    const Json token = settings_[role + "_token"];
    return (token.is_object() ? token["content"] : token).string(usual);
  }

  void name_role(const std::string& role, std::string_view text) {
    const uint32_t id = vocabulary().id_of(text);
    if (id == CheckpointVocabulary::kAbsent) throw Error("the vocabulary lacks its special token " + printable(text));
    vocabulary().pieces[id].type = Piece::kControl;
    result_.special_ids[role] = id;
  }

  void name_frame(std::string_view first, std::string_view separator) {
    name_role("bos", first);
    for (const char* role : {"eos", "seperator"}) name_role(role, separator);  // as GGUF spells it
  }

  void assume_frame() { name_frame(token_text("cls", "[CLS]"), token_text("sep", "[SEP]")); }

  void read_frame() {
    const PairFrame frame = pair_frame(tokenizer_);
    name_frame(frame.ends.before, frame.ends.after);
    const bool is_wordpiece = vocabulary().model == "bert";
    result_.flags["add_sep_token"] = !is_wordpiece && frame.layout == "<A>>B>";
    const bool is_known = is_wordpiece ? frame.layout == (encoder_.token_types > 1 ? "<A>B1>1" : "<A>B>")
                                       : frame.layout == "<A>>B>" || frame.layout == "<A>B>";
    if (encoder_.ranks() && !is_known)
      tokenizer_["post_processor"].fail("lays out a pair in a way that GGUF cannot express");
  }

  const std::string& folder_;
  const EncoderSettings& encoder_;
  JsonDocument documents_[2];
  Json tokenizer_;
  Json settings_;
  CheckpointTokenizer result_;
};

}  // namespace

CheckpointTokenizer read_encoder_tokenizer(const std::string& folder, const EncoderSettings& encoder, uint32_t rows) {
  return EncoderTokenizerReader(folder, encoder, rows).read();
}

}  // namespace nf
