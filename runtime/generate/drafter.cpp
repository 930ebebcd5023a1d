// runtime/generate/drafter.cpp: the longest n-gram match, and the probability that it continues.
#include "runtime/generate/drafter.h"

#include "fixedpoint/basics.h"

namespace nf {

// The buckets hold match lengths of 1, 2, 3, 4 to 7, 8 to 15, and more.
uint32_t Drafter::bucket_of(uint32_t match) {
  return match < 4 ? match - 1 : static_cast<uint32_t>(bit_width(min(match, kMaxMatch)));
}

uint32_t Drafter::probability(uint32_t match) const {
  static constexpr uint8_t kPriorPercent[kBuckets] = {15, 30, 45, 65, 85, 95};
  const uint32_t bucket = bucket_of(match);
  return kPriorPercent[bucket] * kCertain / 100 + static_cast<uint32_t>(correction_[bucket]);
}

// Finds the longest suffix that also occurs earlier. The latest occurrence wins a tie.
void Drafter::find_match(Span<const Token> sequence) {
  size_ = static_cast<uint32_t>(sequence.size());
  match_ = 0;
  for (uint32_t end = size_; end-- > 1 && match_ < kMaxMatch;) {
    uint32_t length = 0;
    while (length < min(end, kMaxMatch) && sequence[end - 1 - length] == sequence[size_ - 1 - length]) ++length;
    if (length > match_) match_ = length, source_ = end;
  }
}

uint32_t Drafter::draft(Span<const Token> sequence, uint32_t min_probability, Span<Token> out) {
  find_match(sequence);
  uint32_t count = 0;
  for (uint32_t all_accepted = kCertain; match_ != 0 && count < out.size(); ++count) {
    all_accepted = all_accepted * probability(match_ + count) / kCertain;
    if (all_accepted < min_probability) break;
    out[count] = source_ + count < size_ ? sequence[source_ + count] : out[source_ + count - size_];
  }
  return count;
}

void Drafter::learn(Span<const Token> sequence) {
  constexpr int kDecayBits = 4;  // a moving average that gives each outcome a weight of 1/16
  for (uint32_t i = 0; match_ != 0 && size_ + i < sequence.size(); ++i) {
    const bool accepted = sequence[source_ + i] == sequence[size_ + i];
    const int32_t error = static_cast<int32_t>(accepted ? kCertain : 0) - static_cast<int32_t>(probability(match_ + i));
    correction_[bucket_of(match_ + i)] += error >> kDecayBits;
    if (!accepted) break;
  }
  match_ = 0;
}

}  // namespace nf
