// runtime/generate/draft_costs.cpp: a pass takes as long as reading its weights, and a share more for each extra token.
#include "runtime/generate/draft_costs.h"

#include "runtime/generate/drafter.h"
#include "runtime/model/workload.h"

namespace nf {
namespace {

uint32_t extra_token_percent(const Model& model, const ContextOptions& options) {
  const bool eight_bit = options.mode != Mode::kLossless && model.quantised_matrices != 0;
  // In an MoE, tokens share few weights, so an extra one costs as much as in lossless mode.
  const auto& percent = options.kernels->extra_token_percent;
  return eight_bit && model.config.experts.count == 0 ? percent.eight_bit : percent.lossless;
}

}  // namespace

uint32_t relative_size(const Model& drafter, const Model& target) {
  const uint64_t whole = workload_of(target).bytes;
  return static_cast<uint32_t>(min(workload_of(drafter).bytes, whole) * Drafter::kCertain / whole);
}

PassCost::PassCost(const Model& model, const ContextOptions& options, uint32_t sequences)
    : extra_(extra_token_percent(model, options)), sequences_(sequences) {}

uint32_t PassCost::extra_token() const {
  return static_cast<uint32_t>(Drafter::kCertain * extra_ * sequences_ / percent() + 1);
}

DraftCosts PassCost::with_drafter(const PassCost& drafter, uint32_t size) const {
  return {extra_token(), static_cast<uint32_t>(size * drafter.percent() / percent())};
}

}  // namespace nf
