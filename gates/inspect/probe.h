// gates/inspect/probe.h: detects a collapsed KV cache, whose vectors are alike at every position.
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
  std::optional<Statistic> unbiased{};  // keys only: the mean cosine of their projection, before bias and RoPE
  std::string collapse{};               // why it counts as collapsed, if it does
};

struct ProbeOptions {
  static constexpr size_t kMinPositions = 8;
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

// Skips repeated tokens, whose vectors are equal in the first layer. Skips position 0, the attention sink, unless it is
// selected. More than kMaxPositions are sampled evenly.
Probe probe(const Runner& runner, Span<const Token> tokens, const ProbeOptions& options);

}  // namespace nf
