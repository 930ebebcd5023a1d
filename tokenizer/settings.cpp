// tokenizer/settings.cpp: reads the tokenizer.* keys, with llama.cpp's defaults, and finds the end tokens.
#include "tokenizer/search.h"
#include "tokenizer/vocabulary.h"

namespace nf {

using namespace tokenizer;

namespace {

constexpr size_t kMaxListBytes = size_t{1} << 28;

struct KnownRole {
  const char* key;
  const char* texts;  // without the key, the first of these that passes is_marker takes the role
};

// In the order of Vocabulary::Role.
constexpr KnownRole kKnownRoles[] = {
    {"eos_token_id", ""},
    {"eot_token_id", ""},
    {"eom_token_id", ""},
    {"fim_pad_token_id", "<|fim_pad|>,<fim_pad>,<fim-pad>,<PAD>,[PAD]"},
    {"fim_rep_token_id", "<|repo_name|>,<|fim_repo|>,<fim-repo>,<REPO>,<reponame>"},
    {"fim_sep_token_id", "<|file_sep|>"},
    {"padding_token_id", ""},
};

// These end generation if they pass is_marker. Otherwise they are ordinary text, as </s> is HTML in Gemma.
constexpr Text kEndTexts =
    "<|im_end|>,<|endoftext|>,<|eot_id|>,<|eom_id|>,<|end_of_text|>,<end_of_turn>,<eos>,</s>,<|end|>,<EOT>,_<EOT>,"
    "[EOT],[EOS],<end_of_utterance>,<｜end▁of▁sentence｜>,<|return|>,<|call|>,<|calls|>,<|flush|>,<turn|>,"
    "<|tool_response>,[e~[";

// The tokenizer.ggml.* keys that are read, here or by the sampler, or that affect neither encoding nor sampling:
// clean_spaces only tells other decoders to drop spaces.
constexpr Text kKnownKeys =
    "model,pre,tokens,merges,scores,token_type,token_type_count,add_bos_token,add_eos_token,add_sep_token,"
    "add_space_prefix,clean_spaces,metaspace.prepend_scheme,eos_token_ids,suppress_tokens";
// Likewise, before "_token_id".
constexpr Text kKnownIds =
    "bos,eos,eot,eom,unknown,padding,seperator,separator,cls,mask,prefix,suffix,middle,fim_pre,fim_suf,fim_mid,fim_pad,"
    "fim_rep,fim_sep";
// These are accepted only when false or empty.
constexpr Text kKeysAcceptedIfOff =
    "remove_extra_whitespaces,precompiled_charsmap,added_tokens,dna_auto_tags,normalizer.nfc,"
    "normalizer.lowercase,normalizer.strip_accents,add_unknown_token,add_padding_token,add_cls_token,add_mask_token";

// And these only with their own tokenizer, unless they are off.
constexpr Text kWordPieceKeys = "normalizer.lowercase,normalizer.strip_accents";
constexpr Text kUnigramKeys = "remove_extra_whitespaces,precompiled_charsmap";

bool is_accepted(const gguf::Entry& entry, const Vocabulary& vocabulary) {
  constexpr Text kFamily = "tokenizer.", kGroup = "ggml.", kId = "_token_id";
  if (!entry.key.starts_with(kFamily)) return true;
  Text name = entry.key.from(kFamily.size());
  if (!name.starts_with(kGroup)) return name.starts_with("chat_template") || lists("huggingface.json,rwkv.world", name);
  name = name.from(kGroup.size());
  if (name.ends_with(kId)) return lists(kKnownIds, name.first(name.size() - kId.size()));
  const bool is_off = entry.is_array ? entry.count == 0 : entry.type == gguf::ValueType::kBool && entry.bits() == 0;
  if (vocabulary.has_subwords() && lists(vocabulary.is_wordpiece() ? kWordPieceKeys : kUnigramKeys, name)) return true;
  return lists(kKnownKeys, name) || (kHasNfc && name == "normalizer.nfc") ||
         (is_off && lists(kKeysAcceptedIfOff, name));
}

Status unsupported(Text key) {
  return {Code::kUnsupported, "the key {name} may change the tokens, and is not supported", key};
}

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
  NF_TRY(choose_model(keys));
  texts_ = read_strings(keys, "tokens");
  if (has_merges()) merges_ = read_strings(keys, "merges");
  if (size() == 0) keys.fail({Code::kMalformed, "the vocabulary is empty"});
  kinds_ = read_numbers(keys, "token_type", false);
  if ((is_sentencepiece() && !is_gemma4()) || is_unigram()) scores_ = read_numbers(keys, "scores", true);
  NF_TRY(keys.status());
  if (is_bpe()) NF_TRY(choose_rule(keys, rule_name));
  read_ids(keys);
  if (has_subwords()) read_subwords(keys);
  read_flags(keys);
  NF_TRY(keys.status());
  Pacer pacer(poll);
  for (const gguf::Entry& entry : file.entries()) {
    if (!pacer.spend(Pacer::kLookUp * (entry.key.starts_with("tokenizer.") ? 16 : 1))) return pacer.status();
    if (!is_accepted(entry, *this)) return unsupported(entry.key);
  }
  is_phi3_ = names_phi3(gguf::Keys(file, "general").text("name", {}));
  chat_template_ = gguf::Keys(file, "tokenizer").text("chat_template", {});

  const Span<Record> records = arena.take<Record>(size());
  token_index_.plan(size(), size(), arena);
  if (has_merges()) merge_index_.plan(merges_.count, static_cast<uint32_t>(merges_.bytes.size()), arena);
  if (has_subwords()) (*subwords_).bounds.plan(size(), arena);
  filter_.plan(is_bpe() || has_subwords() ? size() / 8 + 1 : size(), arena);
  if (arena.fits()) records_ = records;
  return {};
}

Status Vocabulary::choose_model(gguf::Keys& keys) {
  model_name_ = keys.text("model");
  NF_TRY(keys.status());
  if (model_name_ == "gpt2") spelling_ = Spelling::kByteMap;
  if (kHasGemma4 && model_name_ == "gemma4") variant_ = Variant::kGemma4;
  if (kHasWordPiece && model_name_ == "bert") variant_ = Variant::kWordPiece;
  if (kHasUnigram && model_name_ == "t5") variant_ = Variant::kUnigram;
  if (model_name_ == "llama" || is_gemma4() || has_subwords()) spelling_ = Spelling::kSpaceMark;
  if (model_name_ == "rwkv") spelling_ = Spelling::kEscapes;
  if (is_sentencepiece() || is_longest_match() || is_bpe() || has_subwords()) return {};
  return {Code::kUnsupported, "the tokenizer model {name} is not supported", model_name_};
}

Status Vocabulary::choose_rule(gguf::Keys& keys, Text name) {
  if (name.empty()) name = keys.text("pre", {});
  NF_TRY(keys.status());
  if (name.empty()) name = rule_name_for(merges_.count, merges_.bytes.size());
  if (name.empty()) {
    return {Code::kUnsupported,
            "the file does not say how to split text: name the rule with --override-kv tokenizer.ggml.pre=str:NAME"};
  }
  rule_ = find_rule(name);
  closes_texts_ = name == "roberta-bpe";
  return rule_ != nullptr ? Status{}
                          : Status{Code::kUnsupported, "the pre-tokenizer rule {name} is not supported", name};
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

void Vocabulary::read_ids(gguf::Keys& keys) {
  const auto either = [&](Token id, Token fallback) {
    return contains(id) ? id : contains(fallback) ? fallback : kNoToken;
  };
  const auto read_id = [&](Text key) { return either(static_cast<Token>(keys.count(key, UINT32_MAX)), kNoToken); };
  static_assert(Span<const KnownRole>(kKnownRoles).size() == kRoles);
  for (int role = 0; role < kRoles; ++role) roles_[role] = read_id(kKnownRoles[role].key);
  const bool has_llama_ids = is_sentencepiece() && !is_gemma4();
  bos_ = either(read_id("bos_token_id"), has_llama_ids ? 1 : is_bpe() && rule_->has_bos ? 11 : kNoToken);
  eos_ = either(roles_[kEos], has_llama_ids ? 2 : is_bpe() ? 11 : kNoToken);
  if (is_wordpiece()) {
    bos_ = either(read_id("cls_token_id"), either(bos_, 101));
    eos_ = either(read_id("seperator_token_id"), either(read_id("separator_token_id"), either(eos_, 102)));
  }
  if (is_unigram()) eos_ = either(eos_, 1);
  if (has_subwords()) (*subwords_).settings.unknown = either(read_id("unknown_token_id"), is_wordpiece() ? 100 : 2);
  const gguf::Entry ends = keys.find("eos_token_ids");
  if (ends.found() && (!ends.is_integer() || gguf::size_of(ends.type) != 4)) keys.fail(unsupported(ends.key));
  extra_eos_ids_ = ends.values;
}

void Vocabulary::read_subwords(gguf::Keys& keys) {
  Subwords& settings = (*subwords_).settings;
  if (settings.unknown == kNoToken) keys.fail({Code::kMalformed, "the tokenizer has no id for its unknown token"});
  if (is_wordpiece()) {
    settings.states_case = keys.has("normalizer.lowercase") || keys.has("normalizer.strip_accents");
    settings.lowercases = keys.flag("normalizer.lowercase", true);
    settings.strips_accents = keys.flag("normalizer.strip_accents", settings.lowercases);
    settings.has_second_type = keys.count("token_type_count", 2) > 1;
    return;
  }
  if (!has_float_scores_)
    keys.fail({Code::kMalformed, "the key tokenizer.ggml.scores should have an F32 for each token"});
  settings.merges_spaces = keys.flag("remove_extra_whitespaces", false);
  const gguf::Entry map = keys.find("precompiled_charsmap");
  if (map.count != 0 && gguf::size_of(map.type) != 1) keys.fail(unsupported(map.key));
  if (const Status status = settings.map.open(map.values); !status.ok()) keys.fail(status);
}

void Vocabulary::read_flags(gguf::Keys& keys) {
  adds_bos_ = keys.flag("add_bos_token", is_bpe() ? rule_->adds_bos : is_sentencepiece());
  if (is_gemma4()) adds_bos_ = true;  // the model needs it, and early files say otherwise
  adds_eos_ = keys.flag("add_eos_token", is_unigram());
  if (is_wordpiece()) adds_bos_ = adds_eos_ = true;
  if (is_bpe() || has_subwords()) {
    closes_texts_ = (closes_texts_ || has_subwords()) && adds_bos_ && adds_eos_;
    doubles_separator_ = !is_wordpiece() && adds_bos_ && adds_eos_ && keys.flag("add_sep_token", true);
  }
  if ((adds_bos_ && bos_ == kNoToken) || (adds_eos_ && eos_ == kNoToken)) {
    keys.fail({Code::kMalformed, "the tokenizer adds a BOS or EOS token, and has no id for it"});
  }
  normalises_ = kHasNfc && keys.flag("normalizer.nfc", false);

  const Text scheme = keys.text("metaspace.prepend_scheme", {});
  reuses_leading_space_ = !scheme.empty();
  if (reuses_leading_space_ && !lists(is_sentencepiece() ? "never,first,always"
                                      : is_unigram()     ? "always"
                                                         : "never",
                                      scheme)) {
    keys.fail(unsupported("tokenizer.ggml.metaspace.prepend_scheme"));
  }
  adds_space_prefix_ = is_sentencepiece() && keys.flag("add_space_prefix", !is_gemma4()) && scheme != "never";
  if (has_subwords()) adds_space_prefix_ = is_wordpiece() || keys.flag("add_space_prefix", reuses_leading_space_);
  repeats_space_prefix_ = adds_space_prefix_ && scheme != "first";
}

// Whether the file's types, ids or chat template show that a token is no ordinary text.
bool Vocabulary::is_marker(Token token, Pacer& pacer) const {
  if (token == kNoToken) return false;
  bool is_named = token == bos_ || token == eos_;
  for (const Token named : roles_) is_named = is_named || token == named;
  return is_named || is_control(token) || has_substring(chat_template_, stored(token), pacer);
}

// Marks the tokens that end generation. Files often give well-known markers the wrong type, so those become control
// tokens.
void Vocabulary::mark_ends(Pacer& pacer) {
  const auto look_up = [&](Text text) {
    pacer.spend(Pacer::kLookUp + text.size());
    return find(text);
  };
  const auto has = [&](Text text) { return look_up(text) != kNoToken; };
  const auto mark_end = [&](Token token) {
    if (contains(token)) record(token).ends_generation = 1;
  };
  // Where these exist, <|end|> closes a channel in the middle of a reply.
  const bool has_channels = (has("<|return|>") || has("<|flush|>")) && (has("<|call|>") || has("<|calls|>"));
  const auto take_marker = [&](Text text) {
    const Token token = look_up(text);
    if (!is_marker(token, pacer)) return false;
    set_kind(token, has_channels && text == "<|end|>" ? TokenKind::kUserDefined : TokenKind::kControl);
    if (is_control(token)) mark_end(token);
    return true;
  };
  any_name(kEndTexts, [&](Text text) {
    take_marker(text);
    return false;
  });
  for (int role = 0; role < kPadding; ++role) {
    if (roles_[role] == kNoToken) any_name(kKnownRoles[role].texts, take_marker);
    mark_end(roles_[role]);
  }
  if (is_control(eos_)) mark_end(eos_);  // the default id may be that of ordinary text
  for (size_t at = 0; at < extra_eos_ids_.size() && pacer.spend(1); at += 4) {
    mark_end(static_cast<Token>(load_le<uint32_t>(&extra_eos_ids_[at])));
  }
}

}  // namespace nf
