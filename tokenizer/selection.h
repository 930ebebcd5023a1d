// tokenizer/selection.h: which tokenizers a build holds.
//
// Firmware may define NF_TOKENIZERS as a string that lists them, such as "llama" or "qwen2,smollm". The names are
// `llama`, `gemma4`, `rwkv`, `bert`, `t5`, the first name of each rule in pre_tokenizer.cpp, and `nfc` for a file that
// normalises its text. The code and tables of the others are left out.
#pragma once

#include "fixedpoint/name_list.h"

namespace nf::tokenizer {

#ifdef NF_TOKENIZERS
constexpr bool is_built(Text name) { return lists(NF_TOKENIZERS, name); }
inline constexpr bool kHasBpe =
    any_name(NF_TOKENIZERS, [](Text name) { return !lists("llama,gemma4,rwkv,bert,t5,nfc", name); });
#else
constexpr bool is_built(Text /*name*/) { return true; }
inline constexpr bool kHasBpe = true;
#endif
inline constexpr bool kHasSentencePiece = is_built("llama");
inline constexpr bool kHasGemma4 = is_built("gemma4");
inline constexpr bool kHasLongestMatch = is_built("rwkv");
inline constexpr bool kHasWordPiece = is_built("bert");
inline constexpr bool kHasUnigram = is_built("t5");
inline constexpr bool kHasNfc = is_built("nfc");

// A member that is empty, and never reached, in a build that leaves its feature out.
template <class T, bool kIsBuilt>
struct IfBuilt {
  T& operator*() { return value; }
  const T& operator*() const { return value; }
  T value;
};
template <class T>
struct IfBuilt<T, false> {
  T& operator*() const { __builtin_trap(); }
};

}  // namespace nf::tokenizer
