// tokenizer/wordpiece/bert_words.cpp: drops control characters and accents, lowers the case, and ends words.
#include "tokenizer/wordpiece/bert_words.h"

#include "tokenizer/unicode.h"
#include "tokenizer/wordpiece/bert_characters.h"

namespace nf::tokenizer {

using unicode::BertClass;

bool BertWords::next() {
  size_ = marks_start_ = kSpaceMark.size();
  characters_ = 0;
  while (!rest_.empty() && pacer_.spend(Pacer::kLookUp)) {
    const unicode::Character character = unicode::first_character(rest_);
    const BertClass kind = unicode::bert_class(character.code);
    uint32_t parts[kMaxDecomposed] = {character.code};
    const bool decomposes = strips_accents_ && character.size > 1 && kind != BertClass::kOpaque;
    const size_t count = decomposes ? decompose_fully(character.code, parts) : 1;
    // Without its accent, a symbol such as U+2260 may be punctuation.
    const BertClass base = parts[0] == character.code ? kind : unicode::bert_class(parts[0]);
    const bool stands_alone = kind == BertClass::kIdeograph || base == BertClass::kPunctuation;
    if ((stands_alone || kind == BertClass::kSpace) && characters_ != 0) return true;
    rest_ = rest_.from(character.size);
    if (kind == BertClass::kSpace || kind == BertClass::kDropped) continue;
    for (size_t i = 0; i < count; ++i) append(parts[i]);
    if (stands_alone) return true;
  }
  return characters_ != 0;
}

void BertWords::append(uint32_t code) {
  constexpr uint32_t kDottedI = 0x130, kDotAbove = 0x307;
  uint32_t order = 0;
  if (strips_accents_ && code >= 128) {
    const BertClass kind = unicode::bert_class(code);
    order = kind == BertClass::kOpaque ? 0 : combining_class(code);
    if (kind == BertClass::kAccent) {
      if (order == 0) marks_start_ = size_;
      return;
    }
  }
  put(lowercases_ ? unicode::lower_case(code) : code, order);
  if (lowercases_ && code == kDottedI) put(kDotAbove, 0);
}

// As in NFD, a mark goes before those of a higher combining class, which is its `order`.
void BertWords::put(uint32_t code, uint32_t order) {
  if (++characters_ > kMaxCharacters) return;
  char spelled[4];
  const size_t size = unicode::write_character(code, spelled);
  size_t at = marks_start_;
  while (order != 0 && at < size_ && pacer_.spend(4)) {
    const unicode::Character mark = unicode::first_character(word().from(at));
    if (combining_class(mark.code) > order) break;
    at += mark.size;
  }
  if (order == 0) at = size_;
  for (size_t i = size_; i > at; --i) bytes_[i - 1 + size] = bytes_[i - 1];
  for (size_t i = 0; i < size; ++i) bytes_[at + i] = spelled[i];
  size_ += size;
  if (order == 0) marks_start_ = size_;
}

}  // namespace nf::tokenizer
