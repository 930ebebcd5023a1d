// runtime/selftest/seeded_parts.h: the parts of a seeded file, and what they must agree on.
#pragma once

#include "runtime/model/architecture.h"
#include "runtime/selftest/seeded_model.h"

namespace nf {

// Null if there is none of the recipe's name.
inline const Architecture* architecture_of(const Recipe& recipe) {
  for (const Architecture& architecture : kArchitectures) {
    if (recipe.architecture == architecture.name) return &architecture;
  }
  return nullptr;
}

// A recipe with the sizes that it leaves to its architecture.
struct SeededShape {
  explicit SeededShape(const Recipe& recipe);

  // Firmware that leaves these out of the runtime loses their code here too.
  bool has_latent() const { return kMlaBuilt && architecture.mixer == MixerKind::kMla; }
  bool has_states() const { return kCosmosBuilt && architecture.mixer == MixerKind::kCosmos; }

  const Architecture& architecture;
  uint32_t experts;  // 0 for a dense model, as is expert_hidden
  uint32_t expert_hidden;
  uint32_t value_size;
  uint32_t stored_layers;
};

void put_seeded_vocabulary(gguf::Writer& writer, const Recipe& recipe);

enum class SeededPass : uint8_t { kList, kValues };
void put_seeded_tensors(gguf::Writer& writer, const Recipe& recipe, SeededPass pass);

}  // namespace nf
