// host/chat/jinja/letter_case.cpp: upper and lower case in the Latin, Greek, Cyrillic and Armenian alphabets.
#include "host/chat/jinja/marked_string.h"
#include "tokenizer/unicode.h"

namespace nf::jinja {
namespace {

using unicode::Case;

// The capitals from `first` to `last` have their small letters at `offset`. With an offset of 1, the two alternate.
struct Capitals {
  int first, last, offset;
};
constexpr Capitals kCapitals[] = {{0x41, 0x5A, 32},    {0xC0, 0xD6, 32},    {0xD8, 0xDE, 32},    {0x100, 0x12E, 1},
                                  {0x132, 0x136, 1},   {0x139, 0x147, 1},   {0x14A, 0x176, 1},   {0x178, 0x178, -121},
                                  {0x179, 0x17D, 1},   {0x18F, 0x18F, 202}, {0x1A0, 0x1A4, 1},   {0x1AF, 0x1AF, 1},
                                  {0x1CD, 0x1DB, 1},   {0x1DE, 0x1EE, 1},   {0x1F8, 0x21E, 1},   {0x386, 0x386, 38},
                                  {0x388, 0x38A, 37},  {0x38C, 0x38C, 64},  {0x38E, 0x38F, 63},  {0x391, 0x3A1, 32},
                                  {0x3A3, 0x3AB, 32},  {0x400, 0x40F, 80},  {0x410, 0x42F, 32},  {0x460, 0x480, 1},
                                  {0x48A, 0x4BE, 1},   {0x4C1, 0x4CD, 1},   {0x4D0, 0x52E, 1},   {0x531, 0x556, 48},
                                  {0x1E00, 0x1E94, 1}, {0x1EA0, 0x1EFE, 1}, {0xFF21, 0xFF3A, 32}};
// Letters that do not come back from their other case.
constexpr std::pair<char32_t, View> kOneWay[] = {
    {U'ß', U"SS"}, {U'ı', U"I"}, {U'ς', U"Σ"}, {U'İ', U"i\u0307"}, {U'\u00B5', U"\u039C"}};

Case case_at(View text, size_t at) { return at < text.size() ? unicode::case_of(code_of(text[at])) : Case::kNone; }

String other_case(View text, size_t at) {
  const char32_t code = code_of(text[at]);
  if (code == U'Σ' && case_at(text, at - 1) != Case::kNone && case_at(text, at + 1) == Case::kNone) return U"ς";
  const bool is_capital = case_at(text, at) == Case::kUpper;
  for (const auto& [first, last, offset] : kCapitals) {
    const int capital = static_cast<int>(code) - (is_capital ? 0 : offset);
    if (capital < first || capital > last || (offset == 1 && (capital - first) % 2 != 0)) continue;
    return {static_cast<char32_t>(is_capital ? capital + offset : capital)};
  }
  for (const auto& [letter, other] : kOneWay) {
    if (code == letter) return String(other);
  }
  lacks("changing the case of ", text.substr(at, 1));
}

String change_case(View text, Case from) {
  Budget::spend(text.size());
  String result;
  for (size_t at = 0; at < text.size(); ++at) {
    if (case_at(text, at) != from) {
      result += text[at];
    } else {
      for (const char32_t code : other_case(text, at)) result += marked(code, mark_of(text[at]));
    }
  }
  return result;
}

}  // namespace

String to_lower(View text) { return change_case(text, Case::kUpper); }

String to_upper(View text) { return change_case(text, Case::kLower); }

String capitalize(View text) {
  if (text.empty()) return {};
  const String first = to_upper(text.substr(0, 1));
  return first[0] + to_lower(first.substr(1).append(text.substr(1)));
}

}  // namespace nf::jinja
