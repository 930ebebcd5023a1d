// gates/embedding/golden_vectors.h: a suite's embeddings or scores, against the digests that they had before.
#pragma once

#include "gates/report/gate.h"
#include "host/embed/embedding_job.h"

namespace nf {

struct GoldenVectors {
  std::optional<std::vector<Digest>> digests{};  // one for each text
  uint32_t arithmetic_version = kArithmeticVersion;

  // From a case's "expect".
  static GoldenVectors read(const Json& expect);

  // The result's JSON has the run's own "digests". It is skipped if nothing is expected, or only what another
  // arithmetic version gave.
  GateResult judge(const Settings& settings, EmbeddingTask task) const;
};

}  // namespace nf
