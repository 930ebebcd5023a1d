// tokenizer/wordpiece/bert_characters.h: the classes and small letters of BERT's normalizer and pre-tokenizer.
#pragma once

#include "fixedpoint/basics.h"

namespace nf::unicode {

enum class BertClass : uint8_t {
  kPlain,
  kDropped,  // control, format and private characters, U+FFFD, and stray bytes
  kSpace,
  kPunctuation,  // a word of its own, as is an ideograph
  kIdeograph,
  kAccent,  // a nonspacing mark
  kOpaque,  // plain, and too new for the normalizer to decompose or reorder
};

BertClass bert_class(uint32_t code);
// The small letter, or the same character. That of U+0130 is i, without the dot that follows it.
uint32_t lower_case(uint32_t code);

}  // namespace nf::unicode
