// gates/bench/bench.h: prompt and generation speed, as llama-bench and llama-batched-bench define them.
#pragma once

#include <vector>

#include "gates/accuracy/scoring.h"
#include "gates/bench/stage_clock.h"
#include "host/session.h"

namespace nf {

// Both tests start from a cache that holds `depth` tokens. A count of 0 leaves its test out.
struct BenchOptions {
  uint32_t prompt = 512;
  uint32_t generated = 128;
  uint32_t depth = 0;
  uint32_t repetitions = 5;
  bool by_stage = false;
  Progress progress{};

  // The last sampled token takes a position too.
  uint32_t capacity() const { return depth + max(prompt, generated + 1); }
};

// In tokens per second.
struct Speeds {
  std::vector<Statistic> samples;
  StageTimes stages{};  // of all the samples, if they were asked for

  Statistic mean() const;
  Statistic standard_deviation() const;
};

struct BenchResult {
  Speeds prefill;
  Speeds decode;
};

// Each test first runs once, untimed. Prefill uses the first session, and ends with the output head and a greedy pick.
// Decode steps all the sessions as one batch, with no drafts, and counts all their tokens. Its time includes sampling,
// the digest and detokenizing. The first session needs the largest batch size.
BenchResult bench(Span<const Session> sessions, const BenchOptions& options);

}  // namespace nf
