// cli/commands.h: the commands, each of which has a file of its own.
#pragma once

#include "cli/arguments.h"

namespace nf::cli {

inline constexpr int kDone = 0;
inline constexpr int kNotPassed = 1;  // a gate failed or was skipped
inline constexpr int kBadInput = 2;

Command run_command();
Command chat_command();
Command serve_command();
Command embed_command();
Command rerank_command();
Command score_command();
Command tokenize_command();
Command logits_command();
Command perplexity_command();
Command info_command();
Command convert_command();
Command cache_list_command();
Command cache_remove_command();
Command seed_command();
Command header_command();
Command bench_command();
Command selftest_command();
Command gate_tokens_command();
Command gate_distribution_command();
Command gate_peer_command();
Command gate_embeddings_command();
Command gate_invariance_command();
Command gate_suite_command();
Command verify_command();
Command gate_merge_command();
Command trace_command();
Command diff_command();
Command probe_command();

// In the order of the help.
const std::vector<Command>& all_commands();

}  // namespace nf::cli
