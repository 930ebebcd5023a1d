// host/serve/generation_settings.h: the settings that say how to continue a prompt, read into a Request.
#pragma once

#include "host/serve/request_engine.h"
#include "host/settings/configured_model.h"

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

inline FlagGroup draft_flags() { return {"Drafts", {kDraft, kDraftModel, kDraftRepository}}; }
// A command may give the temperature its own help text.
FlagGroup sampling_flags(const Flag& temperature = kTemperature);
// The default is in millionths.
nf_sampling read_sampling(const Settings& settings, uint32_t default_temperature = 0);
// Where no flag is given, takes the value of the file's general.sampling key, as llama.cpp does.
void take_sampling_defaults(const Settings& settings, const nf_model& model, nf_sampling& sampling);
std::vector<std::string> read_stop_strings(const Settings& settings);
uint32_t read_draft(const Settings& settings);

// The flags that read_request reads, and that each request of a batch may set for itself.
std::vector<Flag> request_flags();
// Reads -n. Both -1 and -2 give Request::kNoLimit, since a full context is never shifted.
int32_t read_count(const Settings& settings, int32_t fallback);
// All but the prompt.
Request read_request(const Settings& settings);

uint32_t read_parallel(const Settings& settings, uint32_t fallback = RequestEngine::kDefaultParallel);
// Its requests may be as long as -c, or else the model's context, allows.
RequestEngine make_request_engine(ConfiguredModel& loaded, uint32_t parallel);
// Loads the model that -md or -hfd names, if either does, and gives it to the engine.
void add_draft_model(const Settings& settings, ConfiguredModel& loaded, RequestEngine& engine);

}  // namespace nf
