// cli/commands/gate_peer.cpp: nofloat gate peer.
#include "cli/gate_command.h"

namespace nf::cli {

Command gate_peer_command() {
  return gate_command<peer_gate>("Measure another engine's logits against the lossless path",
                                 "(-m FILE | -hf OWNER/NAME) --logits FILE [--ids 1,2,3] [flags]",
                                 {"nofloat gate peer -m model.gguf --logits base.kld --out report",
                                  "nofloat gate peer -m model.gguf --logits logits.npy -f prompt.txt --max-kl 1e-6"});
}

}  // namespace nf::cli
