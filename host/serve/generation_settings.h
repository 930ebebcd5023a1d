// host/serve/generation_settings.h: the flags that say how to continue a prompt, and the words and JSON for what came of it.
#pragma once

#include "host/settings/configured_model.h"
#include "cli/reply.h"

namespace nf::cli {

inline constexpr Flag kRunCount{"-n", "--n-predict", "N", "the most tokens to generate; -1 for no limit (default 256)"};
inline constexpr Flag kStop{"", "--stop", "TEXT", R"(end before this text, in which \n and \t work; may be repeated)",
                            Flag::kEscapes};
inline constexpr Flag kStopIds{"", "--stop-ids", "1,2,3", "end at any of these tokens too", Flag::kRepeats};
inline constexpr Flag kParallel{"-np", "--parallel", "N", "how many prompts run at once (default 8)"};

// Every flag that read_request reads.
std::vector<Flag> request_flags();
// Of -n. Both -1 and -2 give Request::kNoLimit, since a full context is never shifted.
int32_t read_count(const Arguments& arguments, int32_t fallback);
// All but the prompt.
Request read_request(const Arguments& arguments);

uint32_t read_parallel(const Arguments& arguments, uint32_t fallback = RequestEngine::kDefaultParallel);
RequestEngine make_request_engine(Engine& engine, uint32_t parallel);

// The members of `run --json`.
void describe(const Completion& completion, JsonWriter& json);

}  // namespace nf::cli
