// testing/draft_pair.h: a model, and a draft model of a tenth of its size that always agrees with it.
#pragma once

#include "testing/edited_file.h"

namespace nf {

// The target's layers after the first add nothing, and the drafter is the first alone. Both are sure of their picks.
struct DraftPair {
  static constexpr uint32_t kLayers = 16;

  explicit DraftPair(Recipe recipe = {}) {
    recipe.layers = kLayers;
    recipe.tied_head = false;
    target = EditedFile(recipe);
    target.set_floats("output_norm.weight", std::vector<float>(recipe.width, 8));
    drafter = target;
    drafter.set_count("llama.block_count", 1);
    for (auto& [name, tensor] : target.tensors) {
      if (!name.starts_with("blk.") || name.starts_with("blk.0.")) continue;
      drafter.erase(name);
      if (name.ends_with("attn_output.weight") || name.ends_with("ffn_down.weight"))
        std::fill(tensor.data.begin(), tensor.data.end(), uint8_t{0});
    }
  }

  EditedFile target;
  EditedFile drafter;
};

}  // namespace nf
