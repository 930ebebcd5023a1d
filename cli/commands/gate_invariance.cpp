// cli/commands/gate_invariance.cpp: nofloat gate invariance.
#include "cli/gate_command.h"

namespace nf::cli {

Command gate_invariance_command() {
  return gate_command<invariance_gate>(
      "Check that no way of running this model changes a bit", "(-m FILE | -hf OWNER/NAME) [flags]",
      {"nofloat gate invariance -m model.gguf",
       "nofloat gate invariance -m model.gguf --mode w8a8 -f long.txt -n 600 --portable-tokens 40"});
}

}  // namespace nf::cli
