// gates/inspect/probe.h: whether each layer's cache still tells its positions apart.
#pragma once

#include "gates/accuracy/scoring.h"
#include "gates/inspect/cosines.h"
#include "gates/inspect/recorder.h"
#include "gates/report/verdict.h"

namespace nf {

inline constexpr std::string_view kUnrelatedWords =
    "volcano pencil democracy salmon Tuesday algebra whisper copper giraffe mortgage violin glacier onion passport "
    "jealous engine 1847 blanket Brazil hydrogen quickly saddle";

// One kind of vector in one layer.
struct Probed {
  Site site;
  const char* kind;  // "keys", "values", "latent", "rotated key" or "residual"
  Cosines cosines;
  Cosines centred;  // once the mean vector is taken out
  MeanAndRange lengths;
  std::optional<Statistic> unbiased{};  // of keys: the mean cosine of their projection alone, with no bias or rotation
  std::string collapse{};               // why it counts as collapsed, if it does
};

struct ProbeOptions {
  static constexpr size_t kFewestPositions = 8;
  static constexpr size_t kMaxPositions = 128;

  Selection selection{};
  Statistic max_cosine = Statistic::ratio(98, 100);
  Progress progress{};
};

struct Probe {
  std::vector<uint32_t> positions;
  std::vector<Probed> vectors;  // by layer
  Verdict verdict;
};

// It leaves out a repeated token, which has the same vectors in the first layer, and unless it is chosen the first
// position, which models use as a sink. Of more than kMaxPositions it takes an even sample.
Probe probe(const Runner& runner, Span<const Token> tokens, const ProbeOptions& options);

}  // namespace nf
