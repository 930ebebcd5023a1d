// runtime/graph/dense_and_experts.cpp: a dense branch and a mixture of experts side by side, each between norms of its
// own.
#include "fixedpoint/elementary.h"
#include "runtime/graph/moe.h"

namespace nf {
namespace {

using enum Slot::Has;

struct Tensors {
  FfnTensors dense;  // first, where the dense branch looks for them
  Weights dense_norm;
  ExpertTensors routed;
  Weights router_norm, expert_norm, expert_scales, sum_norm;
};

Tensors& tensors_of(const Layer& layer) { return *static_cast<Tensors*>(layer.ffn_tensors); }

struct Scratch {
  Scratch(const Config& config, Buffers& buffers) : routed(config, buffers), sum(buffers.take(config.width)) {}

  RoutedExperts routed;
  Vectors sum;  // [token][width], in Q24
};

void run_dense(Pass& pass, const Layer& layer) {
  kDenseFfn.run(pass, layer);
  const Norm norm = pass.decode_norm(tensors_of(layer).dense_norm);
  pass.for_tokens(
      [&](uint32_t token, Pass::Worker& worker) { pass.normalise_branch(norm, token, worker, Step::kDownNorm); });
}

// branch += the norm of the experts' sum, in which each also has a scale of its own.
void add_experts(Pass& pass, const Tensors& w, const Scratch& s) {
  pass.mark_stage(Stage::kResidual);
  const Kernels& kernels = pass.kernels();
  const uint32_t width = s.sum.width;
  const Norm norm = pass.decode_norm(w.sum_norm);
  pass.for_tokens([&](uint32_t token, Pass::Worker& worker) {
    int64_t* sum = s.sum[token];
    fill(sum, width, 0);
    bool in_range = true;
    s.routed.for_weighted_results(pass, token, [&](uint32_t expert, int64_t* result) {
      int64_t scale = 0;
      pass.decode(w.expert_scales.weight, {expert, 1}, &scale);
      pass.multiply(result, scale, width);
      in_range = in_range && kernels.magnitudes(result, width) >> kActivationBits == 0;
      if (in_range) kernels.add(sum, result, width);
    });
    if (!in_range) return worker.fail(token, Step::kExpertSum);
    if (!pass.check(worker, Step::kExpertSum, s.sum, token)) return;
    pass.normalise(norm, sum, sum);
    if (!pass.check(worker, Step::kExpertSumNorm, s.sum, token)) return;
    kernels.add(pass.branch[token], sum, width);
    pass.check(worker, Step::kFeedForwardSum, pass.branch, token);
  });
}

void run(Pass& pass, const Layer& layer) {
  run_dense(pass, layer);

  const Tensors& w = tensors_of(layer);
  Arena memory = pass.branch_memory();
  Buffers buffers(memory, pass.options().batch);
  const Scratch s(pass.config(), buffers);
  pass.normalise(w.router_norm, pass.residual, pass.normed, Step::kRouterNorm);
  s.routed.choose(pass, w.routed, rsqrt({pass.config().width, 0}));
  pass.normalise(w.expert_norm, pass.residual, pass.normed, Step::kExpertNorm);
  s.routed.run(pass, layer.spec, w.routed);
  add_experts(pass, w, s);
}

void plan(const Config& config, const LayerSpec& spec, PassNeeds& needs) {
  kDenseFfn.plan(config, spec, needs);
  Scratch(config, needs.buffers).routed.declare_needs(config, needs);
}

void list_tensors(const Config& config, const Layer& layer, SlotVisitor visit) {
  Tensors& w = tensors_of(layer);
  kDenseFfn.list_tensors(config, layer, visit);
  RoutedExperts::list_tensors(config, w.routed, visit);
  const Slot table[] = {
      {"post_ffw_norm_1", &w.dense_norm, config.width, 1, kWeight},
      {"ffn_gate_inp.scale", &w.router_norm, config.width, 1, kWeight | kBareName},
      {"pre_ffw_norm_2", &w.expert_norm, config.width, 1, kWeight},
      {"ffn_down_exps.scale", &w.expert_scales, config.experts.count, 1, kWeight | kBareName},
      {"post_ffw_norm_2", &w.sum_norm, config.width, 1, kWeight},
  };
  visit_slots(table, visit);
}

}  // namespace

// Its two halves read their own keys.
constinit const Branch kDenseAndExperts{nullptr, sizeof(Tensors), list_tensors, plan, run};

}  // namespace nf
