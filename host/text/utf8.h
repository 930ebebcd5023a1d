// host/text/utf8.h: the little that hosted code needs to know about characters.
#pragma once

#include <string>
#include <string_view>

namespace nf {

// The length of the character that starts `text`, which is not empty; 0 if it is cut off, overlong, a surrogate or
// above U+10FFFF.
constexpr size_t valid_character_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return 1;
  const size_t length = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  if (lead < 0xC2 || lead > 0xF4 || text.size() < length) return 0;
  const auto second = static_cast<unsigned char>(text[1]);
  const int lowest = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  const int highest = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  for (const char c : text.substr(1, length - 1)) {
    if ((c & 0xC0) != 0x80) return 0;
  }
  return second >= lowest && second <= highest ? length : 0;
}

// Of a valid character.
constexpr uint32_t code_point(std::string_view character) {
  const size_t length = valid_character_length(character);
  uint32_t code = static_cast<unsigned char>(character[0]) & (length == 1 ? 0x7FU : 0x7FU >> length);
  for (size_t i = 1; i < length; ++i) code = code << 6 | (static_cast<unsigned char>(character[i]) & 0x3FU);
  return code;
}

// Whether a valid character is one that a terminal acts on: C0, DEL, C1, or one that reorders the text after it.
constexpr bool is_control(std::string_view character) {
  const uint32_t code = code_point(character);
  return code < 0x20 || (code >= 0x7F && code < 0xA0) || (code >= 0x202A && code <= 0x202E) ||
         (code >= 0x2066 && code <= 0x2069);
}

// Changes only the ASCII letters, whatever the locale.
inline std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  return lower;
}

}  // namespace nf
