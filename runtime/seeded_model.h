// runtime/seeded_model.h: synthetic GGUF models of any architecture, shape and tensor type, made from a seed.
//
// They stand in for real weights in tests and benchmarks. A recipe gives the same bytes on every machine.
#pragma once

#include "gguf/writer.h"

namespace nf {

// What a recipe borrows from trained models, to reach the paths that tame random weights never take.
enum class Outliers : uint8_t {
  kNone,
  // A few channels of the residual stream, and of some feed-forward branches, are a thousand times the rest. Key biases
  // reach the hundreds, and some scales and weights are subnormal or zero.
  kUsual,
  kMassive,  // the same, with a residual stream above 1e5
};

inline constexpr TensorType kSeededDefaultTypes[] = {TensorType::kQ8_0};

struct Recipe {
  Text architecture = "llama";
  uint64_t seed = 0;

  uint32_t layers = 2;
  uint32_t width = 64;
  uint32_t hidden = 96;
  uint32_t heads = 4;
  uint32_t kv_heads = 2;  // gpt2 has as many as `heads`
  uint32_t head_size = 16;
  uint32_t context_length = 1024;
  // SentencePiece: <unk>, <s>, </s>, the 256 bytes, and then ever longer runs of spaces and lower-case letters.
  uint32_t vocabulary = 320;
  // A file whose tokenizer, of `vocabulary` tokens, is copied instead.
  const gguf::File* tokenizer = nullptr;

  // The matrices take these in turn. A row that fits no whole blocks of its type falls back to Q8_0, and then to F16.
  Span<const TensorType> types = kSeededDefaultTypes;
  Outliers outliers = Outliers::kUsual;

  bool tied_head = true;
  bool biases = false;  // on every matrix of the layers; qwen2 and gpt2 have their own in any case
  bool fused_qkv = false;

  uint32_t rope_base = 10000;
  bool rope_freqs = false;
  Text rope_scaling{};  // "linear" or "yarn", from a context `rope_factor` times shorter
  uint32_t rope_factor = 4;
  uint32_t window = 0;  // these three are for gemma3; 0 leaves the key out
  uint32_t window_period = 0;
  uint32_t logit_cap = 0;
};

// The shape of Qwen2.5-0.5B, on which speeds are measured.
inline constexpr Recipe kBenchmarkRecipe{.architecture = "qwen2",
                                         .layers = 24,
                                         .width = 896,
                                         .hidden = 4864,
                                         .heads = 14,
                                         .kv_heads = 2,
                                         .head_size = 64,
                                         .context_length = 32768,
                                         .vocabulary = 151936,
                                         .rope_base = 1000000};

// The size of the file in bytes, or 0 for a recipe that write_seeded refuses.
uint64_t seeded_size(const Recipe& recipe);
Status write_seeded(const Recipe& recipe, Span<uint8_t> buffer);
Status write_seeded(const Recipe& recipe, gguf::Sink sink);
// Only the architecture's keys, which are enough to tell whether the model would run. The architecture must exist.
void put_seeded_keys(gguf::Writer& writer, const Recipe& recipe);

}  // namespace nf
