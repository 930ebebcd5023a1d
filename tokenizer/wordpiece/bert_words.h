// tokenizer/wordpiece/bert_words.h: BERT's normalizer and pre-tokenizer, which give a text's words one at a time.
#pragma once

#include "tokenizer/nfc.h"
#include "tokenizer/spelling.h"

namespace nf::tokenizer {

class BertWords {
 public:
  static constexpr size_t kMaxCharacters = 100;

  BertWords(Text text, bool lowercases, bool strips_accents, Pacer& pacer)
      : rest_(text), lowercases_(lowercases), strips_accents_(strips_accents), pacer_(pacer) {
    copy(kSpaceMark.data(), kSpaceMark.size(), bytes_);
  }

  // Reads the next word. False at the end of the text.
  bool next();
  bool is_too_long() const { return characters_ > kMaxCharacters; }
  // With the space mark in front, as the vocabulary spells the start of a word.
  Text word() const { return {bytes_, size_}; }

 private:
  void append(uint32_t code);
  void put(uint32_t code, uint32_t order);

  Text rest_;
  bool lowercases_;
  bool strips_accents_;
  Pacer& pacer_;
  size_t size_ = 0;
  size_t characters_ = 0;
  size_t marks_start_ = 0;  // where the word's last run of combining marks starts
  char bytes_[kSpaceMark.size() + 4 * kMaxCharacters];
};

}  // namespace nf::tokenizer
