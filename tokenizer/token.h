// tokenizer/token.h: a token's id, which is its index in the model's vocabulary.
#pragma once

#include <stdint.h>

namespace nf {

using Token = int32_t;

inline constexpr Token kNoToken = -1;

}  // namespace nf
