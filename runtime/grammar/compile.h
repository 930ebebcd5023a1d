// runtime/grammar/compile.h: turns a constraint's options into rules.
#pragma once

#include "runtime/grammar/rules.h"
#include "runtime/nofloat.h"

namespace nf::grammar {

inline constexpr uint32_t kMaxMarkerBytes = 64;

// Checks the options and counts. Then, if the arena has room, builds and analyses. `counted` is what the first step
// found, and the last node of `rules` calls the whole reply.
Status compile(const nf_constraint_options& options, const Vocabulary& vocabulary, Arena& arena, Rules& counted,
               Rules& rules);

}  // namespace nf::grammar
