// cli/commands/gate_distribution.cpp: nofloat gate distribution.
#include "cli/gate_command.h"

namespace nf::cli {

Command gate_distribution_command() {
  return gate_command<distribution_gate>(
      "Measure what a mode or quantised files lose on a text",
      "(-m FILE | -hf OWNER/NAME) -f FILE [--reference FILE] [flags]",
      {"nofloat gate distribution -m q8_0.gguf -f wiki.test.raw --chunks 8 --out report",
       "nofloat gate distribution -m q4_0.gguf --reference bf16.gguf -f wiki.test.raw --windows long",
       "nofloat gate distribution -m q8.gguf -m q6.gguf -m q4.gguf --reference bf16.gguf -f wiki.test.raw --pick "
       "smallest"});
}

}  // namespace nf::cli
