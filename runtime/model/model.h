// runtime/model/model.h: a model's weights, found and checked in its file. One model serves many sequences.
#pragma once

#include "fixedpoint/arena.h"
#include "runtime/model/config.h"
#include "runtime/model/rope.h"

namespace nf {

// The tensors that only models which embed or rank have. Any may be absent.
struct TextTensors {
  Weights token_types, embedding_norm;
  Weights pooler, classifier;    // the ranking head
  Weights dense_up, dense_down;  // the dense layers
};

struct Model {
  static constexpr uint32_t kOutsideLayers = UINT32_MAX;

  Config config;
  Weights embedding, position_embedding, rope_divisors, output_norm;
  Weights unused_divisors;                                           // the other set of LongRoPE
  Weights layer_embedding, layer_projection, layer_projection_norm;  // the first two have a part for each layer
  Weights head;
  bool tied_head = true;       // its weight is the embedding
  Span<uint32_t> head_bounds;  // [vocabulary]: weight_bound of each row; empty if there is no approximate head
  Span<Layer> layers;
  TextTensors* text_tensors = nullptr;  // null in a family that has none
  Rope ropes[Config::kRopes];
  uint32_t quantised_matrices = 0;  // in the layers; with none, every mode multiplies losslessly

  // Reads the metadata and takes memory. `parts` are the parts of a split file, or the one file; their bytes must
  // outlive the model. `long_rope` chooses the long divisors of a model that has two sets.
  Status plan(Span<const gguf::File> parts, Arena& arena, Poll poll = {}, bool long_rope = false);
  // After a plan that fitted its arena: finds each tensor, and checks its type, its shape and every weight.
  Status load(Span<const gguf::File> parts, const Executor& executor);

  // Of a text: the pooling that the file calls for, and the size of a vector.
  Pooling pooling() const {
    return config.labels != 0 && config.pooling == Pooling::kNone ? Pooling::kRank : config.pooling;
  }
  uint32_t dimensions() const { return config.width; }

  // Calls visit(slot) for each tensor that a layer may have, or that the model may have outside its layers.
  void for_slots(uint32_t layer, SlotVisitor visit) const { const_cast<Model*>(this)->list_tensors(layer, visit); }
  // By a slot's name, as in "attn_k". Both tensors are absent if there is no such slot.
  Weights weights(uint32_t layer, Text name) const {
    Weights found;
    for_slots(layer, [&](const Slot& slot) { found = name == slot.name ? *slot.weights : found; });
    return found;
  }

 private:
  void plan_layers(Arena& arena);
  void list_outer_tensors(SlotVisitor visit);
  void list_text_tensors(SlotVisitor visit);
  void list_tensors(uint32_t layer, SlotVisitor visit);
};

}  // namespace nf
