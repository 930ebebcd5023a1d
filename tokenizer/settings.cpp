// tokenizer/settings.cpp: what a vocabulary takes from a file's keys, with llama.cpp's defaults and known token texts.
#include "tokenizer/vocabulary.h"

namespace nf {

using namespace tokenizer;

namespace {

constexpr size_t kMaxListBytes = size_t{1} << 28;

struct KnownRole {
  const char* key;
  const char* texts;  // the first that exists takes the role, if the key is absent
};

// In the order of Vocabulary::Role.
constexpr KnownRole kKnownRoles[] = {
    {"eot_token_id", ""},
    {"eom_token_id", ""},
    {"fim_pad_token_id", "<|fim_pad|>,<fim_pad>,<fim-pad>,<PAD>,[PAD]"},
    {"fim_rep_token_id", "<|repo_name|>,<|fim_repo|>,<fim-repo>,<REPO>,<reponame>"},
    {"fim_sep_token_id", "<|file_sep|>"},
    {"fim_pre_token_id",
     "<|fim_prefix|>,<fim-prefix>,<fim_prefix>,<｜fim▁begin｜>,<PRE>,▁<PRE>,<|code_prefix|>,<|prefix|>"},
    {"fim_suf_token_id",
     "<|fim_suffix|>,<fim-suffix>,<fim_suffix>,<｜fim▁hole｜>,<SUF>,▁<SUF>,<|code_suffix|>,<|suffix|>"},
    {"fim_mid_token_id",
     "<|fim_middle|>,<fim-middle>,<fim_middle>,<｜fim▁end｜>,<MID>,▁<MID>,<|code_middle|>,<|middle|>"},
};

// Receipts made with `ignore_eos` depend on which tokens end generation, so this is part of the arithmetic version.
constexpr Text kEndTexts =
    "<|im_end|>,<|endoftext|>,<|eot_id|>,<|eom_id|>,<|end_of_text|>,<end_of_turn>,<eos>,</s>,<|end|>,<EOT>,_<EOT>,"
    "[EOT],[EOS],<end_of_utterance>,<｜end▁of▁sentence｜>,<|return|>,<|call|>,<|calls|>,<|flush|>,<turn|>,"
    "<|tool_response>,[e~[";

bool names_phi3(Text name) {
  for (size_t at = 0; at + 4 <= name.size(); ++at) {
    const Text rest = name.from(at + 3);
    const bool is_phi = (name[at] | 0x20) == 'p' && (name[at + 1] | 0x20) == 'h' && (name[at + 2] | 0x20) == 'i';
    if (is_phi && (rest.starts_with("3") || rest.starts_with("-3"))) return true;
  }
  return false;
}

}  // namespace

Status Vocabulary::plan(const gguf::File& file, Arena& arena, Poll poll, Text rule_name) {
  *this = {};
  gguf::Keys keys(file, "tokenizer.ggml", poll);
  NF_TRY(choose_model(keys, rule_name));
  texts_ = read_strings(keys, "tokens");
  if (is_bpe()) merges_ = read_strings(keys, "merges");
  if (size() == 0) keys.fail({Code::kMalformed, "the vocabulary is empty"});
  kinds_ = read_numbers(keys, "token_type", false);
  if (is_sentencepiece()) scores_ = read_numbers(keys, "scores", true);
  read_settings(keys, poll);
  NF_TRY(keys.status());
  is_phi3_ = names_phi3(gguf::Keys(file, "general").text("name", {}));
  chat_template_ = gguf::Keys(file, "tokenizer").text("chat_template", {});

  const Span<Record> records = arena.take<Record>(size());
  token_index_.plan(size(), size(), arena);
  if (is_bpe()) merge_index_.plan(merges_.count, static_cast<uint32_t>(merges_.bytes.size()), arena);
  filter_.plan(is_bpe() ? size() / 8 + 1 : size(), arena);
  if (arena.fits()) records_ = records;
  return {};
}

Status Vocabulary::choose_model(gguf::Keys& keys, Text rule_name) {
  model_name_ = keys.text("model");
  NF_TRY(keys.status());
  if (model_name_ == "gpt2") spelling_ = Spelling::kByteMap;
  if (model_name_ == "llama") spelling_ = Spelling::kSpaceMark;
  if (model_name_ == "rwkv") spelling_ = Spelling::kEscapes;
  if (is_sentencepiece() || is_longest_match()) return {};
  if (!is_bpe()) return {Code::kUnsupported, "the tokenizer model {name} is not supported", model_name_};
  if (rule_name.empty()) rule_name = keys.text("pre", {});
  if (rule_name.empty()) rule_name = "default";
  rule_ = find_rule(rule_name);
  if (rule_ == nullptr) return {Code::kUnsupported, "the pre-tokenizer rule {name} is not supported", rule_name};
  return {};
}

Vocabulary::Strings Vocabulary::read_strings(gguf::Keys& keys, Text key) {
  const gguf::Entry entry = keys.find(key);
  if (!entry.found()) {
    keys.require(key);
  } else if (!entry.is_array || entry.type != gguf::ValueType::kString) {
    keys.fail({Code::kMalformed, "the key {name} should be a list of strings", entry.key});
  } else if (entry.count > kMaxTokens || entry.values.size() > kMaxListBytes) {
    keys.fail({Code::kUnsupported, "the key {name} has over 2^24 strings or 256 MiB", entry.key});
  }
  return {entry.values, entry.count};
}

Bytes Vocabulary::read_numbers(gguf::Keys& keys, Text key, bool may_be_float) {
  const gguf::Entry entry = keys.find(key);
  if (may_be_float) has_float_scores_ = entry.is_float();
  const bool is_right = gguf::size_of(entry.type) == 4 && (may_be_float || entry.is_integer());
  if (entry.found() && (!is_right || entry.count < size())) {
    keys.fail({Code::kMalformed, "the key {name} should have a 32-bit number for each token", entry.key});
  }
  return entry.values;
}

void Vocabulary::read_settings(gguf::Keys& keys, Poll poll) {
  const auto read_id = [&](Text key, Token fallback) {
    keys.fail(poll.check());
    const auto id = static_cast<Token>(keys.count(key, UINT32_MAX));
    return contains(id) ? id : contains(fallback) ? fallback : kNoToken;
  };
  bos_ = read_id("bos_token_id", is_sentencepiece() ? 1 : is_bpe() && rule_->has_bos ? 11 : kNoToken);
  eos_ = read_id("eos_token_id", is_sentencepiece() ? 2 : is_bpe() ? 11 : kNoToken);
  static_assert(Span<const KnownRole>(kKnownRoles).size() == kRoles);
  for (int role = 0; role < kRoles; ++role) roles_[role] = read_id(kKnownRoles[role].key, kNoToken);
  adds_bos_ = keys.flag("add_bos_token", is_bpe() ? rule_->adds_bos : is_sentencepiece());
  adds_eos_ = keys.flag("add_eos_token", false);
  adds_space_prefix_ = is_sentencepiece() && keys.flag("add_space_prefix", true);
  if ((adds_bos_ && bos_ == kNoToken) || (adds_eos_ && eos_ == kNoToken)) {
    keys.fail({Code::kMalformed, "the tokenizer adds a BOS or EOS token, and has no id for it"});
  }
}

// Files often mistype these tokens, so those that are found by their text become control tokens.
void Vocabulary::assign_roles(Pacer& pacer) {
  const auto look_up = [&](Text text) {
    pacer.spend(Pacer::kLookUp + text.size());
    return find(text);
  };
  const auto has = [&](Text text) { return look_up(text) != kNoToken; };
  const auto mark_end = [&](Token token) {
    if (token != kNoToken) record(token).ends_generation = 1;
  };
  // Where these exist, <|end|> closes a channel in the middle of a reply, and </s> is HTML.
  const bool has_channels = (has("<|return|>") || has("<|flush|>")) && (has("<|call|>") || has("<|calls|>"));
  const bool has_html_end = has("<|tool_response>");
  any_name(kEndTexts, [&](Text text) {
    const Token token = look_up(text);
    if (token == kNoToken) return false;
    const bool is_channel_end = has_channels && text == "<|end|>";
    const bool is_html = has_html_end && text == "</s>";
    set_kind(token, is_channel_end ? TokenKind::kUserDefined : is_html ? TokenKind::kNormal : TokenKind::kControl);
    if (is_control(token)) mark_end(token);
    return false;
  });
  mark_end(eos_);
  for (int role = 0; role < kRoles; ++role) {
    Token token = roles_[role];
    const auto exists = [&](Text text) { return (token = look_up(text)) != kNoToken; };
    if (token == kNoToken && any_name(kKnownRoles[role].texts, exists)) set_kind(token, TokenKind::kControl);
    if (role < kFimPrefix) mark_end(token);
  }
}

}  // namespace nf
