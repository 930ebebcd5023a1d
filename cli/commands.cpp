// cli/commands.cpp: the table of commands.
#include "cli/commands.h"

namespace nf::cli {

const std::vector<Command>& all_commands() {
  // clang-format off
  static const std::vector<Command> kCommands = {
      run_command(),
      chat_command(),
      serve_command(),
      embed_command(),
      rerank_command(),
      score_command(),
      tokenize_command(),
      logits_command(),
      perplexity_command(),
      info_command(),
      convert_command(),
      cache_list_command(),
      cache_remove_command(),
      seed_command(),
      header_command(),
      bench_command(),
      selftest_command(),
      gate_tokens_command(),
      gate_distribution_command(),
      gate_peer_command(),
      gate_embeddings_command(),
      gate_invariance_command(),
      gate_suite_command(),
      gate_merge_command(),
      verify_command(),
      trace_command(),
      diff_command(),
      probe_command(),
  };
  // clang-format on
  return kCommands;
}

}  // namespace nf::cli
