// runtime/sequence/sequence.h: one sequence of tokens, with its memory, logits and digest.
#pragma once

#include "fixedpoint/sha256.h"
#include "runtime/graph/forward.h"
#include "runtime/sequence/memory.h"

namespace nf {

// How a token came to be in the sequence. It enters the digest, and in hybrid mode it picks the precision.
enum class Origin : uint8_t { kPrompt, kGenerated };

// Takes the exact logits of a sequence's positions, one row at a time and in order.
struct RowReader {
  void (*read)(void* user, uint32_t position, Span<const int32_t> row) = nullptr;
  void* user = nullptr;
  uint32_t position = 0;  // of the next row that it wants

  void take(Span<const int32_t> row) { read(user, position++, row); }
};

// A call that fails leaves the sequence as it was. Going back can lower `cached` by more than was asked, in a model
// with windows or recurrent layers; whatever next needs those positions runs them again.
class Sequence {
 public:
  static constexpr uint32_t kMaxDraft = 15;  // tokens

  // Takes memory for `capacity` tokens, which is no more than that of `forward`. The sequence runs its tokens there, so
  // sequences that share a Forward serve one thread at a time between them.
  void plan(Forward& forward, uint32_t capacity, Arena& arena);

  // Of a sequence with no tokens.
  static Digest first_digest(Mode mode);

  // Adds the tokens and runs them. `logits` holds a whole number of rows, perhaps none, and receives those of the last
  // positions, in Q20.
  Status evaluate(Span<const Token> tokens, Origin origin, Span<int32_t> logits = {});
  // Evaluates prompt tokens in place of the last token.
  Status replace_last(Span<const Token> tokens);
  // Adds a token to the sequence and the digest, but runs it only when something needs it, as the last of a reply
  // often never is.
  Status append(Token token, Origin origin);
  // Runs any of the first `size` tokens that are not yet cached.
  Status cache_prefix(uint32_t size) { return cached_ < size ? run(size, size, {}) : Status{}; }
  // The same, for fewer tokens than it has, and gives the reader the rows that it wants of those.
  Status read_prefix(uint32_t size, RowReader& reader);
  // How many of the first `size` tokens another sequence can take from this one.
  uint32_t reusable(uint32_t size) const { return memory_.reach(min(size, cached())); }
  // Takes such a number of tokens from another sequence of the same model and mode. They are more than this one has
  // cached, and agree with any that it has.
  void copy_prefix(const Sequence& from, uint32_t size);
  // Makes these tokens, and their digests, those of a prompt. Any after them must be so already. Not in hybrid mode,
  // where the memory depends on the origin.
  void mark_as_prompt(uint32_t begin, uint32_t end);
  // Keeps the first `size` tokens.
  Status rewind(uint32_t size);
  // Says that the tokens after the first `size` are guesses, so that up to kMaxDraft can be taken back for free.
  void expect_rewind(uint32_t size = UINT32_MAX) { firm_size_ = size; }
  Status check_room(uint64_t more_tokens) const;

  // The logits after the last token, in Q20. They stay valid until the sequence changes.
  Status logits(Span<const int32_t>& row) { return top_logits(UINT32_MAX, row); }
  // Perhaps quicker, for a sampler: `among` some tokens, only the `count` largest and their ties are exact, and the
  // others are smaller.
  Status top_logits(uint32_t count, Span<const int32_t>& row, TokenMask among = {});
  // Whether the last token's logits can be had without another pass.
  bool has_logits() const { return has_logits(size_ - 1); }
  // How many drafted tokens a SharedPass would take now.
  uint32_t draft_room() const { return min(output_rows_ - 1, capacity() - size_); }
  void listen(StageListener listener) { forward_->listen(listener); }

  const Model& model() const { return forward_->model(); }
  const ContextOptions& options() const { return forward_->options(); }
  uint32_t capacity() const { return static_cast<uint32_t>(tokens_.size()); }
  uint32_t size() const { return size_; }
  uint32_t cached() const { return min(cached_, size_); }
  Span<const Token> tokens() const { return tokens_.first(size_); }
  Span<const Origin> origins() const { return origins_.first(size_); }
  // Of the first `size` tokens; at most size().
  const Digest& digest(uint32_t size) const { return digests_[size]; }
  const Digest& digest() const { return digest(size_); }
  // How many times a vector rounded to 8 bits has met a matrix: the proof that the fast path ran.
  uint64_t eight_bit_products() const { return eight_bit_products_; }

 private:
  friend class SavedState;
  friend class SharedPass;

  // The positions whose head inputs are kept. A mask has a bit for each, set if such logits are stored.
  struct Outputs {
    uint32_t begin = 0;
    uint32_t end = 0;
    uint32_t approximate = 0;
    uint32_t exact = 0;

    bool hold(uint32_t position) const { return position >= begin && position < end; }
    uint32_t bit(uint32_t position) const { return hold(position) ? 1U << (position - begin) : 0; }
  };
  // Its part in a SharedPass.
  struct Share {
    Sequence* next = nullptr;
    uint32_t end = 0;        // of the positions to run, drafted ones included
    uint32_t chunk_end = 0;  // of those in the present pass
    RowReader* reader = nullptr;
  };

  bool has_logits(uint32_t position) const {
    return ((outputs_.approximate | outputs_.exact) & outputs_.bit(position)) != 0;
  }
  int64_t* head_input(uint32_t position) const {
    return &head_inputs_[size_t{position - outputs_.begin} * model().config.width];
  }
  int32_t* logits_at(uint32_t position) const {
    return &logits_[size_t{position - outputs_.begin} * model().config.vocabulary];
  }
  // The stored logits' memory, for up to this many rows of any positions.
  Span<int32_t> borrow_rows(uint32_t count);
  Precision precision_at(uint32_t position) const;
  uint32_t end_of_precision(uint32_t begin, uint32_t limit, Precision precision) const;

  void go_back(uint32_t position) { cached_ = memory_.go_back(min(cached_, position)); }
  void forget_from(uint32_t position);
  void add_chunk(Forward& forward, uint32_t end, uint32_t size, uint32_t outputs, int32_t* logits);
  Status stage(Span<const Token> tokens, Origin origin);
  Status run_pending();
  Status run(uint32_t first_output, uint32_t end, Span<int32_t> logits);
  Status run_pass(uint32_t first_output, uint32_t end, Span<int32_t> logits);
  void keep_outputs(const Forward& forward, uint32_t first, uint32_t begin, uint32_t end);
  void hash_token(uint32_t position, Sha256& hash) const;
  Status extend_digest(uint32_t position, const int64_t* head_input);

  Forward* forward_ = nullptr;
  SequenceMemory memory_;
  Span<Token> tokens_;    // [capacity]
  Span<Origin> origins_;  // [capacity]
  Span<Digest> digests_;  // [capacity + 1]: of each prefix
  uint32_t output_rows_ = 0;
  Span<int64_t> head_inputs_;  // [output row][width], in Q24
  Span<int32_t> logits_;       // [output row][vocabulary], in Q20
  uint32_t size_ = 0;
  uint32_t cached_ = 0;  // the positions before this one are in the memory; any past `size_` are a draft
  uint32_t firm_size_ = UINT32_MAX;
  Outputs outputs_;
  Share share_;
  uint64_t eight_bit_products_ = 0;
};

}  // namespace nf
