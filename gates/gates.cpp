// gates/gates.cpp: the table of gates, and the merging of their shards.
#include "gates/gates.h"

#include "gates/suite/suite.h"

namespace nf {

std::vector<const Gate*> all_gates() {
  return {&tokens_gate(),     &distribution_gate(), &peer_gate(), &embeddings_gate(),
          &invariance_gate(), &verify_gate(),       &diff_gate(), &probe_gate()};
}

GateResult merge_shards(const std::vector<std::string>& paths, const GateOutput& output) {
  prepare_report(output);
  const ShardSet shards(paths);
  Gate::Merge merge = shards.kind() == kSuiteKind ? merge_suite : nullptr;
  for (const Gate* gate : all_gates()) {
    if (gate->name == shards.kind()) merge = gate->merge;
  }
  if (merge == nullptr) throw Error("cannot merge shards of \"" + printable(shards.kind()) + "\"");
  if (!output.junit.empty() && shards.kind() != kSuiteKind) throw Error("--junit is for the shards of a suite");
  GateResult result = merge(output, shards.job(), shards.records());
  save_report(output, result);
  return result;
}

}  // namespace nf
