// cli/commands/probe.cpp: nofloat probe.
#include "cli/gate_command.h"

namespace nf::cli {

Command probe_command() {
  return gate_command<probe_gate>(
      "Check each layer for a collapsed KV cache", "(-m FILE | -hf OWNER/NAME) [flags]",
      {"nofloat probe -m model.gguf", "nofloat probe -m model.gguf -f text.txt --layer 0-3 --out report"});
}

}  // namespace nf::cli
