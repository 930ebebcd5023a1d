// runtime/seeded_model.cpp: the keys, vocabulary and tensors of a seeded model.
//
// Each branch starts with a norm and multiplies it by known amounts, so any depth and width stay in range. With
// outliers, the first layer's feed-forward branch plants them in the residual stream. The later branches and norms then
// raise the other channels, as in trained models, so that every layer still matters to the logits.
#include "runtime/seeded_model.h"

#include "fixedpoint/elementary.h"
#include "runtime/architecture.h"
#include "runtime/seeded_weights.h"

namespace nf {
namespace {

using gguf::ValueType;
using gguf::Writer;

constexpr int kOutlierBits = 10;                 // outliers are 2^10 times the rest
constexpr int kMassiveStreamBits = 7;            // and the rest of a massive stream starts near 2^7
constexpr uint64_t kSeedStride = (1 << 20) + 1;  // odd, so that no bit of a seed is lost
constexpr uint32_t kLargestSize = 1 << 24;
constexpr Text kSpecialTokens[] = {"<unk>", "<s>", "</s>"};
constexpr uint32_t kFirstByteToken = 3;
constexpr uint32_t kFirstWordToken = kFirstByteToken + 256;

const Architecture* architecture_of(const Recipe& recipe) {
  for (const Architecture& architecture : kArchitectures) {
    if (recipe.architecture == architecture.name) return &architecture;
  }
  return nullptr;
}

Status check(const Recipe& recipe) {
  if (architecture_of(recipe) == nullptr) {
    return {Code::kBadArgument, "there is no architecture called {name}", recipe.architecture};
  }
  const uint64_t sizes[] = {recipe.layers,
                            recipe.width,
                            recipe.hidden,
                            recipe.vocabulary,
                            recipe.context_length,
                            recipe.rope_factor,
                            recipe.types.size(),
                            uint64_t{recipe.head_size} * recipe.heads,
                            uint64_t{recipe.head_size} * recipe.kv_heads};
  for (const uint64_t size : sizes) {
    if (size != 0 && size <= kLargestSize) continue;
    return {.code = Code::kBadArgument, .what = "a recipe's sizes are from 1 to {a}", .a = kLargestSize};
  }
  for (const TensorType type : recipe.types) {
    if (!type_info(type).runs()) return {Code::kBadArgument, "cannot seed the type {name}", type_info(type).name};
  }
  return {};
}

// Words count in base 27, with the digits "▁" and "a" to "z", so that every word is a shorter one and one more digit.
Text token_text(uint32_t id, Span<char> out) {
  if (id < kFirstByteToken) return kSpecialTokens[id];
  size_t size = 0;
  const auto put = [&](Text text) {
    for (const char c : text) out[size++] = c;
  };
  if (id < kFirstWordToken) {
    constexpr Text kDigits = "0123456789ABCDEF";
    put("<0x");
    put(kDigits.slice((id - kFirstByteToken) / 16, 1));
    put(kDigits.slice((id - kFirstByteToken) % 16, 1));
    put(">");
  } else {
    constexpr Text kLetters = "abcdefghijklmnopqrstuvwxyz";
    for (uint32_t rest = id - kFirstWordToken + 1; rest != 0; rest = (rest - 1) / 27) {
      const uint32_t digit = (rest - 1) % 27;
      put(digit == 0 ? Text{"\xE2\x96\x81"} : kLetters.slice(digit - 1, 1));
    }
  }
  return {out.data(), size};
}

void put_vocabulary(Writer& writer, const Recipe& recipe) {
  if (recipe.tokenizer != nullptr) {
    for (const gguf::Entry& entry : recipe.tokenizer->entries()) {
      if (entry.key.starts_with("tokenizer.")) writer.put_entry(entry);
    }
    return;
  }
  constexpr uint32_t kNormal = 1, kUnknown = 2, kControl = 3, kByte = 6;
  writer.put_text("tokenizer.ggml.model", "llama");
  writer.begin_array("tokenizer.ggml.tokens", ValueType::kString, recipe.vocabulary);
  char text[18];
  for (uint32_t id = 0; id < recipe.vocabulary; ++id) writer.put_element(token_text(id, text));
  writer.begin_array("tokenizer.ggml.scores", ValueType::kF32, recipe.vocabulary);
  for (uint32_t id = 0; id < recipe.vocabulary; ++id) writer.put_element(kFloat32.encode({-int64_t{id}, 0}));
  writer.begin_array("tokenizer.ggml.token_type", ValueType::kI32, recipe.vocabulary);
  for (uint32_t id = 0; id < recipe.vocabulary; ++id) {
    writer.put_element(id == 0 ? kUnknown : id < kFirstByteToken ? kControl : id < kFirstWordToken ? kByte : kNormal);
  }
}

// Lists a recipe's tensors, or writes their values.
class Tensors {
 public:
  enum class Pass : uint8_t { kList, kValues };

  Tensors(Writer& writer, const Recipe& recipe, Pass pass)
      : writer_(writer), recipe_(recipe), architecture_(*architecture_of(recipe)), pass_(pass) {}

  void put_all() {
    const Draw embedding = bell(recipe_.width, 1);
    put("token_embd", ".weight", next_type(recipe_.width), recipe_.width, recipe_.vocabulary, embedding);
    if (architecture_.positions == Positions::kLearned) {
      put("position_embd", ".weight", TensorType::kF32, recipe_.width, recipe_.context_length, embedding);
    }
    if (recipe_.rope_freqs) put_vector("rope_freqs", ".weight", recipe_.head_size / 2, {Spread::kRising});
    for (layer_ = 0; layer_ < recipe_.layers; ++layer_) {
      put_attention();
      put_feed_forward();
    }
    layer_ = -1;
    put_stream_norm("output_norm");
    if (!recipe_.tied_head) {
      put("output", ".weight", next_type(recipe_.width), recipe_.width, recipe_.vocabulary, embedding);
    }
  }

 private:
  static constexpr Dyadic kUnitSize{1, 0};
  static constexpr Draw kPlainGains{Spread::kGains};
  static constexpr Draw kSmallBias{Spread::kGains, {1, -2}};

  static Dyadic shifted(Dyadic value, int bits) { return {value.mantissa, value.exponent + bits}; }
  // For four pairs of outliers.
  static uint32_t period_of(uint32_t channels) { return max(channels / 8, 2U) * 2; }
  // About log2 of the RMS of a vector with such outliers, relative to its other channels.
  static int rms_bits(uint32_t channels) { return kOutlierBits + rsqrt({period_of(channels), -1}).integer_bits(); }

  bool has_outliers() const { return recipe_.outliers != Outliers::kNone; }
  bool all_biased() const { return recipe_.biases || architecture_.centred_norms; }

  // log2 of what a branch adds to the stream's ordinary channels. The later branches together add a fraction of its
  // RMS.
  int branch_bits(bool plants) const {
    if (!planted_) return 0;
    const int first = recipe_.outliers == Outliers::kMassive ? kMassiveStreamBits : 0;
    return plants ? first : first + rms_bits(recipe_.width) - 4 - bit_width(recipe_.layers) / 2;
  }

  // For a matrix that multiplies its input's magnitude by 2^bits.
  Draw bell(uint32_t columns, int bits) const {
    return {.size = shifted(rsqrt({columns, 0}), bits), .subnormals = has_outliers()};
  }
  static Draw with_outliers(Draw draw, uint32_t channels) {
    draw.outlier_period = period_of(channels);
    draw.outlier_size = shifted(draw.size, kOutlierBits);
    return draw;
  }

  void put_attention() {
    const uint32_t width = recipe_.width;
    const uint32_t queries = recipe_.heads * recipe_.head_size;
    const uint32_t keys = architecture_.centred_norms ? queries : recipe_.kv_heads * recipe_.head_size;
    const bool biased = all_biased() || recipe_.architecture == "qwen2";
    put_stream_norm("attn_norm");
    if (recipe_.fused_qkv || architecture_.centred_norms) {
      put_matrix("attn_qkv", width, queries + 2 * keys, bell(width, 0), biased);
    } else {
      // As in Qwen2, the large key biases are in the pairs that turn slowest.
      const Draw key_bias{Spread::kGains, kSmallBias.size, has_outliers() ? recipe_.head_size : 0, {1, 8}};
      put_matrix("attn_q", width, queries, bell(width, 0), biased);
      put_matrix("attn_k", width, keys, bell(width, 0), biased, key_bias);
      put_matrix("attn_v", width, keys, bell(width, 0), biased);
    }
    if (architecture_.head_norms) {
      put_vector("attn_q_norm", ".weight", recipe_.head_size, kPlainGains);
      put_vector("attn_k_norm", ".weight", recipe_.head_size, kPlainGains);
    }
    put_branch_end("attn_output", "post_attention_norm", queries, 0, false);
  }

  void put_feed_forward() {
    const bool spiky = has_outliers() && layer_ % 4 == 1;
    const Draw plain = bell(recipe_.width, 0);
    put_stream_norm("ffn_norm");
    if (architecture_.gated) put_matrix("ffn_gate", recipe_.width, recipe_.hidden, plain, all_biased());
    const Draw up = spiky ? with_outliers(plain, recipe_.hidden) : plain;
    put_matrix("ffn_up", recipe_.width, recipe_.hidden, up, all_biased());
    const int input_bits = spiky ? rms_bits(recipe_.hidden) : 0;
    planted_ = has_outliers();
    put_branch_end("ffn_down", "post_ffw_norm", recipe_.hidden, input_bits, planted_ && layer_ == 0);
  }

  // A branch's last matrix, for inputs of about 2^input_bits, and its norm if it has one. The later of the two brings
  // the branch to the stream's magnitude.
  void put_branch_end(Text matrix, Text norm, uint32_t columns, int input_bits, bool plants) {
    const bool normed = architecture_.output_norms;
    const Draw rows = bell(columns, normed ? 0 : branch_bits(plants) - input_bits);
    const Draw gains{Spread::kGains, shifted(kUnitSize, branch_bits(plants))};
    put_matrix(matrix, columns, recipe_.width, plants && !normed ? with_outliers(rows, recipe_.width) : rows,
               all_biased());
    if (normed) put_vector(norm, ".weight", recipe_.width, plants ? with_outliers(gains, recipe_.width) : gains);
  }

  void put_stream_norm(Text stem) {
    const Draw gains = planted_ ? Draw{Spread::kGains, {4, 0}, period_of(recipe_.width), kUnitSize} : kPlainGains;
    put_vector(stem, ".weight", recipe_.width, gains);
    if (architecture_.centred_norms) put_vector(stem, ".bias", recipe_.width, kSmallBias);
  }

  void put_matrix(Text stem, uint32_t columns, uint32_t rows, const Draw& draw, bool biased,
                  const Draw& bias = kSmallBias) {
    put(stem, ".weight", next_type(columns), columns, rows, draw);
    if (biased) put_vector(stem, ".bias", rows, bias);
  }

  void put_vector(Text stem, Text suffix, uint32_t size, const Draw& draw) {
    put(stem, suffix, TensorType::kF32, 0, size, draw);
  }

  // A vector has no `columns`.
  void put(Text stem, Text suffix, TensorType type, uint32_t columns, uint32_t channels, const Draw& draw) {
    if (pass_ == Pass::kValues) {
      put_seeded_weights(writer_, recipe_.seed * kSeedStride + tensors_++, draw, type, channels, max(columns, 1U));
      return;
    }
    char joined[32];
    copy(stem.data(), stem.size(), joined);
    copy(suffix.data(), suffix.size(), joined + stem.size());
    const Text name{joined, stem.size() + suffix.size()};
    const uint64_t shape[] = {columns, channels};
    writer_.put_tensor(layer_ < 0 ? gguf::Name{name} : gguf::Name{static_cast<uint32_t>(layer_), name}, type,
                       Span<const uint64_t>{shape}.from(columns == 0 ? 1 : 0));
  }

  TensorType next_type(uint32_t columns) {
    const TensorType type = recipe_.types[matrices_++ % recipe_.types.size()];
    if (columns % type_info(type).block_values == 0) return type;
    return columns % type_info(TensorType::kQ8_0).block_values == 0 ? TensorType::kQ8_0 : TensorType::kF16;
  }

  Writer& writer_;
  const Recipe& recipe_;
  const Architecture& architecture_;
  Pass pass_;
  int64_t layer_ = -1;
  bool planted_ = false;  // the stream has its outliers by now
  uint32_t tensors_ = 0;
  uint32_t matrices_ = 0;
};

void put_header(Writer& writer, const Recipe& recipe) {
  put_seeded_keys(writer, recipe);
  put_vocabulary(writer, recipe);
  Tensors(writer, recipe, Tensors::Pass::kList).put_all();
}

template <class Destination>
Status write_to(const Recipe& recipe, Destination destination) {
  NF_TRY(check(recipe));
  Writer measured;
  put_header(measured, recipe);
  Writer writer(measured, destination);
  put_header(writer, recipe);
  Tensors(writer, recipe, Tensors::Pass::kValues).put_all();
  return writer.finish();
}

}  // namespace

void put_seeded_keys(Writer& writer, const Recipe& recipe) {
  const Architecture& architecture = *architecture_of(recipe);
  const bool rotates = architecture.positions != Positions::kLearned;
  const bool scaled = !recipe.rope_scaling.empty();
  const bool own_head_size = recipe.heads * recipe.head_size != recipe.width;
  const Text prefix = recipe.architecture;
  writer.put_text("general.architecture", prefix);
  writer.put_text("general.name", "seeded");
  // A key whose value is 0 is left out.
  const struct {
    const char* key;
    uint32_t value;
    bool is_real = false;
  } numbers[] = {
      {"context_length", recipe.context_length},
      {"embedding_length", recipe.width},
      {"block_count", recipe.layers},
      {"feed_forward_length", recipe.hidden},
      {"attention.head_count", recipe.heads},
      {"attention.head_count_kv", architecture.centred_norms ? 0 : recipe.kv_heads},
      {"attention.key_length", own_head_size ? recipe.head_size : 0},
      {"attention.value_length", own_head_size ? recipe.head_size : 0},
      {"attention.sliding_window", recipe.window},
      {"attention.sliding_window_pattern", recipe.window_period},
      {"final_logit_softcapping", recipe.logit_cap, true},
      {"rope.freq_base", rotates ? recipe.rope_base : 0, true},
      {"rope.scaling.factor", scaled ? recipe.rope_factor : 0, true},
      {"rope.scaling.original_context_length", scaled ? recipe.context_length / recipe.rope_factor : 0},
  };
  for (const auto& [key, value, is_real] : numbers) {
    if (value != 0 && is_real) writer.put_real({prefix, key}, {value, 0});
    if (value != 0 && !is_real) writer.put_count({prefix, key}, value);
  }
  if (scaled) writer.put_text({prefix, "rope.scaling.type"}, recipe.rope_scaling);
  const Text epsilon = architecture.centred_norms ? "attention.layer_norm_epsilon" : "attention.layer_norm_rms_epsilon";
  writer.put_real({prefix, epsilon}, {1, -20});
}

uint64_t seeded_size(const Recipe& recipe) {
  if (!check(recipe).ok()) return 0;
  Writer measured;
  put_header(measured, recipe);
  return measured.size();
}

Status write_seeded(const Recipe& recipe, Span<uint8_t> buffer) { return write_to(recipe, buffer); }
Status write_seeded(const Recipe& recipe, gguf::Sink sink) { return write_to(recipe, sink); }

}  // namespace nf
