// host/embed/text_embedder.h: turns texts into vectors and pairs into scores, in memory of its own.
#pragma once

#include "host/embed/framer.h"
#include "host/embed/vector_format.h"
#include "runtime/embed/embedder.h"

namespace nf {

struct Relevance {
  int32_t score = 0;  // a logit in Q20
  Digest digest{};
};

// One input of a call failed. The message does not say which.
class InputError : public Error {
 public:
  InputError(const Error& cause, size_t index) : Error(cause), index_(index) {}
  size_t index() const { return index_; }

 private:
  size_t index_;
};

// It serves one thread at a time, apart from Framer's calls. A result never depends on the other inputs of its call.
class TextEmbedder : public Framer {
 public:
  // The options' capacity may lower the length limit. The model and the platform's pool must outlive this.
  TextEmbedder(const nf_model& model, const nf_context_options& options);

  bool ranks() const { return weights_.pooling() == Pooling::kRank; }
  // Of the vectors that these options give.
  uint32_t dimensions(const EmbedOptions& options = {}) const {
    return options.dimensions != 0 ? options.dimensions : weights_.dimensions();
  }
  const ContextOptions& options() const { return options_; }
  uint64_t eight_bit_products() const { return eight_bit_products_; }
  void listen(StageListener listener) { listener_ = listener; }

  // These throw what `embed` and `rank` would, whatever their inputs.
  void check_embed(const EmbedOptions& options) const { check_api(Embedder::check_embed(weights_, options)); }
  void check_rank() const { check_api(Embedder::check_rerank(weights_)); }

  std::vector<Embedding> embed(Span<const FramedText> texts, const EmbedOptions& options = {});
  std::vector<Relevance> rank(Span<const FramedText> pairs);

 private:
  // The core's embedder, in scratch that grows with the longest text.
  struct Worker {
    Memory memory;
    Embedder embedder;
  };
  // Runs some consecutive texts, the first of which has this index in the call.
  using Run = std::function<Status(Embedder& embedder, Span<const TokenText> texts, size_t first)>;

  void run(Span<const FramedText> texts, const Run& run_some);
  bool suits_own_passes(size_t passes, ContextOptions options) const;
  Embedder& prepare(std::unique_ptr<Worker>& worker, ContextOptions options) const;

  const Model& weights_;
  ContextOptions options_;
  std::vector<std::unique_ptr<Worker>> workers_;  // one for each thread, or one that runs each pass on them all
  uint64_t eight_bit_products_ = 0;
  StageListener listener_{};
};

// Views of the texts, for the core.
std::vector<TokenText> token_texts(Span<const FramedText> texts);

}  // namespace nf
