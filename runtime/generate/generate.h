// runtime/generate/generate.h: the generation loop, for one sequence or for many that step together.
#pragma once

#include "runtime/generate/drafter.h"
#include "runtime/generate/sampler.h"
#include "runtime/generate/stream.h"
#include "runtime/nofloat.h"
#include "runtime/sequence/shared_pass.h"

namespace nf {

// The sampler, with its options checked and its bans found.
class Picker {
 public:
  Status prepare(const nf_model& model, const nf_sampling& sampling);
  uint32_t ranks_read() const { return Sampler::ranks_read(sampling_, banned_count_); }
  // The token that follows the sequence.
  Status pick(nf_context& context, Token& token) const;

 private:
  nf_sampling sampling_{};
  Token banned_[Sampler::kMaxBanned]{};
  size_t banned_count_ = 0;
};

// A generation under way, as nf_start describes it. Each step is `join`, the shared pass, and `advance`.
class Generator {
 public:
  Status start(nf_context& context, const nf_generation& generation);
  // With so many others in the pass, a guess must be likelier to be worth its place.
  void join(SharedPass& pass, uint32_t sequences);
  void advance();
  void finish(const Status& status);
  // For a caller that never goes on with a reply that was cut off, and so wants even the bytes of half a character.
  void flush_unfinished_characters() { stream_.flushes_bytes = true; }

  bool started() const { return context_ != nullptr; }
  bool going() const { return going_; }
  const Status& status() const { return status_; }
  int32_t reason() const { return stream_.reason(); }

  uint32_t max_draft = Sequence::kMaxDraft;
  // Since the context was opened.
  uint64_t drafted = 0;
  uint64_t accepted = 0;

 private:
  bool goes_on();
  uint32_t least_chance(uint32_t sequences) const;
  Status add_token();

  nf_context* context_ = nullptr;
  Picker picker_;
  Stream stream_;
  Drafter drafter_;
  uint32_t left_ = 0;  // tokens
  bool going_ = false;
  Status status_;
};

// As nf_step describes it, for distinct contexts. The pass may already hold work for other sequences.
Status step(Span<nf_context* const> contexts, SharedPass pass = {});

}  // namespace nf
