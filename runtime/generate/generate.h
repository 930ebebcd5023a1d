// runtime/generate/generate.h: the generation loop, for one sequence or a batch of them.
#pragma once

#include "runtime/generate/model_drafter.h"
#include "runtime/generate/picker.h"
#include "runtime/generate/stream.h"
#include "runtime/nofloat.h"
#include "runtime/sequence/shared_pass.h"

namespace nf {

// One generation, as nf_start describes it. Each step is `copy_draft`, any draft model's passes, `join`, the batch's
// forward pass, and `advance`.
class Generator {
 public:
  Status start(nf_context& context, const nf_generation& generation);
  // Drafts from the text so far and from what the constraint forces, for a batch of this many `sequences`.
  void copy_draft(uint32_t sequences);
  // Lets the context's draft model, if it has one, take over that draft.
  void begin_model_draft(uint32_t sequences, uint32_t& prompt_room);
  const Picker& picker() const { return picker_; }
  // Adds the pending token and its draft to the batch.
  void join(SharedPass& pass);
  // Samples, appends and streams one token, and one more for each draft that is accepted.
  void advance();
  void finish(const Status& status);
  // Makes the last flush deliver an incomplete UTF-8 character too, for a caller that never resumes a reply.
  void flush_incomplete_utf8() { stream_.flushes_bytes = true; }

  bool started() const { return context_ != nullptr; }
  bool going() const { return going_; }
  const Status& status() const { return status_; }
  int32_t reason() const { return stream_.reason(); }

  uint32_t max_draft = Sequence::kMaxDraft;
  // Counts of draft tokens since the context was opened.
  uint64_t drafted = 0;
  uint64_t accepted = 0;

 private:
  bool continues();
  Status add_token();

  nf_context* context_ = nullptr;
  Picker picker_;
  Stream stream_;
  Drafter drafter_;
  uint32_t tokens_left_ = 0;  // that may still be generated
  bool going_ = false;
  Status status_;
};

// As nf_step describes it, for distinct contexts. The pass may already hold work for other sequences. Draft models
// catch up by a batch of tokens between them, or by `max_draft_prompt` if that is less.
Status step(Span<nf_context* const> contexts, SharedPass pass = {}, uint32_t max_draft_prompt = UINT32_MAX);

}  // namespace nf
