// cli/commands/run.h: what run.cpp and score.cpp share with run_prompts.cpp.
#pragma once

#include "cli/arguments.h"
#include "host/json/json.h"
#include "host/serve/generation_settings.h"

namespace nf::cli {

inline constexpr Flag kReceipt{"", "--receipt", "FILE", "write a receipt for nofloat verify; never overwrites"};
inline constexpr Flag kPrompts{"", "--prompts", "FILE",
                               "prompts as JSON lines or a list, with a line out for each; - is standard input"};

using ReadLine = std::function<Request(const Json& line, ConfiguredModel& loaded)>;
// Runs the request of each line of --prompts, and returns the exit status. The command's own constraint is checked
// first, since a fault in it is not that of each line.
int run_prompts(const Arguments& arguments, const ReadLine& read_line, const ConstraintSpec& constraint = {});

}  // namespace nf::cli
