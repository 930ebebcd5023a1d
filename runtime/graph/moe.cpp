// runtime/graph/moe.cpp: a mixture of experts: the weighted sum of each token's chosen experts, plus the shared ones.
#include "runtime/graph/moe.h"

#include "runtime/graph/router.h"
#include "runtime/model/key_reader.h"

namespace nf {
namespace {

using enum Slot::Has;

struct Tensors {
  ExpertTensors routed;
  FfnTensors shared;
  Weights shared_gate;
};

Tensors& tensors_of(const Layer& layer) { return *static_cast<Tensors*>(layer.ffn_tensors); }

struct Scratch {
  Scratch(const Config& config, const LayerSpec& spec, Buffers& buffers, Vectors branch)
      : routed(config, buffers),
        shared(FfnResults::dense(spec, buffers, branch)),
        shared_gate(buffers.take(config.has(kGatedSharedExpert) ? 1 : 0)) {}

  RoutedExperts routed;
  FfnResults shared;
  Vectors shared_gate;  // [token][1], in Q24
};

void run(Pass& pass, const Layer& layer) {
  const Tensors& w = tensors_of(layer);
  Arena memory = pass.branch_memory();
  Buffers buffers(memory, pass.options().batch);
  const Scratch s(pass.config(), layer.spec, buffers, pass.branch);

  const bool has_shared = layer.spec.hidden != 0;
  const bool has_gate = pass.config().has(kGatedSharedExpert);
  if (has_shared) feed_forward(pass, layer.spec, w.shared, s.shared);
  if (has_gate) {
    pass.project(Stage::kRouting, pass.normed,
                 {.weights = w.shared_gate, .out = s.shared_gate, .step = Step::kSharedGate, .lossless = true});
  }
  s.routed.choose(pass, w.routed);
  s.routed.run(pass, layer.spec, w.routed);

  pass.mark_stage(Stage::kResidual);
  const uint32_t width = pass.branch.width;
  pass.for_tokens([&](uint32_t token, Pass::Worker& worker) {
    int64_t* sum = pass.branch[token];
    if (!has_shared) fill(sum, width, 0);
    if (has_gate) pass.kernels().scale(sum, sigmoid_factor(*s.shared_gate[token]), width);
    s.routed.for_weighted_results(
        pass, token, [&](uint32_t /*expert*/, int64_t* result) { pass.kernels().add(sum, result, width); });
    pass.check(worker, Step::kFeedForwardSum, pass.branch, token);
  });
}

void plan(const Config& config, const LayerSpec& spec, PassNeeds& needs) {
  Scratch(config, spec, needs.buffers, {}).routed.declare_needs(config, needs);
  needs.input_width = spec.hidden;
}

void list_tensors(const Config& config, const Layer& layer, SlotVisitor visit) {
  Tensors& w = tensors_of(layer);
  RoutedExperts::list_tensors(config, w.routed, visit);
  const uint32_t hidden = layer.spec.hidden;
  const int shared = hidden != 0 ? kWeight : kNothing;
  const Slot table[] = {
      {"ffn_gate_shexp", &w.shared.gate, hidden, config.width, shared},
      {"ffn_up_shexp", &w.shared.up, hidden, config.width, shared},
      {"ffn_down_shexp", &w.shared.down, config.width, hidden, shared},
      {"ffn_gate_inp_shexp", &w.shared_gate, 1, config.width, config.has(kGatedSharedExpert) ? kWeight : kNothing},
  };
  visit_slots(table, visit);
}

void read_routing(KeyReader& keys, Config& config) {
  ExpertConfig& experts = config.experts;
  experts.first_layer = keys.count("leading_dense_block_count", 0);
  experts.shared_hidden = experts.hidden * keys.size_or_zero("expert_shared_count", kMaxColumns / experts.hidden);
  experts.normalised = keys.flag("expert_weights_norm", config.has(kNormalisedRouting));
  experts.scale = keys.positive_or_zero("expert_weights_scale", experts.scale, -16, 6);
  const uint32_t gating = keys.size_or_zero("expert_gating_func", 2);
  const bool unmarked_sigmoid = (config.layers == 47 || config.layers == 48) && config.vocabulary == 154880;
  experts.sigmoid = gating == 2 || (gating == 0 && unmarked_sigmoid);
  experts.groups = max<uint32_t>(keys.size_or_zero("expert_group_count", experts.count), 1);
  if (experts.groups == 1) {
    keys.ignore("expert_group_used_count");
    return;
  }
  experts.used_groups = keys.size("expert_group_used_count", experts.groups);
  const uint32_t group_size = experts.count / experts.groups;
  if (experts.count % experts.groups != 0 || group_size < 2 || experts.used > experts.used_groups * group_size) {
    keys.fail(
        {Code::kMalformed, "expert_group_count must make equal groups of two or more, which hold enough experts"});
  }
}

void read_keys(KeyReader& keys, Config& config) {
  const Architecture& architecture = *config.architecture;
  if (architecture.experts == Experts::kOptional && keys.count("expert_count", 0) == 0) {
    keys.ignore("expert_used_count", "expert_feed_forward_length");
    if (!config.has(kKeyedRouting)) return;
    keys.ignore("leading_dense_block_count", "expert_shared_count", "expert_weights_norm", "expert_weights_scale",
                "expert_gating_func", "expert_group_count", "expert_group_used_count");
    return;
  }
  ExpertConfig& experts = config.experts;
  experts.count = keys.size("expert_count", ExpertConfig::kMaxCount);
  experts.used = keys.size("expert_used_count", min(experts.count, ExpertConfig::kMaxUsed));
  const uint32_t usual =
      architecture.experts == Experts::kAlways ? config.layer.hidden / experts.used : config.layer.hidden;
  experts.hidden = keys.size("expert_feed_forward_length", kMaxColumns, config.has(kKeyedRouting) ? 0 : usual);
  if (config.has(kKeyedRouting)) read_routing(keys, config);
  if (config.has(kGatedSharedExpert))
    experts.shared_hidden = keys.size("expert_shared_feed_forward_length", kMaxColumns);
}

}  // namespace

constinit const Branch kMixtureOfExperts{read_keys, sizeof(Tensors), list_tensors, plan, run};

void RoutedExperts::list_tensors(const Config& config, ExpertTensors& tensors, SlotVisitor visit) {
  const ExpertConfig& e = config.experts;
  FfnTensors& stacks = tensors.stacks;
  const int linear = config.has(kBiasedExperts) ? kWeight | kBias : kWeight;
  const char* const fused = config.has(kBiasedExperts) ? nullptr : "ffn_gate_up_exps";
  const Slot table[] = {
      {"ffn_gate_inp", &tensors.router, e.count, config.width, linear},
      {"exp_probs_b", &tensors.selection, e.count, 1, config.has(kKeyedRouting) ? kMaybeBias : kNothing},
      {"ffn_gate_exps", &stacks.gate, e.hidden, config.width, linear, fused, e.count, e.used},
      {"ffn_up_exps", &stacks.up, e.hidden, config.width, linear, fused, e.count, e.used},
      {"ffn_down_exps", &stacks.down, config.width, e.hidden, linear, nullptr, e.count, e.used},
  };
  visit_slots(table, visit);
}

RoutedExperts::RoutedExperts(const Config& config, Buffers& buffers)
    : used_(config.experts.used),
      scores_(buffers.take(config.experts.count)),
      selection_bias_(buffers.take_array<int64_t>(config.experts.count)),
      chosen_(buffers.take_array<uint32_t>(uint64_t{buffers.batch()} * used_)),
      weights_(buffers.take_array<Dyadic>(uint64_t{buffers.batch()} * used_)),
      results_{buffers.take(config.experts.hidden, used_),
               buffers.take(config.experts.hidden, used_),
               buffers.take(config.width, used_),
               Step::kExpertGate,
               Step::kExpertUp,
               Step::kExpertActivation,
               Step::kExpertDown} {}

void RoutedExperts::declare_needs(const Config& config, PassNeeds& needs) const {
  needs.expert_stack = {config.experts.count, used_, config.experts.hidden};
  needs.scratch_bytes = route_scratch(config.experts) * sizeof(int64_t);
}

void RoutedExperts::choose(Pass& pass, const ExpertTensors& tensors, Dyadic scale) const {
  const ExpertConfig& config = pass.config().experts;
  const Matrix& bias = tensors.selection.bias;
  if (bias) pass.decode(bias, {0, config.count}, selection_bias_);
  pass.project(Stage::kRouting, pass.normed,
               {.weights = tensors.router, .out = scores_, .step = Step::kRouter, .lossless = true});
  pass.for_tokens([&](uint32_t token, Pass::Worker& worker) {
    uint32_t* chosen = chosen_ + size_t{token} * used_;
    Dyadic* weights = weights_ + size_t{token} * used_;
    auto* scratch = reinterpret_cast<int64_t*>(worker.scratch);
    pass.scale(scores_[token], scale, config.count);
    route(config, scores_[token], bias ? selection_bias_ : nullptr, scratch, chosen, weights);
    if (!pass.observed()) return;
    for (uint32_t rank = 0; rank < used_; ++rank) scratch[rank] = chosen[rank] * kOne;
    pass.observe(Step::kExperts, token, scratch, {0, used_});
    for (uint32_t rank = 0; rank < used_; ++rank) scratch[rank] = weights[rank].to_fixed(kFractionBits);
    pass.observe(Step::kExpertWeights, token, scratch, {0, used_});
  });
}

void RoutedExperts::run(Pass& pass, const LayerSpec& spec, const ExpertTensors& tensors) const {
  feed_forward(pass, spec, tensors.stacks, results_, chosen_);
}

void RoutedExperts::for_weighted_results(const Pass& pass, uint32_t token,
                                         FunctionRef<uint32_t, int64_t*> visit) const {
  for (uint32_t result = token * used_; result < (token + 1) * used_; ++result) {
    pass.kernels().scale(results_.down[result], weights_[result], results_.down.width);
    visit(chosen_[result], results_.down[result]);
  }
}

}  // namespace nf
