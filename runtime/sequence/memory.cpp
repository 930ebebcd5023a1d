// runtime/sequence/memory.cpp: plans a sequence's memory, makes its checkpoints, and returns to them.
#include "runtime/sequence/memory.h"

#include "runtime/sequence/checkpoints.h"

namespace nf {
namespace {

// A pass may run this far into the next page before the checkpoint between them is made.
constexpr uint32_t kOverrun = KvHead::kPadding;
static_assert(Past::kMaxUnsettled <= kOverrun);

// Calls visit(sizes, is_windowed) for each cached head.
void for_shapes(const Config& config, FunctionRef<const KvHead&, bool> visit) {
  for (uint32_t layer = 0; layer < config.layers; ++layer) {
    const LayerSpec spec = config.describe(layer);
    for_cache_heads(spec, [&](const KvHead& head) { visit(head, kWindowsBuilt && spec.window != 0); });
  }
}

template <class Code>
KvHead skip(KvHead head, uint32_t positions) {
  head.keys = static_cast<Code*>(head.keys) + head.key_at<Code>(positions, 0);
  if (!head.is_latent()) head.values = static_cast<Code*>(head.values) + head.value_at<Code>(positions, 0);
  head.key_shifts += positions;
  head.value_shifts += positions;
  return head;
}

// `positions` is a multiple of 32.
KvHead skip(const KvHead& head, CacheCodes codes, uint32_t positions) {
  return codes == CacheCodes::k16Bit ? skip<int16_t>(head, positions) : skip<int32_t>(head, positions);
}

}  // namespace

// ---- Planning ----

void SequenceMemory::plan(const Config& config, const ContextOptions& options, uint32_t capacity, Arena& arena) {
  *this = {};
  config_ = &config;
  kernels_ = options.kernels;
  codes_ = options.cache_codes();
  const uint32_t window_capacity = kWindowsBuilt || kRecurrenceBuilt ? plan_checkpoints(capacity, arena) : capacity;

  size_t count = 0;
  for_shapes(config, [&](const KvHead& /*head*/, bool /*windowed*/) { ++count; });
  past_.heads = (heads_ = arena.take<KvHead>(count)).data();
  if (has_checkpoints()) windowed_ = arena.take<bool>(count);
  count = 0;
  for_shapes(config, [&](KvHead head, bool windowed) {
    head.plan(codes_, windowed ? window_capacity : capacity, arena);
    if (!arena.fits()) return;
    if (has_checkpoints()) windowed_[count] = windowed;
    heads_[count++] = head;
  });
}

// Returns how many positions a window layer holds.
uint32_t SequenceMemory::plan_checkpoints(uint32_t capacity, Arena& arena) {
  uint64_t live_bytes = 0;
  size_t heads = 0;
  bool has_windows = false;
  for (uint32_t layer = 0; layer < config_->layers; ++layer) {
    const LayerSpec spec = config_->describe(layer);
    has_windows = has_windows || spec.window != 0;
    live_bytes += live_state_bytes(spec);
    if (spec.mixer->recurrence != nullptr) state_bytes_ += spec.mixer->recurrence->saved_bytes(spec);
    for_cache_heads(spec, [&](const KvHead& /*head*/) { ++heads; });
  }
  past_.states = (states_ = arena.take<uint8_t>(live_bytes)).data();
  if (!has_windows && !has_states()) return capacity;

  period_ = checkpoint_period(*config_);
  const uint32_t kept = count_checkpoints(capacity / period_);
  slides_ = has_states() || capacity > (kept + 2) * uint64_t{period_} + kOverrun;
  const uint32_t count = slides_ ? kept : capacity / period_;
  checkpoints_ = arena.take<Checkpoint>(count);
  for (uint32_t slot = 0; slot < count; ++slot) {
    const Checkpoint checkpoint{0, arena.take<KvHead>(slides_ && has_windows ? heads : 0).data(),
                                arena.take<uint8_t>(state_bytes_).data()};
    size_t index = 0;
    for_shapes(*config_, [&](KvHead head, bool windowed) {
      if (slides_ && windowed) head.plan(codes_, period_, arena);
      if (slides_ && windowed && arena.fits()) checkpoint.pages[index] = head;
      ++index;
    });
    if (arena.fits()) checkpoints_[slot] = checkpoint;
  }
  return slides_ ? 2 * period_ + kOverrun : capacity;
}

// ---- Advancing ----

void SequenceMemory::prepare(uint32_t begin, uint32_t end, uint32_t firm) {
  if (begin == 0) load_states(nullptr, 0);
  pass_checkpoint(begin);
  if (!has_states()) return;
  const uint32_t wanted = max(min(firm, end), end - min(end, Past::kMaxUnsettled));
  past_.settled = max(past_.settled, min(wanted, (page_ + 1) * period_));
}

// Makes the next checkpoint, if it is at or before this position.
void SequenceMemory::pass_checkpoint(uint32_t position) {
  const uint32_t at = (page_ + 1) * period_;
  if (position < at) return;
  const uint32_t old_start = past_.window_start;
  ++page_;
  const Checkpoint& checkpoint = claim(page_);
  uint8_t* out = checkpoint.states;
  save_states(at, [&out](Bytes bytes) {
    copy(bytes.data(), bytes.size(), out);
    out += bytes.size();
  });
  for_windowed_heads([&](size_t head) {
    copy_positions(live_head(head, at - period_), page_of(checkpoint, head), period_);
    if (!slides_) return;
    copy_positions(live_head(head, at - period_), live_head(head, old_start), period_);
    copy_positions(live_head(head, at), live_head(head, old_start + period_), kOverrun);
  });
  enter_page(page_);
}

// Also forgets the checkpoints after it.
void SequenceMemory::enter_page(uint32_t page) {
  page_ = page;
  past_.settled = page * period_;
  past_.window_start = slides_ && page != 0 ? past_.settled - period_ : 0;
  for (Checkpoint& checkpoint : checkpoints_) {
    if (checkpoint.number > page) checkpoint.number = 0;
  }
}

// A slot for a checkpoint that is to be kept and is not held. There are as many as can be kept at once.
SequenceMemory::Checkpoint& SequenceMemory::claim(uint32_t number) {
  Checkpoint* slot = checkpoints_.data();
  while (slot->number != 0 && keeps(slot->number, page_)) ++slot;
  slot->number = number;
  return *slot;
}

// ---- Going back ----

uint32_t SequenceMemory::reach_by_checkpoint(uint32_t position) const {
  const uint32_t page = position / period_;
  if (!has_states() && holds(page) && holds(page + 1)) return position;  // its window lies in their two pages
  uint32_t best = 0;
  for (const Checkpoint& checkpoint : checkpoints_) {
    if (checkpoint.number <= page) best = max(best, checkpoint.number);
  }
  return best * period_;
}

// At a result of the other's reach_by_checkpoint, which it returns.
uint32_t SequenceMemory::resume(const SequenceMemory& from, uint32_t position) {
  const uint32_t page = position / period_;
  const uint32_t first = page * period_;
  const Checkpoint* before = from.find(page);
  const Checkpoint* after = from.find(page + 1);
  const Checkpoint next = after != nullptr ? *after : Checkpoint{};  // which may now be forgotten
  enter_page(page);
  if (before != nullptr) load_states(before->states, first);
  for_windowed_heads([&](size_t head) {
    if (before != nullptr) copy_positions(from.page_of(*before, head), live_head(head, first - period_), period_);
    if (position != first) copy_positions(from.page_of(next, head), live_head(head, first), position - first);
  });
  return position;
}

void SequenceMemory::copy_prefix(const SequenceMemory& from, uint32_t held, uint32_t position) {
  held -= held % KvHead::kPadding;
  for (size_t head = 0; head < heads_.size(); ++head) {
    if (is_windowed(head)) continue;
    copy_positions(skip(from.heads_[head], codes_, held), skip(heads_[head], codes_, held), position - held);
  }
  if (!has_checkpoints()) return;
  if (from.is_live(position)) {
    enter_page(from.page_);
    const uint32_t first = (max(page_, 1U) - 1) * period_;
    for_windowed_heads(
        [&](size_t head) { copy_positions(from.live_head(head, first), live_head(head, first), position - first); });
    copy(from.states_.data(), states_.size(), states_.data());
    past_.settled = from.past_.settled;
  } else {
    resume(from, position);
  }

  for (const Checkpoint& theirs : from.checkpoints_) {
    if (holds(theirs.number) || !keeps(theirs.number, page_)) continue;
    const Checkpoint& own = claim(theirs.number);
    copy(theirs.states, static_cast<size_t>(state_bytes_), own.states);
    for_windowed_heads([&](size_t head) { copy_positions(from.page_of(theirs, head), page_of(own, head), period_); });
  }
}

// ---- Its parts ----

bool SequenceMemory::keeps(uint32_t number, uint32_t last) const {
  return slides_ ? keeps_checkpoint(number, last) : number <= last;
}

const SequenceMemory::Checkpoint* SequenceMemory::find(uint32_t number) const {
  for (const Checkpoint& checkpoint : checkpoints_) {
    if (number != 0 && checkpoint.number == number) return &checkpoint;
  }
  return nullptr;
}

KvHead SequenceMemory::live_head(size_t head, uint32_t position) const {
  return skip(heads_[head], codes_, position - past_.window_start);
}

KvHead SequenceMemory::page_of(const Checkpoint& checkpoint, size_t head) const {
  return slides_ ? checkpoint.pages[head] : live_head(head, (checkpoint.number - 1) * period_);
}

void SequenceMemory::copy_positions(const KvHead& from, const KvHead& to, uint32_t count) const {
  if (from.keys != to.keys) to.copy_prefix(from, codes_, count);
}

void SequenceMemory::for_windowed_heads(FunctionRef<size_t> visit) const {
  for (size_t head = 0; head < heads_.size(); ++head) {
    if (is_windowed(head)) visit(head);
  }
}

void SequenceMemory::for_states(FunctionRef<const LayerSpec&, uint8_t*, size_t> visit) const {
  size_t live = 0;
  size_t saved = 0;
  for (uint32_t layer = 0; !states_.empty() && layer < config_->layers; ++layer) {
    const LayerSpec spec = config_->describe(layer);
    if (spec.mixer->recurrence == nullptr) continue;
    visit(spec, &states_[live], saved);
    live += static_cast<size_t>(live_state_bytes(spec));
    saved += static_cast<size_t>(spec.mixer->recurrence->saved_bytes(spec));
  }
}

void SequenceMemory::save_states(uint32_t position, FunctionRef<Bytes> out) {
  past_.settled = position;
  for_states([&](const LayerSpec& spec, uint8_t* live, size_t /*offset*/) {
    spec.mixer->recurrence->save(spec, *kernels_, live, position, out);
  });
}

void SequenceMemory::load_states(const uint8_t* saved, uint32_t position) {
  past_.settled = position;
  for_states([&](const LayerSpec& spec, uint8_t* live, size_t offset) {
    spec.mixer->recurrence->load(spec, saved != nullptr ? saved + offset : nullptr, position, live);
  });
}

}  // namespace nf
