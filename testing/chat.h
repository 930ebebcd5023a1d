// testing/chat.h: a seeded model that speaks ChatML.
#pragma once

#include "testing/edited_file.h"
#include "testing/tokenizer.h"

namespace nf {

// Each token below these two is the byte of that value.
inline constexpr Token kTurnStart = 256;
inline constexpr Token kTurnEnd = 257;

inline constexpr const char* kChatMlTemplate =
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}";

// The same, less any reasoning before the last message.
inline constexpr const char* kDropsReasoning =
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content if loop.last else m.content.split('</think>')|last "
    "}}"
    "<|im_end|>\n{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}";

// The two markers follow the vocabulary's own tokens.
inline EditedFile chat_model(MadeUpVocabulary vocabulary, const std::string& chat_template = kChatMlTemplate) {
  vocabulary.texts["tokenizer.chat_template"] = chat_template;
  for (const char* marker : {"<|im_start|>", "<|im_end|>"}) vocabulary.add(marker, TokenKind::kControl);
  const std::string bytes = vocabulary.file();
  gguf::File file;
  check(file.open(bytes_of(bytes)));
  return EditedFile({.vocabulary = static_cast<uint32_t>(vocabulary.tokens.size()), .tokenizer = &file});
}

inline FileBytes seeded_chat_file(const std::string& chat_template = kChatMlTemplate) {
  return chat_model(MadeUpVocabulary::bpe(), chat_template).bytes();
}

// The tokens of a text in which [ opens a turn and ] closes one.
inline Tokens chat_tokens(std::string_view text) {
  Tokens tokens;
  for (const char c : text) tokens.push_back(c == '[' ? kTurnStart : c == ']' ? kTurnEnd : static_cast<uint8_t>(c));
  return tokens;
}

}  // namespace nf
