// host/convert/checkpoint.cpp: matches the stored tensors to the family's table, so that none is missing and none is
// left over.
#include "host/convert/checkpoint.h"

#include <algorithm>
#include <filesystem>

#include "host/convert/checkpoint_config.h"
#include "host/convert/checkpoint_tokenizer.h"
#include "host/convert/encoder/encoder_tokenizer.h"
#include "host/convert/safetensors.h"
#include "runtime/model/config.h"

namespace nf {
namespace {

using Dimensions = std::vector<uint64_t>;

std::string replaced(std::string_view text, std::string_view word, std::string_view with) {
  std::string result(text);
  if (const size_t at = result.find(word); at != std::string::npos) result.replace(at, word.size(), with);
  return result;
}

std::string as_in_tables(std::string_view name) {
  for (const std::string_view prefix : kStoredPrefixes) {
    if (name.starts_with(prefix)) name.remove_prefix(prefix.size());
  }
  std::string usual(name);
  for (const auto& [word, synonym] : kStoredSynonyms) usual = replaced(usual, word, synonym);
  return usual;
}

bool is_ignored(std::string_view name) {
  const auto ends = [name](std::string_view ending) { return name.ends_with(ending); };
  const auto starts = [name](std::string_view start) { return name.starts_with(start); };
  return std::any_of(std::begin(kIgnoredEndings), std::end(kIgnoredEndings), ends) ||
         std::any_of(std::begin(kIgnoredStarts), std::end(kIgnoredStarts), starts);
}

std::string in_layer(std::string_view pattern, uint32_t layer, std::string_view ending = "") {
  return replaced(pattern, "#", std::to_string(layer)).append(ending);
}

std::string in_stack(std::string_view pattern, uint64_t index) { return replaced(pattern, "*", std::to_string(index)); }

std::string bracketed(const Dimensions& shape) {
  std::string text;
  for (const uint64_t length : shape) text += (text.empty() ? "" : ", ") + std::to_string(length);
  return '[' + printable(text) + ']';
}

class TensorMatcher {
 public:
  TensorMatcher(const CheckpointConfig& config, const std::optional<EncoderSettings>& encoder, const Safetensors& files)
      : config_(config), encoder_(encoder) {
    for (const auto& [full_name, tensor] : files.tensors) {
      const std::string name = as_in_tables(full_name);
      if (!is_ignored(name)) add(name, tensor);
    }
  }

  // The embedding comes first.
  std::vector<SourceTensor> match() {
    take_embedding_and_head();
    for (uint32_t layer = 0; layer < config_.layers(); ++layer) {
      for (const FusedRule& rule : fused_rules()) take_apart(rule, layer);
      for (const Span<const ModuleRule> rules : config_.family().modules) {
        for (const ModuleRule& rule : rules) {
          const bool repeats = rule.stored.find('#') != std::string_view::npos;
          if ((layer == 0 || repeats) && config_.has(rule.where, layer)) take_module(rule, layer);
        }
      }
    }
    if (encoder_) finish_encoder(*encoder_);
    // transformers stores shared experts of size 0 where there are none.
    std::erase_if(left_, [](const auto& entry) { return entry.second.data.empty(); });
    for (uint32_t extra = 0; extra < config_.extra_layers(); ++extra) {
      const std::string prefix = in_layer("layers.#.", config_.layers() + extra);
      std::erase_if(left_, [&prefix](const auto& entry) { return entry.first.starts_with(prefix); });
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
    if (!encoder_ && (!tied || left_.contains("lm_head.weight")))
      take_module({"lm_head", "output", Side::kVocabulary, Side::kWidth}, 0);
  }

  // Keeps only the positions and the head that are used.
  void finish_encoder(const EncoderSettings& encoder) {
    SourceTensor& positions = *std::ranges::find(matched_, "position_embd.weight", &SourceTensor::name);
    const auto row_bytes = static_cast<size_t>(type_info(positions.type).bytes(positions.shape[0]));
    positions.data = positions.data.slice(encoder.first_position * row_bytes, encoder.max_tokens * row_bytes);
    positions.shape[1] = encoder.max_tokens;
    if (encoder.ranks()) {
      for (const ModuleRule& rule : config_.family().ranking_head) take_module(rule, 0);
    }
    std::erase_if(left_, [&encoder](const auto& entry) {
      const auto starts = [&entry](std::string_view start) { return entry.first.starts_with(start); };
      return std::ranges::any_of(kUnusedHeads, starts) ||
             (encoder.has_classifier && !encoder.ranks() && starts("classifier."));
    });
  }

  // Replaces a fused tensor with the matrices that it holds. Experts may be stored separately already; heads never are.
  void take_apart(const FusedRule& rule, uint32_t layer) {
    const std::string name = in_layer(rule.stored, layer);
    const uint64_t count = config_.length_of(rule.stack);
    const uint64_t inputs = config_.length_of(rule.inputs);
    const bool by_head = rule.stack == Side::kHeads;
    if (count == 0 || inputs == 0 || (!by_head && !left_.contains(name))) return;
    const uint64_t rows = config_.length_of(rule.parts[0].outputs) + config_.length_of(rule.parts[1].outputs);
    const StoredTensor joined =
        extract(name, by_head ? Dimensions{count * rows, inputs} : Dimensions{count, rows, inputs});
    const TypeInfo type = type_info(joined.float_type(name));
    Bytes rest = joined.data;
    for (uint64_t index = 0; index < count; ++index) {
      for (const auto& [module, side] : rule.parts) {
        if (module.empty()) continue;
        const uint64_t outputs = config_.length_of(side);
        const auto bytes = static_cast<size_t>(type.bytes(outputs * inputs));
        add(in_layer(in_stack(module, index), layer, ".weight"),
            {joined.dtype, {outputs, inputs}, rest.first(bytes), joined.file});
        rest = rest.from(bytes);
      }
    }
  }

  void take_module(const ModuleRule& rule, uint32_t layer) {
    const uint64_t outputs = rule.outputs == Side::kVocabulary ? vocabulary_ : config_.length_of(rule.outputs);
    const std::string_view ending = (rule.traits & ModuleRule::kBare) != 0 ? "" : ".weight";
    if (rule.stack != Side::kNone) {
      matched_.push_back(take_stack(rule, layer, {config_.length_of(rule.inputs), outputs}));
    } else if (rule.inputs == Side::kNone) {
      matched_.emplace_back(take(rule, layer, ending, {outputs})).stored_minus_one = config_.family().norms_minus_one;
    } else {
      matched_.push_back(take(rule, layer, ending, {config_.length_of(rule.inputs), outputs}));
    }
    const bool may_have_bias = (rule.traits & ModuleRule::kOptionalBias) != 0 && config_.has_bias(rule);
    if ((rule.traits & ModuleRule::kBias) != 0 ||
        (may_have_bias && left_.contains(in_layer(rule.stored, layer, ".bias")))) {
      matched_.push_back(take(rule, layer, ".bias", {outputs}));
    }
  }

  SourceTensor take_stack(const ModuleRule& rule, uint32_t layer, const Dimensions& each) {
    const uint64_t count = config_.length_of(rule.stack);
    SourceTensor stack{.name = in_layer(rule.gguf, layer, ".weight"), .shape = {each[0], each[1], count}};
    for (uint64_t index = 0; index < count; ++index) {
      const std::string stored = in_stack(rule.stored, index);
      ModuleRule one = rule;
      one.stored = stored;
      stack.type = stack.matrices.emplace_back(take(one, layer, ".weight", each)).type;
    }
    return stack;
  }

  SourceTensor take(const ModuleRule& rule, uint32_t layer, std::string_view ending, const Dimensions& shape) {
    const std::string name = in_layer(rule.stored, layer, ending);
    const bool transposed = (rule.traits & ModuleRule::kTransposed) != 0 && shape.size() == 2;
    const StoredTensor stored = extract(name, transposed ? shape : Dimensions(shape.rbegin(), shape.rend()));
    const bool reordered =
        (rule.traits & ModuleRule::kRotated) != 0 && config_.architecture().positions == Positions::kAdjacentPairs;
    return {.name = in_layer(rule.gguf, layer, ending),
            .type = stored.float_type(name),
            .shape = shape,
            .data = stored.data,
            .file = stored.file,
            .transposed = transposed,
            .split_head_size = reordered ? static_cast<uint32_t>(config_.length_of(Side::kHead)) : 0};
  }

  void add(const std::string& name, const StoredTensor& tensor) {
    if (!left_.emplace(name, tensor).second) fail(name, "appears twice");
  }

  StoredTensor extract(const std::string& name, const Dimensions& expected) {
    const auto node = left_.extract(name);
    if (node.empty()) fail(name, "is missing");
    if (const Dimensions& shape = node.mapped().shape; shape != expected) {
      fail(name, "has the shape " + bracketed(shape) + ", but config.json implies " + bracketed(expected));
    }
    return node.mapped();
  }

  const CheckpointConfig& config_;
  const std::optional<EncoderSettings>& encoder_;
  std::map<std::string, StoredTensor> left_;
  std::vector<SourceTensor> matched_;
  uint64_t vocabulary_ = 0;
};

SourceTensor made_vector(const std::string& name, const std::vector<uint32_t>& floats) {
  const auto bytes = std::make_shared<std::vector<uint8_t>>(4 * floats.size());
  for (size_t i = 0; i < floats.size(); ++i) store_le(&(*bytes)[4 * i], floats[i]);
  return {.name = name, .type = TensorType::kF32, .shape = {floats.size()}, .data = *bytes, .memory = bytes};
}

void refuse_companions(const std::string& folder) {
  for (const auto& [name, complaint] : kCheckpointCompanions) {
    const std::string path = folder + "/" + name;
    if (std::error_code error; std::filesystem::exists(path, error)) throw Error(printable(path) + " " + complaint);
  }
}

std::optional<EncoderSettings> settings_if_encoder(const std::string& folder, const CheckpointConfig& config) {
  if (!config.is_encoder()) return std::nullopt;
  return EncoderSettings(folder, config);
}

CheckpointTokenizer read_tokenizer(const std::string& folder, const CheckpointConfig& config,
                                   const std::optional<EncoderSettings>& encoder, uint32_t rows) {
  return encoder ? read_encoder_tokenizer(folder, *encoder, rows) : read_checkpoint_tokenizer(folder, config, rows);
}

}  // namespace

JsonDocument read_if_present(const std::string& path) {
  std::error_code error;
  return std::filesystem::exists(path, error) ? JsonDocument::read(path) : JsonDocument("null", path);
}

std::vector<std::string> encoder_files(const std::string& folder) {
  std::vector<std::string> names{"vocab.txt"};
  names.insert(names.begin(), std::begin(kSentenceFiles), std::end(kSentenceFiles));
  if (std::string pooling = pooling_file(folder); !pooling.empty()) names.push_back(std::move(pooling));
  return names;
}

void check_without_weights(const std::string& folder) {
  refuse_companions(folder);
  const CheckpointConfig config(folder + "/config.json");
  constexpr uint32_t kAboveDefaults = 1 << 19;  // for a size that is left to the family
  const uint32_t rows = min(config["vocab_size"].count(kAboveDefaults), Config::kMaxVocabulary);
  static_cast<void>(read_tokenizer(folder, config, settings_if_encoder(folder, config), rows));
}

ConvertSource open_checkpoint(const std::string& folder) {
  refuse_companions(folder);
  const CheckpointConfig config(folder + "/config.json");
  const std::optional<EncoderSettings> encoder = settings_if_encoder(folder, config);
  const Safetensors files(folder);
  ConvertSource source;
  source.tensors = TensorMatcher(config, encoder, files).match();
  if (const std::vector<uint32_t> divisors = config.rope_freq_factors(); !divisors.empty()) {
    source.tensors.push_back(made_vector("rope_freqs.weight", divisors));
  }
  const auto rows = static_cast<uint32_t>(source.tensors[0].shape[1]);
  source.put_metadata = [config, encoder,
                         tokenizer = read_tokenizer(folder, config, encoder, rows)](gguf::Writer& writer) {
    config.put_keys(writer);
    if (encoder) encoder->put_keys(writer);
    tokenizer.put_keys(writer);
  };
  source.paths = files.paths;
  source.paths.push_back(folder + "/config.json");
  for (const char* name : kCheckpointExtras) source.paths.push_back(folder + "/" + name);
  if (encoder) {
    for (const std::string& name : encoder_files(folder))
      source.paths.push_back(std::string(folder).append("/").append(name));
  }
  return source;
}

}  // namespace nf
