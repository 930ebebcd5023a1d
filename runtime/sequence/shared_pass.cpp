// runtime/sequence/shared_pass.cpp: packs the tokens of several sequences into passes, and hands back their results.
#include "runtime/sequence/shared_pass.h"

namespace nf {

void SharedPass::add(Sequence& sequence, Span<const Token> draft, uint32_t top_count) {
  if (sequence.size_ == 0 || sequence.has_logits() || sequence.options().observed()) return;
  draft = draft.first(min<size_t>(draft.size(), sequence.draft_room()));
  if (draft.empty() && sequence.outputs_.hold(sequence.size_ - 1)) return;  // only the head is left to run
  if (!sequence.stage(draft, Origin::kGenerated).ok()) return;
  sequence.outputs_ = {};
  sequence.go_back(sequence.size_ - 1);
  add_prefix(sequence, sequence.size_ + static_cast<uint32_t>(draft.size()));
  top_count_ = max(top_count_, top_count);
}

void SharedPass::add_prefix(Sequence& sequence, uint32_t size) {
  sequence.share_ = {nullptr, size};
  (first_ == nullptr ? first_ : last_->share_.next) = &sequence;
  last_ = &sequence;
}

void SharedPass::add_prefix(Sequence& sequence, uint32_t size, RowReader& reader) {
  if (sequence.options().observed()) return;
  sequence.go_back(reader.position);
  add_prefix(sequence, size);
  sequence.share_.reader = &reader;
}

Status SharedPass::run() {
  while (first_ != nullptr) {
    const Sequence* largest = first_;
    for (const Sequence* other = first_; other != nullptr; other = other->share_.next) {
      if (other->options().batch > largest->options().batch) largest = other;
    }
    Sequence* const group = take_group(*largest->forward_, largest->share_.reader != nullptr);
    Status status;
    for (bool done = false; !done && status.ok();) status = run_pass(*largest->forward_, group, done);
    for (Sequence* sequence = group; !status.ok() && sequence != nullptr; sequence = sequence->share_.next)
      sequence->go_back(sequence->cached_);  // its recurrent layers may have gone further
    if (status.code == Code::kCancelled) return status;
  }
  return {};
}

// Moves the sequences that can run in this Forward to a list of their own, in the same order.
Sequence* SharedPass::take_group(const Forward& forward, bool with_readers) {
  const ContextOptions& options = forward.options();
  Sequence* group = nullptr;
  Sequence** group_end = &group;
  for (Sequence** link = &first_; *link != nullptr;) {
    Sequence& sequence = **link;
    if (&sequence.model() != &forward.model() || sequence.options().mode != options.mode ||
        sequence.options().kernels != options.kernels || sequence.share_.end > options.capacity ||
        (sequence.share_.reader != nullptr) != with_readers) {
      link = &sequence.share_.next;
      continue;
    }
    *link = sequence.share_.next;
    *group_end = &sequence;
    group_end = &sequence.share_.next;
  }
  *group_end = nullptr;
  return group;
}

// A sequence is finished by the pass that holds its last token. Drafted tokens that do not fit in that pass are
// dropped.
Status SharedPass::run_pass(Forward& forward, Sequence* group, bool& done) const {
  Precision precision{};
  uint32_t all_outputs = 0;
  done = true;
  for (Sequence* sequence = group; sequence != nullptr; sequence = sequence->share_.next) {
    Sequence::Share& share = sequence->share_;
    const uint32_t begin = share.chunk_end = sequence->cached_;
    if (begin >= min(sequence->size_, share.end)) continue;
    if (done) forward.start(precision = sequence->precision_at(begin));
    done = false;
    const uint32_t limit = sequence->memory_.pass_end(begin, min(share.end, begin + forward.room()));
    const uint32_t end = sequence->end_of_precision(begin, limit, precision);
    const uint32_t outputs = end - min(end, share.reader != nullptr ? share.reader->position : sequence->size_ - 1);
    if (end != begin) sequence->add_chunk(forward, end, sequence->size_, outputs, sequence->logits_.data());
    share.chunk_end = end;
    all_outputs += outputs;
  }
  if (done) return {};
  const uint32_t tokens = forward.options().batch - forward.room();
  NF_TRY(forward.run());
  bool approximate = top_count_ <= Head::kMaxTopLogits;
  const uint64_t products = forward.eight_bit_products();
  NF_TRY(group->share_.reader != nullptr ? read_outputs(forward, group, all_outputs)
                                         : forward.head().output_logits(approximate));

  uint32_t output = 0;
  for (Sequence* sequence = group; sequence != nullptr; sequence = sequence->share_.next) {
    const uint32_t end = sequence->share_.chunk_end;
    sequence->eight_bit_products_ += products * (end - sequence->cached_) / tokens;
    if (end > sequence->cached_ && end >= sequence->size_) {
      sequence->keep_outputs(forward, output, sequence->size_ - 1, end);
      (approximate ? sequence->outputs_.approximate : sequence->outputs_.exact) = UINT32_MAX;
      output += end - (sequence->size_ - 1);
    }
    sequence->cached_ = end;
  }
  return {};
}

// A pass may have more outputs than there is memory for their logits, so the head takes a few at a time.
Status SharedPass::read_outputs(Forward& forward, Sequence* group, uint32_t outputs) {
  Sequence* lender = group;
  for (Sequence* other = group; other != nullptr; other = other->share_.next) {
    if (other->output_rows_ > lender->output_rows_) lender = other;
  }
  const size_t vocabulary = forward.model().config.vocabulary;
  const Sequence::Share* share = &group->share_;
  for (uint32_t output = 0; output < outputs;) {
    Span<int32_t> rows = lender->borrow_rows(outputs - output);
    const auto count = static_cast<uint32_t>(rows.size() / vocabulary);
    bool approximate = false;
    NF_TRY(forward.head().logits(forward.head_input(output), 0, count, rows.data(), approximate));
    for (output += count; !rows.empty(); rows = rows.from(vocabulary)) {
      while (share->reader->position >= share->chunk_end) share = &share->next->share_;
      share->reader->take(rows.first(vocabulary));
    }
  }
  return {};
}

}  // namespace nf
