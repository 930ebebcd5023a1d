// tokenizer/nfc.h: Unicode Normalization Form C, which some vocabularies apply first, and its parts.
#pragma once

#include "tokenizer/pacer.h"

namespace nf::tokenizer {

inline constexpr size_t kMaxDecomposed = 4;

uint32_t combining_class(uint32_t code);
// Writes the character's canonical decomposition, as in NFD, and returns how many characters that has.
size_t decompose_fully(uint32_t code, uint32_t (&out)[kMaxDecomposed]);

struct NfcResult {
  size_t size = 0;         // of the normalised text: at most three times the text's
  bool differs = false;    // from the text
  size_t unfit_bytes = 0;  // if not 0, `work` was too small for a character and its marks, of this many bytes
};

// Writes as much as fits in `out`. A character with its marks needs three words of `work` for each of its bytes. Stray
// bytes pass as they are.
NfcResult to_nfc(Text text, Span<char> out, Span<uint32_t> work, Pacer& pacer);

}  // namespace nf::tokenizer
