// runtime/sequence/saved_state.cpp: writes a state, and reads one in two passes, of which only the first can fail.
#include "runtime/sequence/saved_state.h"

#include "fixedpoint/checksum.h"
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

  static void write(const KvHead head, uint32_t position, uint8_t* at) {
    at[0] = head.key_shifts[position];
    at[1] = head.value_shifts[position];
    for_codes(head, position, at, [](Code code, uint8_t* place) { store_le(place, code); });
  }

  static void read(const KvHead head, uint32_t position, const uint8_t* at) {
    head.key_shifts[position] = at[0];
    head.value_shifts[position] = at[1];
    for_codes(head, position, at, [](Code& code, const uint8_t* place) { code = code_at(place); });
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

  template <class Byte, class Visit>
  static void for_codes(const KvHead& head, uint32_t position, Byte* at, Visit visit) {
    at += 2;
    for (uint32_t i = 0; i < head.key_size; ++i, at += sizeof(Code)) {
      visit(static_cast<Code*>(head.keys)[head.key_at<Code>(position, i)], at);
    }
    for (uint32_t i = 0; i < head.stored_value_size(); ++i, at += sizeof(Code)) {
      visit(static_cast<Code*>(head.values)[head.value_at<Code>(position, i)], at);
    }
  }
};

template <class Body>
auto with_record(const KvCache& cache, Body body) {
  if (cache.codes() == CacheCodes::k16Bit) return body(Record<simd::Codes16<OneLane<>>, uint16_t>{});
  return body(Record<simd::Codes32<OneLane<>>, uint32_t>{});
}

// Calls visit(record, head, position, offset) for the first `wanted` of a state's `tokens`, until it returns false.
template <class Visit>
bool for_records(const KvCache& cache, uint32_t tokens, uint32_t wanted, Visit visit) {
  return with_record(cache, [&](auto record) {
    size_t at = kTokensAt + tokens * kTokenBytes;
    for (const KvHead& head : cache.heads()) {
      const size_t size = record.size(head);
      for (uint32_t position = 0; position < cached_of(wanted); ++position) {
        if (!visit(record, head, position, at + position * size)) return false;
      }
      at += cached_of(tokens) * size;
    }
    return true;
  });
}

Status checksum_of(Bytes state, const Executor& executor, uint64_t& sum) {
  sum = 0;
  return add_to_checksum(state.first(state.size() - kChecksumBytes), executor, sum);
}

bool is_time_to_poll(uint32_t position) { return position % 32 == 0; }

}  // namespace

Status fingerprint_of(Span<const gguf::File> parts, const Executor& executor, uint64_t& fingerprint) {
  fingerprint = 0;
  for (const gguf::File& part : parts) NF_TRY(add_to_checksum(part.bytes(), executor, fingerprint));
  return {};
}

uint64_t SavedState::size(const Sequence& sequence, uint32_t tokens) {
  uint64_t position_bytes = 0;
  KvCache::for_shapes(sequence.model().config, [&](const KvHead& head) {
    position_bytes += with_record(sequence.cache_, [&](auto record) { return record.size(head); });
  });
  return kTokensAt + uint64_t{tokens} * kTokenBytes + position_bytes * cached_of(tokens) + kChecksumBytes;
}

Status SavedState::save(Span<uint8_t> out) const {
  const uint32_t tokens = sequence_.size();
  const Executor& executor = sequence_.options().executor;
  NF_TRY(sequence_.cache_prefix(cached_of(tokens)));

  copy(reinterpret_cast<const uint8_t*>(kMagic.data()), kMagic.size(), out.data());
  store_le(&out[kFormatAt], kFormatVersion);
  store_le(&out[kArithmeticAt], kArithmeticVersion);
  store_le(&out[kModeAt], static_cast<uint32_t>(sequence_.options().mode));
  store_le(&out[kCountAt], tokens);
  store_le(&out[kModelAt], fingerprint_);
  for (uint32_t position = 0; position < tokens; ++position) {
    uint8_t* const at = &out[kTokensAt + position * kTokenBytes];
    store_le(at, sequence_.tokens_[position]);
    at[4] = static_cast<uint8_t>(sequence_.origins_[position]);
    copy(sequence_.digest(position + 1).bytes, sizeof(Digest), at + 5);
  }
  const auto write = [&](auto record, const KvHead& head, uint32_t position, size_t at) {
    record.write(head, position, &out[at]);
    return !is_time_to_poll(position) || !executor.poll.cancelled();
  };
  if (!for_records(sequence_.cache_, tokens, tokens, write)) return {Code::kCancelled, "cancelled"};
  uint64_t sum = 0;
  NF_TRY(checksum_of(out, executor, sum));
  store_le(out.end() - kChecksumBytes, sum);
  return {};
}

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
  NF_TRY(check_version("format", field(kFormatAt), kFormatVersion));
  uint64_t sum = 0;
  NF_TRY(checksum_of(state, sequence_.options().executor, sum));
  if (sum != load_le<uint64_t>(state.end() - kChecksumBytes)) {
    return {Code::kMalformed, "the saved state is damaged or cut short: its checksum is wrong"};
  }
  NF_TRY(check_version("arithmetic", field(kArithmeticAt), kArithmeticVersion));
  if (load_le<uint64_t>(&state[kModelAt]) != fingerprint_) {
    return {Code::kUnsupported, "the saved state was made with another model file"};
  }
  if (const auto own = static_cast<uint32_t>(sequence_.options().mode); field(kModeAt) != own) {
    return {Code::kUnsupported, "the saved state was made in the mode {name}, not {detail}",
            field(kModeAt) < Span(kModeNames).size() ? kModeNames[field(kModeAt)] : "unknown", kModeNames[own]};
  }
  if (field(kCountAt) > Config::kMaxContext || state.size() != size(sequence_, field(kCountAt))) {
    return {Code::kMalformed, "the size of the saved state does not match its count of tokens"};
  }
  return {};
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

  Status status{Code::kMalformed, "the saved state holds a value out of range at position {a}"};
  const auto token_at = [state](uint32_t position) { return &state[kTokensAt + position * kTokenBytes]; };
  for (uint32_t position = 0; position < wanted; ++position) {
    const uint8_t* const at = token_at(position);
    status.a = position;
    if (load_le<uint32_t>(at) >= sequence_.model().config.vocabulary || Origin{at[4]} > Origin::kGenerated)
      return status;
  }
  const Poll poll = sequence_.options().executor.poll;
  const auto check = [&](auto record, const KvHead& head, uint32_t position, size_t at) {
    status.a = position;
    if (is_time_to_poll(position) && poll.cancelled()) status = {Code::kCancelled, "cancelled"};
    return status.code != Code::kCancelled && record.in_range(head, &state[at]);
  };
  if (!for_records(sequence_.cache_, tokens, wanted, check)) return status;

  NF_TRY(sequence_.rewind(0));
  for (uint32_t position = 0; position < wanted; ++position) {
    const uint8_t* const at = token_at(position);
    sequence_.tokens_[position] = static_cast<Token>(load_le<uint32_t>(at));
    sequence_.origins_[position] = Origin{at[4]};
    copy(at + 5, sizeof(Digest), sequence_.digests_[position + 1].bytes);
  }
  for_records(sequence_.cache_, tokens, wanted, [&](auto record, const KvHead& head, uint32_t position, size_t at) {
    if (is_time_to_poll(position)) poll.cancelled();  // a watchdog still needs it, but it is too late to cancel
    record.read(head, position, &state[at]);
    return true;
  });
  sequence_.size_ = wanted;
  sequence_.cached_ = cached_of(wanted);
  return {};
}

}  // namespace nf
