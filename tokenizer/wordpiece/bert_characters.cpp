// tokenizer/wordpiece/bert_characters.cpp: searches the table of BERT's characters.
#include "tokenizer/wordpiece/bert_characters.h"

#include "tokenizer/unicode.h"
#include "tokenizer/wordpiece/bert_table.h"

namespace nf::unicode {
namespace {

constexpr BertClass search_bert_class(uint32_t code) {
  return static_cast<BertClass>(last_not_above<uint32_t>(kBertRuns, code, [](uint32_t run) { return run / 8; }) % 8);
}

struct AsciiBertClasses {
  constexpr AsciiBertClasses() {
    for (uint32_t code = 0; code < 128; ++code) of[code] = search_bert_class(code);
  }
  BertClass of[128]{};
};
constexpr AsciiBertClasses kAsciiBertClasses;

}  // namespace

BertClass bert_class(uint32_t code) {
  if (code < 128) return kAsciiBertClasses.of[code];
  return code >= kStrayByte ? BertClass::kDropped : search_bert_class(code);
}

uint32_t lower_case(uint32_t code) {
  if (code < 128) return code - 'A' < 26 ? code + ('a' - 'A') : code;
  const auto first_of = [](uint64_t run) { return static_cast<uint32_t>(run >> 40); };
  const auto run = last_not_above<uint64_t>(kLowerRuns, code, first_of);
  const uint32_t distance = code - first_of(run);
  const bool is_capital = distance <= (run >> 24 & 0xFFFF) && (distance & run >> 23 & 1) == 0;
  return is_capital ? static_cast<uint32_t>(run & 0x1FFFFF) + distance : code;
}

}  // namespace nf::unicode
