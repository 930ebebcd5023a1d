// runtime/model/known_keys.h: refuses every key that the loader did not read, unless it is known to change nothing.
#pragma once

#include "gguf/keys.h"

namespace nf {

// `keys` has the architecture as its prefix, and has made all its look-ups. So a new behaviour needs no entry here:
// reading its keys makes them known, in just the families that read them.
Status refuse_unknown_keys(const gguf::Keys& keys);

}  // namespace nf
