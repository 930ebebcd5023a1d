// tokenizer/unigram/graphemes.cpp: the rules of Unicode's annex 29 that join characters.
#include "tokenizer/unigram/graphemes.h"

#include "tokenizer/unicode.h"
#include "tokenizer/unigram/grapheme_table.h"

namespace nf::unicode {
namespace {

// Those from kSpacingMark on join whatever is before them, unless that is a control character.
enum class GraphemeClass : uint8_t {
  kOther,
  kControl,
  kPrepend,
  kPictograph,
  kConsonant,
  kSpacingMark,
  kExtend,
  kLinker,  // a virama
  kJoiner,
};

GraphemeClass grapheme_class(uint32_t code) {
  if (code >= ' ' && code < 0x7F) return GraphemeClass::kOther;
  if (code >= kStrayByte) return GraphemeClass::kControl;
  const auto run = last_not_above<uint32_t>(kGraphemeRuns, code, [](uint32_t entry) { return entry / 16; });
  return static_cast<GraphemeClass>(run % 16);
}

}  // namespace

size_t grapheme_size(Text text, tokenizer::Pacer& pacer) {
  using enum GraphemeClass;
  if (text.starts_with("\r\n")) return 2;
  const Character first = first_character(text);
  size_t size = first.size;
  GraphemeClass last = grapheme_class(first.code);
  GraphemeClass base = last;  // the last character that does not extend another
  bool is_linked = false;     // a virama has come since
  while (size < text.size() && last != kControl && pacer.spend(4)) {
    const Character character = first_character(text.from(size));
    const GraphemeClass next = grapheme_class(character.code);
    const bool joins = next >= kSpacingMark || (last == kPrepend && next != kControl) ||
                       (next == base && (next == kPictograph ? last == kJoiner : next == kConsonant && is_linked));
    if (!joins) break;
    is_linked = next == kLinker || (is_linked && next >= kExtend);
    if (next < kExtend) base = next;
    last = next;
    size += character.size;
  }
  return size;
}

}  // namespace nf::unicode
