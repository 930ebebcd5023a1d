// runtime/generate/sampler.h: picks the next token from a row of logits.
#pragma once

#include "fixedpoint/executor.h"
#include "runtime/nofloat.h"
#include "simd/largest.h"

namespace nf {

inline constexpr uint32_t kMaxSuppressed = 16384;  // ids in a model file's list

Status check_sampling(const nf_sampling& sampling);

// The random number behind the token at `position`, as a fraction of 2^64.
uint64_t draw(uint64_t seed, uint64_t position);

// What a pick may depend on besides the options, the row and the sequence's tokens.
struct PickTerms {
  Bytes suppressed{};  // more banned ids, as little-endian int32
  TokenMask allowed{};
  Span<const Token> stops{};  // whatever the mask says, these are allowed only if `may_stop`
  bool may_stop = false;
  size_t reply_size = 0;  // how many of the last tokens the presence and frequency penalties count
  Poll poll{};
};

// Holds only scratch, whose size does not depend on the vocabulary. No state passes from one pick to the next.
//
// Tokens are ordered by logit, and ties by id. Top-k, top-p and min-p each keep a prefix of that order, so one cutoff
// describes the candidates. Radix selection finds it without sorting or copying the row.
class Sampler {
 public:
  static constexpr size_t kMaxBanned = 32;  // end tokens

  // How many of the largest allowed logits a pick can depend on, or UINT32_MAX for all. Only those need be exact.
  static uint32_t top_logits_needed(const nf_sampling& sampling, size_t banned, const PickTerms& terms = {});

  // `logits` is [vocabulary] in Q20, and `history` is the whole sequence so far. `sampling` has passed check_sampling,
  // and its constraint is the caller's to apply. Ids outside the row are passed over. Returns kNoToken if no token is
  // allowed, or if the poll cancels.
  Token pick(const Kernels& kernels, Span<const int32_t> logits, Span<const Token> history, const nf_sampling& sampling,
             Span<const Token> banned = {}, const PickTerms& terms = {});
  bool cancelled() const { return cancelled_; }
  // As `pick`, and says about how likely the token is among the top-k candidates, in Q15, at a temperature of at
  // least 1.
  Token guess(const Kernels& kernels, Span<const int32_t> logits, Span<const Token> history,
              const nf_sampling& sampling, Span<const Token> banned, const PickTerms& terms, uint32_t& confidence);

 private:
  using Rank = uint64_t;  // a sort key, (INT32_MAX - logit) << 24 | token: lower is likelier
  static constexpr int kBucketBits = 9;
  static constexpr size_t kChunk = 64;
  static constexpr size_t kShortlist = 256;
  static constexpr size_t kMaxOverrides = 96;

  // A banned, biased or penalised logit, which stands in for the row's own. The row is never written.
  struct Override {
    uint32_t token : 24;
    uint32_t repeated : 1;  // whether the repeat penalty has been applied
    uint32_t present : 1;   // and the presence penalty
    int32_t logit;
  };
  // Iterates over the tokens in [begin, end) whose logits are in [min_logit, max_logit].
  struct Cursor {
    int32_t min_logit;
    int32_t max_logit;
    size_t begin;
    size_t end;
    size_t passed = 0;  // entries of the shortlist already passed
  };

  size_t overrides_before(size_t token) const;
  Override* override_of(Token token);
  void load_overrides(size_t begin);
  Rank find_best();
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
  const nf_sampling* sampling_;
  const PickTerms* terms_;
  Span<const int32_t> logits_;
  Span<const Token> history_;
  Span<const Token> banned_;
  bool cancelled_;
  int32_t top_;  // the largest logit, after the overrides
  // The overrides are all those of the tokens in [window_begin_, window_end_). Usually that is the whole row. If they
  // are too many, a scan loads them a window at a time, so the scratch does not depend on their number.
  uint32_t window_begin_;
  uint32_t window_end_;
  uint32_t override_count_;
  uint32_t shortlist_size_;            // if not 0, scans read the shortlist instead of the row
  Override overrides_[kMaxOverrides];  // sorted by token, as is the shortlist
  Rank shortlist_[kShortlist];         // the top-k candidates, for a small k
  int32_t chunk_logits_[kChunk];       // Q20: the chunk that `gather` last returned
  uint32_t chunk_tokens_[kChunk];
  uint64_t buckets_[size_t{1} << kBucketBits];  // a histogram of counts or Q38 weights
};

}  // namespace nf
