// runtime/sequence/sequence.h: one sequence of tokens, with its cache, logits and digest.
#pragma once

#include "fixedpoint/sha256.h"
#include "runtime/graph/forward.h"

namespace nf {

// docs/arithmetic.md defines it, and it is frozen: stored receipts, golden runs and states depend on every bit.
inline constexpr uint32_t kArithmeticVersion = 1;

enum class Mode : uint8_t { kLossless, kW8a8, kHybrid };
inline constexpr const char* kModeNames[] = {"lossless", "w8a8", "hybrid"};

// How a token came to be in the sequence. It enters the digest, and in hybrid mode it picks the precision.
enum class Origin : uint8_t { kPrompt, kGenerated };

// Only the mode changes a bit.
struct ContextOptions {
  static constexpr uint32_t kDefaultBatch = 256;

  Mode mode = Mode::kLossless;
  uint32_t capacity = 0;           // in tokens
  uint32_t batch = kDefaultBatch;  // the most tokens in one pass; it costs memory, and speeds up prompts
  const Kernels* kernels = &kPortableKernels;
  Executor executor{};
  Observer observer{};
};

// A call that fails leaves the context as it was.
class Sequence {
 public:
  static constexpr uint32_t kMaxDraft = 15;

  // Checks the options and takes memory. The model need only be planned; it must be loaded before the first token.
  Status plan(const Model& model, const ContextOptions& options, Arena& arena);

  // Adds the tokens and runs them. `logits` holds a whole number of rows, perhaps none, and receives those of the last
  // positions, in Q20.
  Status evaluate(Span<const Token> tokens, Origin origin, Span<int32_t> logits = {});
  // Evaluates prompt tokens in place of the last token.
  Status replace_last(Span<const Token> tokens);
  // Adds a token to the sequence and the digest, but runs it only when something needs it, as the last of a reply
  // often never is.
  Status append(Token token, Origin origin);
  // The logits after the last token, in Q20. They stay valid until the sequence changes.
  Status logits(Span<const int32_t>& row) { return top_logits(UINT32_MAX, row); }
  // Perhaps quicker, for a sampler: only the `count` largest and their ties are exact, and the others are smaller.
  Status top_logits(uint32_t count, Span<const int32_t>& row);
  // Whether a pass has been made for them already.
  bool has_logits() const { return has_logits(size_ - 1); }
  // How many a SharedPass would take now.
  uint32_t draft_room() const { return min(output_rows() - 1, options_.capacity - size_); }
  // Keeps the first `size` tokens.
  Status rewind(uint32_t size);
  void listen(StageListener listener) { forward_.listen(listener); }

  const Model& model() const { return *model_; }
  const ContextOptions& options() const { return options_; }
  uint32_t size() const { return size_; }
  Span<const Token> tokens() const { return tokens_.first(size_); }
  Span<const Origin> origins() const { return origins_.first(size_); }
  // Of the first `size` tokens; at most size().
  const Digest& digest(uint32_t size) const { return digests_[size]; }
  const Digest& digest() const { return digest(size_); }
  // How many times a vector rounded to 8 bits has met a matrix: the proof that the fast path ran.
  uint64_t eight_bit_products() const { return forward_.eight_bit_products() + shared_products_; }

 private:
  friend class SavedState;
  friend class SharedPass;

  // The positions whose head inputs are at hand, and a bit for each that says how good its row of logits is.
  struct Outputs {
    uint32_t begin = 0;
    uint32_t end = 0;
    uint32_t rough = 0;
    uint32_t exact = 0;

    bool hold(uint32_t position) const { return position >= begin && position < end; }
    uint32_t bit(uint32_t position) const { return hold(position) ? 1U << (position - begin) : 0; }
  };
  // Its part in a SharedPass.
  struct Share {
    Sequence* next = nullptr;
    uint32_t end = 0;   // of its tokens and guesses
    uint32_t stop = 0;  // of those in the present pass
  };

  uint32_t output_rows() const { return min(options_.batch, kMaxDraft + 1); }
  bool has_logits(uint32_t position) const { return ((outputs_.rough | outputs_.exact) & outputs_.bit(position)) != 0; }
  int64_t* head_input(uint32_t position) const {
    return &head_inputs_[size_t{position - outputs_.begin} * model_->config.width];
  }
  int32_t* logits_at(uint32_t position) const {
    return &logits_[size_t{position - outputs_.begin} * model_->config.vocabulary];
  }
  Precision precision_at(uint32_t position) const;
  uint32_t end_of_run(uint32_t begin, uint32_t limit, Precision precision) const;

  void forget_from(uint32_t position);
  Status admit(Span<const Token> tokens, Origin origin);
  Status run_pending();
  Status run(uint32_t first_output, uint32_t end, Span<int32_t> logits);
  void keep_outputs(const Forward& forward, uint32_t first, uint32_t begin, uint32_t end);
  Status chain(uint32_t position, const int64_t* head_input);

  const Model* model_ = nullptr;
  ContextOptions options_;
  Forward forward_;
  KvCache cache_;
  Span<Token> tokens_;
  Span<Origin> origins_;
  Span<Digest> digests_;
  Span<int64_t> head_inputs_;
  Span<int32_t> logits_;
  uint32_t size_ = 0;
  uint32_t cached_ = 0;  // the positions before this one are in the KV cache; any past the end are guesses
  Outputs outputs_;
  Share share_;
  uint64_t shared_products_ = 0;  // its part of those in shared passes, less all those in the ones that it led
};

}  // namespace nf
