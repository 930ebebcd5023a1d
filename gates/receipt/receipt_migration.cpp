// gates/receipt/receipt_migration.cpp: format 1 found end tokens by their text alone. Stored receipts depend on every
// list here.
#include "gates/receipt/receipt_migration.h"

#include <map>
#include <set>

#include "fixedpoint/name_list.h"
#include "gguf/keys.h"
#include "host/os/error.h"

namespace nf {
namespace {

constexpr Text kRules =
    ",default,gpt-2,phi-2,mpt,olmo,jais,trillion,granite-docling,exaone4,gigachat,a.x-4.0,mellum,smollm,starcoder,"
    "refact,command-r,codeshell,exaone,minerva-7b,mellum2,qwen2,deepseek-r1-qwen,stablelm2,megrez,hunyuan,solar-open,"
    "kormo,f2llmv2,grok-2,llama-bpe,llama3,llama-v3,falcon3,falcon-h1,pixtral,midm-2.0,lfm2,dbrx,smaug-bpe,glm4,glm5,"
    "chatglm-bpe,deepseek-v3,hunyuan-dense,joyai-llm,deepseek-llm,deepseek-coder,falcon";

constexpr Text kEndTexts =
    "<|im_end|>,<|endoftext|>,<|eot_id|>,<|eom_id|>,<|end_of_text|>,<end_of_turn>,<eos>,<EOT>,_<EOT>,[EOT],[EOS],"
    "<end_of_utterance>,<｜end▁of▁sentence｜>,<|return|>,<|call|>,<|calls|>,<|flush|>,<turn|>,<|tool_response>,[e~[";

// A key, and the texts of which the first that existed stood in for it.
constexpr std::pair<Text, Text> kRoles[] = {
    {"eot_token_id", ""},
    {"eom_token_id", ""},
    {"fim_pad_token_id", "<|fim_pad|>,<fim_pad>,<fim-pad>,<PAD>,[PAD]"},
    {"fim_rep_token_id", "<|repo_name|>,<|fim_repo|>,<fim-repo>,<REPO>,<reponame>"},
    {"fim_sep_token_id", "<|file_sep|>"}};

using Ids = std::map<std::string_view, uint32_t>;

// Empty for a tokenizer that was refused: the model then ran on ids alone.
Ids ids_by_text(gguf::Keys& keys) {
  const Text model = keys.text("model", {});
  const bool ran =
      model == "gpt2" ? lists(kRules, keys.text("pre", {})) && keys.has("merges") : lists("llama,rwkv", model);
  const gguf::Entry tokens = keys.find("tokens");
  if (!ran || !keys.status().ok() || !tokens.is_array || tokens.type != gguf::ValueType::kString) return {};
  const Bytes types = keys.find("token_type").values;
  if (!types.empty() && types.size() / 4 < tokens.count) return {};
  Ids ids;
  const uint8_t* at = tokens.values.data();
  for (uint32_t id = 0; id < tokens.count; ++id) {
    const Text text = gguf::next_string(at);
    const uint32_t type = types.empty() ? 1 : load_le<uint32_t>(&types[size_t{4} * id]);
    const size_t longest = type >= 2 && type <= 4 ? 256 : 4096;
    if (text.size() > longest || (!text.empty() && !ids.emplace(view(text), id).second)) return {};
  }
  return ids;
}

}  // namespace

std::vector<Token> format_1_end_tokens(const gguf::File& file, uint32_t vocabulary) {
  gguf::Keys keys(file, "tokenizer.ggml");
  const Ids ids = ids_by_text(keys);
  const uint32_t size = ids.empty() ? vocabulary : keys.find("tokens").count;
  std::set<Token> ends;
  const auto add = [&](uint32_t id) {
    if (id < min(size, vocabulary)) ends.insert(static_cast<Token>(id));
    return id < size;
  };
  const auto add_named = [&](Text key) { return add(keys.count(key, UINT32_MAX)); };
  const auto has = [&](Text text) { return ids.contains(view(text)); };
  const auto add_spelled = [&](Text text) { return has(text) && add(ids.at(view(text))); };

  if (ids.empty()) {
    for (const Text key : {"eos_token_id", "eot_token_id", "eom_token_id"}) add_named(key);
    return {ends.begin(), ends.end()};
  }
  const Text model = keys.text("model");
  if (!add_named("eos_token_id") && model != "rwkv") add(model == "llama" ? 2 : 11);
  for (const auto& [key, texts] : kRoles) {
    if (!add_named(key)) any_name(texts, add_spelled);
  }
  any_name(kEndTexts, [&](Text text) {
    add_spelled(text);
    return false;
  });
  if (!has("<|tool_response>")) add_spelled("</s>");
  if (!(has("<|return|>") || has("<|flush|>")) || !(has("<|call|>") || has("<|calls|>"))) add_spelled("<|end|>");
  return {ends.begin(), ends.end()};
}

}  // namespace nf
