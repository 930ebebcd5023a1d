// gates/gates.h: the gates, each of which is defined in its own folder.
#pragma once

#include "gates/report/gate.h"

namespace nf {

// What `verify` replays. On the command line it is the operand.
inline constexpr Flag kReceiptToVerify{"", "--receipt", "FILE", ""};

const Gate& tokens_gate();
const Gate& distribution_gate();
const Gate& peer_gate();
const Gate& embeddings_gate();
const Gate& invariance_gate();
const Gate& verify_gate();
const Gate& diff_gate();
const Gate& probe_gate();

// Those above, which are the ones that a suite's case may name.
std::vector<const Gate*> all_gates();

// Joins the shards of a gate or a suite into its report. The paths are files, or folders that hold shard-*.json.
GateResult merge_shards(const std::vector<std::string>& paths, GateOutput output = {});

}  // namespace nf
