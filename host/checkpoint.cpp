// host/checkpoint.cpp: matches the stored tensors to the family's table, so that none is missing and none is left over.
#include "host/checkpoint.h"

#include <algorithm>

#include "host/checkpoint_config.h"
#include "host/checkpoint_tokenizer.h"
#include "host/safetensors.h"
#include "runtime/config.h"

namespace nf {
namespace {

std::string without_prefixes(std::string_view name) {
  for (const std::string_view prefix : kStoredPrefixes) {
    if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
  }
  return std::string(name);
}

bool is_ignored(std::string_view name) {
  const auto ends = [name](std::string_view ending) { return name.ends_with(ending); };
  const auto starts = [name](std::string_view start) { return name.starts_with(start); };
  return std::any_of(std::begin(kIgnoredEndings), std::end(kIgnoredEndings), ends) ||
         std::any_of(std::begin(kIgnoredStarts), std::end(kIgnoredStarts), starts);
}

std::string in_layer(std::string_view pattern, uint32_t layer, std::string_view ending) {
  std::string name(pattern);
  if (const size_t at = name.find('#'); at != std::string::npos) name.replace(at, 1, std::to_string(layer));
  return name.append(ending);
}

std::string shape_text(const std::vector<uint64_t>& shape) {
  std::string text;
  for (const uint64_t length : shape) text += (text.empty() ? "" : ", ") + std::to_string(length);
  return '[' + printable(text) + ']';
}

class TensorMatcher {
 public:
  TensorMatcher(const CheckpointConfig& config, const Safetensors& files) : config_(config) {
    for (const auto& [full_name, tensor] : files.tensors) {
      const std::string name = without_prefixes(full_name);
      if (!is_ignored(name) && !left_.emplace(name, tensor).second) fail(name, "appears twice");
    }
  }

  // The embedding comes first.
  std::vector<SourceTensor> match() {
    take_embedding_and_head();
    for (uint32_t layer = 0; layer < config_.layers(); ++layer) {
      for (const Span<const ModuleRule> rules : config_.family().modules) {
        for (const ModuleRule& rule : rules) {
          if (layer == 0 || rule.stored.find('#') != std::string_view::npos) take_module(rule, layer);
        }
      }
    }
    if (!left_.empty()) fail(left_.begin()->first, "has no place in the model that config.json describes");
    return std::move(matched_);
  }

 private:
  [[noreturn]] static void fail(const std::string& name, const std::string& complaint) {
    throw Error("the checkpoint's tensor " + printable(name) + " " + complaint);
  }

  // A tied pair may be stored under either of its names.
  void take_embedding_and_head() {
    const bool tied = config_["tie_word_embeddings"].boolean(false);
    std::string embedding(config_.family().embedding);
    if (tied && !left_.contains(embedding + ".weight") && left_.contains("lm_head.weight")) embedding = "lm_head";
    if (const auto stored = left_.find(embedding + ".weight"); stored != left_.end() && !stored->second.shape.empty()) {
      vocabulary_ = stored->second.shape[0];
      if (vocabulary_ > Config::kMaxVocabulary) fail(stored->first, "has too many rows");
    }
    take_module({embedding, "token_embd", Side::kVocabulary, Side::kWidth}, 0);
    if (!tied || left_.contains("lm_head.weight"))
      take_module({"lm_head", "output", Side::kVocabulary, Side::kWidth}, 0);
  }

  void take_module(const ModuleRule& rule, uint32_t layer) {
    const uint64_t outputs = rule.outputs == Side::kVocabulary ? vocabulary_ : config_.length_of(rule.outputs);
    if (rule.inputs == Side::kNone) {
      take(rule, layer, ".weight", {outputs}).lacks_one = config_.family().norms_lack_one;
    } else {
      take(rule, layer, ".weight", {config_.length_of(rule.inputs), outputs});
    }
    const bool may_have_bias = (rule.traits & ModuleRule::kOptionalBias) != 0;
    if ((rule.traits & ModuleRule::kBias) != 0 ||
        (may_have_bias && left_.contains(in_layer(rule.stored, layer, ".bias")))) {
      take(rule, layer, ".bias", {outputs});
    }
  }

  SourceTensor& take(const ModuleRule& rule, uint32_t layer, std::string_view ending,
                     const std::vector<uint64_t>& shape) {
    const std::string name = in_layer(rule.stored, layer, ending);
    const auto node = left_.extract(name);
    if (node.empty()) fail(name, "is missing");
    const StoredTensor& stored = node.mapped();
    const TensorType type = stored.float_type(name);
    const bool transposed = (rule.traits & ModuleRule::kTransposed) != 0 && shape.size() == 2;
    const std::vector<uint64_t> expected = transposed ? shape : std::vector(shape.rbegin(), shape.rend());
    if (stored.shape != expected) {
      fail(name, "has the shape " + shape_text(stored.shape) + ", but config.json implies " + shape_text(expected));
    }
    const bool reordered =
        (rule.traits & ModuleRule::kRotated) != 0 && config_.architecture().positions == Positions::kAdjacentPairs;
    return matched_.emplace_back(
        SourceTensor{.name = in_layer(rule.gguf, layer, ending),
                     .type = type,
                     .shape = shape,
                     .data = stored.data,
                     .file = stored.file,
                     .transposed = transposed,
                     .split_head_size = reordered ? static_cast<uint32_t>(config_.length_of(Side::kHead)) : 0});
  }

  const CheckpointConfig& config_;
  std::map<std::string, StoredTensor> left_;
  std::vector<SourceTensor> matched_;
  uint64_t vocabulary_ = 0;
};

SourceTensor made_vector(const std::string& name, const std::vector<uint32_t>& floats) {
  const auto bytes = std::make_shared<std::vector<uint8_t>>(4 * floats.size());
  for (size_t i = 0; i < floats.size(); ++i) store_le(&(*bytes)[4 * i], floats[i]);
  return {.name = name, .type = TensorType::kF32, .shape = {floats.size()}, .data = *bytes, .memory = bytes};
}

}  // namespace

ConvertSource open_checkpoint(const std::string& folder) {
  const CheckpointConfig config(folder + "/config.json");
  const Safetensors files(folder);
  ConvertSource source;
  source.tensors = TensorMatcher(config, files).match();
  if (const std::vector<uint32_t> divisors = config.rotation_divisors(); !divisors.empty()) {
    source.tensors.push_back(made_vector("rope_freqs.weight", divisors));
  }
  const auto rows = static_cast<uint32_t>(source.tensors[0].shape[1]);
  source.put_metadata = [config, tokenizer = read_checkpoint_tokenizer(folder, config, rows)](gguf::Writer& writer) {
    config.put_keys(writer);
    tokenizer.put_keys(writer);
  };
  source.paths = files.paths;
  source.paths.push_back(folder + "/config.json");
  for (const char* name : kCheckpointExtras) source.paths.push_back(folder + "/" + name);
  return source;
}

}  // namespace nf
