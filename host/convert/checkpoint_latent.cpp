// host/convert/checkpoint_latent.cpp: the MLA settings of config.json.
#include "host/convert/checkpoint_config.h"
#include "runtime/model/config.h"

namespace nf {

void CheckpointConfig::read_mla() {
  const CheckpointConfig& config = *this;
  kv_rank_ = size_in(config["kv_lora_rank"]);
  rope_size_ = size_in(config["qk_rope_head_dim"]);
  head_size_ = size_in(config["qk_nope_head_dim"]) + rope_size_;
  value_size_ = size_in(config["v_head_dim"]);
  extra_layers_ = min(config["num_nextn_predict_layers"].count(config["num_mtp_layers"].count(0)), Config::kMaxLayers);
  if (rope_size_ % 2 != 0) config["qk_rope_head_dim"].fail("is odd, so it cannot rotate");

  if (const Json rank = config["q_lora_rank"]; rank.found()) {
    query_rank_ = size_in(rank);
    if (layers_ == 26 || layers_ == 27 || (layers_ == 48 && config["vocab_size"].count(0) == 128256)) {
      rank.fail("must be null in a GGUF model of this shape");
    }
  }
  for (const std::string_view name : {"attention_bias", "mlp_bias"}) {
    if (config[name].boolean(false)) config[name].fail("must be false");
  }
  constexpr uint64_t kMillionth = 0x358637BD;  // as an F32
  if (const Json epsilon = config["rms_norm_eps"]; kFloat32.encode(positive_in(epsilon)) != kMillionth) {
    epsilon.fail("must be 1e-6: the norms of the latents always use that, and GGUF has one value for all norms");
  }
}

void CheckpointConfig::put_mla(gguf::Writer& writer) const {
  writer.put_count(key("attention.kv_lora_rank"), kv_rank_);
  writer.put_count(key("attention.q_lora_rank"), query_rank_);
  writer.put_count(key("attention.key_length_mla"), head_size_);
  writer.put_count(key("attention.value_length_mla"), value_size_);
}

}  // namespace nf
