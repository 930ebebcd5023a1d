// simd/kernels.h: the loops that a forward pass spends its time in, as one table per instruction set.
//
// Every set gives the bits of the portable one. Vectors are Q24 activations unless a comment says otherwise.
#pragma once

#include "fixedpoint/curves.h"
#include "simd/attention/kv_head.h"
#include "simd/attention/text_head.h"
#include "simd/cpu.h"
#include "simd/delta_step.h"
#include "simd/product/operands.h"

namespace nf {

// A matrix times some vectors: out[result * stride + row] = matrix row · vector / 2^shift. That is the exact sum,
// rounded once and saturated at ±kSaturated.
struct Product {
  Matrix matrix;  // with packed inputs, at least `row_tile / 2` rows
  const Operands* inputs;
  uint32_t tokens;  // how many results
  int shift;
  int64_t* out;  // [results][stride]
  size_t stride;
  void* panel;  // scratch: Kernels::panel_bytes
  // For MoE experts and other stacked matrices: the index of each result that this matrix makes, or null for 0, 1, 2...
  // Result r reads input vector r / sharing.
  const uint32_t* results = nullptr;
  uint32_t sharing = 1;
  bool winograd = false;  // whether to pair products; see simd/product/folded.h

  NF_INLINE uint32_t result(uint32_t token) const { return results != nullptr ? results[token] : token; }
  NF_INLINE uint32_t input(uint32_t token) const { return sharing != 1 ? result(token) / sharing : result(token); }
};

struct Kernels {
  const char* name;
  CpuFeatures needs;

  // What the set can do, and at what cost. The runtime plans by these, and none of them can move a bit.
  uint32_t row_tile;          // rows of a matrix that a product takes at a time
  uint32_t max_queries;       // how many are worth grouping in one Attention; at most Attention::kMaxQueries
  bool packs_inputs;          // whether form_for may choose a packed form, and not only the two Q24 ones
  CpuFeatures winograd_cpus;  // a CPU with any of these is faster with Product::winograd
  bool approximate_head;  // whether one token's logits come sooner from 15-bit inputs and a rescoring of the best few
  // What each token after the first adds to a pass, in hundredths of a pass with one token.
  struct {
    uint8_t lossless;
    uint8_t eight_bit;
  } extra_token_percent;

  // Whether tokens that share a pass take less time than they would one by one, so that batches and drafts can pay.
  bool faster_in_batch() const { return kHasVectorKernels && extra_token_percent.lossless < 100; }

  // Products. `form_for` is the fastest form of inputs for a matrix. `prepare` writes one Q24 vector of a batch in any
  // form but kQ24, which needs no copy; its scratch is `prepare_scratch(width)` values.
  Form (*form_for)(const Matrix& matrix, Precision precision);
  void (*prepare)(const Operands& inputs, uint32_t token, const int64_t* x, int32_t* scratch);
  void (*multiply)(const Product& product);
  uint64_t (*panel_bytes)(uint32_t columns, uint64_t tokens);  // the scratch of such a product

  // Attention, indexed by CacheCodes. `store` puts the Q24 key and value of one position in the KV cache.
  void (*store[2])(const KvHead& head, uint32_t position, const int64_t* key, const int64_t* value);
  void (*attend[2])(const Attention& attention);

  // The gated delta rule: see DeltaRule::step. Null in a set with no vectors, so that firmware links it only if needed.
  uint32_t (*delta_step)(const DeltaStep& step);

  // Element-wise loops. `magnitudes` is the bitwise OR of each |x|, which has the bit width of the largest.
  uint64_t (*magnitudes)(const int64_t* x, size_t n);
  void (*add)(int64_t* x, const int64_t* addend, size_t n);
  // x = x * factor / 2^shift, rounded once and saturated at ±kSaturated.
  void (*multiply_each)(int64_t* x, const int64_t* factor, int shift, size_t n);
  // x *= factor, whose mantissa is from 0 to 2^31 - 1, rounded once. The results must be below 2^56.
  void (*scale)(int64_t* x, Dyadic factor, size_t n);
  // RMSNorm, or LayerNorm if `centre`: out = weight * x / sqrt(mean(x^2) + epsilon). `out` may be x.
  void (*normalise)(const int64_t* x, const int64_t* weight, Dyadic epsilon, bool centre, int64_t* out, size_t n);
  // RoPE: x = x * cosine + partner * sine, with cosines and sines in Q30.
  void (*rotate)(int64_t* x, const int64_t* partner, const int64_t* cosine, const int64_t* sine, size_t n);
  // SiLU or GELU, by its table: see tail_of in fixedpoint/curves.h.
  void (*activate)(Curve tail, int64_t* x, size_t n);
  // F32 weights, which have passed weight_bound, to Q24.
  void (*decode_floats)(const uint8_t* floats, int64_t* out, size_t n);
  // Copies values that fit 32 bits.
  void (*narrow)(const int64_t* x, int32_t* out, size_t n);

  // For samplers and statistics, on Q20 logits.
  int32_t (*largest)(const int32_t* logits, size_t n);
  // The first index whose logit is at least `threshold`, or n.
  size_t (*find)(const int32_t* logits, int32_t threshold, size_t n);

  // These three are null in a set with no vectors, as `delta_step` is.
  // An encoder's fast attention, and its GELU, which is within 5e-4 of the exact one.
  void (*attend_text)(const TextHead& head);
  void (*coarse_gelu)(int64_t* x, size_t n);
  // Adds the bias, unless it is null, to `count` vectors that are `stride` apart. Returns the magnitudes of them all.
  uint64_t (*add_bias)(int64_t* x, size_t stride, uint32_t count, const int64_t* bias, size_t n);

  // For benchmarks; null in the portable set. The last two return how many multiply-adds they did.
  struct Probes {
    void (*read)(const uint8_t* bytes, size_t size);
    uint64_t (*multiply_int8)(uint32_t rounds);
    uint64_t (*multiply_int16)(uint32_t rounds);
  } probes;
};

constexpr uint64_t prepare_scratch(uint32_t width) {
  return round_up<uint64_t>(width, kMaxChunkValues) / kBlockValues * (kBlockValues + 1);
}

extern const Kernels kPortableKernels;

// Every set in this build, the fastest first. The last is the portable one.
Span<const Kernels* const> all_kernels();
inline bool runs_on(const Kernels& kernels, CpuFeatures cpu) { return (kernels.needs & ~cpu) == 0; }
const Kernels& best_kernels(CpuFeatures cpu);
// By name, in either letter case. An error if there is no such set, or if this CPU cannot run it.
Status find_kernels(Text name, CpuFeatures cpu, const Kernels*& found);

}  // namespace nf
