// host/convert/checkpoint_tokenizer.cpp: finds the special tokens and the chat template, wherever a checkpoint keeps
// them.
#include "host/convert/checkpoint_tokenizer.h"

#include <algorithm>
#include <filesystem>

#include "host/convert/checkpoint.h"
#include "host/convert/tokenizer_pipeline.h"
#include "host/os/files.h"
#include "host/text/saved_text.h"

namespace nf {
namespace {

struct TokenRole {
  std::string stored;  // as in "<role>_token" and "<role>_token_id"
  std::string gguf;
};

// What the tokenizer classes of transformers assume when no file names a role's token.
constexpr std::pair<const char*, const char*> kUsualTokens[] = {
    {"bos", "<s>"}, {"bos", "<bos>"}, {"eos", "</s>"}, {"eos", "<eos>"}, {"eos", "<|endoftext|>"}};

bool exists(const std::string& path) {
  std::error_code error;
  return std::filesystem::exists(path, error);
}

// An id, a list of ids or null.
std::vector<int64_t> ids_in(const Json& value) {
  if (value.found() && !value.is_array()) return {value.integer()};
  std::vector<int64_t> ids;
  for (const Json& id : value) ids.push_back(id.integer());
  return ids;
}

class TokenizerReader {
 public:
  TokenizerReader(const std::string& folder, const CheckpointConfig& config, uint32_t rows)
      : folder_(folder),
        config_(config),
        tokenizer_(read_if_present(folder + "/tokenizer.json")),
        settings_(read_if_present(folder + "/tokenizer_config.json")),
        result_{.vocabulary = CheckpointVocabulary(rows)} {}

  CheckpointTokenizer read() {
    result_.vocabulary.read_bpe(folder_, tokenizer_.root());
    read_added_tokens();
    result_.vocabulary.check_distinct();
    read_space_prefix();
    read_roles();
    read_frame();
    read_endings();
    read_chat_templates();
    return std::move(result_);
  }

 private:
  void read_added_tokens() {
    if (!tokenizer_.root().found()) {
      const JsonDocument added = read_if_present(folder_ + "/added_tokens.json");
      for (const Json& token : added.root()) result_.vocabulary.add_token(token.count(), token.key(), false);
    }
    result_.vocabulary.add_tokens(settings_.root()["added_tokens_decoder"]);
  }

  // tokenizer.json takes precedence where it exists, except for the one step that transformers always rewrites.
  void read_space_prefix() {
    const Json adds = settings_.root()["add_prefix_space"];
    if (tokenizer_.root().found()) {
      const bool is_rewritten = tokenizer_.root()["pre_tokenizer"]["type"].string("") == "ByteLevel";
      if (is_rewritten && adds.boolean(false)) adds.fail("must be false");
      return;
    }
    SpacePrefix& prefix = result_.vocabulary.space_prefix;
    prefix.added = prefix.added && adds.boolean(true);
    if (prefix.added && !settings_.root()["legacy"].boolean(true)) prefix.scheme = "first";
  }

  bool is_token(int64_t id) const { return id >= 0 && static_cast<uint64_t>(id) < result_.vocabulary.pieces.size(); }

  void read_roles() {
    const JsonDocument older = read_if_present(folder_ + "/special_tokens_map.json");
    for (const TokenRole& role : {TokenRole{"bos", "bos"}, {"eos", "eos"}, {"unk", "unknown"}, {"pad", "padding"}}) {
      std::vector<int64_t> ids;
      for (const Json& token : {settings_.root()[role.stored + "_token"], older.root()[role.stored + "_token"]}) {
        if (token.found())
          ids.push_back(result_.vocabulary.id_of((token.is_object() ? token["content"] : token).string()));
      }
      for (const int64_t id : ids_in(config_[role.stored + "_token_id"])) ids.push_back(id);
      for (const int64_t id : ids) {
        if (is_token(id)) result_.special_ids.emplace(role.gguf, static_cast<uint32_t>(id));
      }
    }
    for (const auto& [role, text] : kUsualTokens) {
      const uint32_t id = result_.vocabulary.id_of(text);
      if (is_token(id) && result_.vocabulary.pieces[id].type == Piece::kControl) result_.special_ids.emplace(role, id);
    }
  }

  void read_frame() {
    const Json settings = settings_.root();
    const std::optional<Frame> frame = sequence_frame(tokenizer_.root());
    const auto adds = [&](const std::string& role, std::string_view text, bool by_default) {
      if (!text.empty()) result_.special_ids[role] = result_.vocabulary.id_of(text);
      const bool added = frame ? !text.empty() : settings["add_" + role + "_token"].boolean(by_default);
      if (added && (!result_.special_ids.contains(role) || !is_token(result_.special_ids[role]))) {
        throw Error("the tokenizer adds a " + role + " token, and does not have one");
      }
      return added;
    };
    result_.adds_bos = adds("bos", frame.value_or(Frame{}).before, !tokenizer_.root().found());
    result_.adds_eos = adds("eos", frame.value_or(Frame{}).after, false);
  }

  // GGUF has room for two more tokens that end generation, as the ends of a turn and of a message.
  void read_endings() {
    const JsonDocument generation = read_if_present(folder_ + "/generation_config.json");
    for (const int64_t id : ids_in(generation.root()["suppress_tokens"])) {
      if (is_token(id)) result_.suppressed.push_back(static_cast<uint32_t>(id));
    }
    for (const char* key : {"begin_suppress_tokens", "bad_words_ids"}) {
      if (const Json bans = generation.root()[key]; bans.size() != 0) bans.fail("bans tokens, which is not supported");
    }
    const Json listed =
        generation.root()["eos_token_id"].found() ? generation.root()["eos_token_id"] : config_["eos_token_id"];
    std::vector<int64_t> ids = ids_in(listed);
    std::erase_if(ids, [this](int64_t id) { return !is_token(id); });
    for (const char* role : {"eos", "eot", "eom"}) {
      if (!ids.empty()) result_.special_ids.emplace(role, static_cast<uint32_t>(ids.back()));
      if (result_.special_ids.contains(role)) std::erase(ids, result_.special_ids[role]);
    }
    if (!ids.empty()) listed.fail("lists more tokens than the three that GGUF has room for");
    // A reader would assume an id, and stop at some ordinary token.
    if (!result_.special_ids.contains("eos")) listed.fail("names no token, and a GGUF model needs one to end its text");
  }

  // Files take the place of any templates in the settings.
  void read_chat_templates() {
    std::map<std::string, std::string>& templates = result_.chat_templates;
    if (const std::string path = folder_ + "/chat_template.jinja"; exists(path))
      templates["default"] = read_template(path);
    std::error_code absent;
    for (const auto& file : std::filesystem::directory_iterator(folder_ + "/additional_chat_templates", absent)) {
      if (file.path().extension() == ".jinja")
        templates[file.path().stem().string()] = read_template(file.path().string());
    }
    if (!templates.empty()) return;
    const JsonDocument separate = read_if_present(folder_ + "/chat_template.json");
    const Json stored = (settings_.root()["chat_template"].found() ? settings_ : separate).root()["chat_template"];
    if (!stored.is_array()) {
      templates["default"] = stored.string("");
      return;
    }
    for (const Json& named : stored) templates.emplace(named["name"].string(), named["template"].string());
  }

  // Python reads it as text, which turns CRLF and CR into LF.
  static std::string read_template(const std::string& path) {
    const std::string saved = read_file(path);
    const std::string_view bytes = utf8_text(saved, path);
    std::string text;
    for (size_t i = 0; i < bytes.size(); ++i) {
      if (bytes.compare(i, 2, "\r\n") != 0) text += bytes[i] == '\r' ? '\n' : bytes[i];
    }
    return text;
  }

  const std::string& folder_;
  const CheckpointConfig& config_;
  JsonDocument tokenizer_;
  JsonDocument settings_;
  CheckpointTokenizer result_;
};

}  // namespace

CheckpointTokenizer read_checkpoint_tokenizer(const std::string& folder, const CheckpointConfig& config,
                                              uint32_t rows) {
  return TokenizerReader(folder, config, rows).read();
}

void CheckpointTokenizer::put_keys(gguf::Writer& writer) const {
  using gguf::ValueType;
  const auto key = [](Text name) { return gguf::Name("tokenizer.ggml", name); };
  const auto count = static_cast<uint32_t>(vocabulary.pieces.size());
  const bool byte_level = !vocabulary.pre_tokenizer.empty();
  writer.put_text(key("model"), vocabulary.model);
  writer.put_text(key("pre"), byte_level ? Text(vocabulary.pre_tokenizer) : "default");
  writer.begin_array(key("tokens"), ValueType::kString, count);
  for (const Piece& piece : vocabulary.pieces) writer.put_element(piece.text);
  writer.begin_array(key("token_type"), ValueType::kI32, count);
  for (const Piece& piece : vocabulary.pieces) writer.put_element(piece.type);
  if (byte_level) {
    writer.begin_array(key("merges"), ValueType::kString, static_cast<uint32_t>(vocabulary.merges.size()));
    for (const std::string& merge : vocabulary.merges) writer.put_element(merge);
  } else if (vocabulary.model != "bert") {
    writer.begin_array(key("scores"), ValueType::kF32, count);
    for (const Piece& piece : vocabulary.pieces) writer.put_element(piece.score);
  }
  for (const auto& [role, id] : special_ids) writer.put_count(key(role + "_token_id"), id);
  writer.put_flag(key("add_bos_token"), adds_bos);
  writer.put_flag(key("add_eos_token"), adds_eos);
  writer.put_flag(key("add_space_prefix"), vocabulary.space_prefix.added);
  if (const std::string& scheme = vocabulary.space_prefix.scheme; !scheme.empty()) {
    writer.put_text(key("metaspace.prepend_scheme"), scheme);
  }
  if (vocabulary.normalises) writer.put_flag(key("normalizer.nfc"), true);
  for (const auto& [name, value] : flags) writer.put_flag(key(name), value);
  if (!character_map.empty()) {
    writer.begin_array(key("precompiled_charsmap"), ValueType::kU8, static_cast<uint32_t>(character_map.size()));
    for (const char byte : character_map) writer.put_element(static_cast<uint8_t>(byte));
  }
  if (!suppressed.empty()) {
    writer.begin_array(key("suppress_tokens"), ValueType::kI32, static_cast<uint32_t>(suppressed.size()));
    for (const uint32_t id : suppressed) writer.put_element(id);
  }
  for (const auto& [name, text] : chat_templates) {
    constexpr Text kKey = "tokenizer.chat_template";
    if (!text.empty()) writer.put_text(name == "default" ? gguf::Name(kKey) : gguf::Name(kKey, name), text);
  }
}

}  // namespace nf
