// tokenizer/unigram/character_map.cpp: walks the double array.
#include "tokenizer/unigram/character_map.h"

#include "fixedpoint/basics.h"

namespace nf::tokenizer {

Status CharacterMap::open(Bytes stored) {
  if (stored.empty()) return {};
  const uint32_t size = stored.size() < 4 ? 0 : load_le<uint32_t>(stored.data());
  if (size == 0 || size % 4 != 0 || size > stored.size() - 4) {
    return {Code::kMalformed, "the key tokenizer.ggml.precompiled_charsmap is not a character map"};
  }
  trie_ = stored.slice(4, size);
  const Bytes rest = stored.from(size_t{4} + size);
  replacements_ = {reinterpret_cast<const char*>(rest.data()), rest.size()};
  return {};
}

NF_INLINE uint32_t CharacterMap::unit(uint32_t index) const {
  return index < trie_.size() / 4 ? load_le<uint32_t>(&trie_[size_t{4} * index]) : 0;
}

// A node's unit has its byte in bits 0 to 7, whether a key ends there in bit 8, and the offset of its children from bit
// 10, to be scaled by 256 if bit 9 is set. The child for byte 0 has bit 31 set, and says where the replacement is.
bool CharacterMap::find(Text text, Text& replacement) const {
  constexpr uint32_t kIsValue = 0x80000000;
  const auto offset_of = [](uint32_t node) { return node >> 10 << ((node & 512) != 0 ? 8 : 0); };
  uint32_t at = offset_of(unit(0));
  for (const char character : text) {
    const auto byte = static_cast<uint8_t>(character);
    const uint32_t node = unit(at ^ byte);
    if (byte == 0 || (node & (kIsValue | 255)) != byte) break;
    at ^= byte ^ offset_of(node);
    if ((node & 256) == 0) continue;
    const Text rest = replacements_.from(min<size_t>(unit(at) & ~kIsValue, replacements_.size()));
    size_t size = 0;
    while (size < rest.size() && rest[size] != 0 && size <= kMaxGrowth * text.size()) ++size;
    replacement = rest.first(size);
    return true;
  }
  return false;
}

}  // namespace nf::tokenizer
