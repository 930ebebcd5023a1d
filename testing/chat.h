// testing/chat.h: a seeded model that speaks ChatML.
#pragma once

#include "testing/model.h"
#include "testing/tokenizer.h"

namespace nf {

// Each token below these two is the byte of that value.
inline constexpr Token kTurnStart = 256;
inline constexpr Token kTurnEnd = 257;

inline FileBytes seeded_chat_file(const std::string& chat_template = "{{ '<|im_start|>' + message['role'] }}") {
  MadeUpVocabulary vocabulary = MadeUpVocabulary::bpe();
  vocabulary.texts["tokenizer.chat_template"] = chat_template;
  for (const char* marker : {"<|im_start|>", "<|im_end|>"}) vocabulary.add(marker, TokenKind::kControl);
  const std::string bytes = vocabulary.file();
  gguf::File file;
  check(file.open(bytes_of(bytes)));
  return seeded_file({.vocabulary = kTurnEnd + 1, .tokenizer = &file});
}

// The tokens of a text in which [ opens a turn and ] closes one.
inline Tokens chat_tokens(std::string_view text) {
  Tokens tokens;
  for (const char c : text) tokens.push_back(c == '[' ? kTurnStart : c == ']' ? kTurnEnd : static_cast<uint8_t>(c));
  return tokens;
}

}  // namespace nf
