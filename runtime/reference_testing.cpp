// runtime/reference_testing.cpp: a forward pass that follows the formulas, a whole sequence at a time.
#include "runtime/reference_testing.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <numbers>
#include <numeric>
#include <string>

#include "gguf/keys.h"
#include "host/error.h"

namespace nf {
namespace {

using Vector = std::vector<double>;
using Sequence = std::vector<Vector>;  // a vector for each position

double real(Dyadic value) { return std::ldexp(static_cast<double>(value.mantissa), value.exponent); }

// Floats keep their full value here, so their rounding to Q24 counts as the product's error.
Vector row_of(const gguf::Tensor& tensor, size_t row) {
  Vector values(static_cast<size_t>(tensor.shape[0]));
  const uint8_t* at = tensor.data.data() + row * type_info(tensor.type).bytes(values.size());
  if (tensor.type == TensorType::kF32) {
    for (size_t i = 0; i < values.size(); ++i) values[i] = std::bit_cast<float>(load_le<uint32_t>(at + 4 * i));
  } else if (tensor.type == TensorType::kBF16) {
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = std::bit_cast<float>(uint32_t{load_le<uint16_t>(at + 2 * i)} << 16);
    }
  } else {
    std::vector<int64_t> exact(values.size());
    decode_weights(tensor.type, at, exact);
    for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<double>(exact[i]) / kOne;
  }
  return values;
}

// Sixteen rows at a time, two to a register, which lets a real model take seconds instead of minutes.
Sequence multiply(const gguf::Tensor& matrix, const Sequence& inputs) {
  using Pair [[gnu::vector_size(16)]] = double;
  constexpr size_t kRows = 16;
  struct Column {
    Pair pairs[kRows / 2];
  };
  const auto rows = static_cast<size_t>(matrix.shape[1]);
  Sequence outputs(inputs.size(), Vector(rows));
  std::vector<Column> panel(static_cast<size_t>(matrix.shape[0]));
  for (size_t first = 0; first < rows; first += kRows) {
    const size_t count = std::min(kRows, rows - first);
    for (size_t r = 0; r < count; ++r) {
      const Vector row = row_of(matrix, first + r);
      for (size_t i = 0; i < row.size(); ++i) panel[i].pairs[r / 2][r % 2] = row[i];
    }
    for (size_t p = 0; p < inputs.size(); ++p) {
      Column sums{};
      for (size_t i = 0; i < panel.size(); ++i) {
#pragma GCC unroll 8
        for (size_t k = 0; k < kRows / 2; ++k) sums.pairs[k] += panel[i].pairs[k] * inputs[p][i];
      }
      const Column totals = sums;  // a copy to index, so that the sums can stay in registers
      for (size_t r = 0; r < count; ++r) outputs[p][first + r] = totals.pairs[r / 2][r % 2];
    }
  }
  return outputs;
}

void add(Vector& x, const Vector& addend) {
  for (size_t i = 0; i < x.size(); ++i) x[i] += addend.at(i);
}

// Turns the values into the logarithms of their softmax.
void log_softmax(Vector& x) {
  const double top = *std::max_element(x.begin(), x.end());
  double sum = 0;
  for (const double value : x) sum += std::exp(value - top);
  const double log_sum = std::log(sum);
  for (double& value : x) value = value - top - log_sum;
}

double silu(double x) { return x / (1 + std::exp(-x)); }
double gelu(double x) { return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))); }

class Graph {
 public:
  explicit Graph(const gguf::File& file)
      : family_(view(gguf::Keys(file, "general").text("architecture"))), keys_(file, family_) {
    for (const gguf::Tensor& tensor : file.tensors()) tensors_[std::string(view(tensor.name))] = tensor;
  }

  Vector logits(const std::vector<Token>& tokens) {
    Sequence x = embed(tokens);
    for (uint32_t layer = 0; layer < layers_; ++layer) {
      const std::string block = "blk." + std::to_string(layer) + ".";
      Sequence branch = attention(block, layer, norm(block + "attn_norm", x));
      if (gemma_) branch = norm(block + "post_attention_norm", branch);
      for (size_t p = 0; p < x.size(); ++p) add(x[p], branch[p]);
      branch = feed_forward(block, norm(block + "ffn_norm", x));
      if (gemma_) branch = norm(block + "post_ffw_norm", branch);
      for (size_t p = 0; p < x.size(); ++p) add(x[p], branch[p]);
    }
    Sequence rows =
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

  Sequence embed(const std::vector<Token>& tokens) const {
    Sequence x;
    for (const Token token : tokens) {
      Vector row = row_of(tensors_.at("token_embd.weight"), static_cast<size_t>(token));
      for (double& value : row) value *= gemma_ ? std::sqrt(width_) : 1;
      if (gpt2_) add(row, row_of(tensors_.at("position_embd.weight"), x.size()));
      x.push_back(row);
    }
    return x;
  }

  Sequence biased(const std::string& name, Sequence x) const {
    if (!has(name + ".bias")) return x;
    const Vector bias = vector(name + ".bias");
    for (Vector& row : x) add(row, bias);
    return x;
  }

  Sequence linear(const std::string& name, const Sequence& x) const {
    return biased(name, multiply(tensors_.at(name + ".weight"), x));
  }

  // Of each stretch as long as the weights: the whole vector, or each head.
  Sequence norm(const std::string& name, Sequence x) const {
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

  void rotate(Sequence& x, bool local) {
    const double size = keys_.count("rope.dimension_count", head_size_);
    const double base = number(local ? "rope.freq_base_swa" : "rope.freq_base", 10000);
    const Text type = local ? "none" : keys_.text("rope.scaling.type", "linear");
    const double stated = number("rope.scaling.factor", number("rope.scale_linear", 1));
    const double factor = type == "none" || stated == 0 ? 1 : stated;
    const double original = keys_.count("rope.scaling.original_context_length", keys_.count("context_length"));
    const auto pair_that_turns = [&](double times) {
      return size * std::log(original / (2 * std::numbers::pi * times)) / (2 * std::log(base));
    };
    const double low = std::max(0.0, std::floor(pair_that_turns(number("rope.scaling.yarn_beta_fast", 32))));
    const double high = std::min(size - 1, std::ceil(pair_that_turns(number("rope.scaling.yarn_beta_slow", 1))));
    const bool yarn = type == "yarn";
    const double amplitude =
        number("rope.scaling.attn_factor", 1) * (yarn && factor > 1 ? 1 + 0.1 * std::log(factor) : 1);
    const auto pairs = static_cast<uint32_t>(size / 2);
    const Vector divisors = has("rope_freqs.weight") ? vector("rope_freqs.weight") : Vector(pairs, 1);
    for (uint32_t j = 0; j < pairs; ++j) {
      const double kept = yarn ? 1 - std::clamp((j - low) / std::max(0.001, high - low), 0.0, 1.0) : 0;
      const double speed = std::pow(base, -2.0 * j / size) / divisors[j] * (kept + (1 - kept) / factor);
      const size_t first = family_ == "llama" ? 2 * j : j;
      const size_t second = family_ == "llama" ? 2 * j + 1 : j + pairs;
      for (size_t p = 0; p < x.size(); ++p) {
        const double cosine = amplitude * std::cos(static_cast<double>(p) * speed);
        const double sine = amplitude * std::sin(static_cast<double>(p) * speed);
        for (size_t head = 0; head < x[p].size(); head += head_size_) {
          const double u = x[p][head + first];
          const double v = x[p][head + second];
          x[p][head + first] = u * cosine - v * sine;
          x[p][head + second] = u * sine + v * cosine;
        }
      }
    }
  }

  struct Projections {
    Sequence q, k, v;
  };
  Projections project(const std::string& block, const Sequence& h) const {
    if (!has(block + "attn_qkv.weight")) {
      return {linear(block + "attn_q", h), linear(block + "attn_k", h), linear(block + "attn_v", h)};
    }
    Projections split;
    for (const Vector& row : linear(block + "attn_qkv", h)) {
      const double* keys = row.data() + size_t{heads_} * head_size_;
      const double* values = keys + size_t{kv_heads_} * head_size_;
      split.q.emplace_back(row.data(), keys);
      split.k.emplace_back(keys, values);
      split.v.emplace_back(values, row.data() + row.size());
    }
    return split;
  }

  Sequence attention(const std::string& block, uint32_t layer, const Sequence& h) {
    const size_t window = gemma_ ? keys_.count("attention.sliding_window", 0) : 0;
    const uint32_t period = keys_.count("attention.sliding_window_pattern", 6);
    const bool local = window != 0 && layer % period != period - 1;
    auto [q, k, v] = project(block, h);
    if (gemma_ || family_ == "qwen3") {
      q = norm(block + "attn_q_norm", q);
      k = norm(block + "attn_k_norm", k);
    }
    if (!gpt2_) {
      rotate(q, local);
      rotate(k, local);
    }
    const double scale = 1 / std::sqrt(gemma_ && layers_ == 62 ? width_ / heads_ : head_size_);
    const size_t value_size = v[0].size() / kv_heads_;
    Sequence joined(h.size(), Vector(heads_ * value_size));
    for (size_t p = 0; p < h.size(); ++p) {
      const size_t first = local && p >= window ? p - window + 1 : 0;
      for (size_t head = 0; head < heads_; ++head) {
        const size_t shared = head / (heads_ / kv_heads_);
        const double* query = &q[p][head * head_size_];
        Vector scores;
        for (size_t seen = first; seen <= p; ++seen) {
          scores.push_back(scale * std::inner_product(query, query + head_size_, &k[seen][shared * head_size_], 0.0));
        }
        log_softmax(scores);
        double* out = &joined[p][head * value_size];
        for (size_t seen = first; seen <= p; ++seen) {
          const double weight = std::exp(scores[seen - first]);
          const double* value = &v[seen][shared * value_size];
          for (size_t i = 0; i < value_size; ++i) out[i] += weight * value[i];
        }
      }
    }
    return linear(block + "attn_output", joined);
  }

  Sequence feed_forward(const std::string& block, const Sequence& h) const {
    Sequence up = linear(block + "ffn_up", h);
    const Sequence gate = gpt2_ ? Sequence{} : linear(block + "ffn_gate", h);
    for (size_t p = 0; p < up.size(); ++p) {
      for (size_t i = 0; i < up[p].size(); ++i) {
        up[p][i] = gpt2_ ? gelu(up[p][i]) : (gemma_ ? gelu : silu)(gate[p][i]) * up[p][i];
      }
    }
    return linear(block + "ffn_down", up);
  }

  std::string family_;
  gguf::Keys keys_;
  std::map<std::string, gguf::Tensor> tensors_;
  bool gemma_ = family_ == "gemma3";
  bool gpt2_ = family_ == "gpt2";
  uint32_t layers_ = keys_.count("block_count");
  uint32_t width_ = keys_.count("embedding_length");
  uint32_t heads_ = keys_.count("attention.head_count");
  uint32_t kv_heads_ = keys_.count("attention.head_count_kv", heads_);
  uint32_t head_size_ = keys_.count("attention.key_length", width_ / heads_);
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
