// tokenizer/unigram/graphemes.h: Unicode's extended grapheme clusters, each a character with its marks.
#pragma once

#include "tokenizer/pacer.h"

namespace nf::unicode {

// The size of the first cluster of a text that is not empty. Hangul jamo and the halves of a flag stay apart: joined,
// they would be too long for a character map to treat as one.
size_t grapheme_size(Text text, tokenizer::Pacer& pacer);

}  // namespace nf::unicode
