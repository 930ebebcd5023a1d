// runtime/graph/turned_keys.h: lets the older layout of latent attention run with only its latent in the cache.
//
// There each head's key matrix takes a latent to a key. To take the query to the latent instead, a product must run
// down its columns, across the blocks of its rows. So loading transposes it, into F32 values that equal the file's.
#pragma once

#include "runtime/model/model.h"

namespace nf {

// 0 for the newer layout.
uint64_t turned_key_bytes(const Config& config);
// Fills the model's `turned_keys`, and points each layer's `key` at its part.
Status turn_keys(Model& model, const Executor& executor);

}  // namespace nf
