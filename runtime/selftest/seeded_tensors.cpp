// runtime/selftest/seeded_tensors.cpp: the tensors of a seeded model, and the magnitude of each.
//
// Each residual branch starts with a norm and has a known gain, so any depth and width stay in range. With outliers,
// the first layer's FFN writes them into the residual stream. Later branches and norms then scale up the other
// channels, as in trained models, so that every layer still affects the logits.
#include "fixedpoint/elementary.h"
#include "runtime/selftest/seeded_parts.h"
#include "runtime/selftest/seeded_weights.h"

namespace nf {
namespace {

constexpr int kOutlierBits = 10;                 // outliers are 2^10 times the rest
constexpr int kMassiveStreamBits = 7;            // and the rest of a massive stream starts near 2^7
constexpr uint64_t kSeedStride = (1 << 20) + 1;  // odd, so that no bit of a seed is lost

class Tensors {
 public:
  Tensors(gguf::Writer& writer, const Recipe& recipe, SeededPass pass)
      : writer_(writer), recipe_(recipe), shape_(recipe), architecture_(shape_.architecture), pass_(pass) {}

  void put_all() {
    const Draw embedding = normal(recipe_.width, 1);
    put_matrix("token_embd", {recipe_.width, recipe_.vocabulary}, embedding);
    if (architecture_.positions == Positions::kLearned) {
      put_floats("position_embd", {recipe_.width, recipe_.context_length}, embedding);
    }
    put_rope_divisors();
    if (has_layer_embeddings()) put_layer_embeddings();
    for (layer_ = 0; layer_ < shape_.stored_layers; ++layer_) put_layer();
    layer_ = -1;
    put_stream_norm(shape_.has(kRenamedOutputNorm) || shape_.has(kNormedSums) ? Text{"token_embd_norm"}
                                                                              : "output_norm");
    if (kPoolingBuilt) put_text_tensors(embedding);
    if (!recipe_.tied_head) put_matrix("output", {recipe_.width, recipe_.vocabulary}, embedding);
  }

 private:
  struct FeedForwardNames {
    Text gate;  // empty if its rows come first in `up`
    Text up;
    Text down;
  };

  static constexpr Dyadic kUnitSize{1, 0};
  static constexpr Draw kPlainGains{Spread::kGains};
  static constexpr Draw kSmallBias{Spread::kGains, {1, -2}};

  static Dyadic shifted(Dyadic value, int bits) { return {value.mantissa, value.exponent + bits}; }
  // The outlier period that gives a vector four pairs of outliers.
  static uint32_t period_of(uint32_t channels) { return max(channels / 8, 2U) * 2; }
  // About log2 of the RMS of a vector with such outliers, relative to its other channels.
  static int rms_bits(uint32_t channels) { return kOutlierBits + rsqrt({period_of(channels), -1}).integer_bits(); }

  bool has_outliers() const { return recipe_.outliers != Outliers::kNone; }
  bool latent() const { return shape_.has_latent(); }
  bool has_layer_embeddings() const { return shape_.has(kLayerEmbeddings) && recipe_.layer_embedding != 0; }
  uint32_t head_size() const { return shape_.has_wide_heads(layer_) ? 2 * recipe_.head_size : recipe_.head_size; }
  bool all_biased() const {
    return (recipe_.biases && !latent()) ||
           (architecture_.layer_norms && !(shape_.has(kNormedSums) && architecture_.gated));
  }

  // log2 of what a branch adds to the stream's ordinary channels. The later branches together add a fraction of its
  // RMS.
  int branch_bits(bool plants) const {
    if (!planted_) return 0;
    const int first = recipe_.outliers == Outliers::kMassive ? kMassiveStreamBits : 0;
    return plants ? first : first + rms_bits(recipe_.width) - 4 - bit_width(recipe_.layers) / 2;
  }

  // For a matrix that multiplies its input's magnitude by 2^bits.
  Draw normal(uint32_t columns, int bits) const {
    return {.size = shifted(rsqrt({columns, 0}), bits), .subnormals = has_outliers()};
  }
  static Draw with_outliers(Draw draw, uint32_t channels) {
    draw.outlier_period = period_of(channels);
    draw.outlier_size = shifted(draw.size, kOutlierBits);
    return draw;
  }

  void put_rope_divisors() {
    const uint32_t pairs = recipe_.head_size / 2;
    if (shape_.has(kWindowHeads)) {  // the last two pairs do not turn
      put_vector("rope_freqs", ".weight", 2 * pairs, {Spread::kExact, kUnitSize, 2 * pairs, {1, 100}});
    } else if (recipe_.rope_freqs && shape_.has(kLongRope)) {
      put_vector("rope_factors_short", ".weight", pairs, {Spread::kExact, {9, -3}});
      put_vector("rope_factors_long", ".weight", pairs, {Spread::kRising});
    } else if (recipe_.rope_freqs) {
      put_vector("rope_freqs", ".weight", pairs, {Spread::kRising});
    }
  }

  void put_text_tensors(const Draw& embedding) {
    const uint32_t width = recipe_.width;
    if (shape_.has(kTokenTypes)) put_floats("token_types", {width, SeededShape::kTokenTypeCount}, embedding);
    if (shape_.has(kDenseLayers)) {
      put_matrix("dense_2", {width, recipe_.hidden}, normal(width, 0));
      put_matrix("dense_3", {recipe_.hidden, width}, normal(recipe_.hidden, 0));
    }
    if (recipe_.pooling != Pooling::kRank || !shape_.has(kRankingHead)) return;
    const bool encoder = shape_.has(kBidirectional);
    if (encoder) put_matrix("cls", {width, width}, normal(width, 0), true);
    put_matrix("cls.output", {width, encoder ? 1U : 2U}, normal(width, 0), encoder);
  }

  void put_layer() {
    const bool sums = shape_.has(kNormedSums);
    put_stream_norm(sums ? Text{"attn_output_norm"} : "attn_norm");
    if (shape_.is_recurrent(layer_)) {
      shape_.has_short_conv() ? put_short_conv() : put_delta_rule();
    } else {
      latent() ? put_mla() : put_attention();
      const uint32_t value_size = latent() ? shape_.value_size : head_size();
      put_branch_end("attn_output", "post_attention_norm", {recipe_.heads * value_size, recipe_.width}, 0, false);
    }
    const Text ffn_norm = shape_.has(kRenamedFfnNorm) ? Text{"post_attention_norm"} : "ffn_norm";
    put_stream_norm(sums ? Text{"layer_output_norm"} : ffn_norm);
    planted_ = has_outliers() && !sums;  // a norm of the stream would leave nothing but the outliers
    const bool sparse =
        kExpertsBuilt && shape_.experts != 0 && !(shape_.has(kKeyedRouting) && layer_ < recipe_.dense_layers);
    if (!sparse || shape_.has(kDenseBesideExperts)) {
      put_feed_forward({shape_.has(kFusedGateUp) ? Text{} : "ffn_gate", "ffn_up", "ffn_down"}, recipe_.hidden);
    }
    if (sparse) put_experts();
    if (latent() && layer_ >= recipe_.layers) put_nextn_inputs();
    if (shape_.has(kLayerEmbeddings)) put_layer_end();
  }

  void put_short_conv() {
    const uint32_t width = recipe_.width;
    put_matrix("shortconv.in_proj", {width, 3 * width}, normal(width, 0));
    put_floats("shortconv.conv", {SeededShape::kShortConvTaps, width}, normal(SeededShape::kShortConvTaps, 0));
    put_matrix("shortconv.out_proj", {width, width}, normal(width, branch_bits(false)));
  }

  // The last two heads of every four forget hundreds of times more slowly than the others.
  void put_delta_rule() {
    const uint32_t width = recipe_.width;
    const uint32_t heads = recipe_.heads;
    const uint32_t values = heads * shape_.delta_size;
    const uint32_t channels = 2 * recipe_.kv_heads * shape_.delta_size + values;
    if (recipe_.joined_gates) {
      put_matrix("attn_qkv_gate", {width, channels + values}, normal(width, 0));
      put_matrix("ssm_beta_alpha", {width, 2 * heads}, normal(width, 0));
    } else {
      put_matrix("attn_qkv", {width, channels}, normal(width, 0));
      put_matrix("attn_gate", {width, values}, normal(width, 0));
      put_matrix("ssm_beta", {width, heads}, normal(width, 0));
      put_matrix("ssm_alpha", {width, heads}, normal(width, 0));
    }
    put_vector("ssm_dt", ".bias", heads, kPlainGains);
    put_vector("ssm_a", "", heads, {Spread::kExact, {-3, -4}, 4, {-12345, -28}});
    put_floats("ssm_conv1d", {SeededShape::kDeltaTaps, channels}, normal(SeededShape::kDeltaTaps, 0));
    put_vector("ssm_norm", ".weight", shape_.delta_size, kPlainGains);
    put_matrix("ssm_out", {values, width}, normal(values, branch_bits(false)));
  }

  void put_attention() {
    const uint32_t width = recipe_.width;
    const uint32_t queries = recipe_.heads * head_size() * (shape_.has(kGatedAttention) ? 2 : 1);
    const uint32_t keys = architecture_.layer_norms ? queries : recipe_.kv_heads * head_size();
    const bool biased = all_biased() || recipe_.architecture == "qwen2" || shape_.has(kBiasedExperts);
    const bool borrows = shape_.has(kSharedCache) && layer_ + recipe_.shared_layers >= recipe_.layers;
    if (borrows) {
      put_matrix("attn_q", {width, queries}, normal(width, 0), biased);
    } else if (recipe_.fused_qkv || architecture_.layer_norms || shape_.has(kFusedGateUp)) {
      put_matrix("attn_qkv", {width, queries + 2 * keys}, normal(width, 0), biased);
    } else {
      // As in Qwen2, the large key biases are in RoPE's lowest-frequency pairs.
      const Draw key_bias{Spread::kGains, kSmallBias.size, has_outliers() ? head_size() : 0, {1, 8}};
      put_matrix("attn_q", {width, queries}, normal(width, 0), biased);
      put_matrix("attn_k", {width, keys}, normal(width, 0), biased, key_bias);
      if (!shape_.has_wide_heads(layer_) || shape_.experts == 0)
        put_matrix("attn_v", {width, keys}, normal(width, 0), biased);
    }
    if (architecture_.qk_norms) {
      // Where scores are not scaled, the queries' norm keeps them small.
      const Dyadic gain = shape_.has(kNormalisedValues) ? rsqrt({head_size(), 0}) : kUnitSize;
      put_vector("attn_q_norm", ".weight", head_size(), {Spread::kGains, gain});
      if (!borrows) put_vector("attn_k_norm", ".weight", head_size(), kPlainGains);
    }
    if (shape_.has(kSinks)) put_vector("attn_sinks", ".weight", recipe_.heads, {Spread::kGains, {2, 0}});
    if (shape_.has_states()) {
      // Cosmos states of about unit norm are close enough that their attention weighs more than the latest token.
      put_floats("attn_54", {width, recipe_.state_size}, {.size = rsqrt({int64_t{width} * recipe_.state_size, 0})});
      put_vector("attn_gate", ".weight", 1, {Spread::kExact, recipe_.blend});
    }
  }

  void put_mla() {
    const uint32_t latent = recipe_.latent;
    const uint32_t rank = recipe_.query_rank;
    const uint32_t queries = recipe_.heads * (recipe_.head_size + recipe_.rotated_size);
    put_matrix(rank == 0 ? "attn_q" : "attn_q_a", {recipe_.width, rank == 0 ? queries : rank},
               normal(recipe_.width, 0));
    if (rank != 0) {
      put_vector("attn_q_a_norm", ".weight", rank, kPlainGains);
      put_matrix("attn_q_b", {rank, queries}, normal(rank, 0));
    }
    put_matrix("attn_kv_a_mqa", {recipe_.width, latent + recipe_.rotated_size}, normal(recipe_.width, 0));
    put_vector("attn_kv_a_norm", ".weight", latent, kPlainGains);
    if (recipe_.joined_kv) {
      put_matrix("attn_kv_b", {latent, recipe_.heads * (recipe_.head_size + shape_.value_size)}, normal(latent, 0));
    } else {
      put_matrix("attn_k_b", {recipe_.head_size, latent, recipe_.heads}, normal(latent, 0));
      put_matrix("attn_v_b", {latent, shape_.value_size, recipe_.heads}, normal(latent, 0));
    }
  }

  // With a `count`, the stacked FFNs of that many experts.
  void put_feed_forward(const FeedForwardNames& names, uint32_t hidden, uint32_t count = 0) {
    const bool fused = names.gate.empty();
    const bool spiky = has_outliers() && layer_ % 4 == 1 && (!fused || count == 0) && !shape_.has(kClampedSwiglu);
    const bool biased = is_biased(count, names.up);
    const Draw plain = normal(recipe_.width, 0);
    if (architecture_.gated && !fused) put_matrix(names.gate, {recipe_.width, hidden, count}, plain, biased);
    Draw up = spiky ? with_outliers(plain, hidden) : plain;
    if (shape_.has(kFusedGateUp)) up.outlier_period = spiky ? 2 * hidden : 0;  // none in the gate's rows
    put_matrix(names.up, {recipe_.width, fused ? 2 * hidden : hidden, count}, up, biased);
    put_branch_end(names.down, count == 0 ? Text{"post_ffw_norm"} : "post_ffw_norm_2", {hidden, recipe_.width, count},
                   spiky ? rms_bits(hidden) : 0, planted_ && layer_ == 0 && !(count != 0 && architecture_.post_norms));
  }

  void put_experts() {
    put_floats("ffn_gate_inp", {recipe_.width, shape_.experts}, normal(recipe_.width, 0));
    if (shape_.has(kBiasedExperts)) put_vector("ffn_gate_inp", ".bias", shape_.experts, kSmallBias);
    const bool fused = latent() && recipe_.fused_experts;
    put_feed_forward(
        {fused ? Text{} : "ffn_gate_exps", fused ? Text{"ffn_gate_up_exps"} : "ffn_up_exps", "ffn_down_exps"},
        shape_.expert_hidden, shape_.experts);
    if (latent() ? recipe_.sigmoid_routing : shape_.has(kKeyedRouting))
      put_vector("exp_probs_b", ".bias", shape_.experts, {.size = {1, -3}});
    const uint32_t shared = latent() ? recipe_.shared_experts : shape_.has(kGatedSharedExpert) ? 1 : 0;
    if (shared != 0)
      put_feed_forward({"ffn_gate_shexp", "ffn_up_shexp", "ffn_down_shexp"}, shared * shape_.expert_hidden);
    if (shape_.has(kGatedSharedExpert))
      put_vector("ffn_gate_inp_shexp", ".weight", recipe_.width, normal(recipe_.width, 0));
    if (!shape_.has(kDenseBesideExperts)) return;
    put_vector("post_ffw_norm_1", ".weight", recipe_.width, {Spread::kGains, shifted(kUnitSize, branch_bits(false))});
    put_stream_norm("pre_ffw_norm_2");
    put_vector("ffn_gate_inp", ".scale", recipe_.width, {Spread::kGains, {8, 0}});
    put_vector("ffn_down_exps", ".scale", shape_.experts, kPlainGains);
  }

  void put_layer_embeddings() {
    const uint32_t all_layers = recipe_.layers * recipe_.layer_embedding;
    put_matrix("per_layer_token_embd", {all_layers, recipe_.vocabulary}, normal(recipe_.layer_embedding, 0));
    put_matrix("per_layer_model_proj", {recipe_.width, all_layers}, normal(recipe_.width, 0));
    put_vector("per_layer_proj_norm", ".weight", recipe_.layer_embedding, kPlainGains);
  }

  // The gate reads the stream with no norm.
  void put_layer_end() {
    if (has_layer_embeddings()) {
      const int stream_bits = planted_ ? branch_bits(true) + rms_bits(recipe_.width) : 1;
      put_floats("inp_gate", {recipe_.width, recipe_.layer_embedding},
                 {.size = shifted(rsqrt({recipe_.width, 0}), min(2 - stream_bits, 0) / 2)});
      put_matrix("proj", {recipe_.layer_embedding, recipe_.width}, normal(recipe_.layer_embedding, 0));
      put_vector("post_norm", ".weight", recipe_.width, {Spread::kGains, shifted(kUnitSize, branch_bits(false) - 1)});
    }
    put_vector("layer_output_scale", ".weight", 1, {Spread::kExact, {15, -4}});
  }

  // The input projection and norms of a multi-token prediction (NextN) layer.
  void put_nextn_inputs() {
    put_matrix("nextn.eh_proj", {2 * recipe_.width, recipe_.width}, normal(2 * recipe_.width, 0));
    put_vector("nextn.enorm", ".weight", recipe_.width, kPlainGains);
    put_vector("nextn.hnorm", ".weight", recipe_.width, kPlainGains);
  }

  // A branch's last matrix, for inputs of about 2^input_bits, and its norm if it has one. The later of the two brings
  // the branch to the stream's magnitude.
  void put_branch_end(Text matrix, Text norm, const TensorShape& extent, int input_bits, bool plants) {
    const bool normed = architecture_.post_norms;
    const Draw rows = normal(extent.columns, normed ? 0 : branch_bits(plants) - input_bits);
    const Draw gains{Spread::kGains, shifted(kUnitSize, branch_bits(plants))};
    put_matrix(matrix, extent, plants && !normed ? with_outliers(rows, recipe_.width) : rows,
               is_biased(extent.matrices, matrix));
    if (normed) put_vector(norm, ".weight", recipe_.width, plants ? with_outliers(gains, recipe_.width) : gains);
  }

  bool is_biased(uint32_t experts, Text matrix) const {
    return experts != 0 ? shape_.has(kBiasedExperts) : all_biased() && !(kExpertsBuilt && matrix.ends_with("_shexp"));
  }

  void put_stream_norm(Text stem) {
    const Draw gains = planted_ ? Draw{Spread::kGains, {4, 0}, period_of(recipe_.width), kUnitSize} : kPlainGains;
    put_vector(stem, ".weight", recipe_.width, gains);
    if (architecture_.layer_norms) put_vector(stem, ".bias", recipe_.width, kSmallBias);
  }

  void put_matrix(Text stem, const TensorShape& extent, const Draw& draw, bool biased = false,
                  const Draw& bias = kSmallBias) {
    put(stem, ".weight", next_type(extent.columns), extent, draw);
    if (!biased) return;
    const bool stacked = shape_.has(kBiasedExperts) && extent.matrices != 0;
    put(stem, ".bias", TensorType::kF32,
        stacked ? TensorShape{extent.channels, extent.matrices} : TensorShape{0, extent.channels}, bias);
  }

  // A matrix that converters never quantise.
  void put_floats(Text stem, const TensorShape& extent, const Draw& draw) {
    put(stem, ".weight", TensorType::kF32, extent, draw);
  }

  void put_vector(Text stem, Text suffix, uint32_t size, const Draw& draw) {
    put(stem, suffix, TensorType::kF32, {0, size}, draw);
  }

  void put(Text stem, Text suffix, TensorType type, const TensorShape& extent, const Draw& draw) {
    if (pass_ == SeededPass::kValues) {
      put_seeded_weights(writer_, recipe_.seed * kSeedStride + tensors_++, draw, type, extent);
      return;
    }
    char joined[32];
    copy(stem.data(), stem.size(), joined);
    copy(suffix.data(), suffix.size(), joined + stem.size());
    const Text name{joined, stem.size() + suffix.size()};
    const uint64_t shape[] = {extent.columns, extent.channels, extent.matrices};
    writer_.put_tensor(
        layer_ < 0 ? gguf::Name{name} : gguf::Name{static_cast<uint32_t>(layer_), name}, type,
        Span<const uint64_t>{shape}.first(extent.matrices == 0 ? 2 : 3).from(extent.columns == 0 ? 1 : 0));
  }

  TensorType next_type(uint32_t columns) {
    const TensorType type = recipe_.types[matrices_++ % recipe_.types.size()];
    if (columns % type_info(type).block_values == 0) return type;
    return columns % type_info(TensorType::kQ8_0).block_values == 0 ? TensorType::kQ8_0 : TensorType::kF16;
  }

  gguf::Writer& writer_;
  const Recipe& recipe_;
  SeededShape shape_;
  const Architecture& architecture_;
  SeededPass pass_;
  int64_t layer_ = -1;
  bool planted_ = false;  // the stream has its outliers by now
  uint32_t tensors_ = 0;
  uint32_t matrices_ = 0;
};

}  // namespace

void put_seeded_tensors(gguf::Writer& writer, const Recipe& recipe, SeededPass pass) {
  Tensors(writer, recipe, pass).put_all();
}

}  // namespace nf
