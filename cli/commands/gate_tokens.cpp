// cli/commands/gate_tokens.cpp: nofloat gate tokens.
#include "cli/gate_command.h"

namespace nf::cli {

Command gate_tokens_command() {
  return gate_command<tokens_gate>(
      "Check a fast mode's tokens against a live lossless run", "(-m FILE | -hf OWNER/NAME) [-p TEXT]... [flags]",
      {"nofloat gate tokens -hf HuggingFaceTB/SmolLM2-135M-Instruct",
       R"(nofloat gate tokens -m model.gguf --mode w8a8 -p "Dear Sir," -f prompt.txt --max-kl 1e-3 --json)"});
}

}  // namespace nf::cli
