// runtime/generate/drafter.cpp: the longest match, and the chances that it goes on.
#include "runtime/generate/drafter.h"

#include "fixedpoint/basics.h"

namespace nf {

// Matches of 1, 2, 3, 4 to 7, 8 to 15, and more.
uint32_t Drafter::kind_of(uint32_t match) {
  return match < 4 ? match - 1 : static_cast<uint32_t>(bit_width(min(match, kLongestMatch)));
}

uint32_t Drafter::chance(uint32_t match) const {
  static constexpr uint8_t kPercentAtFirst[kKinds] = {15, 30, 45, 65, 85, 95};
  const uint32_t kind = kind_of(match);
  return kPercentAtFirst[kind] * kCertain / 100 + static_cast<uint32_t>(learned_[kind]);
}

// The latest of the longest.
void Drafter::find_match(Span<const Token> sequence) {
  size_ = static_cast<uint32_t>(sequence.size());
  match_ = 0;
  for (uint32_t end = size_; end-- > 1 && match_ < kLongestMatch;) {
    uint32_t length = 0;
    while (length < min(end, kLongestMatch) && sequence[end - 1 - length] == sequence[size_ - 1 - length]) ++length;
    if (length > match_) match_ = length, source_ = end;
  }
}

uint32_t Drafter::draft(Span<const Token> sequence, uint32_t least_chance, Span<Token> room) {
  find_match(sequence);
  uint32_t count = 0;
  for (uint32_t all_right = kCertain; match_ != 0 && count < room.size(); ++count) {
    all_right = all_right * chance(match_ + count) / kCertain;
    if (all_right < least_chance) break;
    room[count] = source_ + count < size_ ? sequence[source_ + count] : room[source_ + count - size_];
  }
  return count;
}

void Drafter::learn(Span<const Token> sequence) {
  constexpr int kMemoryBits = 4;
  for (uint32_t i = 0; match_ != 0 && size_ + i < sequence.size(); ++i) {
    const bool right = sequence[source_ + i] == sequence[size_ + i];
    const int32_t surprise = static_cast<int32_t>(right ? kCertain : 0) - static_cast<int32_t>(chance(match_ + i));
    learned_[kind_of(match_ + i)] += surprise >> kMemoryBits;
    if (!right) break;
  }
  match_ = 0;
}

}  // namespace nf
