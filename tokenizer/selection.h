// tokenizer/selection.h: which tokenizers a build holds.
//
// Firmware may define NF_TOKENIZERS as a string that lists them, such as "llama" or "qwen2,smollm". The names are
// `llama`, `rwkv` and the first name of each rule in pre_tokenizer.cpp. The code and tables of the others are left out.
#pragma once

#include "fixedpoint/span.h"

namespace nf::tokenizer {

constexpr Text first_name(Text list) {
  size_t size = 0;
  while (size < list.size() && list[size] != ',') ++size;
  return list.first(size);
}

// Whether `test` holds for any name of a list with commas.
template <class Test>
constexpr bool any_name(Text list, Test test) {
  for (size_t at = 0; at < list.size(); at += first_name(list.from(at)).size() + 1) {
    if (test(first_name(list.from(at)))) return true;
  }
  return false;
}

constexpr bool lists(Text list, Text name) {
  return any_name(list, [name](Text listed) { return listed == name; });
}

#ifdef NF_TOKENIZERS
constexpr bool is_built(Text name) { return lists(NF_TOKENIZERS, name); }
inline constexpr bool kHasBpe = any_name(NF_TOKENIZERS, [](Text name) { return name != "llama" && name != "rwkv"; });
#else
constexpr bool is_built(Text /*name*/) { return true; }
inline constexpr bool kHasBpe = true;
#endif
inline constexpr bool kHasSentencePiece = is_built("llama");
inline constexpr bool kHasLongestMatch = is_built("rwkv");

}  // namespace nf::tokenizer
