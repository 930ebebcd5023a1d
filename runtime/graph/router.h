// runtime/graph/router.h: the MoE router: a token's top-k experts, and their weights.
#pragma once

#include "runtime/model/config.h"

namespace nf {

// e^-x in Q48, for x >= 0 in Q24.
int64_t exp_negative(int64_t x);
// Of a Q24 value: a result of to_factor, and at least 2^-48.
Dyadic sigmoid_factor(int64_t x);

// The size of route's scratch, in int64 values.
constexpr uint64_t route_scratch(const ExpertConfig& experts) { return 2 * uint64_t{experts.count} + experts.groups; }

// `router_logits` and `selection_bias` are [experts.count] in Q24. The bias, which may be null, affects the choice but
// not the weights. `chosen` and `weights` are [experts.used]: the best first, with ties to the lowest index. Each
// weight is a result of to_factor, or zero.
void route(const ExpertConfig& experts, const int64_t* router_logits, const int64_t* selection_bias, int64_t* scratch,
           uint32_t* chosen, Dyadic* weights);

}  // namespace nf
