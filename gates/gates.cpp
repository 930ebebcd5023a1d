// gates/gates.cpp: the table of gates, and the merging of their shards.
#include "gates/gates.h"

#include "gates/suite/suite.h"

namespace nf {

std::vector<const Gate*> all_gates() {
  return {&tokens_gate(),     &distribution_gate(), &peer_gate(), &embeddings_gate(),
          &invariance_gate(), &verify_gate(),       &diff_gate(), &probe_gate()};
}

GateResult merge_shards(const std::vector<std::string>& paths, GateOutput output) {
  const ShardSet shards(paths);
  Gate::Merge merge = shards.kind() == kSuiteKind ? merge_suite : nullptr;
  for (const Gate* gate : all_gates()) {
    if (gate->name == shards.kind()) merge = gate->merge;
  }
  if (merge == nullptr) throw Error("cannot merge shards of \"" + printable(shards.kind()) + "\"");
  output.about = shards.about();
  return run_and_report(shards.kind(), output, [&](const GateOutput& place) {
    if (shards.kind() == kSuiteKind && place.has_folder()) gather_case_reports(shards, place);
    return merge(place, shards.job(), shards.records());
  });
}

}  // namespace nf
