// runtime/graph/delta_rule.cpp: Qwen3.5's gated delta rule, a linear attention whose heads each keep one matrix.
//
//   (q; k; v) = silu(convolution(qkv x)), with each head of q and k at unit length
//   beta = sigmoid(beta x);  decay = exp(a * softplus(alpha x + bias))
//   out(norm(the step of delta_head.h) * silu(gate x))
#include "fixedpoint/elementary.h"
#include "runtime/graph/convolution.h"
#include "runtime/graph/delta_head.h"
#include "runtime/graph/router.h"
#include "runtime/model/key_reader.h"

namespace nf {
namespace {

using enum Slot::Has;

// The convolution's taps follow it.
struct Tensors {
  Weights qkv, gate, beta, alpha, alpha_bias, rate, conv, norm, output;
};

Tensors& tensors_of(const Layer& layer) { return *static_cast<Tensors*>(layer.mixer_tensors); }
int64_t* taps_of(const Layer& layer) { return reinterpret_cast<int64_t*>(&tensors_of(layer) + 1); }

uint32_t keys_width(const LayerSpec& spec) { return spec.delta_key_heads * spec.state_size; }
uint32_t values_width(const LayerSpec& spec) { return spec.delta_heads * spec.state_size; }

// A layer's state is the convolution's, and then each head's.
uint64_t live_offset(const LayerSpec& spec, uint32_t head) {
  return round_up(Convolution::kHistory.live_bytes(spec), Arena::kAlignment) +
         head * DeltaHead::live_bytes(spec.state_size);
}
uint64_t saved_offset(const LayerSpec& spec, uint32_t head) {
  return Convolution::kHistory.saved_bytes(spec) + head * DeltaHead::saved_bytes(spec.state_size);
}

// In Q24.
struct Scratch {
  Scratch(const LayerSpec& spec, Buffers& buffers)
      : input(buffers.take(spec.conv_channels)),
        qkv(buffers.take(spec.conv_channels)),
        gate(buffers.take(values_width(spec))),
        beta(buffers.take(spec.delta_heads)),
        alpha(buffers.take(spec.delta_heads)),
        mixed(input.part(0, values_width(spec))) {}

  Vectors input;  // [token][channel]: of the convolution
  Vectors qkv;    // [token][queries, keys, values]; the first two end with DeltaHead::kKeyBits of fraction
  Vectors gate;   // [token][head][state_size]
  Vectors beta;   // [token][head]
  Vectors alpha;  // [token][head]
  Vectors mixed;  // [token][head][state_size], once `input` has been used
};

// The file's own value of -a. A slow head's is so small that Q24 would change how much it forgets over a long text.
Dyadic rate_of(const Layer& layer, uint32_t head) {
  const Matrix& rates = tensors_of(layer).rate.weight;
  const uint8_t* at = rates.row(head);
  const Dyadic a = rates.type == TensorType::kF32
                       ? kFloat32.decode(load_le<uint32_t>(at))
                       : (rates.type == TensorType::kF16 ? kFloat16 : kBfloat16).decode(load_le<uint16_t>(at));
  return {-a.mantissa, a.exponent};
}

// exp(-rate * softplus(x)), where softplus(x) = max(x, 0) + ln(1 + exp(-|x|)).
int64_t decay_of(Dyadic rate, int64_t x) {
  constexpr int kTailBits = 48;
  constexpr int kVanishedBits = 5;  // exp(-32) rounds to 0
  const int64_t tail = ln({(int64_t{1} << kTailBits) + exp_negative(abs(x)), -kTailBits});
  const Dyadic power = rate * (Dyadic{max<int64_t>(x, 0), -kFractionBits} + Dyadic{tail, -kLogBits});
  if (power.mantissa != 0 && power.integer_bits() > kVanishedBits) return 0;
  return exp(-power.to_fixed(kLogBits)).to_fixed(DeltaHead::kDecayBits);
}

// The convolution, SiLU, and then unit length for the queries and keys: that is an RMS norm with weights of
// 1 / sqrt(size).
void convolve_qkv(Pass& pass, const Layer& layer, const Scratch& s) {
  const uint32_t size = layer.spec.state_size;
  const Dyadic epsilon = pass.config().epsilon / size;
  int64_t weights[DeltaStep::kMaxSize];
  fill(weights, size, rsqrt({size, 0}).to_fixed(DeltaHead::kKeyBits));
  Convolution::run(
      pass, layer, taps_of(layer), s.input, s.qkv, size, [&](uint32_t token, RowRange heads, Pass::Worker& /*worker*/) {
        int64_t* const qkv = s.qkv[token];
        pass.kernels().activate(silu_tail_curve(), qkv + heads.first, heads.count);
        for (uint32_t at = heads.first; at < min(heads.first + heads.count, 2 * keys_width(layer.spec)); at += size)
          pass.kernels().normalise(qkv + at, weights, epsilon, false, qkv + at, size);
      });
}

// Takes one head through the tokens of one sequence, from `token` on. Returns the first token after them, or the end of
// the pass after a failure.
uint32_t scan(const Pass& pass, const Layer& layer, const Scratch& s, const Norm& norm, uint32_t head, uint32_t token,
              Pass::Worker& worker) {
  const LayerSpec& spec = layer.spec;
  const uint32_t size = spec.state_size;
  const Past& past = *pass.row(token).past;
  const auto in_sequence = [&](uint32_t t) { return t < pass.tokens() && pass.row(t).past == &past; };
  const auto query_of = [&](uint32_t t) { return s.qkv[t] + size_t{head % spec.delta_key_heads} * size; };
  const auto key_of = [&](uint32_t t) { return query_of(t) + keys_width(spec); };
  const auto value_of = [&](uint32_t t) { return s.qkv[t] + size_t{2} * keys_width(spec) + size_t{head} * size; };
  DeltaHead state(pass.kernels(), size, past.states + layer.state_offset + live_offset(spec, head), past.settled,
                  worker.scratch);
  state.start(pass.row(token).position, key_of(token));
  const Dyadic rate = rate_of(layer, head);
  int64_t bias = 0;
  pass.decode(tensors_of(layer).alpha_bias.bias, {head, 1}, &bias);
  // The model divides the queries by sqrt(size), which matters only to the norm's epsilon.
  const Dyadic epsilon = pass.config().epsilon * Dyadic{size, 0};
  const RowRange own{head * size, size};

  for (; in_sequence(token); ++token) {
    if (const uint32_t later = token + 2; later < pass.tokens()) {
      const int64_t* const parts[] = {query_of(later), key_of(later), value_of(later), s.gate[later] + own.first,
                                      s.mixed[later] + own.first};
      for (const int64_t* part : parts) prefetch_part(part, size);
    }
    const DeltaHead::Input input{.key = key_of(token),
                                 .value = value_of(token),
                                 .decay = decay_of(rate, s.alpha[token][head] + bias),
                                 .beta = sigmoid_factor(s.beta[token][head]),
                                 .query = query_of(token),
                                 .next_key = key_of(in_sequence(token + 1) ? token + 1 : token)};
    int64_t* out = s.mixed[token] + own.first;
    if (!state.advance(input, out)) {
      worker.fail(token, Step::kDelta);
      return pass.tokens();
    }
    pass.kernels().normalise(out, norm.weight, {epsilon.mantissa, epsilon.exponent + 2 * state.extra_bits()}, false,
                             out, size);
    if (!pass.check(worker, Step::kDelta, s.mixed, token, own)) return pass.tokens();
    int64_t* gate = s.gate[token] + own.first;
    pass.kernels().activate(silu_tail_curve(), gate, size);
    pass.kernels().multiply_each(out, gate, kFractionBits, size);
    if (!pass.check(worker, Step::kGated, s.mixed, token, own)) return pass.tokens();
  }
  return token;
}

void run(Pass& pass, const Layer& layer) {
  const Tensors& w = tensors_of(layer);
  Arena memory = pass.branch_memory();
  Buffers buffers(memory, pass.options().batch);
  const Scratch s(layer.spec, buffers);

  const Projection wide[] = {{w.qkv, s.input, Step::kConvInput}, {w.gate, s.gate, Step::kDeltaGate}};
  pass.project(Stage::kQkv, pass.normed, wide);
  // An error in these would build up in the state, and they are small.
  const Projection gates[] = {{.weights = w.beta, .out = s.beta, .step = Step::kBeta, .lossless = true},
                              {.weights = w.alpha, .out = s.alpha, .step = Step::kAlpha, .lossless = true}};
  pass.project(Stage::kQkv, pass.normed, gates);
  convolve_qkv(pass, layer, s);

  pass.mark_stage(Stage::kAttention);
  const Norm norm = pass.decode_norm(w.norm);
  pass.for_tasks(layer.spec.delta_heads, [&](uint32_t head, Pass::Worker& worker) {
    for (uint32_t token = 0; token < pass.tokens();) token = scan(pass, layer, s, norm, head, token, worker);
  });
  pass.drop_finished_tokens({&s.mixed, 1});
  pass.project(Stage::kAttentionOutput, s.mixed, {w.output, pass.branch, Step::kAttentionOutput});
}

void plan(const Config& /*config*/, const LayerSpec& spec, PassNeeds& needs) {
  needs.input_width = Scratch(spec, needs.buffers).mixed.width;
  needs.norm_values = spec.state_size;
  needs.scratch_bytes = max(Convolution::kScratchBytes, DeltaHead::scratch_bytes(spec.state_size));
}

void list_tensors(const Config& config, const Layer& layer, SlotVisitor visit) {
  const LayerSpec& spec = layer.spec;
  Tensors& w = tensors_of(layer);
  const Slot table[] = {
      {"attn_qkv", &w.qkv, spec.conv_channels, config.width, kWeight, "attn_qkv_gate"},
      {"attn_gate", &w.gate, values_width(spec), config.width, kWeight, "attn_qkv_gate"},
      {"ssm_beta", &w.beta, spec.delta_heads, config.width, kWeight, "ssm_beta_alpha"},
      {"ssm_alpha", &w.alpha, spec.delta_heads, config.width, kWeight, "ssm_beta_alpha"},
      {"ssm_dt", &w.alpha_bias, spec.delta_heads, 1, kBias},
      {"ssm_a", &w.rate, spec.delta_heads, 1, kWeight | kBareName},
      {"ssm_conv1d", &w.conv, spec.conv_channels, spec.conv_taps, kWeight},
      {"ssm_norm", &w.norm, spec.state_size, 1, kWeight},
      {"ssm_out", &w.output, config.width, values_width(spec), kWeight},
  };
  visit_slots(table, visit);
}

void read_keys(KeyReader& keys, Config& config) {
  LayerSpec& spec = config.layer;
  config.layers -= keys.size_or_zero("nextn_predict_layers", config.layers - 1);
  config.recurrent_pattern = keys.flags("attention.recurrent_layers", config.stored_layers);
  config.attention_period = keys.size("full_attention_interval", UINT32_MAX, 4);
  spec.conv_taps = Convolution::read_tap_count(keys, "ssm.conv_kernel");
  spec.state_size = keys.size("ssm.state_size", DeltaStep::kMaxSize);
  spec.delta_heads = keys.size("ssm.time_step_rank", kMaxColumns / spec.state_size);
  spec.delta_key_heads = keys.size("ssm.group_count", spec.delta_heads);
  spec.conv_channels = 2 * keys_width(spec) + values_width(spec);
  if (spec.state_size % DeltaStep::kPanel != 0)
    keys.fail({Code::kUnsupported, "ssm.state_size must be a multiple of 8"});
  if (spec.delta_heads % spec.delta_key_heads != 0)
    keys.fail({Code::kMalformed, "ssm.time_step_rank must be a multiple of ssm.group_count"});
  if (keys.size("ssm.inner_size", kMaxColumns) != values_width(spec))
    keys.fail({Code::kUnsupported, "ssm.inner_size must be ssm.time_step_rank times ssm.state_size"});
}

Status derive(const Layer& layer, const Executor& executor) {
  for (uint32_t head = 0; head < layer.spec.delta_heads; ++head) {
    if (rate_of(layer, head).mantissa < 0)
      return {Code::kUnsupported, "tensor blk.{layer}.ssm_a holds a value above 0, with which a state would grow"};
  }
  return Convolution::read_taps(tensors_of(layer).conv.weight, taps_of(layer), executor.poll);
}

uint64_t live_bytes(const LayerSpec& spec) { return live_offset(spec, spec.delta_heads); }
uint64_t saved_bytes(const LayerSpec& spec) { return saved_offset(spec, spec.delta_heads); }

void save(const LayerSpec& spec, const Kernels& kernels, uint8_t* live, uint32_t position, FunctionRef<Bytes> out) {
  Convolution::kHistory.save(spec, kernels, live, position, out);
  for (uint32_t head = 0; head < spec.delta_heads; ++head)
    DeltaHead::save(kernels, spec.state_size, live + live_offset(spec, head), position, out);
}

void load(const LayerSpec& spec, const uint8_t* saved, uint32_t position, uint8_t* live) {
  Convolution::kHistory.load(spec, saved, position, live);
  for (uint32_t head = 0; head < spec.delta_heads; ++head) {
    DeltaHead::load(spec.state_size, saved != nullptr ? saved + saved_offset(spec, head) : nullptr, position,
                    live + live_offset(spec, head));
  }
}

bool in_range(const LayerSpec& spec, const uint8_t* saved) {
  bool all = Convolution::kHistory.in_range(spec, saved);
  for (uint32_t head = 0; all && head < spec.delta_heads; ++head)
    all = DeltaHead::in_range(spec.state_size, saved + saved_offset(spec, head));
  return all;
}

constexpr Recurrence kStates{live_bytes, saved_bytes, save, load, in_range};

}  // namespace

constinit const Mixer kDeltaRule{
    {read_keys, sizeof(Tensors), list_tensors, plan, run}, nullptr, Convolution::tap_bytes, derive, &kStates};

}  // namespace nf
