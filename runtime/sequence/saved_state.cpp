// runtime/sequence/saved_state.cpp: writes a state, and reads one in two passes, of which only the first can fail.
#include "runtime/sequence/saved_state.h"

#include "fixedpoint/checksum.h"
#include "runtime/sequence/checkpoints.h"
#include "simd/attention/attention.h"

namespace nf {
namespace {

constexpr Text kMagic = "nofloatS";
enum Offset : size_t { kFormatAt = 8, kArithmeticAt = 12, kModeAt = 16, kCountAt = 20, kModelAt = 24, kTokensAt = 32 };
constexpr size_t kTokenBytes = 4 + 1 + sizeof(Digest);
constexpr size_t kChecksumBytes = 8;

// The last token has no keys and values in a state. It must run again in any case, for its logits.
uint32_t cached_of(uint32_t tokens) { return max(tokens, 1U) - 1; }

// One head's record of one position: the key's shift, the value's shift, the key's codes and the value's codes.
template <class Codes, class Bits>
struct Record {
  using Code = typename Codes::Code;

  static size_t size(const KvHead& head) { return 2 + (head.key_size + head.stored_value_size()) * sizeof(Code); }

  template <class Writer>
  static void write(const KvHead head, uint32_t position, Writer& writer) {
    writer.put(head.key_shifts[position]);
    writer.put(head.value_shifts[position]);
    for_codes(head, position, [&writer](Code code) { writer.put(code); });
  }

  static void read(const KvHead head, uint32_t position, const uint8_t* at) {
    head.key_shifts[position] = at[0];
    head.value_shifts[position] = at[1];
    at += 2;
    for_codes(head, position, [&at](Code& code) { code = code_at(at), at += sizeof(Code); });
  }

  // Whether it keeps to the limits by which attention's sums fit. A key of activations is shorter than 2^52.
  static bool in_range(const KvHead& head, const uint8_t* at) {
    static_assert(KvHead::kMaxSize <= 1 << 10);
    if (at[0] > kActivationBits + 6 - Codes::kLengthBits) return false;
    if (head.latent ? at[1] != at[0] : at[1] > kActivationBits - Codes::kValueBits) return false;
    at += 2;
    uint64_t squares = 0;
    uint64_t seen = 0;  // a sum that wraps has passed the limit on its way
    for (uint32_t i = 0; i < head.key_size; ++i, at += sizeof(Code)) {
      squares += static_cast<uint64_t>(int64_t{code_at(at)} * code_at(at));
      seen |= squares;
    }
    if (head.latent) at -= head.key_size * sizeof(Code);
    constexpr uint32_t kLargest = uint32_t{1} << Codes::kValueBits;
    uint32_t outside = 0;
    for (uint32_t i = 0; i < head.value_size; ++i, at += sizeof(Code)) {
      outside |= static_cast<uint32_t>(code_at(at)) + kLargest > 2 * kLargest ? 1U : 0U;
    }
    return seen >> (2 * Codes::kLengthBits) == 0 && outside == 0;
  }

 private:
  static Code code_at(const uint8_t* at) { return static_cast<Code>(load_le<Bits>(at)); }

  template <class Visit>
  static void for_codes(const KvHead& head, uint32_t position, Visit visit) {
    for (uint32_t i = 0; i < head.key_size; ++i) visit(static_cast<Code*>(head.keys)[head.key_at<Code>(position, i)]);
    for (uint32_t i = 0; i < head.stored_value_size(); ++i)
      visit(static_cast<Code*>(head.values)[head.value_at<Code>(position, i)]);
  }
};

template <class Body>
auto with_record(CacheCodes codes, Body body) {
  if (codes == CacheCodes::k16Bit) return body(Record<simd::Codes16<OneLane<>>, uint16_t>{});
  return body(Record<simd::Codes32<OneLane<>>, uint32_t>{});
}

bool is_time_to_poll(uint32_t position) { return position % 32 == 0; }

const uint8_t* token_at(Bytes state, uint32_t position) { return &state[kTokensAt + position * kTokenBytes]; }

}  // namespace

// What a state of some number of tokens holds, and where.
class SavedState::Layout {
 public:
  // Some consecutive records of one head: all of them, or those of one page of a window layer.
  struct Run {
    size_t head;
    uint32_t first;
    uint32_t count;
    uint64_t offset;
  };

  Layout(const SequenceMemory& memory, uint32_t tokens, uint32_t format = kFormatVersion)
      : memory_(memory),
        tokens_(tokens),
        cached_(cached_of(tokens)),
        last_(memory.has_checkpoints() ? cached_ / memory.period_ : 0),
        every_page_(format == 1) {}

  uint32_t format() const { return memory_.has_states() || count_checkpoints(last_) != last_ ? 2 : 1; }
  bool holds(uint32_t checkpoint) const {
    return every_page_ ? checkpoint <= last_ : keeps_checkpoint(checkpoint, last_);
  }
  uint64_t size() const {
    return for_states([](uint32_t, uint64_t) {}) + kChecksumBytes;
  }

  // As SequenceMemory::reach.
  uint32_t reach(uint32_t position) const {
    if (!memory_.has_checkpoints() || position == cached_) return position;
    uint32_t page = position / memory_.period_;
    if (!memory_.has_states() && holds(page) && holds_page(page)) return position;
    while (!holds(page)) --page;
    return page * memory_.period_;
  }

  // Each of these two returns the offset after what it visits.
  uint64_t for_runs(FunctionRef<const Run&> visit) const {
    uint64_t offset = kTokensAt + uint64_t{tokens_} * kTokenBytes;
    for (size_t head = 0; head < memory_.heads_.size(); ++head) {
      const size_t size = with_record(memory_.codes_, [&](auto record) { return record.size(memory_.heads_[head]); });
      const bool paged = memory_.is_windowed(head);
      const uint32_t length = paged ? memory_.period_ : cached_;
      for (uint32_t first = 0; first < cached_; first += length) {
        if (paged && !holds_page(first / length)) continue;
        const Run run{head, first, min(length, cached_ - first), offset};
        visit(run);
        offset += uint64_t{run.count} * size;
      }
    }
    return offset;
  }
  // Calls visit(position, offset) for the recurrent states at each checkpoint, and at the end if that is none.
  uint64_t for_states(FunctionRef<uint32_t, uint64_t> visit) const {
    uint64_t offset = for_runs([](const Run&) {});
    for (uint32_t position = 0; memory_.has_states() && position < cached_;) {
      position = min(position + memory_.period_, cached_);
      if (position != cached_ && !holds(position / memory_.period_)) continue;
      visit(position, offset);
      offset += memory_.state_bytes_;
    }
    return offset;
  }

  // Where the memory has a run's first position, or nothing if it does not keep that page.
  KvHead place_of(const Run& run) const {
    if (!memory_.is_windowed(run.head)) return memory_.heads_[run.head];
    const uint32_t page = run.first / memory_.period_;
    if (page == memory_.page_) return memory_.live_head(run.head, run.first);
    const SequenceMemory::Checkpoint* next = memory_.find(page + 1);
    return next != nullptr ? memory_.page_of(*next, run.head) : KvHead{};
  }

 private:
  bool holds_page(uint32_t page) const { return page == last_ || holds(page + 1); }

  const SequenceMemory& memory_;
  uint32_t tokens_;
  uint32_t cached_;
  uint32_t last_;  // checkpoint
  bool every_page_;
};

// Fills a buffer again and again, and adds each filling to the checksum.
class SavedState::Writer {
 public:
  Writer(Span<uint8_t> buffer, FunctionRef<Bytes> out, const Executor& executor)
      : buffer_(buffer), out_(out), executor_(executor) {}

  template <class T>
  void put(T number) {
    if (buffer_.size() - used_ >= sizeof(T)) {
      store_le(&buffer_[used_], number);
      used_ += sizeof(T);
      return;
    }
    uint8_t bytes[sizeof(T)];
    store_le(bytes, number);
    put_bytes(bytes);
  }
  void put_bytes(Bytes bytes) {
    while (!bytes.empty()) {
      if (used_ == buffer_.size()) flush();
      const size_t count = min(bytes.size(), buffer_.size() - used_);
      copy(bytes.data(), count, &buffer_[used_]);
      used_ += count;
      bytes = bytes.from(count);
    }
  }
  void flush() {
    if (status.ok()) status = add_to_checksum(buffer_.first(used_), executor_, checksum);
    if (status.ok()) out_(buffer_.first(used_));
    used_ = 0;
  }

  Status status;
  uint64_t checksum = 0;

 private:
  Span<uint8_t> buffer_;
  FunctionRef<Bytes> out_;
  const Executor& executor_;
  size_t used_ = 0;
};

Status fingerprint_of(Span<const gguf::File> parts, const Config& config, const Executor& executor,
                      uint64_t& fingerprint) {
  fingerprint = 0;
  for (const gguf::File& part : parts) NF_TRY(add_to_checksum(part.bytes(), executor, fingerprint));
  constexpr uint8_t kLongRopeMark[] = {1};
  return config.long_rope ? add_to_checksum(kLongRopeMark, executor, fingerprint) : Status{};
}

uint64_t SavedState::size(const Sequence& sequence) { return Layout(sequence.memory_, sequence.size()).size(); }

// ---- Saving ----

Status SavedState::save(Span<uint8_t> out) const {
  const auto keep = [](Bytes /*in_place*/) {};
  Writer writer(out.first(out.size() - kChecksumBytes), keep, sequence_.options().executor);
  NF_TRY(write(writer));
  store_le(out.end() - kChecksumBytes, writer.checksum);
  return {};
}

Status SavedState::save(Span<uint8_t> buffer, FunctionRef<Bytes> out) const {
  Writer writer(buffer, out, sequence_.options().executor);
  NF_TRY(write(writer));
  store_le(buffer.data(), writer.checksum);
  out(buffer.first(kChecksumBytes));
  return {};
}

// Brings the memory to that position with every checkpoint that a state holds, of which a rewind may have lost one.
Status SavedState::complete_memory(uint32_t cached) const {
  SequenceMemory& memory = sequence_.memory_;
  if (!memory.is_live(cached)) sequence_.go_back(cached);
  if (!memory.has_checkpoints()) return sequence_.cache_prefix(cached);
  for (uint32_t number = 1; number <= memory.page_; ++number) {
    if (keeps_checkpoint(number, cached / memory.period_) && !memory.holds(number))
      sequence_.go_back(number * memory.period_ - 1);
  }
  NF_TRY(sequence_.cache_prefix(cached));
  memory.pass_checkpoint(cached);
  return {};
}

Status SavedState::write(Writer& writer) const {
  const uint32_t tokens = sequence_.size();
  NF_TRY(complete_memory(cached_of(tokens)));
  SequenceMemory& memory = sequence_.memory_;
  const Layout layout(memory, tokens);

  writer.put_bytes({reinterpret_cast<const uint8_t*>(kMagic.data()), kMagic.size()});
  const uint32_t fields[] = {layout.format(), kArithmeticVersion, static_cast<uint32_t>(sequence_.options().mode),
                             tokens};
  for (const uint32_t field : fields) writer.put(field);
  writer.put(fingerprint_);
  for (uint32_t position = 0; position < tokens; ++position) {
    writer.put(sequence_.tokens_[position]);
    writer.put(static_cast<uint8_t>(sequence_.origins_[position]));
    writer.put_bytes(sequence_.digest(position + 1).bytes);
  }
  const Poll poll = sequence_.options().executor.poll;
  layout.for_runs([&](const Layout::Run& run) {
    const KvHead head = layout.place_of(run);
    with_record(memory.codes_, [&](auto record) {
      for (uint32_t i = 0; i < run.count && writer.status.ok(); ++i) {
        if (is_time_to_poll(i)) writer.status = poll.check();
        record.write(head, i, writer);
      }
    });
  });
  layout.for_states([&](uint32_t position, uint64_t /*offset*/) {
    if (writer.status.ok()) writer.status = poll.check();
    if (!writer.status.ok()) return;
    if (position == cached_of(tokens))
      return memory.save_states(position, [&](Bytes bytes) { writer.put_bytes(bytes); });
    writer.put_bytes({memory.find(position / memory.period_)->states, static_cast<size_t>(memory.state_bytes_)});
  });
  writer.flush();
  return writer.status;
}

// ---- Restoring ----

Status SavedState::check_header(Bytes state) const {
  if (!Text(reinterpret_cast<const char*>(state.data()), state.size()).starts_with(kMagic)) {
    return {Code::kMalformed, "this is not a saved state of nofloat's"};
  }
  if (state.size() < kTokensAt + kChecksumBytes) return {Code::kTruncated, "the saved state is cut short"};
  const auto field = [state](Offset at) { return load_le<uint32_t>(&state[at]); };
  const auto check_version = [](const char* kind, uint32_t found, uint32_t own) {
    if (found == own) return Status{};
    return Status{
        Code::kUnsupported, "the saved state has {name} version {a}, and this build has {b}", kind, {}, -1, found, own};
  };
  if (field(kFormatAt) != 1) NF_TRY(check_version("format", field(kFormatAt), kFormatVersion));
  uint64_t sum = 0;
  NF_TRY(add_to_checksum(state.first(state.size() - kChecksumBytes), sequence_.options().executor, sum));
  if (sum != load_le<uint64_t>(state.end() - kChecksumBytes)) {
    return {Code::kMalformed, "the saved state is damaged or cut short: its checksum is wrong"};
  }
  NF_TRY(check_version("arithmetic", field(kArithmeticAt), kArithmeticVersion));
  if (load_le<uint64_t>(&state[kModelAt]) != fingerprint_) {
    return {Code::kUnsupported,
            "the saved state was made with another model file{detail}",
            {},
            sequence_.model().config.has(kLongRope) ? ", or its other RoPE factors" : ""};
  }
  if (const auto own = static_cast<uint32_t>(sequence_.options().mode); field(kModeAt) != own) {
    return {Code::kUnsupported, "the saved state was made in the mode {name}, not {detail}",
            field(kModeAt) < Span(kModeNames).size() ? kModeNames[field(kModeAt)] : "unknown", kModeNames[own]};
  }
  const Layout layout(sequence_.memory_, field(kCountAt), field(kFormatAt));
  if (field(kCountAt) > Config::kMaxContext || state.size() != layout.size()) {
    return {Code::kMalformed, "the size of the saved state does not match its count of tokens"};
  }
  if (field(kFormatAt) == 1 ? sequence_.memory_.has_states() : layout.format() == 1)
    return {Code::kMalformed, "the format version of the saved state does not match what it holds"};
  return {};
}

// Of all that a restore of the first `tokens` can read.
Status SavedState::check_values(Bytes state, const Layout& layout, uint32_t tokens) const {
  Status status;
  const auto expect = [&status](bool in_range, uint32_t position) {
    if (status.ok() && !in_range)
      status = {.code = Code::kMalformed,
                .what = "the saved state holds a value out of range at position {a}",
                .a = position};
  };
  for (uint32_t position = 0; position < tokens; ++position) {
    const uint8_t* const at = token_at(state, position);
    expect(load_le<uint32_t>(at) < sequence_.model().config.vocabulary && Origin{at[4]} <= Origin::kGenerated,
           position);
  }
  const SequenceMemory& memory = sequence_.memory_;
  const Poll poll = sequence_.options().executor.poll;
  layout.for_runs([&](const Layout::Run& run) {
    const KvHead& head = memory.heads_[run.head];
    with_record(memory.codes_, [&](auto record) {
      for (uint32_t i = 0; i < run.count && run.first + i < cached_of(tokens) && status.ok(); ++i) {
        if (is_time_to_poll(i)) status = poll.check();
        expect(record.in_range(head, &state[static_cast<size_t>(run.offset) + i * record.size(head)]), run.first + i);
      }
    });
  });
  layout.for_states([&](uint32_t position, uint64_t offset) {
    if (position > cached_of(tokens)) return;
    memory.for_states([&](const LayerSpec& spec, uint8_t* /*live*/, size_t own) {
      if (status.ok()) status = poll.check();
      expect(spec.mixer->recurrence->in_range(spec, &state[static_cast<size_t>(offset) + own]), position);
    });
  });
  return status;
}

// Into an empty memory, up to a result of Layout::reach.
void SavedState::load_memory(Bytes state, const Layout& layout, uint32_t cached) const {
  SequenceMemory& memory = sequence_.memory_;
  if (memory.has_checkpoints()) memory.enter_page(cached / memory.period_);
  for (uint32_t number = 1; number <= memory.page_; ++number) {
    if (layout.holds(number) && memory.keeps(number, memory.page_)) memory.claim(number);
  }
  const Poll poll = sequence_.options().executor.poll;  // a watchdog still needs it, but it is too late to cancel
  layout.for_runs([&](const Layout::Run& run) {
    const KvHead head = layout.place_of(run);
    with_record(memory.codes_, [&](auto record) {
      for (uint32_t i = 0; head.keys != nullptr && i < run.count && run.first + i < cached; ++i) {
        if (is_time_to_poll(i)) poll.cancelled();
        record.read(head, i, &state[static_cast<size_t>(run.offset) + i * record.size(head)]);
      }
    });
  });
  const uint8_t* last_states = nullptr;
  layout.for_states([&](uint32_t position, uint64_t offset) {
    poll.cancelled();
    const uint8_t* saved = &state[static_cast<size_t>(offset)];
    const SequenceMemory::Checkpoint* own =
        position % memory.period_ == 0 ? memory.find(position / memory.period_) : nullptr;
    if (own != nullptr) copy(saved, static_cast<size_t>(memory.state_bytes_), own->states);
    if (position == cached) last_states = saved;
  });
  if (memory.has_checkpoints()) memory.resume(memory, memory.page_ * memory.period_);
  if (last_states != nullptr) memory.load_states(last_states, cached);
}

Status SavedState::restore(Bytes state, uint32_t most_tokens) const {
  NF_TRY(sequence_.stage({}, Origin::kPrompt));
  NF_TRY(check_header(state));
  const auto tokens = load_le<uint32_t>(&state[kCountAt]);
  const uint32_t wanted = min(tokens, most_tokens);
  if (wanted > sequence_.capacity()) {
    return {.code = Code::kContextFull,
            .what = "the {a} tokens of the saved state do not fit in a context of {b}",
            .a = wanted,
            .b = sequence_.capacity()};
  }
  const Layout layout(sequence_.memory_, tokens, load_le<uint32_t>(&state[kFormatAt]));
  NF_TRY(check_values(state, layout, wanted));

  NF_TRY(sequence_.rewind(0));
  for (uint32_t position = 0; position < wanted; ++position) {
    const uint8_t* const at = token_at(state, position);
    sequence_.tokens_[position] = static_cast<Token>(load_le<uint32_t>(at));
    sequence_.origins_[position] = Origin{at[4]};
    copy(at + 5, sizeof(Digest), sequence_.digests_[position + 1].bytes);
  }
  sequence_.size_ = wanted;
  sequence_.cached_ = layout.reach(cached_of(wanted));
  load_memory(state, layout, sequence_.cached_);
  return {};
}

}  // namespace nf
