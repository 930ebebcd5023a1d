// cli/commands/gate_peer.cpp: nofloat gate peer.
#include "cli/gate_command.h"

namespace nf::cli {

Command gate_peer_command() {
  return gate_command<peer_gate>("Measure a server, or another engine's logits, against lossless",
                                 "(-m FILE | -hf OWNER/NAME) (--url URL | --logits FILE) [flags]",
                                 {"nofloat gate peer -m model.gguf --url http://localhost:8080 --out report",
                                  "nofloat gate peer -m model.gguf --logits base.kld --out report",
                                  "nofloat gate peer -m model.gguf --logits logits.npy -f prompt.txt --max-kl 1e-6"});
}

}  // namespace nf::cli
