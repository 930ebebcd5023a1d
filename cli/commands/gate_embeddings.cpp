// cli/commands/gate_embeddings.cpp: nofloat gate embeddings.
#include "cli/gate_command.h"

namespace nf::cli {

Command gate_embeddings_command() {
  return gate_command<embeddings_gate>(
      "Measure a mode's, a file's or another engine's vectors", "(-m FILE | -hf OWNER/NAME) [--prompts FILE] [flags]",
      {"nofloat gate embeddings -m q8_0.gguf --lines corpus.txt --truncate",
       "nofloat gate embeddings -m q4_0.gguf --reference f32.gguf --out report",
       "nofloat gate embeddings -m f32.gguf --prompts texts.jsonl --vectors onnx.npy"});
}

}  // namespace nf::cli
