// runtime/selftest/seeded_parts.h: the parts of a seeded file, and what they must agree on.
#pragma once

#include "runtime/model/architecture.h"
#include "runtime/selftest/seeded_model.h"

namespace nf {

// Null if there is none of the recipe's name.
inline const Architecture* architecture_of(const Recipe& recipe) { return find_architecture(recipe.architecture); }

// A recipe with the sizes that it leaves to its architecture.
struct SeededShape {
  explicit SeededShape(const Recipe& recipe);

  // Firmware that leaves these out of the runtime loses their code here too.
  bool has_latent() const { return kMlaBuilt && architecture.mixer == MixerKind::kMla; }
  bool has_states() const { return kCosmosBuilt && architecture.mixer == MixerKind::kCosmos; }
  bool has_short_conv() const { return kShortConvBuilt && architecture.mixer == MixerKind::kShortConv; }
  bool has_delta_rule() const { return kDeltaRuleBuilt && architecture.mixer == MixerKind::kDeltaRule; }
  [[gnu::always_inline]] bool has(Feature feature) const { return architecture.has(feature); }

  // If not, any experts are as wide as the dense branch.
  bool made_for_experts() const {
    return has_latent() || architecture.experts == Experts::kAlways || has(kDenseBesideExperts);
  }
  bool is_recurrent(int64_t layer) const { return (has_short_conv() || has_delta_rule()) && (layer + 1) % period != 0; }
  bool has_wide_heads(int64_t layer) const { return has(kWindowHeads) && (layer + 1) % period == 0; }

  static constexpr uint32_t kShortConvTaps = 3;
  static constexpr uint32_t kDeltaTaps = 4;
  static constexpr uint32_t kTokenTypeCount = 2;

  const Architecture& architecture;
  uint32_t experts;  // 0 for a dense model, as is expert_hidden
  uint32_t expert_hidden;
  uint32_t value_size;
  uint32_t stored_layers;
  uint32_t period;  // of the pattern of recurrent layers, or of listed windows
  uint32_t delta_size;
};

void put_seeded_vocabulary(gguf::Writer& writer, const Recipe& recipe);

enum class SeededPass : uint8_t { kList, kValues };
void put_seeded_tensors(gguf::Writer& writer, const Recipe& recipe, SeededPass pass);

}  // namespace nf
