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

// Holds only scratch, of the same size for any vocabulary: no pick depends on an earlier one.
//
// Tokens rank by logit, and ties by index. Each filter keeps the tokens down to some rank, so the survivors are known
// by one cutoff, which selection finds with no sorting and no copy of the row.
class Sampler {
 public:
  static constexpr size_t kRepeatWindow = 64;
  static constexpr size_t kMaxBanned = 32;

  // A pick depends on only this many of the largest logits.
  static uint32_t ranks_read(const nf_sampling& sampling, size_t banned);

  // `history` is the whole sequence so far. The options have passed check_sampling, and the ids index `logits`.
  // The result is kNoToken if the poll cancels.
  Token pick(const Kernels& kernels, Span<const int32_t> logits, Span<const Token> history, const nf_sampling& sampling,
             Span<const Token> banned = {}, Poll poll = {});

 private:
  using Rank = uint64_t;  // the logit, reversed, above the token: lower is better
  static constexpr int kBucketBits = 9;
  static constexpr size_t kRun = 64;
  static constexpr size_t kShortlist = 256;

  struct Alteration {
    Token token;
    int32_t logit;
  };
  // A walk over the tokens from `begin` to `end` whose logits are from `least` to `most`.
  struct Walk {
    int32_t least;
    int32_t most;
    size_t begin;
    size_t end;
    size_t passed = 0;  // entries of the shortlist or of the alterations
  };

  void alter(Token token, int32_t logit);
  int32_t largest() const;
  size_t gather_from_row(Walk& walk);
  size_t gather(Walk& walk);
  template <class Visit>
  void scan(Walk walk, Visit visit);
  template <class Goal, class Mass>
  Rank select(Rank best, Rank worst, Goal goal, Mass mass);
  Rank select_count(Rank best, size_t count);
  Rank shorten_list(Rank best, size_t count);
  Rank make_shortlist(Rank best, size_t count);
  Token draw_token(int32_t top, Rank worst, uint32_t temperature, uint64_t fraction);

  const Kernels* kernels_;
  Poll poll_;
  bool cancelled_;
  Span<const int32_t> logits_;
  size_t altered_;
  size_t listed_;                                       // once there is a shortlist, it stands for the row
  Alteration alterations_[kRepeatWindow + kMaxBanned];  // in order of token, as is the shortlist
  Rank shortlist_[kShortlist];
  int32_t run_logits_[kRun];
  uint32_t run_tokens_[kRun];
  uint64_t buckets_[size_t{1} << kBucketBits];
};

}  // namespace nf
