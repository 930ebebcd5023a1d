// testing/reference.cpp: a forward pass that follows the formulas, a whole sequence at a time.
#include "testing/reference.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <string>
#include <utility>

#include "host/os/error.h"
#include "testing/reference_file.h"
#include "testing/reference_recurrences.h"

namespace nf {
namespace {

using namespace reference;

class Graph : ModelFile {
 public:
  Graph(const gguf::File& file, bool long_rope) : ModelFile(file), long_rope_(long_rope) {}

  Activations head_inputs(const std::vector<Token>& tokens) {
    const Activations embedded = embed(tokens);
    const double branch_scale = factor("residual_scale");
    Activations x = embedded;
    for (uint32_t layer = 0; layer < layers_; ++layer) {
      const std::string block = "blk." + std::to_string(layer) + ".";
      Activations branch = mix(block, layer, norm(block + "attn_norm", x));
      if (gemma_) branch = norm(block + "post_attention_norm", branch);
      x = plus(x, branch, branch_scale);
      const bool dense = experts_ == 0 || gemma4_ || layer < keys_.count("leading_dense_block_count", 0);
      const Activations h = norm(block + (qwen35_ || oss_ ? "post_attention_norm" : "ffn_norm"), x);
      branch = dense ? feed_forward(block, "", h) : mixture(block, h, linear(block + "ffn_gate_inp", h));
      if (gemma4_ && experts_ != 0) branch = plus(norm(block + "post_ffw_norm_1", branch), experts_beside(block, x));
      if (gemma_) branch = norm(block + "post_ffw_norm", branch);
      x = plus(x, branch, branch_scale);
      if (has(block + "inp_gate.weight")) x = plus(x, layer_embedding(block, layer, tokens, embedded, x));
      if (has(block + "layer_output_scale.weight")) x = scaled(x, vector(block + "layer_output_scale.weight")[0]);
    }
    return scaled(norm(lfm2_ ? "token_embd_norm" : "output_norm", x), 1 / factor("logit_scale"));
  }

  Vector logits(const std::vector<Token>& tokens) {
    const Activations x = head_inputs(tokens);
    Activations rows = multiply(tensors_.at(has("output.weight") ? "output.weight" : "token_embd.weight"), x);
    const double cap = number("final_logit_softcapping", 0);
    Vector joined;
    joined.reserve(rows.size() * rows[0].size());
    for (Vector& row : rows) {
      if (has("output.bias")) add(row, vector("output.bias"));
      for (const double logit : Vector(std::move(row)))
        joined.push_back(cap == 0 ? logit : cap * std::tanh(logit / cap));
    }
    check(keys_.status());
    return joined;
  }

 private:
  // For a key where 0 stands for the fallback.
  double factor(Text key, double fallback = 1) { return number(key, 0) != 0 ? number(key, 0) : fallback; }

  Activations embed(const std::vector<Token>& tokens) {
    const double scale = gemma_ ? std::sqrt(width_) : factor("embedding_scale");
    Activations x;
    for (const Token token : tokens) {
      Vector row = row_of(tensors_.at("token_embd.weight"), static_cast<size_t>(token));
      for (double& value : row) value *= scale;
      if (gpt2_) add(row, row_of(tensors_.at("position_embd.weight"), x.size()));
      x.push_back(row);
    }
    return x;
  }

  double stretch() {
    const double stated = number("rope.scaling.factor", number("rope.scale_linear", 1));
    return keys_.text("rope.scaling.type", "linear") == "none" || stated == 0 ? 1 : stated;
  }

  // What YaRN multiplies by, with this weight on the logarithm of its factor.
  double yarn_gain(double weight) {
    const bool stretched = keys_.text("rope.scaling.type", "linear") == "yarn" && stretch() > 1;
    return number("rope.scaling.attn_factor", 1) * (stretched ? 1 + weight * std::log(stretch()) : 1);
  }

  bool has_rope(uint32_t layer) {
    if (family_ == "granite") return keys_.flag("rope.scaling.finetuned", true);
    if (family_ != "smollm3") return !gpt2_;
    const gguf::Entry listed = keys_.find("attention.rope_pattern");
    return listed.found() ? listed.bits(layer) != 0 : layer % 4 != 3;
  }

  Vector divisors_of(uint32_t pairs, bool local) const {
    const std::string name = family_ != "phi3" ? "rope_freqs" : long_rope_ ? "rope_factors_long" : "rope_factors_short";
    return has(name + ".weight") && !(gemma4_ && local) ? vector(name + ".weight") : Vector(pairs, 1);
  }

  // A `local` layer has Gemma's window.
  Activations rotated(Activations x, size_t head_size, bool local = false) {
    const double size = keys_.count(gemma4_ && local ? "rope.dimension_count_swa" : "rope.dimension_count",
                                    static_cast<uint32_t>(head_size));
    const double base = number(local ? "rope.freq_base_swa" : "rope.freq_base", 10000);
    const double slowing = local ? 1 : stretch();
    const double original = keys_.count("rope.scaling.original_context_length", keys_.count("context_length"));
    const auto pair_that_turns = [&](double times) {
      return size * std::log(original / (2 * std::numbers::pi * times)) / (2 * std::log(base));
    };
    const bool whole = keys_.flag("rope.scaling.yarn_truncate", !oss_);
    const double fast = pair_that_turns(number("rope.scaling.yarn_beta_fast", 32));
    const double slow = pair_that_turns(number("rope.scaling.yarn_beta_slow", 1));
    const double low = std::max(0.0, whole ? std::floor(fast) : fast);
    const double high = std::min(size - 1, whole ? std::ceil(slow) : slow);
    const bool yarn = !local && keys_.text("rope.scaling.type", "linear") == "yarn";
    const double taken_back = mistral_ && yarn ? 1 + 0.1 * log_multiplier_ * std::log(std::max(slowing, 1.0)) : 1;
    const double amplitude = yarn_gain(yarn && (log_multiplier_ == 0 || mistral_) ? 0.1 : 0) / taken_back;
    const bool adjacent = family_ == "llama" || family_ == "smollm3" || family_ == "granite" || mistral_ || deepseek_;
    const auto pairs = static_cast<uint32_t>(size / 2);
    const Vector divisors = divisors_of(pairs, local);
    for (uint32_t j = 0; j < pairs; ++j) {
      const double kept = yarn ? 1 - std::clamp((j - low) / std::max(0.001, high - low), 0.0, 1.0) : 0;
      const double speed = std::pow(base, -2.0 * j / size) / divisors[j] * (kept + (1 - kept) / slowing);
      const size_t first = adjacent ? 2 * j : j;
      const size_t second = adjacent ? 2 * j + 1 : j + pairs;
      for (size_t p = 0; p < x.size(); ++p) {
        const double cosine = amplitude * std::cos(static_cast<double>(p) * speed);
        const double sine = amplitude * std::sin(static_cast<double>(p) * speed);
        for (size_t head = 0; head < x[p].size(); head += head_size) {
          const double u = x[p][head + first];
          const double v = x[p][head + second];
          x[p][head + first] = u * cosine - v * sine;
          x[p][head + second] = u * sine + v * cosine;
        }
      }
    }
    return x;
  }

  struct Projections {
    Activations q, k, v;
  };
  Projections project(const std::string& block, size_t head_size, size_t kv_heads, const Activations& h) const {
    if (!has(block + "attn_qkv.weight")) {
      const Activations k = has(block + "attn_k.weight") ? linear(block + "attn_k", h) : Activations{};
      return {linear(block + "attn_q", h), k, has(block + "attn_v.weight") ? linear(block + "attn_v", h) : k};
    }
    const Activations all = linear(block + "attn_qkv", h);
    const size_t queries = heads_ * head_size * (qwen35_ ? 2 : 1);
    const size_t keys = kv_heads * head_size;
    return {part(all, 0, queries), part(all, queries, keys), part(all, queries + keys, all[0].size() - queries - keys)};
  }

  // Of one head. Row p holds the weights of the positions up to p, or of the last `window` of them.
  static Activations pattern(const Activations& q, const Activations& k, double scale, size_t window = 0,
                             double sink = -HUGE_VAL) {
    Activations weights;
    for (size_t p = 0; p < q.size(); ++p) {
      Vector scores;
      for (size_t seen = window != 0 && p >= window ? p - window + 1 : 0; seen <= p; ++seen) {
        scores.push_back(scale * std::inner_product(q[p].begin(), q[p].end(), k[seen].begin(), 0.0));
      }
      scores.push_back(sink);
      weights.push_back(softmax(scores));
      weights.back().pop_back();
    }
    return weights;
  }

  static Activations state_pattern(const Activations& states) {
    Activations weights;
    for (size_t p = 0; p < states.size(); ++p) {
      Vector scores;
      for (size_t seen = 0; seen <= p; ++seen) {
        Vector gap = states[p];
        add(gap, states[seen], -1);
        scores.push_back(-std::inner_product(gap.begin(), gap.end(), gap.begin(), 0.0) / 2);
      }
      weights.push_back(softmax(scores));
    }
    return weights;
  }

  static Activations weighted(const Activations& weights, const Activations& values) {
    Activations sums(values.size(), Vector(values[0].size()));
    for (size_t p = 0; p < sums.size(); ++p) {
      for (size_t i = 0; i < weights[p].size(); ++i) add(sums[p], values[p + 1 - weights[p].size() + i], weights[p][i]);
    }
    return sums;
  }

  Activations mix(const std::string& block, uint32_t layer, const Activations& h) {
    if (has(block + "shortconv.conv.weight")) return short_conv(block, h);
    if (has(block + "ssm_a")) return gated_delta_rule(block, h);
    return linear(block + "attn_output", deepseek_ ? latent_attention(block, h) : attention(block, layer, h));
  }

  uint32_t window_of(uint32_t layer) {
    const uint32_t window = gemma_ || oss_ || family_ == "phi3" ? keys_.count("attention.sliding_window", 0) : 0;
    if (gemma4_) return keys_.find("attention.sliding_window_pattern").bits(layer) != 0 ? window : 0;
    const uint32_t period = keys_.count("attention.sliding_window_pattern", gemma_ ? 6 : oss_ ? 2 : 0);
    return period != 0 && layer % period == period - 1 ? 0 : window;
  }

  // Ready for their dot products. `gates` receives those of Qwen3.5.
  Projections heads_of(const std::string& block, uint32_t layer, size_t size, size_t kv_heads, const Activations& h,
                       Activations& gates) {
    const bool local = gemma_ && window_of(layer) != 0;
    Projections own = project(block, size, kv_heads, h);
    if (qwen35_) {
      const Activations both = std::exchange(own.q, {});
      for (size_t head = 0; head < heads_; ++head) {
        append(own.q, part(both, 2 * head * size, size));
        append(gates, part(both, (2 * head + 1) * size, size));
      }
    }
    const auto finished = [&](const std::string& name, Activations x) {
      if (has(name + ".weight")) x = norm(name, x);
      return has_rope(layer) ? rotated(x, size, local) : x;
    };
    own.q = finished(block + "attn_q_norm", own.q);
    const double temperature = number("attention.temperature_scale", 0);
    const uint32_t original = keys_.count("rope.scaling.original_context_length", UINT32_MAX);
    for (size_t p = 0; p < h.size(); ++p) {
      const size_t contexts = p / original;
      for (double& value : own.q[p]) value *= 1 + temperature * std::log1p(static_cast<double>(contexts));
    }
    if (layer + keys_.count("attention.shared_kv_layers", 0) < layers_) {
      own.k = finished(block + "attn_k_norm", own.k);
      if (gemma4_) own.v = normalised(own.v, Vector(own.v[0].size() / kv_heads, 1), epsilon_);
      last_cached_[local ? 1 : 0] = own;
    }
    return {own.q, last_cached_[local ? 1 : 0].k, last_cached_[local ? 1 : 0].v};
  }

  Activations attention(const std::string& block, uint32_t layer, const Activations& h) {
    const size_t window = window_of(layer);
    const size_t size = gemma4_ && window != 0 ? keys_.count("attention.key_length_swa") : head_size_;
    const gguf::Entry stated = keys_.find("attention.head_count_kv");
    const size_t kv_heads = stated.found() ? static_cast<size_t>(stated.bits(stated.is_array ? layer : 0)) : heads_;
    Activations gates;
    const auto [q, k, v] = heads_of(block, layer, size, kv_heads, h, gates);
    const double usual = 1 / std::sqrt(gemma_ && layers_ == 62 ? width_ / heads_ : head_size_);
    const double scale = gemma4_ ? 1 : factor("attention.scale", usual);
    const size_t value_size = v[0].size() / kv_heads;
    const Activations by_state = cosmos_ ? state_pattern(linear(block + "attn_54", h)) : Activations{};
    const double blend = cosmos_ ? vector(block + "attn_gate.weight").at(0) : 0;
    const Vector sinks = oss_ ? vector(block + "attn_sinks.weight") : Vector(heads_, -HUGE_VAL);
    Activations joined;
    for (size_t head = 0; head < heads_; ++head) {
      const size_t shared = head / (heads_ / kv_heads);
      Activations weights =
          pattern(part(q, head * size, size), part(k, shared * size, size), scale, window, sinks[head]);
      for (size_t p = 0; p < by_state.size(); ++p) {
        for (size_t seen = 0; seen <= p; ++seen) weights[p][seen] += blend * (by_state[p][seen] - weights[p][seen]);
      }
      append(joined, weighted(weights, part(v, shared * value_size, value_size)));
    }
    return qwen35_ ? times(joined, mapped(gates, sigmoid)) : joined;
  }

  Activations short_conv(const std::string& block, const Activations& h) const {
    const Activations all = linear(block + "shortconv.in_proj", h);
    const Activations mixed = convolve(tensors_.at(block + "shortconv.conv.weight"),
                                       times(part(all, 0, width_), part(all, size_t{2} * width_, width_)));
    return linear(block + "shortconv.out_proj", times(mixed, part(all, width_, width_)));
  }

  // The results of two matrices, one after the other, which the file may hold as one.
  Activations both(const std::string& block, const char* joined, const char* first, const char* second,
                   const Activations& h) const {
    if (has(block + joined + ".weight")) return linear(block + joined, h);
    Activations all = linear(block + first, h);
    append(all, linear(block + second, h));
    return all;
  }

  Activations gated_delta_rule(const std::string& block, const Activations& h) {
    const size_t size = keys_.count("ssm.state_size");
    const size_t heads = keys_.count("ssm.time_step_rank");
    const size_t key_heads = keys_.count("ssm.group_count");
    const size_t channels = (2 * key_heads + heads) * size;
    const Activations wide = both(block, "attn_qkv_gate", "attn_qkv", "attn_gate", h);
    const Activations gates = both(block, "ssm_beta_alpha", "ssm_beta", "ssm_alpha", h);
    const Activations qkv = mapped(convolve(tensors_.at(block + "ssm_conv1d.weight"), part(wide, 0, channels)), silu);
    const double root = std::sqrt(static_cast<double>(size));
    const auto unit = [&](size_t head) {
      return normalised(part(qkv, head * size, size), Vector(size, 1 / root), epsilon_ / static_cast<double>(size));
    };
    const Vector a = vector(block + "ssm_a");
    const Vector bias = vector(block + "ssm_dt.bias");
    Activations joined;
    for (size_t head = 0; head < heads; ++head) {
      Vector decays;
      Vector betas;
      for (const Vector& row : gates) {
        const double x = row[heads + head] + bias[head];
        decays.push_back(std::exp(a[head] * (std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))))));
        betas.push_back(sigmoid(row[head]));
      }
      append(joined, delta_rule(scaled(unit(head % key_heads), 1 / root), unit(key_heads + head % key_heads),
                                part(qkv, (2 * key_heads + head) * size, size), decays, betas));
    }
    return linear(block + "ssm_out",
                  times(norm(block + "ssm_norm", joined), mapped(part(wide, channels, heads * size), silu)));
  }

  // The older layout expands the latent into each head's keys and values. The newer one takes the queries to it.
  Activations latent_attention(const std::string& block, const Activations& h) {
    const bool expands = !keys_.has("attention.key_length_mla");
    const size_t key_size = keys_.count(expands ? "attention.key_length" : "attention.key_length_mla");
    const size_t value_size = keys_.count(expands ? "attention.value_length" : "attention.value_length_mla");
    const size_t latent_size = keys_.count("attention.kv_lora_rank");
    const size_t rotated_size = keys_.count("rope.dimension_count");
    const size_t plain_size = key_size - rotated_size;
    const double scale = std::pow(yarn_gain(log_multiplier_ == 0 ? 0.1 : log_multiplier_), 2) / std::sqrt(key_size);

    const Activations queries =
        has(block + "attn_q.weight")
            ? linear(block + "attn_q", h)
            : linear(block + "attn_q_b", norm(block + "attn_q_a_norm", linear(block + "attn_q_a", h)));
    const Activations compressed = linear(block + "attn_kv_a_mqa", h);
    const Activations latent = norm(block + "attn_kv_a_norm", part(compressed, 0, latent_size));
    const Activations rotated_key = rotated(part(compressed, latent_size, rotated_size), rotated_size);
    const Activations expanded = expands ? linear(block + "attn_kv_b", latent) : Activations{};
    Activations joined;
    for (size_t head = 0; head < heads_; ++head) {
      const size_t at = head * (plain_size + value_size);
      Activations q = part(queries, head * key_size, plain_size);
      if (!expands) q = linear(block + "attn_k_b", q, head);
      append(q, rotated(part(queries, head * key_size + plain_size, rotated_size), rotated_size));
      Activations k = expands ? part(expanded, at, plain_size) : latent;
      append(k, rotated_key);
      const Activations weights = pattern(q, k, scale);
      append(joined, expands ? weighted(weights, part(expanded, at + plain_size, value_size))
                             : linear(block + "attn_v_b", weighted(weights, latent), head));
    }
    return joined;
  }

  // `kind` ends the names of its matrices, and `index` picks an expert.
  Activations feed_forward(const std::string& block, const std::string& kind, const Activations& h,
                           size_t index = 0) const {
    Activations gate;
    Activations up;
    if (has(block + "ffn_gate_up" + kind + ".weight") || family_ == "phi3") {
      const Activations fused = linear(block + (family_ == "phi3" ? "ffn_up" : "ffn_gate_up") + kind, h, index);
      const size_t hidden = fused[0].size() / 2;
      gate = part(fused, 0, hidden);
      up = part(fused, hidden, hidden);
    } else {
      if (!gpt2_) gate = linear(block + "ffn_gate" + kind, h, index);
      up = linear(block + "ffn_up" + kind, h, index);
    }
    if (oss_) {
      gate = mapped(gate, [](double x) { return std::min(x, 7.0) * sigmoid(1.702 * std::min(x, 7.0)); });
      up = times(gate, mapped(up, [](double x) { return std::clamp(x, -7.0, 7.0) + 1; }));
    } else {
      const auto activation = cosmos_ ? exact_gelu : gpt2_ || gemma_ ? gelu : silu;
      up = gpt2_ ? mapped(up, activation) : times(mapped(gate, activation), up);
    }
    return linear(block + "ffn_down" + kind, up, index);
  }

  Activations layer_embedding(const std::string& block, size_t layer, const std::vector<Token>& tokens,
                              const Activations& embedded, const Activations& x) {
    const uint32_t size = keys_.count("embedding_length_per_layer_input");
    Activations rows;
    rows.reserve(tokens.size());
    for (const Token token : tokens)
      rows.push_back(row_of(tensors_.at("per_layer_token_embd.weight"), static_cast<size_t>(token)));
    const Activations projected =
        scaled(part(linear("per_layer_model_proj", embedded), layer * size, size), 1 / std::sqrt(width_));
    const Activations input = scaled(
        plus(norm("per_layer_proj_norm", projected), part(rows, layer * size, size), std::sqrt(size)), std::sqrt(0.5));
    return norm(block + "post_norm", linear(block + "proj", times(mapped(linear(block + "inp_gate", x), gelu), input)));
  }

  // Each expert's weight, from the router's outputs: 0 for those that are not chosen.
  Vector route(const std::string& block, Vector p) {
    const uint32_t stated = keys_.count("expert_gating_func", 0);
    const bool glm = (layers_ == 47 || layers_ == 48) && tensors_.at("token_embd.weight").shape[1] == 154880;
    if (stated == 2 || (deepseek_ && stated == 0 && glm)) {
      for (double& value : p) value = sigmoid(value);
    } else {
      p = softmax(p);
    }
    Vector scores = biased(block + "exp_probs_b", {p})[0];
    if (const size_t groups = keys_.count("expert_group_count", 0); groups > 1) {
      const size_t size = experts_ / groups;
      Vector ratings(groups);
      for (size_t group = 0; group < groups; ++group) {
        for (const size_t i : largest(part({scores}, group * size, size)[0], 2))
          ratings[group] += scores[group * size + i];
      }
      const std::vector<size_t> order = largest(ratings, groups);
      for (size_t rank = keys_.count("expert_group_used_count"); rank < groups; ++rank) {
        std::fill_n(&scores[order[rank] * size], size, -HUGE_VAL);
      }
    }
    Vector weights(experts_);
    for (const size_t expert : largest(scores, keys_.count("expert_used_count"))) weights[expert] = p[expert];
    const bool sums_to_1 = keys_.flag("expert_weights_norm", !deepseek_);
    const double sum = sums_to_1 ? std::max(std::accumulate(weights.begin(), weights.end(), 0.0), 0x1p-14) : 1;
    const Vector own = gemma4_ ? vector(block + "ffn_down_exps.scale") : Vector(experts_, 1);
    for (size_t expert = 0; expert < experts_; ++expert)
      weights[expert] *= own[expert] * factor("expert_weights_scale") / sum;
    return weights;
  }

  // Runs every expert on every token, which is simple and slow.
  Activations mixture(const std::string& block, const Activations& h, Activations weights) {
    for (Vector& row : weights) row = route(block, row);
    const bool shares = has(block + "ffn_up_shexp.weight");
    Activations sums = shares ? feed_forward(block, "_shexp", h) : Activations(h.size(), Vector(width_));
    const Activations gates = qwen35_ ? linear(block + "ffn_gate_inp_shexp", h) : Activations{};
    for (size_t p = 0; p < gates.size(); ++p) sums[p] = scaled({sums[p]}, sigmoid(gates[p][0]))[0];
    for (size_t expert = 0; expert < experts_; ++expert) {
      const Activations outputs = feed_forward(block, "_exps", h, expert);
      for (size_t p = 0; p < h.size(); ++p) add(sums[p], outputs[p], weights[p][expert]);
    }
    return sums;
  }

  // Gemma 4's experts, from the residual stream.
  Activations experts_beside(const std::string& block, const Activations& x) {
    const Activations for_router =
        scaled(normalised(x, vector(block + "ffn_gate_inp.scale"), epsilon_), 1 / std::sqrt(width_));
    return norm(block + "post_ffw_norm_2",
                mixture(block, norm(block + "pre_ffw_norm_2", x), linear(block + "ffn_gate_inp", for_router)));
  }

  bool long_rope_;
  Projections last_cached_[2];  // by a full layer, and by a local one
  bool gemma_ = family_.starts_with("gemma");
  bool gemma4_ = family_ == "gemma4";
  bool qwen35_ = family_.starts_with("qwen35");
  bool lfm2_ = family_.starts_with("lfm2");
  bool mistral_ = family_ == "mistral3";
  bool oss_ = family_ == "gpt-oss";
  bool cosmos_ = family_ == "cosmos";
  bool gpt2_ = family_ == "gpt2" || cosmos_;
  bool deepseek_ = family_ == "deepseek2";
  uint32_t layers_ = keys_.count("block_count") - keys_.count("nextn_predict_layers", 0);
  uint32_t experts_ = keys_.count("expert_count", 0);
  uint32_t width_ = keys_.count("embedding_length");
  uint32_t heads_ = keys_.count("attention.head_count");
  uint32_t head_size_ = keys_.count(cosmos_ ? "attention.value_length" : "attention.key_length", width_ / heads_);
  double log_multiplier_ = number("rope.scaling.yarn_log_multiplier", 0);
};

}  // namespace

std::vector<double> reference_logits(const gguf::File& file, const std::vector<Token>& tokens, bool long_rope) {
  return Graph(file, long_rope).logits(tokens);
}

std::vector<std::vector<double>> reference_head_inputs(const gguf::File& file, const std::vector<Token>& tokens) {
  return Graph(file, false).head_inputs(tokens);
}

}  // namespace nf
