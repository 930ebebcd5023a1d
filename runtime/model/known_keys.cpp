// runtime/model/known_keys.cpp: the keys that change nothing, and the values at which others change nothing.
#include "runtime/model/known_keys.h"

#include "fixedpoint/name_list.h"
#include "runtime/model/architecture.h"

namespace nf {
namespace {

// In these lists, a name that ends with a dot stands for every key that starts with it.

// Whole keys. The tokenizer checks its own. Converters of early 2024 gave every model a parallel residual.
constexpr Text kHarmless =
    "general.,split.,tokenizer.,quantize.,imatrix.,training.,mradermacher.,"
    "llama.use_parallel_residual,qwen2.use_parallel_residual";

// The rest follow the architecture's name. An epsilon that was not read is for a kind of norm that the model lacks.
constexpr Text kHarmlessSettings =
    "vocab_size,pooling_type,vision.,mm.,rope.scaling.finetuned,"
    "attention.layer_norm_epsilon,attention.layer_norm_rms_epsilon";

// Settings that change nothing at 0 or false, at 1 or true, or at either, where 0 means that they are unset.
struct Neutral {
  Text at_zero;
  Text at_one;
  Text at_either;
};

constexpr Neutral kNeutral{.at_zero =
                               "attention.clamp_kqv,attention.max_alibi_bias,attention.scale,attn_logit_softcapping,"
                               "expert_count,expert_used_count,use_parallel_residual",
                           .at_one = "",
                           .at_either = "embedding_scale,logit_scale,residual_scale"};

// Routing that is not read is one group and a normalised softmax, which is function 1. Ollama writes norm_top_k_prob.
constexpr Neutral kNeutralWithExperts{
    .at_zero =
        "attention.temperature_scale,expert_feed_forward_length,expert_shared_count,"
        "expert_shared_feed_forward_length,leading_dense_block_count,nextn_predict_layers,"
        "rope.scaling.yarn_log_multiplier",
    .at_one = "expert_weights_norm,norm_top_k_prob",
    .at_either = "expert_gating_func,expert_group_count,expert_group_used_count,expert_weights_scale"};

bool matches(Text list, Text key) {
  return any_name(list, [key](Text name) { return name.ends_with(".") ? key.starts_with(name) : key == name; });
}

bool is_neutral(const Neutral& neutral, const gguf::Entry& entry, Text setting) {
  constexpr uint64_t kOneInF32 = kFloat32.encode({1, 0});
  constexpr uint64_t kOneInF64 = kFloat64.encode({1, 0});
  if (entry.is_array || size_of(entry.type) == 0) return false;
  const uint64_t bits = entry.bits();
  const uint64_t one = !entry.is_float() ? 1 : entry.type == gguf::ValueType::kF32 ? kOneInF32 : kOneInF64;
  if (bits != 0 && bits != one) return false;
  return matches(bits == 0 ? neutral.at_zero : neutral.at_one, setting) || matches(neutral.at_either, setting);
}

bool changes_nothing(const gguf::Entry& entry, Text setting) {
  return matches(kHarmless, entry.key) || matches(kHarmlessSettings, setting) || is_neutral(kNeutral, entry, setting) ||
         (kExpertsBuilt && is_neutral(kNeutralWithExperts, entry, setting));
}

}  // namespace

Status refuse_unknown_keys(const gguf::Keys& keys) {
  return keys.check_unread([](const gguf::Entry& entry, Text setting) -> Status {
    if (changes_nothing(entry, setting)) return {};
    return {Code::kUnsupported,
            "the key {name} could change the result, and is not supported: use another file, or remove the key if you "
            "know it to be harmless",
            entry.key};
  });
}

}  // namespace nf
