// runtime/selftest/seeded_vocabulary.cpp: made-up vocabularies, in SentencePiece's style or as a table of characters.
#include "runtime/selftest/seeded_parts.h"

namespace nf {
namespace {

using gguf::ValueType;

constexpr Text kSpecialTokens[] = {"<unk>", "<s>", "</s>"};
constexpr uint32_t kFirstByteToken = 3;
constexpr uint32_t kFirstWordToken = kFirstByteToken + 256;

// A token's text, which lasts until the next one is spelled.
class Speller {
 public:
  Text piece(uint32_t id) {
    size_ = 0;
    if (id < kFirstByteToken) return kSpecialTokens[id];
    if (id >= kFirstWordToken) return put_word(id - kFirstWordToken, "\xE2\x96\x81");
    put("<0x");
    put_hex(id - kFirstByteToken, "0123456789ABCDEF");
    return put(">");
  }

  // As in the published Cosmos model, a printable character stands for itself, even the backslash.
  Text characters(uint32_t id) {
    size_ = 0;
    if (id >= 256) return put_word(id - 256 + kBase, " ");
    const auto character = static_cast<char>(id);
    if (id >= ' ' && id <= '~') return put({&character, 1});
    put("\\x");
    return put_hex(id, "0123456789abcdef");
  }

 private:
  static constexpr uint32_t kBase = 27;

  Text put(Text more) {
    for (const char c : more) text_[size_++] = c;
    return {text_, size_};
  }

  Text put_hex(uint32_t byte, Text digits) {
    put(digits.slice(byte / 16, 1));
    return put(digits.slice(byte % 16, 1));
  }

  // Words are numerals whose digits are `space` and "a" to "z", so each is a shorter word plus one character.
  Text put_word(uint32_t index, Text space) {
    constexpr Text kLetters = "abcdefghijklmnopqrstuvwxyz";
    for (uint32_t rest = index + 1; rest != 0; rest = (rest - 1) / kBase) {
      const uint32_t digit = (rest - 1) % kBase;
      put(digit == 0 ? space : kLetters.slice(digit - 1, 1));
    }
    return {text_, size_};
  }

  char text_[18]{};
  size_t size_ = 0;
};

}  // namespace

void put_seeded_vocabulary(gguf::Writer& writer, const Recipe& recipe) {
  if (recipe.tokenizer != nullptr) {
    for (const gguf::Entry& entry : recipe.tokenizer->entries()) {
      if (entry.key.starts_with("tokenizer.")) writer.put_entry(entry);
    }
    return;
  }
  constexpr uint32_t kNormal = 1, kUnknown = 2, kControl = 3, kByte = 6;
  const bool characters = SeededShape(recipe).has_states();
  writer.put_text("tokenizer.ggml.model", characters ? "rwkv" : "llama");
  writer.begin_array("tokenizer.ggml.tokens", ValueType::kString, recipe.vocabulary);
  Speller speller;
  for (uint32_t id = 0; id < recipe.vocabulary; ++id) {
    writer.put_element(characters ? speller.characters(id) : speller.piece(id));
  }
  if (characters) return;
  writer.begin_array("tokenizer.ggml.scores", ValueType::kF32, recipe.vocabulary);
  for (uint32_t id = 0; id < recipe.vocabulary; ++id) writer.put_element(kFloat32.encode({-int64_t{id}, 0}));
  writer.begin_array("tokenizer.ggml.token_type", ValueType::kI32, recipe.vocabulary);
  for (uint32_t id = 0; id < recipe.vocabulary; ++id) {
    writer.put_element(id == 0 ? kUnknown : id < kFirstByteToken ? kControl : id < kFirstWordToken ? kByte : kNormal);
  }
}

}  // namespace nf
