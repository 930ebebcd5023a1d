// runtime/graph/feed_forward.cpp: the dense feed-forward branch.
#include "runtime/graph/feed_forward.h"

#include "runtime/model/key_reader.h"
#include "simd/elementwise.h"

namespace nf {
namespace {

using enum Slot::Has;

// Firmware holds only the curves of the architectures that it was built with.
template <Activation... Kinds>
NF_INLINE Curve built_curve(Activation activation) {
  Curve curve{};
  const auto take = [&]<Activation Kind>() {
    if constexpr (is_built(&Architecture::activation, Kind)) {
      if (activation == Kind) curve = tail_of(Kind);
    }
  };
  (take.template operator()<Kinds>(), ...);
  return curve;
}

// Makes SwiGLU compute a * sigmoid(1.702 a) * (b + 1), where a is the gate, at most 7, and b is `up`, within ±7.
void clamp_inputs(const Kernels& kernels, int64_t* gate, int64_t* up, uint32_t size) {
  constexpr int64_t kLimit = 7 * kOne;
  constexpr Dyadic kSlope{1827508584, -30};
  constexpr Dyadic kInverseSlope{1261741274, -31};
  for (uint32_t i = 0; i < size; ++i) {
    gate[i] = min(gate[i], kLimit);
    up[i] = min(max(up[i], -kLimit), kLimit) + kOne;
  }
  kernels.scale(gate, kSlope, size);
  kernels.scale(up, kInverseSlope, size);
}

FfnTensors& tensors_of(const Layer& layer) { return *static_cast<FfnTensors*>(layer.ffn_tensors); }

void run(Pass& pass, const Layer& layer) {
  Arena memory = pass.branch_memory();
  Buffers buffers(memory, pass.options().batch);
  feed_forward(pass, layer.spec, tensors_of(layer), FfnResults::dense(layer.spec, buffers, pass.branch));
}

void plan(const Config& /*config*/, const LayerSpec& spec, PassNeeds& needs) {
  needs.input_width = FfnResults::dense(spec, needs.buffers, {}).up.width;
}

void list_tensors(const Config& config, const Layer& layer, SlotVisitor visit) {
  const LayerSpec& spec = layer.spec;
  FfnTensors& w = tensors_of(layer);
  const Slot table[] = {
      {"ffn_gate", &w.gate, spec.hidden, config.width, spec.gated ? kLinear : kNothing,
       config.has(kFusedGateUp) ? "ffn_up" : nullptr},
      {"ffn_up", &w.up, spec.hidden, config.width, kLinear},
      {"ffn_down", &w.down, config.width, spec.hidden, kLinear},
  };
  visit_slots(table, visit);
}

void read_keys(KeyReader& keys, Config& config) {
  constexpr Text kKey = "feed_forward_length";
  const uint32_t fallback = config.has(kGatedSharedExpert) ? 1 : 0;  // no layer of such a model is dense
  config.layer.hidden = config.has(kSizesByLayer)
                            ? keys.sizes(kKey, config.layers, 1, kMaxColumns, fallback, config.hidden_sizes)
                            : keys.size(kKey, kMaxColumns, fallback);
}

}  // namespace

constinit const Branch kDenseFfn{read_keys, sizeof(FfnTensors), list_tensors, plan, run};

FfnResults FfnResults::dense(const LayerSpec& spec, Buffers& buffers, Vectors down) {
  return {buffers.take(spec.gated ? spec.hidden : 0),
          buffers.take(spec.hidden),
          down,
          Step::kGate,
          Step::kUp,
          Step::kActivation,
          Step::kDown};
}

Curve curve_of(const LayerSpec& spec) {
  return built_curve<Activation::kSilu, Activation::kGeluTanh, Activation::kGeluErf>(spec.activation);
}

void multiply_with_extra_bits(Pass& pass, Vectors gate, Vectors up, Step step) {
  constexpr int kFastInputBits = 30;
  const int most = pass.precision() == Precision::kLossless ? 8 : 0;
  const Kernels& kernels = pass.kernels();
  pass.for_tokens([&](uint32_t token, Pass::Worker& worker) {
    const int bits = bit_width(kernels.magnitudes(gate[token], gate.width)) +
                     bit_width(kernels.magnitudes(up[token], gate.width)) - kFractionBits;
    const int extra_bits = min(max(kFastInputBits - bits, 0), most);
    kernels.multiply_each(gate[token], up[token], kFractionBits - extra_bits, gate.width);
    pass.row(token).extra_bits = extra_bits;
    pass.check(worker, step, gate, token);
  });
}

void feed_forward(Pass& pass, const LayerSpec& spec, const FfnTensors& tensors, const FfnResults& results,
                  const uint32_t* choices) {
  const Kernels& kernels = pass.kernels();
  const Curve curve = curve_of(spec);
  const Vectors hidden = spec.gated ? results.gate : results.up;  // the activation works in place
  const bool extra_bits = kPostNormsBuilt && spec.post_norms && pass.precision() == Precision::kLossless &&
                          !tensors.down.bias && choices == nullptr;
  const bool coarse = pass.is_fast_encoder() && spec.activation == Activation::kGeluErf;
  const Projection gate_and_up[] = {{tensors.gate, results.gate, results.gate_step, choices},
                                    {tensors.up, results.up, results.up_step, choices}};
  const auto activate = [&](uint32_t result, RowRange rows, Pass::Worker& worker) {
    int64_t* x = hidden[result] + rows.first;
    if (pass.config().has(kClampedSwiglu)) clamp_inputs(kernels, x, results.up[result] + rows.first, rows.count);
    if (coarse) {
      (kernels.coarse_gelu != nullptr ? kernels.coarse_gelu : simd::Elementwise<Scalar>::coarse_gelu)(x, rows.count);
    } else {
      kernels.activate(curve, x, rows.count);
    }
    if (extra_bits) return;  // they depend on the whole vector
    if (spec.gated) kernels.multiply_each(x, results.up[result] + rows.first, kFractionBits, rows.count);
    // An activation alone cannot leave the range.
    if (spec.gated || pass.observed()) pass.check(worker, results.activation_step, hidden, result, rows);
  };
  pass.project_then(Stage::kFfnUp, pass.normed, Span(gate_and_up).from(spec.gated ? 0 : 1), activate);
  if (extra_bits) multiply_with_extra_bits(pass, hidden, results.up, results.activation_step);
  pass.project(Stage::kFfnDown, hidden, {tensors.down, results.down, results.down_step, choices});
}

}  // namespace nf
