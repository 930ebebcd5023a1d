// tokenizer/nfc.cpp: decomposes each character that has marks, orders the marks, and composes them again.
#include "tokenizer/nfc.h"

#include "tokenizer/nfc_table.h"
#include "tokenizer/unicode.h"

namespace nf::tokenizer {
namespace {

using namespace unicode;

// A Hangul syllable is a leading consonant, a vowel and perhaps a trailing consonant, numbered in that order.
constexpr uint32_t kFirstSyllable = 0xAC00, kFirstLead = 0x1100, kFirstVowel = 0x1161, kNoTrail = 0x11A7;
constexpr uint32_t kLeads = 19, kVowels = 21, kTrails = 28;

constexpr uint32_t kCodeBits = 18;
constexpr uint32_t kCodeMask = (1 << kCodeBits) - 1;

// 0 for a character that NFC keeps, and that joins nothing before it.
uint32_t properties_of(uint32_t code) {
  if (code < 0x300) return 0;
  return last_not_above<uint32_t>(kNfcRuns, code << 9 | 511, [](uint32_t run) { return run; }) & 511;
}

// Syllables stay whole, since they would only be composed again. Returns the end of what it wrote.
uint32_t* decompose(uint32_t code, uint32_t* out) {
  const auto whole_of = [](uint64_t entry) { return entry >> 2 * kCodeBits; };
  uint32_t marks[3];
  size_t count = 0;
  for (uint64_t entry = 0; whole_of(entry = last_not_above<uint64_t>(kDecompositions, code, whole_of)) == code;) {
    code = static_cast<uint32_t>(entry >> kCodeBits) & kCodeMask;
    if ((entry & kCodeMask) != 0) marks[count++] = static_cast<uint32_t>(entry) & kCodeMask;
  }
  *out++ = code;
  while (count != 0) *out++ = marks[--count];
  return out;
}

// The character that stands for the two, or 0.
uint32_t composite(uint32_t first, uint32_t second) {
  if (first - kFirstLead < kLeads && second - kFirstVowel < kVowels) {
    return kFirstSyllable + ((first - kFirstLead) * kVowels + second - kFirstVowel) * kTrails;
  }
  if (first - kFirstSyllable < kLeads * kVowels * kTrails && (first - kFirstSyllable) % kTrails == 0) {
    return second - (kNoTrail + 1) < kTrails - 1 ? first + second - kNoTrail : 0;
  }
  if ((first | second) > kCodeMask) return 0;
  const uint64_t pair = uint64_t{first} << kCodeBits | second;
  const auto pair_of = [](uint16_t index) { return kDecompositions[index] % (uint64_t{1} << 2 * kCodeBits); };
  const uint16_t index = last_not_above<uint16_t>(kCompositions, pair, pair_of);
  return pair_of(index) == pair ? static_cast<uint32_t>(kDecompositions[index] >> 2 * kCodeBits) : 0;
}

// Copies the codes, with each run of marks in order of class. A pass for each class that occurs keeps the time linear.
void order_marks(Span<const uint32_t> codes, uint32_t* out, Pacer& pacer) {
  for (size_t start = 0, end = 0; start < codes.size(); start = end) {
    for (end = start + 1; end < codes.size() && pacer.spend(4) && combining_class(codes[end]) != 0;) ++end;
    for (uint32_t wanted = 0, next = 0; wanted != 256; wanted = next) {
      next = 256;
      for (size_t i = start; i < end && pacer.spend(4); ++i) {
        const uint32_t found = combining_class(codes[i]);
        if (found == wanted) *out++ = codes[i];
        if (found > wanted) next = min(next, found);
      }
    }
    if (pacer.cancelled()) return;
  }
}

// In place. Returns how many codes are left.
size_t compose(Span<uint32_t> codes, Pacer& pacer) {
  size_t count = 0;
  size_t starter = SIZE_MAX;
  uint32_t last_class = 0;
  for (size_t i = 0; i < codes.size() && pacer.spend(Pacer::kLookUp); ++i) {
    const uint32_t found = combining_class(codes[i]);
    const bool may_join = starter != SIZE_MAX && (starter + 1 == count || last_class < found);
    if (const uint32_t joined = may_join ? composite(codes[starter], codes[i]) : 0; joined != 0) {
      codes[starter] = joined;
      continue;
    }
    if (found == 0) starter = count;
    last_class = found;
    codes[count++] = codes[i];
  }
  return count;
}

// `work` has two halves, each with room for the decomposition.
Span<const uint32_t> normalise(Text cluster, Span<uint32_t> work, Pacer& pacer) {
  uint32_t* end = work.data();
  for (size_t at = 0; at < cluster.size() && pacer.spend(2 * Pacer::kLookUp);) {
    const Character character = first_character(cluster.from(at));
    end = decompose(character.code, end);
    at += character.size;
  }
  const auto count = static_cast<size_t>(end - work.data());
  order_marks(work.first(count), end, pacer);
  return {end, compose({end, count}, pacer)};
}

}  // namespace

uint32_t combining_class(uint32_t code) { return properties_of(code) & 255; }

size_t decompose_fully(uint32_t code, uint32_t (&out)[kMaxDecomposed]) {
  const uint32_t syllable = code - kFirstSyllable;
  if (syllable >= kLeads * kVowels * kTrails) return static_cast<size_t>(decompose(code, out) - out);
  out[0] = kFirstLead + syllable / (kVowels * kTrails);
  out[1] = kFirstVowel + syllable / kTrails % kVowels;
  out[2] = kNoTrail + syllable % kTrails;
  return out[2] == kNoTrail ? 2 : 3;
}

NfcResult to_nfc(Text text, Span<char> out, Span<uint32_t> work, Pacer& pacer) {
  NfcResult result;
  const auto put = [&](char value) {
    result.differs = result.differs || result.size == text.size() || text[result.size] != value;
    if (result.size < out.size()) out[result.size] = value;
    ++result.size;
  };
  const auto put_character = [&](uint32_t code) {
    char spelled[4];
    for (const char byte : Text(spelled, write_character(code, spelled))) put(byte);
  };
  for (size_t start = 0, end = 0; start < text.size() && pacer.spend(4); start = end) {
    const Character first = first_character(text.from(start));
    for (end = start + first.size; end < text.size() && pacer.spend(4);) {
      const Character next = first_character(text.from(end));
      if (properties_of(next.code) == 0) break;
      end += next.size;
    }
    // Only the text's first character can start a cluster and have properties.
    if (end == start + first.size && (start != 0 || properties_of(first.code) == 0)) {
      put_character(first.code);
    } else if (end - start > work.size() / 3) {
      return {.unfit_bytes = end - start};
    } else {
      const Span<const uint32_t> codes = normalise(text.slice(start, end - start), work, pacer);
      for (size_t i = 0; i < codes.size() && pacer.spend(2); ++i) put_character(codes[i]);
    }
  }
  result.differs = result.differs || result.size != text.size();
  return result;
}

}  // namespace nf::tokenizer
