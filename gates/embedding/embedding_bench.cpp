// gates/embedding/embedding_bench.cpp: times whole calls, with their pooling and digests.
#include "gates/embedding/embedding_bench.h"

#include <optional>

#include "host/timing.h"

namespace nf {

Speeds bench_texts(TextEmbedder& embedder, uint32_t vocabulary, uint32_t texts, const BenchOptions& options) {
  std::vector<FramedText> framed;
  while (framed.size() < texts) {
    std::vector<Token> ids;
    for (uint32_t position = 0; position < options.prompt; ++position)
      ids.push_back(static_cast<Token>(draw(framed.size(), position) % vocabulary));
    framed.push_back(embedder.ids(std::move(ids)));
  }
  const auto run = [&] {
    // Any pooling costs about the same, and a file may name none.
    if (embedder.ranks()) {
      embedder.rank(framed);
    } else {
      embedder.embed(framed, {.pooling = Pooling::kMean});
    }
  };
  run();
  Speeds speeds;
  std::optional<StageClock<TextEmbedder>> clock;
  if (options.by_stage) clock.emplace(embedder, speeds.stages);
  while (speeds.samples.size() < options.repetitions) {
    Timing timing;
    timing.add(uint64_t{texts} * options.prompt, run);
    speeds.samples.push_back(timing.tokens_per_second());
    if (options.progress) options.progress(speeds.samples.size(), options.repetitions);
  }
  clock.reset();
  return speeds;
}

}  // namespace nf
