// tokenizer/selection.h: which tokenizers a build holds.
//
// Firmware may define NF_TOKENIZERS as a string that lists them, such as "llama" or "qwen2,smollm". The names are
// `llama`, `gemma4`, `rwkv`, the first name of each rule in pre_tokenizer.cpp, and `nfc` for a file that normalises its
// text. The code and tables of the others are left out.
#pragma once

#include "fixedpoint/name_list.h"

namespace nf::tokenizer {

#ifdef NF_TOKENIZERS
constexpr bool is_built(Text name) { return lists(NF_TOKENIZERS, name); }
inline constexpr bool kHasBpe =
    any_name(NF_TOKENIZERS, [](Text name) { return !lists("llama,gemma4,rwkv,nfc", name); });
#else
constexpr bool is_built(Text /*name*/) { return true; }
inline constexpr bool kHasBpe = true;
#endif
inline constexpr bool kHasSentencePiece = is_built("llama");
inline constexpr bool kHasGemma4 = is_built("gemma4");
inline constexpr bool kHasLongestMatch = is_built("rwkv");
inline constexpr bool kHasNfc = is_built("nfc");

}  // namespace nf::tokenizer
