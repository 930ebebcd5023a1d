// testing/reference.cpp: a forward pass that follows the formulas, a whole sequence at a time.
#include "testing/reference.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>
#include <numeric>
#include <string>

#include "gguf/keys.h"
#include "host/os/error.h"
#include "testing/reference_algebra.h"

namespace nf {
namespace {

using namespace reference;

double real(Dyadic value) { return std::ldexp(static_cast<double>(value.mantissa), value.exponent); }

double silu(double x) { return x / (1 + std::exp(-x)); }
double gelu(double x) { return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))); }
double exact_gelu(double x) { return x / 2 * (1 + std::erf(x / std::numbers::sqrt2)); }

class Graph {
 public:
  explicit Graph(const gguf::File& file)
      : family_(view(gguf::Keys(file, "general").text("architecture"))), keys_(file, family_) {
    for (const gguf::Tensor& tensor : file.tensors()) tensors_[std::string(view(tensor.name))] = tensor;
  }

  Vector logits(const std::vector<Token>& tokens) {
    Activations x = embed(tokens);
    for (uint32_t layer = 0; layer < layers_; ++layer) {
      const std::string block = "blk." + std::to_string(layer) + ".";
      const Activations h = norm(block + "attn_norm", x);
      Activations branch =
          linear(block + "attn_output", deepseek_ ? latent_attention(block, h) : attention(block, layer, h));
      if (gemma_) branch = norm(block + "post_attention_norm", branch);
      for (size_t p = 0; p < x.size(); ++p) add(x[p], branch[p]);
      const bool dense = experts_ == 0 || layer < keys_.count("leading_dense_block_count", 0);
      branch = norm(block + "ffn_norm", x);
      branch = dense ? feed_forward(block, "", branch) : mixture(block, branch);
      if (gemma_) branch = norm(block + "post_ffw_norm", branch);
      for (size_t p = 0; p < x.size(); ++p) add(x[p], branch[p]);
    }
    Activations rows =
        multiply(tensors_.at(has("output.weight") ? "output.weight" : "token_embd.weight"), norm("output_norm", x));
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
  bool has(const std::string& name) const { return tensors_.contains(name); }
  Vector vector(const std::string& name) const { return row_of(tensors_.at(name), 0); }
  double number(Text key, double fallback) { return keys_.has(key) ? real(keys_.real(key)) : fallback; }

  Activations embed(const std::vector<Token>& tokens) const {
    Activations x;
    for (const Token token : tokens) {
      Vector row = row_of(tensors_.at("token_embd.weight"), static_cast<size_t>(token));
      for (double& value : row) value *= gemma_ ? std::sqrt(width_) : 1;
      if (gpt2_) add(row, row_of(tensors_.at("position_embd.weight"), x.size()));
      x.push_back(row);
    }
    return x;
  }

  Activations biased(const std::string& name, Activations x) const {
    if (!has(name + ".bias")) return x;
    const Vector bias = vector(name + ".bias");
    for (Vector& row : x) add(row, bias);
    return x;
  }

  Activations linear(const std::string& name, const Activations& x, size_t index = 0) const {
    return biased(name, multiply(tensors_.at(name + ".weight"), x, index));
  }

  // Of each stretch as long as the weights: the whole vector, or each head.
  Activations norm(const std::string& name, Activations x) const {
    const Vector weights = vector(name + ".weight");
    const size_t n = weights.size();
    for (Vector& row : x) {
      for (double* at = row.data(); at != row.data() + row.size(); at += n) {
        const double mean = gpt2_ ? std::accumulate(at, at + n, 0.0) / static_cast<double>(n) : 0;
        for (size_t i = 0; i < n; ++i) at[i] -= mean;
        const double rms = std::sqrt(std::inner_product(at, at + n, at, 0.0) / static_cast<double>(n) + epsilon_);
        for (size_t i = 0; i < n; ++i) at[i] *= weights[i] / rms;
      }
    }
    return biased(name, std::move(x));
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
    if (family_ != "smollm3") return !gpt2_;
    const gguf::Entry listed = keys_.find("attention.rope_pattern");
    return listed.found() ? listed.bits(layer) != 0 : layer % 4 != 3;
  }

  Activations rotated(Activations x, size_t head_size, bool local = false) {
    const double size = keys_.count("rope.dimension_count", head_size_);
    const double base = number(local ? "rope.freq_base_swa" : "rope.freq_base", 10000);
    const double factor = local ? 1 : stretch();
    const double original = keys_.count("rope.scaling.original_context_length", keys_.count("context_length"));
    const auto pair_that_turns = [&](double times) {
      return size * std::log(original / (2 * std::numbers::pi * times)) / (2 * std::log(base));
    };
    const double low = std::max(0.0, std::floor(pair_that_turns(number("rope.scaling.yarn_beta_fast", 32))));
    const double high = std::min(size - 1, std::ceil(pair_that_turns(number("rope.scaling.yarn_beta_slow", 1))));
    const bool yarn = !local && keys_.text("rope.scaling.type", "linear") == "yarn";
    const double amplitude = yarn_gain(yarn && log_multiplier_ == 0 ? 0.1 : 0);
    const bool adjacent = family_ == "llama" || family_ == "smollm3" || deepseek_;
    const auto pairs = static_cast<uint32_t>(size / 2);
    const Vector divisors = has("rope_freqs.weight") ? vector("rope_freqs.weight") : Vector(pairs, 1);
    for (uint32_t j = 0; j < pairs; ++j) {
      const double kept = yarn ? 1 - std::clamp((j - low) / std::max(0.001, high - low), 0.0, 1.0) : 0;
      const double speed = std::pow(base, -2.0 * j / size) / divisors[j] * (kept + (1 - kept) / factor);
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
  Projections project(const std::string& block, const Activations& h) const {
    if (!has(block + "attn_qkv.weight")) {
      return {linear(block + "attn_q", h), linear(block + "attn_k", h), linear(block + "attn_v", h)};
    }
    const Activations all = linear(block + "attn_qkv", h);
    const size_t queries = size_t{heads_} * head_size_;
    const size_t keys = size_t{kv_heads_} * head_size_;
    return {part(all, 0, queries), part(all, queries, keys), part(all, queries + keys, all[0].size() - queries - keys)};
  }

  // Of one head. Row p holds the weights of the positions up to p, or of the last `window` of them.
  static Activations pattern(const Activations& q, const Activations& k, double scale, size_t window = 0) {
    Activations weights;
    for (size_t p = 0; p < q.size(); ++p) {
      Vector scores;
      for (size_t seen = window != 0 && p >= window ? p - window + 1 : 0; seen <= p; ++seen) {
        scores.push_back(scale * std::inner_product(q[p].begin(), q[p].end(), k[seen].begin(), 0.0));
      }
      weights.push_back(softmax(scores));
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

  Activations attention(const std::string& block, uint32_t layer, const Activations& h) {
    const size_t window = gemma_ ? keys_.count("attention.sliding_window", 0) : 0;
    const uint32_t period = keys_.count("attention.sliding_window_pattern", 6);
    const bool local = window != 0 && layer % period != period - 1;
    auto [q, k, v] = project(block, h);
    if (gemma_ || family_.starts_with("qwen3")) {
      q = norm(block + "attn_q_norm", q);
      k = norm(block + "attn_k_norm", k);
    }
    if (has_rope(layer)) {
      q = rotated(q, head_size_, local);
      k = rotated(k, head_size_, local);
    }
    const double scale = 1 / std::sqrt(gemma_ && layers_ == 62 ? width_ / heads_ : head_size_);
    const size_t value_size = v[0].size() / kv_heads_;
    const Activations by_state = cosmos_ ? state_pattern(linear(block + "attn_54", h)) : Activations{};
    const double blend = cosmos_ ? vector(block + "attn_gate.weight").at(0) : 0;
    Activations joined;
    for (size_t head = 0; head < heads_; ++head) {
      const size_t shared = head / (heads_ / kv_heads_);
      Activations weights = pattern(part(q, head * head_size_, head_size_), part(k, shared * head_size_, head_size_),
                                    scale, local ? window : 0);
      for (size_t p = 0; p < by_state.size(); ++p) {
        for (size_t seen = 0; seen <= p; ++seen) weights[p][seen] += blend * (by_state[p][seen] - weights[p][seen]);
      }
      append(joined, weighted(weights, part(v, shared * value_size, value_size)));
    }
    return joined;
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
    if (has(block + "ffn_gate_up" + kind + ".weight")) {
      const Activations both = linear(block + "ffn_gate_up" + kind, h, index);
      const size_t hidden = both[0].size() / 2;
      gate = part(both, 0, hidden);
      up = part(both, hidden, hidden);
    } else {
      if (!gpt2_) gate = linear(block + "ffn_gate" + kind, h, index);
      up = linear(block + "ffn_up" + kind, h, index);
    }
    const auto activation = cosmos_ ? exact_gelu : gpt2_ || gemma_ ? gelu : silu;
    for (size_t p = 0; p < up.size(); ++p) {
      for (size_t i = 0; i < up[p].size(); ++i)
        up[p][i] = gpt2_ ? activation(up[p][i]) : activation(gate[p][i]) * up[p][i];
    }
    return linear(block + "ffn_down" + kind, up, index);
  }

  // Each expert's weight, from the router's outputs: 0 for those that are not chosen.
  Vector route(const std::string& block, Vector p) {
    const uint32_t stated = keys_.count("expert_gating_func", 0);
    const bool glm = (layers_ == 47 || layers_ == 48) && tensors_.at("token_embd.weight").shape[1] == 154880;
    if (deepseek_ && (stated == 2 || (stated == 0 && glm))) {
      for (double& value : p) value = 1 / (1 + std::exp(-value));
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
    const bool normalised = !deepseek_ || keys_.flag("expert_weights_norm", false);
    const double sum = normalised ? std::max(std::accumulate(weights.begin(), weights.end(), 0.0), 0x1p-14) : 1;
    const double scale = number("expert_weights_scale", 0);
    for (double& weight : weights) weight *= (scale == 0 ? 1 : scale) / sum;
    return weights;
  }

  // Runs every expert on every token, which is simple and slow.
  Activations mixture(const std::string& block, const Activations& h) {
    Activations weights = linear(block + "ffn_gate_inp", h);
    for (Vector& row : weights) row = route(block, row);
    const bool shares = keys_.count("expert_shared_count", 0) != 0;
    Activations sums = shares ? feed_forward(block, "_shexp", h) : Activations(h.size(), Vector(width_));
    for (size_t expert = 0; expert < experts_; ++expert) {
      const Activations outputs = feed_forward(block, "_exps", h, expert);
      for (size_t p = 0; p < h.size(); ++p) add(sums[p], outputs[p], weights[p][expert]);
    }
    return sums;
  }

  std::string family_;
  gguf::Keys keys_;
  std::map<std::string, gguf::Tensor> tensors_;
  bool gemma_ = family_ == "gemma3";
  bool cosmos_ = family_ == "cosmos";
  bool gpt2_ = family_ == "gpt2" || cosmos_;
  bool deepseek_ = family_ == "deepseek2";
  uint32_t layers_ = keys_.count("block_count") - keys_.count("nextn_predict_layers", 0);
  uint32_t experts_ = keys_.count("expert_count", 0);
  uint32_t width_ = keys_.count("embedding_length");
  uint32_t heads_ = keys_.count("attention.head_count");
  uint32_t kv_heads_ = keys_.count("attention.head_count_kv", heads_);
  uint32_t head_size_ = keys_.count(cosmos_ ? "attention.value_length" : "attention.key_length", width_ / heads_);
  double log_multiplier_ = number("rope.scaling.yarn_log_multiplier", 0);
  double epsilon_ = real(keys_.real(gpt2_ ? "attention.layer_norm_epsilon" : "attention.layer_norm_rms_epsilon"));
};

Vector to_reals(Span<const int32_t> logits) {
  Vector reals(logits.size());
  for (size_t i = 0; i < reals.size(); ++i) reals[i] = logits[i] / double{1 << kLogitFractionBits};
  return reals;
}

}  // namespace

std::vector<double> reference_logits(const gguf::File& file, const std::vector<Token>& tokens) {
  return Graph(file).logits(tokens);
}

std::vector<double> real_logits(const std::vector<int32_t>& logits) { return to_reals(logits); }

Distance distance(Span<const double> exact, Span<const int32_t> logits, size_t vocabulary) {
  if (exact.empty() || exact.size() != logits.size()) throw Error("the logits to compare are missing or mismatched");
  Distance result;
  for (size_t at = 0; at < exact.size(); at += vocabulary) {
    Vector log_p(&exact[at], &exact[at] + vocabulary);
    Vector log_q = to_reals(logits.slice(at, vocabulary));
    for (size_t i = 0; i < vocabulary; ++i) {
      result.worst_logit = std::max(result.worst_logit, std::abs(log_p[i] - log_q[i]));
    }
    log_softmax(log_p);
    log_softmax(log_q);
    // Adding q - p, which sums to 0, makes every term positive, so a tiny divergence is not lost in cancellation.
    for (size_t i = 0; i < vocabulary; ++i) {
      const double gap = log_q[i] - log_p[i];
      result.mean_kl += std::exp(log_p[i]) * (std::expm1(gap) - gap);
    }
  }
  result.mean_kl *= static_cast<double>(vocabulary) / static_cast<double>(exact.size());
  return result;
}

}  // namespace nf
