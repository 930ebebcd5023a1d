// cli/commands/run.h: the flags of nofloat run that a suite must know, and its part for a file of prompts.
#pragma once

#include "cli/arguments.h"

namespace nf::cli {

inline constexpr Flag kReceipt{"", "--receipt", "FILE", "write a receipt for nofloat verify; never overwrites"};
inline constexpr Flag kPromptCache{"", "--prompt-cache", "FILE",
                                   "keep the prompt's state here, and reuse what later ones share"};
inline constexpr Flag kPrompts{"", "--prompts", "FILE",
                               "prompts as JSON lines or a list, with a line out for each; - is standard input"};

// Returns the exit status.
int run_prompts(const Arguments& arguments);

}  // namespace nf::cli
