// cli/commands/diff.cpp: nofloat diff.
#include "cli/gate_command.h"

namespace nf::cli {

Command diff_command() {
  return gate_command<diff_gate>(
      "Find the first step that differs from another mode, file or engine",
      "(-m FILE | -hf OWNER/NAME) [--reference FILE | --dumps DIR | --plain] [flags]",
      {"nofloat diff -m model.gguf --mode w8a8 --out report",
       "nofloat diff -m converted.gguf --reference original.gguf", "nofloat diff -m model.gguf --dumps dumps",
       "nofloat diff -m model.gguf --plain --ids 1,2,3"});
}

}  // namespace nf::cli
