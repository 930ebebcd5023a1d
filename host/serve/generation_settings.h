// host/serve/generation_settings.h: the settings that say how to continue a prompt, read into a Request.
#pragma once

#include "host/serve/request_engine.h"
#include "host/settings/configured_model.h"
#include "host/settings/constraint_settings.h"
#include "host/settings/continuations.h"

namespace nf {

inline constexpr Flag kIgnoreEos{"", "--ignore-eos", "", "never pick a token that ends generation"};
inline constexpr Flag kTemperature{"", "--temp", "X", "temperature (default 0, which is greedy)"};
inline constexpr Flag kDraft{"", "--draft", "N",
                             "the most tokens to draft ahead, which changes no result; 0 is off (default 15)"};
inline constexpr Flag kDraftModel{"-md", "--model-draft", "FILE",
                                  "a smaller model with the same vocabulary, to draft with; it changes no result"};
inline constexpr Flag kDraftRepository{"-hfd", "--hf-repo-draft", "OWNER/NAME", "the same, fetched as -hf does"};
inline constexpr Flag kRunCount{"-n", "--n-predict", "N", "the most tokens to generate; -1 for no limit (default 256)"};
inline constexpr Flag kStop{"", "--stop", "TEXT", R"(end before this text, in which \n and \t work; may be repeated)",
                            Flag::kEscapes};
inline constexpr Flag kStopIds{"", "--stop-ids", "1,2,3", "end at any of these tokens too", Flag::kRepeats};
inline constexpr Flag kParallel{"-np", "--parallel", "N", "how many prompts run at once (default 8)"};
inline constexpr Flag kPromptCache{"", "--prompt-cache", "FILE",
                                   "keep the prompt's state here, and reuse what later ones share"};
inline constexpr Flag kLogprobs{"", "--logprobs", "N",
                                "give each generated token's log-probability, and the N likeliest"};
inline constexpr Flag kPromptLogprobs{"", "--prompt-logprobs", "N", "the same for the prompt's tokens"};

inline FlagGroup draft_flags() { return {"Drafts", {kDraft, kDraftModel, kDraftRepository}}; }
// A command may give the temperature its own help text.
FlagGroup sampling_flags(const Flag& temperature = kTemperature);
// Where no flag is given, takes the value of the file's general.sampling key, as llama.cpp does.
void take_sampling_defaults(const Settings& settings, const nf_model& model, nf_sampling& sampling);
uint32_t read_draft(const Settings& settings);

// The flags that read_request reads, and that each request of a batch may set for itself.
std::vector<Flag> request_flags();
// All but the prompt. The default temperature is in millionths.
Request read_request(const Settings& settings, int32_t default_count = 256, uint32_t default_temperature = 0);
// A token that the flags name and the model lacks is an Error.
void check_named_tokens(const Settings& settings, const Request& request, const nf_model& model);
// Throws now what a request with this constraint would fail with.
inline void check_constraint(const nf_model& model, const ConstraintSpec& constraint) {
  if (!constraint.empty()) const OwnedConstraint opened(model, constraint);
}
// One that does not fit the context is an Error, here and in scoring_request.
void set_prompt(Request& request, const Input& input, ConfiguredModel& loaded);
Request scoring_request(const Input& prefix, const Continuations& continuations, ConfiguredModel& loaded);

uint32_t read_parallel(const Settings& settings, uint32_t fallback = RequestEngine::kDefaultParallel);
// Its requests may be as long as -c, or else the model's context, allows.
RequestEngine make_request_engine(ConfiguredModel& loaded, uint32_t parallel);
// Loads the model that -md or -hfd names, if either does, and gives it to the engine.
void add_draft_model(const Settings& settings, ConfiguredModel& loaded, RequestEngine& engine);

}  // namespace nf
