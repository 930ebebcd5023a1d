// runtime/embed/embedder.h: a vector or a score for each text, from passes that hold whole texts with no padding.
#pragma once

#include "fixedpoint/sha256.h"
#include "runtime/graph/forward.h"

namespace nf {

inline constexpr int kUnitFractionBits = 30;

struct TokenText {
  Span<const Token> tokens;
  size_t second = 0;  // of a pair: the index from which tokens have type 1; 0 for none
};

struct EmbedOptions {
  Pooling pooling = Pooling::kNone;  // kNone for the file's
  uint32_t dimensions = 0;           // the first so many are kept; 0 for all
  bool unit = true;                  // scaled to length 1

  int fraction_bits() const { return unit ? kUnitFractionBits : kLogitFractionBits; }
};

// It keeps nothing from one call to the next, and serves one thread at a time.
class Embedder {
 public:
  static constexpr uint32_t kMaxTokens =
      TextHead::kMaxPositions;  // in a text, also so that a sum over them fits 64 bits

  // `capacity` is the longest text. `batch` is how many tokens may share a pass; a longer text has one to itself.
  Status plan(const Model& model, const ContextOptions& options, Arena& arena);
  const Model& model() const { return forward_.model(); }
  const ContextOptions& options() const { return forward_.options(); }

  // What the calls below refuse before they run anything.
  static Status check_embed(const Model& model, const EmbedOptions& options);
  static Status check_rerank(const Model& model);
  static Status check_room(size_t texts, uint32_t dimensions, size_t values);
  // A text that is too long is kContextFull, with its length in `a` and the limit in `b`.
  Status check(const TokenText& text) const;

  // `values` is [text][dimensions], with EmbedOptions::fraction_bits, and `scores` is [text] in Q20. `digests` is
  // [text], or empty.
  Status embed(Span<const TokenText> texts, const EmbedOptions& options, Span<int32_t> values,
               Span<Digest> digests = {});
  Status rerank(Span<const TokenText> texts, Span<int32_t> scores, Span<Digest> digests = {});
  // How many texts the last call finished. After a failure, that is the index of the one to blame.
  size_t done() const { return done_; }

  // How many times a vector rounded to 8 bits has met a matrix: the proof that the fast path ran.
  uint64_t eight_bit_products() const { return eight_bit_products_; }
  void listen(StageListener listener) { forward_.listen(listener); }

 private:
  // One call, with the defaults of its options filled in.
  struct Job {
    Span<const TokenText> texts;
    EmbedOptions options;
    Span<int32_t> values;
    Span<Digest> digests;
  };

  Status run(const Job& job);
  uint32_t pack(Span<const TokenText> texts, Pooling pooling);
  Status run_pass(const Job& job, uint32_t count);
  void pool(uint32_t count);
  Status apply_head(Pooling pooling, uint32_t count);
  Status write_result(const Job& job, int64_t* vector);

  Forward forward_;
  uint32_t batch_ = 0;
  Span<TextPast> pasts_;       // [text of a pass]
  Span<uint8_t> past_memory_;  // their keys and values, of one layer at a time
  Vectors pooled_;             // [text of a pass][width], in Q24
  Vectors hidden_;             // between the two matrices of a head
  size_t done_ = 0;
  uint64_t eight_bit_products_ = 0;
};

}  // namespace nf
