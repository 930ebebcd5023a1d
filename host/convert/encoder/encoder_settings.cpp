// host/convert/encoder/encoder_settings.cpp: reads the modules, the pooling, the length limit and the ranking head.
#include "host/convert/encoder/encoder_settings.h"

#include "fixedpoint/name_list.h"
#include "host/convert/checkpoint.h"
#include "host/convert/safetensors.h"

namespace nf {
namespace {

struct PoolingMode {
  std::string_view name;
  std::string_view older_key;
  Pooling pooling;
};
constexpr PoolingMode kPoolingModes[] = {{"mean", "pooling_mode_mean_tokens", Pooling::kMean},
                                         {"cls", "pooling_mode_cls_token", Pooling::kFirst},
                                         {"lasttoken", "pooling_mode_lasttoken", Pooling::kLast}};

Pooling read_pooling(const std::string& path) {
  const JsonDocument document = JsonDocument::read(path);
  const Json root = document.root();
  if (!root["include_prompt"].boolean(true)) root["include_prompt"].fail("must be true: every token is pooled");
  Pooling pooling = Pooling::kNone;
  const auto choose = [&pooling](const Json& setting, std::string_view name) {
    if (pooling != Pooling::kNone) setting.fail("asks for a second pooling, and GGUF has one");
    for (const PoolingMode& mode : kPoolingModes) {
      if (name == mode.name || name == mode.older_key) pooling = mode.pooling;
    }
    if (pooling == Pooling::kNone)
      setting.fail("asks for " + printable(name) + ", and only mean, cls and lasttoken convert");
  };
  const Json named = root["pooling_mode"];
  if (named.is_string()) {
    choose(named, named.string());
  } else if (named.found()) {
    for (const Json& mode : named) choose(named, mode.string());
  } else {
    for (const Json& flag : root) {
      if (flag.key().starts_with("pooling_mode_") && flag.boolean(false)) choose(flag, flag.key());
    }
  }
  if (pooling == Pooling::kNone) named.fail("names no pooling");
  return pooling;
}

// The settings of the transformer module. Returns its length limit, or 0.
uint32_t read_module(const Json& root, bool& lowercases) {
  for (const Json& setting : root) {
    const bool is_empty = !setting.found() || (setting.is_object() && setting.size() == 0);
    constexpr Text kKnown =
        "max_seq_length,do_lower_case,transformer_task,modality_config,module_output_name,unpad_inputs";
    if (!is_empty && !lists(kKnown, setting.key())) setting.fail("is not supported");
  }
  if (const Json task = root["transformer_task"];
      task.found() && !lists("feature-extraction,sequence-classification", task.string())) {
    task.fail("is " + printable(task.string()) + ", which neither embeds nor ranks");
  }
  lowercases = root["do_lower_case"].boolean(false);
  return root["max_seq_length"].count(0);
}

void check_model_settings(const Json& root) {
  if (const Json name = root["default_prompt_name"];
      name.found() && !root["prompts"][name.string()].string("").empty()) {
    name.fail("puts a prompt before every text, which GGUF cannot express: remove it, and add the prompt to the texts");
  }
  if (const Json dimensions = root["truncate_dim"]; dimensions.found()) {
    dimensions.fail("shortens every vector, which GGUF cannot express: remove it, and give `embed` --dimensions");
  }
}

// 0 for none, which transformers writes as a number near 1e30.
uint32_t tokenizer_limit(const Json& settings) {
  const Json limit = settings["model_max_length"];
  return limit.found() && limit.real().integer_bits() <= 32 ? limit.count() : 0;
}

}  // namespace

std::string pooling_file(const std::string& folder) {
  const JsonDocument modules = read_if_present(folder + "/modules.json");
  // Scaling to unit length is the caller's choice, so its module adds nothing.
  constexpr std::string_view kOrder[] = {".Transformer", ".Pooling", ".Normalize"};
  std::string file;
  size_t index = 0;
  for (const Json& module : modules.root()) {
    const std::string_view type = module["type"].string();
    if (index == std::size(kOrder) || !type.starts_with("sentence_transformers.") || !type.ends_with(kOrder[index])) {
      module["type"].fail("is " + printable(type) +
                          ", and only Transformer, Pooling and Normalize convert, in that order");
    }
    const Json path = module["path"];
    if (index == 0 && !path.string("").empty()) path.fail("must be empty: the weights must be in the folder itself");
    if (index == 1) {
      if (!stays_in_folder(path.string())) path.fail("names a place outside the folder");
      file.assign(path.string()).append("/config.json");
    }
    ++index;
  }
  return file;
}

EncoderSettings::EncoderSettings(const std::string& folder, const CheckpointConfig& config)
    : token_types(static_cast<uint32_t>(config.length_of(Side::kTokenTypes))) {
  for (const Json& name : config["architectures"]) {
    has_classifier = has_classifier || name.string().ends_with("ForSequenceClassification");
  }
  if (const std::string file = pooling_file(folder); !file.empty()) {
    pooling = read_pooling(folder + "/" + file);
  } else if (has_classifier) {
    pooling = Pooling::kRank;
    const Json labels = config["id2label"];
    if ((labels.found() ? labels.size() : config["num_labels"].count(2)) != 1) {
      labels.fail("must name one label: a reranker converts, and a classifier does not");
    }
    label = labels["0"].string("LABEL_0");
  }

  check_model_settings(read_if_present(folder + "/" + kSentenceFiles[1]).root());
  for (const char* name : Span<const char* const>(kSentenceFiles).from(2)) {
    const JsonDocument module = read_if_present(folder + "/" + name);
    if (!module.root().found()) continue;
    max_tokens = read_module(module.root(), lowercases);
    break;
  }
  const JsonDocument tokenizer = read_if_present(folder + "/tokenizer_config.json");
  if (const Json side = tokenizer.root()["truncation_side"]; side.string("right") != "right")
    side.fail("must be right");
  if (max_tokens == 0) max_tokens = tokenizer_limit(tokenizer.root());

  const auto rows = static_cast<uint32_t>(config.length_of(Side::kContext));
  if (config.family().skips_positions) {
    if (config["pad_token_id"].count() >= rows - 1) config["pad_token_id"].fail("leaves no position for a text");
    first_position = config["pad_token_id"].count() + 1;
  }
  max_tokens = min(max_tokens != 0 ? max_tokens : rows, rows - first_position);
}

void EncoderSettings::put_keys(gguf::Writer& writer) const {
  writer.put_count("bert.context_length", max_tokens);
  writer.put_flag("bert.attention.causal", false);
  if (pooling != Pooling::kNone) writer.put_count("bert.pooling_type", static_cast<uint32_t>(pooling));
  if (ranks()) {
    writer.begin_array("bert.classifier.output_labels", gguf::ValueType::kString, 1);
    writer.put_element(label);
  }
  writer.put_count("tokenizer.ggml.token_type_count", token_types);
}

}  // namespace nf
