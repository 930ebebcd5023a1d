// runtime/graph/moe.cpp: a mixture of experts: the weighted sum of each token's chosen experts, plus the shared ones.
#include "runtime/graph/feed_forward.h"
#include "runtime/graph/router.h"
#include "runtime/model/key_reader.h"

namespace nf {
namespace {

using enum Slot::Has;

struct Tensors {
  Weights router;
  Weights selection;   // only a bias, which sways the choice of experts and not their weights
  FfnTensors experts;  // stacks
  FfnTensors shared;
};

Tensors& tensors_of(const Layer& layer) { return *static_cast<Tensors*>(layer.ffn_tensors); }

struct Scratch {
  Scratch(const Config& config, const LayerSpec& spec, Buffers& buffers, Vectors branch)
      : used(config.experts.used),
        scores(buffers.take(config.experts.count)),
        selection_bias(buffers.take_array<int64_t>(config.experts.count)),
        chosen(buffers.take_array<uint32_t>(uint64_t{buffers.batch()} * used)),
        weights(buffers.take_array<Dyadic>(uint64_t{buffers.batch()} * used)),
        experts{buffers.take(config.experts.hidden, used),
                buffers.take(config.experts.hidden, used),
                buffers.take(config.width, used),
                Step::kExpertGate,
                Step::kExpertUp,
                Step::kExpertActivation,
                Step::kExpertDown},
        shared(FfnResults::dense(spec, buffers, branch)) {}

  uint32_t used;
  Vectors scores;           // [token][expert], in Q24
  int64_t* selection_bias;  // [expert], in Q24
  uint32_t* chosen;         // [token][rank]
  Dyadic* weights;          // [token][rank]
  FfnResults experts, shared;
};

void choose_experts(Pass& pass, const Tensors& w, const Scratch& s) {
  const ExpertConfig& config = pass.config().experts;
  if (w.selection.bias) pass.decode(w.selection.bias, {0, config.count}, s.selection_bias);
  pass.project(Stage::kRouting, pass.normed,
               {.weights = w.router, .out = s.scores, .step = Step::kRouter, .lossless = true});
  pass.for_tokens([&](uint32_t token, Pass::Worker& worker) {
    uint32_t* chosen = s.chosen + size_t{token} * s.used;
    Dyadic* weights = s.weights + size_t{token} * s.used;
    auto* scratch = reinterpret_cast<int64_t*>(worker.scratch);
    route(config, s.scores[token], w.selection.bias ? s.selection_bias : nullptr, scratch, chosen, weights);
    if (!pass.observed()) return;
    for (uint32_t rank = 0; rank < s.used; ++rank) scratch[rank] = chosen[rank] * kOne;
    pass.observe(Step::kExperts, token, scratch, {0, s.used});
    for (uint32_t rank = 0; rank < s.used; ++rank) scratch[rank] = weights[rank].to_fixed(kFractionBits);
    pass.observe(Step::kExpertWeights, token, scratch, {0, s.used});
  });
}

void run(Pass& pass, const Layer& layer) {
  const Tensors& w = tensors_of(layer);
  Arena memory = pass.branch_memory();
  Buffers buffers(memory, pass.options().batch);
  const Scratch s(pass.config(), layer.spec, buffers, pass.branch);

  const bool has_shared = layer.spec.hidden != 0;
  if (has_shared) feed_forward(pass, layer.spec, w.shared, s.shared);
  choose_experts(pass, w, s);
  feed_forward(pass, layer.spec, w.experts, s.experts, s.chosen);

  pass.mark_stage(Stage::kResidual);
  const uint32_t width = pass.branch.width;
  pass.for_tokens([&](uint32_t token, Pass::Worker& worker) {
    if (!has_shared) fill(pass.branch[token], width, 0);
    for (uint32_t result = token * s.used; result < (token + 1) * s.used; ++result) {
      pass.kernels().scale(s.experts.down[result], s.weights[result], width);
      pass.kernels().add(pass.branch[token], s.experts.down[result], width);
    }
    pass.check(worker, Step::kFeedForwardSum, pass.branch, token);
  });
}

void plan(const Config& config, const LayerSpec& spec, PassNeeds& needs) {
  const ExpertConfig& experts = config.experts;
  needs.input_width = Scratch(config, spec, needs.buffers, {}).shared.up.width;
  needs.expert_stack = {experts.count, experts.used, experts.hidden};
  needs.scratch_bytes = route_scratch(experts) * sizeof(int64_t);
}

void list_tensors(const Config& config, const Layer& layer, SlotVisitor visit) {
  const ExpertConfig& e = config.experts;
  Tensors& w = tensors_of(layer);
  const uint32_t shared_hidden = layer.spec.hidden;
  const int shared = shared_hidden != 0 ? kWeight : kNothing;
  const Slot table[] = {
      {"ffn_gate_inp", &w.router, e.count, config.width, kWeight},
      {"exp_probs_b", &w.selection, e.count, 1, config.architecture->keyed_routing ? kMaybeBias : kNothing},
      {"ffn_gate_exps", &w.experts.gate, e.hidden, config.width, kWeight, "ffn_gate_up_exps", e.count, e.used},
      {"ffn_up_exps", &w.experts.up, e.hidden, config.width, kWeight, "ffn_gate_up_exps", e.count, e.used},
      {"ffn_down_exps", &w.experts.down, config.width, e.hidden, kWeight, nullptr, e.count, e.used},
      {"ffn_gate_shexp", &w.shared.gate, shared_hidden, config.width, shared},
      {"ffn_up_shexp", &w.shared.up, shared_hidden, config.width, shared},
      {"ffn_down_shexp", &w.shared.down, config.width, shared_hidden, shared},
  };
  visit_slots(table, visit);
}

void read_routing(KeyReader& keys, Config& config) {
  ExpertConfig& experts = config.experts;
  experts.first_layer = keys.count("leading_dense_block_count", 0);
  experts.shared = keys.size_or_zero("expert_shared_count", kMaxColumns / experts.hidden);
  experts.normalised = keys.flag("expert_weights_norm", false);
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
    if (!architecture.keyed_routing) return;
    keys.ignore("leading_dense_block_count", "expert_shared_count", "expert_weights_norm", "expert_weights_scale",
                "expert_gating_func", "expert_group_count", "expert_group_used_count");
    return;
  }
  ExpertConfig& experts = config.experts;
  experts.count = keys.size("expert_count", ExpertConfig::kMaxCount);
  experts.used = keys.size("expert_used_count", min(experts.count, ExpertConfig::kMaxUsed));
  const uint32_t usual =
      architecture.experts == Experts::kAlways ? config.layer.hidden / experts.used : config.layer.hidden;
  experts.hidden = keys.size("expert_feed_forward_length", kMaxColumns, architecture.keyed_routing ? 0 : usual);
  if (architecture.keyed_routing) read_routing(keys, config);
}

}  // namespace

constinit const Branch kMixtureOfExperts{read_keys, sizeof(Tensors), list_tensors, plan, run};

}  // namespace nf
