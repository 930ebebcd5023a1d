// host/convert/checkpoint_experts.cpp: the MoE sizes and routing of config.json.
#include "host/convert/checkpoint_config.h"
#include "runtime/model/config.h"

namespace nf {
namespace {

void require_text(const Json& value, std::string_view usual) {
  if (value.string(usual) != usual) value.fail("must be " + std::string(usual) + " in this type of model");
}

}  // namespace

void CheckpointConfig::read_experts() {
  const CheckpointConfig& config = *this;
  // transformers treats these names as aliases, and for some families saves a different one than the hub has.
  Json count = config[family_->spelling.experts];
  for (const std::string_view name : {"num_experts", "num_local_experts"}) {
    if (document_.root()[name].found()) count = config[name];
  }
  experts_ = size_in(count);
  if (experts_ > ExpertConfig::kMaxCount) count.fail("is over " + std::to_string(ExpertConfig::kMaxCount));
  experts_used_ = size_in(config["num_experts_per_tok"]);
  if (experts_used_ > experts_) config["num_experts_per_tok"].fail("is over the number of experts");
  expert_hidden_ = size_in(config[family_->spelling.expert_hidden]);
  for (const std::string_view name : {"decoder_sparse_step", "moe_layer_freq"}) {
    if (config[name].count(1) != 1) config[name].fail("must be 1: GGUF has no dense layers between those with experts");
  }
  if (config["mlp_only_layers"].size() != 0) config["mlp_only_layers"].fail("must be empty");
  if (!architecture_->has(kKeyedRouting)) return;
  dense_layers_ = min(config["first_k_dense_replace"].count(0), layers_);
  shared_experts_ = config["n_shared_experts"].count(0);
}

void CheckpointConfig::put_experts(gguf::Writer& writer) const {
  writer.put_count(key("expert_count"), experts_);
  writer.put_count(key("expert_used_count"), experts_used_);
  writer.put_count(key("expert_feed_forward_length"), expert_hidden_);
  if (architecture_->has(kKeyedRouting)) {
    put_routing(writer);
    put_groups(writer);
  } else if (const Json normalised = (*this)["norm_topk_prob"]; !normalised.absent() && !normalised.boolean(false)) {
    normalised.fail("must be true: GGUF's " + std::string(family_->architecture) + " always normalises");
  }
}

void CheckpointConfig::put_routing(gguf::Writer& writer) const {
  constexpr uint32_t kSoftmaxId = 1, kSigmoidId = 2;
  const CheckpointConfig& config = *this;
  const bool sigmoid = family_->routing == Routing::kBiasedSigmoid;
  require_text(config["scoring_func"], sigmoid ? "sigmoid" : "softmax");
  const bool normalised = config["norm_topk_prob"].boolean(false);
  if (normalised && !sigmoid) {
    config["norm_topk_prob"].fail("must be false: transformers ignores it here, and DeepSeek's own code does not");
  }
  writer.put_count(key("leading_dense_block_count"), dense_layers_);
  writer.put_count(key("expert_shared_count"), shared_experts_);
  writer.put_count(key("expert_gating_func"), sigmoid ? kSigmoidId : kSoftmaxId);
  writer.put_flag(key("expert_weights_norm"), normalised);
  writer.put_real(key("expert_weights_scale"), positive_in(config["routed_scaling_factor"]));
}

// GGUF rates a group by its two best experts, as V3 does. V2 rates it by the best one.
void CheckpointConfig::put_groups(gguf::Writer& writer) const {
  const CheckpointConfig& config = *this;
  const Json method = config["topk_method"];
  const bool by_best = family_->routing == Routing::kSoftmax;
  if (by_best && method.string("greedy") == "greedy") return;
  require_text(method, by_best ? "group_limited_greedy" : "noaux_tc");
  const uint32_t groups = size_in(config["n_group"]);
  const uint32_t kept = size_in(config["topk_group"]);
  if (kept > groups) config["topk_group"].fail("is over the number of groups");
  // The top n experts always lie in the top n groups by best expert, so such a limit excludes nothing.
  if (kept == groups || (by_best && experts_used_ <= kept)) return;
  if (by_best) method.fail("rates each group by its best expert, which GGUF cannot express");
  const uint32_t size = experts_ / groups;
  if (experts_ % groups != 0 || size < 2) config["n_group"].fail("must make equal groups of two or more experts");
  if (experts_used_ > kept * size) config["topk_group"].fail("keeps fewer experts than each token uses");
  writer.put_count(key("expert_group_count"), groups);
  writer.put_count(key("expert_group_used_count"), kept);
}

}  // namespace nf
