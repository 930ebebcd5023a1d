// runtime/generate.h: the generation loop.
#pragma once

#include "runtime/handles.h"

namespace nf {

// Picks the token that follows the sequence.
Status sample(nf_context& context, const nf_sampling& sampling, Token& token);

// As nf_generate describes it.
Status generate(nf_context& context, const nf_generation& generation, int32_t& stop_reason);

}  // namespace nf
