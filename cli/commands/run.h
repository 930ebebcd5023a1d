// cli/commands/run.h: what run.cpp shares with run_prompts.cpp.
#pragma once

#include "cli/arguments.h"

namespace nf::cli {

inline constexpr Flag kReceipt{"", "--receipt", "FILE", "write a receipt for nofloat verify; never overwrites"};
inline constexpr Flag kPrompts{"", "--prompts", "FILE",
                               "prompts as JSON lines or a list, with a line out for each; - is standard input"};

// Returns the exit status.
int run_prompts(const Arguments& arguments);

}  // namespace nf::cli
