// runtime/generate/sampler.h: picks the next token from a row of logits.
#pragma once

#include "fixedpoint/executor.h"
#include "runtime/nofloat.h"
#include "simd/kernels.h"
#include "tokenizer/token.h"

namespace nf {

Status check_sampling(const nf_sampling& sampling);

// The random number behind the token at `position`, as a fraction of 2^64.
uint64_t draw(uint64_t seed, uint64_t position);

// Holds only scratch, whose size does not depend on the vocabulary. No state passes from one pick to the next.
//
// Tokens are ordered by logit, and ties by id. Top-k, top-p and min-p each keep a prefix of that order, so one cutoff
// describes the candidates. Radix selection finds it without sorting or copying the row.
class Sampler {
 public:
  static constexpr size_t kRepeatWindow = 64;
  static constexpr size_t kMaxBanned = 32;

  // How many of the largest logits a pick can depend on, or UINT32_MAX for all. Only those need be exact.
  static uint32_t top_logits_needed(const nf_sampling& sampling, size_t banned);

  // `logits` is [vocabulary] in Q20, and `history` is the whole sequence so far. `sampling` has passed check_sampling,
  // and all ids are in the vocabulary. Returns kNoToken if the poll cancels.
  Token pick(const Kernels& kernels, Span<const int32_t> logits, Span<const Token> history, const nf_sampling& sampling,
             Span<const Token> banned = {}, Poll poll = {});
  // Right after a pick: about how likely `token` is among its top-k candidates, in Q15, at a temperature of at least 1.
  uint32_t confidence(Token token, uint32_t temperature);

 private:
  using Rank = uint64_t;  // a sort key, (INT32_MAX - logit) << 24 | token: lower is likelier
  static constexpr int kBucketBits = 9;
  static constexpr size_t kChunk = 64;
  static constexpr size_t kShortlist = 256;

  // A banned or penalised logit, which stands in for the row's own. The row is never written.
  struct Override {
    Token token;
    int32_t logit;
  };
  // Iterates over the tokens in [begin, end) whose logits are in [min_logit, max_logit].
  struct Cursor {
    int32_t min_logit;
    int32_t max_logit;
    size_t begin;
    size_t end;
    size_t passed = 0;  // entries of the shortlist, or of the overrides, already passed
  };

  void override_logit(Token token, int32_t logit);
  int32_t largest() const;
  size_t gather_from_row(Cursor& cursor);
  size_t gather(Cursor& cursor);
  template <class Visit>
  void scan(Cursor cursor, Visit visit);
  template <class Goal, class Mass>
  Rank select(Rank best, Rank worst, Goal goal, Mass mass);
  Rank select_count(Rank best, size_t count);
  Rank trim_shortlist(Rank best, size_t count);
  Rank make_shortlist(Rank best, size_t count);
  Token draw_token(int32_t top, Rank worst, uint32_t temperature, uint64_t fraction);

  const Kernels* kernels_;
  Poll poll_;
  bool cancelled_;
  Span<const int32_t> logits_;
  size_t override_count_;
  size_t shortlist_size_;                           // if not 0, scans read the shortlist instead of the row
  Override overrides_[kRepeatWindow + kMaxBanned];  // sorted by token, as is the shortlist
  Rank shortlist_[kShortlist];                      // the top-k candidates, for a small k
  int32_t chunk_logits_[kChunk];                    // Q20: the chunk that `gather` last returned
  uint32_t chunk_tokens_[kChunk];
  uint64_t buckets_[size_t{1} << kBucketBits];  // a histogram of counts or Q38 weights
};

}  // namespace nf
