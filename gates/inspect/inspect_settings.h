// gates/inspect/inspect_settings.h: the flags that trace, diff and probe share.
#pragma once

#include "gates/inspect/recorder.h"
#include "host/settings/configured_model.h"
#include "host/settings/input.h"

namespace nf {

inline constexpr Flag kLayers{"", "--layer", "LIST", "only these layers, as in 0,4-7,last", Flag::kRepeats};
inline constexpr Flag kSteps{"", "--step", "LIST", "only these steps, as in q,k,logits", Flag::kRepeats};
inline constexpr Flag kPositions{"", "--position", "LIST", "only these positions, as in 0,4-7,last", Flag::kRepeats};
inline constexpr Flag kHybridSplit{"", "--split", "N",
                                   "in hybrid, tokens from position N on are generated (default: half)"};

// In either letter case. Any other name is an Error that lists the steps.
Step step_named(std::string_view name);
// A layer or position that does not exist is an Error.
Selection read_selection(const Settings& settings, const Model& model, size_t tokens);

// The built-in prompt, as far as the model's context holds it. With no tokenizer, ids spread over the vocabulary.
std::vector<Token> unrelated_tokens(const nf_model& model);

// By the engine flags. Tokens that the model cannot take are an Error.
Runner runner_for(const Settings& settings, ConfiguredModel& loaded, Span<const Token> tokens);

}  // namespace nf
