// runtime/model/model.h: a model's weights, found and checked in its file. One model serves many contexts.
#pragma once

#include "fixedpoint/arena.h"
#include "runtime/model/config.h"
#include "runtime/model/rope.h"
#include "simd/product/matrix.h"

namespace nf {

// The tensors "<name>.weight" and "<name>.bias". Either may be absent.
struct Weights {
  Matrix weight;
  Matrix bias;
  // A stack has a matrix for each expert or head, `pitch` rows apart. `weight` is the first, with the bound of them
  // all.
  uint32_t stacked = 0;
  uint32_t pitch = 0;
};

struct Layer {
  Weights attention_norm, query, key, value, query_norm, key_norm, attention_output, attention_output_norm;
  Weights feed_forward_norm, gate, up, down, feed_forward_output_norm;
  // Under latent attention, `key` takes each head's query to the latent, and `value` takes the latent to its output.
  Weights query_latent, query_latent_norm, latent, latent_norm;
  Weights state, state_blend;
  // Beside experts, `gate`, `up` and `down` are the shared ones.
  Weights router, router_preference, expert_gate, expert_up, expert_down;
};

struct Model {
  Config config;
  Weights embedding, position_embedding, rotation_divisors, output_norm;
  Weights head;
  bool tied_head = true;       // its weight is the embedding
  Span<uint32_t> head_bounds;  // weight_bound of each row, for the rough pass; empty for a small or float head
  Span<Layer> layers;
  Span<uint8_t> turned_keys;  // see runtime/graph/turned_keys.h
  Rope rotation, window_rotation;
  uint32_t quantised_matrices = 0;  // in the layers; with none, every mode multiplies losslessly

  // Reads the metadata and takes memory. `parts` are the parts of a split file, or the one file; their bytes must
  // outlive the model.
  Status plan(Span<const gguf::File> parts, Arena& arena, Poll poll = {});
  // After a plan that fitted its arena: finds each tensor, and checks its type, its shape and every weight.
  Status load(Span<const gguf::File> parts, const Executor& executor);
};

}  // namespace nf
