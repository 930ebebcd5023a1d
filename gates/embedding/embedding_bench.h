// gates/embedding/embedding_bench.h: the speed of an embedding model or a reranker.
#pragma once

#include "gates/bench/bench.h"
#include "host/embed/text_embedder.h"

namespace nf {

// Each run is one call on `texts` texts of `options.prompt` pseudo-random tokens, after one that is not timed.
Speeds bench_texts(TextEmbedder& embedder, uint32_t vocabulary, uint32_t texts, const BenchOptions& options);

}  // namespace nf
