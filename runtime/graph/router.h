// runtime/graph/router.h: chooses a token's experts, and how much each counts.
#pragma once

#include "runtime/model/config.h"

namespace nf {

// In values.
constexpr uint64_t route_scratch(const ExpertConfig& experts) { return 2 * uint64_t{experts.count} + experts.groups; }

// `outputs` are the router's, and `preferences`, which may be null, sway the choice but not the weights. Writes
// `experts.used` indexes, the best first and ties to the lowest, and their weights as factors or zeros.
void route(const ExpertConfig& experts, const int64_t* outputs, const int64_t* preferences, int64_t* scratch,
           uint32_t* chosen, Dyadic* weights);

}  // namespace nf
