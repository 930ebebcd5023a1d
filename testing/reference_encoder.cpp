// testing/reference_encoder.cpp: BERT, Nomic's BERT and EmbeddingGemma by their formulas, one text at a time.
#include "testing/reference_encoder.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "testing/reference.h"
#include "testing/reference_file.h"

namespace nf {
namespace {

using namespace reference;

class EncoderGraph : ModelFile {
 public:
  explicit EncoderGraph(const gguf::File& file) : ModelFile(file), file_(file) {}

  Vector embedding(const TokenText& text, Pooling pooling) {
    const bool encoder = layer_norms_ || gemma_;
    const Activations x =
        encoder ? encode(text) : reference_head_inputs(file_, {text.tokens.begin(), text.tokens.end()});
    const bool first = pooling == Pooling::kFirst || (pooling == Pooling::kRank && encoder);
    Activations pooled{first ? x.front() : x.back()};
    if (pooling == Pooling::kMean) {
      pooled[0].assign(x[0].size(), 0);
      for (const Vector& row : x) add(pooled[0], row, 1 / static_cast<double>(x.size()));
    }
    if (pooling != Pooling::kRank)
      return (has("dense_2.weight") ? linear("dense_3", linear("dense_2", pooled)) : pooled)[0];
    if (has("cls.weight")) pooled = mapped(linear("cls", pooled), [](double value) { return std::tanh(value); });
    const Vector labels = linear("cls.output", pooled)[0];
    return {labels.size() == 1 ? labels[0] : encoder ? labels[1] - labels[0] : labels[0] - labels[1]};
  }

 private:
  Activations encode(const TokenText& text) {
    Activations x = embed(text);
    x = gemma_ ? scaled(x, std::sqrt(static_cast<double>(x[0].size()))) : norm("token_embd_norm", x);
    for (uint32_t layer = 0; layer < keys_.count("block_count"); ++layer) {
      const std::string block = "blk." + std::to_string(layer) + ".";
      if (gemma_) {
        x = plus(x, norm(block + "post_attention_norm", attention(block, layer, norm(block + "attn_norm", x))));
        x = plus(x, norm(block + "post_ffw_norm", feed_forward(block, norm(block + "ffn_norm", x))));
      } else {
        x = norm(block + "attn_output_norm", plus(x, attention(block, layer, x)));
        x = norm(block + "layer_output_norm", plus(x, feed_forward(block, x)));
      }
    }
    return gemma_ ? norm("output_norm", x) : x;
  }

  Activations embed(const TokenText& text) const {
    Activations x;
    for (const Token token : text.tokens) {
      Vector row = row_of(tensors_.at("token_embd.weight"), static_cast<size_t>(token));
      if (has("position_embd.weight")) add(row, row_of(tensors_.at("position_embd.weight"), x.size()));
      if (has("token_types.weight")) {
        const gguf::Tensor& types = tensors_.at("token_types.weight");
        add(row, row_of(types, types.shape[1] > 1 && text.second != 0 && x.size() >= text.second ? 1 : 0));
      }
      x.push_back(row);
    }
    return x;
  }

  // One head.
  static Activations rotated(Activations x, double base) {
    const size_t pairs = x[0].size() / 2;
    for (size_t p = 0; p < x.size(); ++p) {
      for (size_t j = 0; j < pairs; ++j) {
        const double angle =
            static_cast<double>(p) * std::pow(base, -static_cast<double>(j) / static_cast<double>(pairs));
        const double u = x[p][j];
        const double v = x[p][j + pairs];
        x[p][j] = u * std::cos(angle) - v * std::sin(angle);
        x[p][j + pairs] = u * std::sin(angle) + v * std::cos(angle);
      }
    }
    return x;
  }

  // One head, in which a position sees `reach` others to each side.
  static Activations attend(const Activations& q, const Activations& k, const Activations& v, size_t reach) {
    Activations sums(q.size(), Vector(v[0].size()));
    for (size_t p = 0; p < q.size(); ++p) {
      const size_t first = p - std::min(p, reach);
      Vector scores;
      for (size_t seen = first; seen < std::min(p + reach + 1, q.size()); ++seen) {
        scores.push_back(std::inner_product(q[p].begin(), q[p].end(), k[seen].begin(), 0.0) /
                         std::sqrt(static_cast<double>(q[p].size())));
      }
      const Vector weights = softmax(scores);
      for (size_t i = 0; i < weights.size(); ++i) add(sums[p], v[first + i], weights[i]);
    }
    return sums;
  }

  Activations attention(const std::string& block, uint32_t layer, const Activations& h) {
    const uint32_t heads = keys_.count("attention.head_count");
    const size_t kv_heads = keys_.count("attention.head_count_kv", heads);
    const size_t size = keys_.count("attention.key_length", keys_.count("embedding_length") / heads);
    const uint32_t window = keys_.count("attention.sliding_window", 0);
    const bool local = gemma_ && window != 0 && (layer + 1) % keys_.count("attention.sliding_window_pattern", 6) != 0;
    Activations all;
    for (const char* name : {"attn_qkv", "attn_q", "attn_k", "attn_v"}) {
      if (has(block + name + ".weight")) append(all, linear(block + name, h));
    }
    const auto finished = [&](const char* name, size_t head) {
      Activations x = part(all, head * size, size);
      if (family_ == "bert") return x;
      return rotated(gemma_ ? norm(block + name, x) : x,
                     number(local ? "rope.freq_base_swa" : "rope.freq_base", 10000));
    };
    Activations joined;
    for (size_t head = 0; head < heads; ++head) {
      const size_t key = heads + head / (heads / kv_heads);
      append(joined, attend(finished("attn_q_norm", head), finished("attn_k_norm", key),
                            part(all, (key + kv_heads) * size, size), local ? window / 2 : h.size()));
    }
    return linear(block + "attn_output", joined);
  }

  Activations feed_forward(const std::string& block, const Activations& h) const {
    const Activations up = linear(block + "ffn_up", h);
    if (family_ == "bert") return linear(block + "ffn_down", mapped(up, exact_gelu));
    return linear(block + "ffn_down", times(mapped(linear(block + "ffn_gate", h), gemma_ ? gelu : silu), up));
  }

  const gguf::File& file_;
  bool gemma_ = family_ == "gemma-embedding";
};

}  // namespace

std::vector<double> reference_embedding(const gguf::File& file, const TokenText& text, Pooling pooling) {
  return EncoderGraph(file).embedding(text, pooling);
}

}  // namespace nf
