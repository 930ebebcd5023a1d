// host/chat/jinja/marked_string.h: strings in which each character carries a mark of where it came from.
//
// The mark is a character's top byte, so it goes wherever the character is copied, and comparisons ignore it. A
// template's own text has the mark 0.
#pragma once

#include <string>

#include "host/chat/jinja/budget.h"

namespace nf::jinja {

using Mark = uint8_t;

// A code point, or unicode::kStrayByte plus a byte that is not UTF-8.
constexpr char32_t code_of(char32_t c) { return c & 0xFFFFFF; }
constexpr Mark mark_of(char32_t c) { return static_cast<Mark>(c >> 24); }
constexpr char32_t marked(char32_t code, Mark mark) { return code | char32_t{mark} << 24; }

struct IgnoreMarks : std::char_traits<char32_t> {
  static constexpr bool eq(char32_t a, char32_t b) { return code_of(a) == code_of(b); }
  static constexpr bool lt(char32_t a, char32_t b) { return code_of(a) < code_of(b); }
  // These two count steps, and so every search and comparison does. Their callers may not throw, so with no steps
  // left they give up at once, and the rendering fails before it uses what they gave.
  static int compare(const char32_t* a, const char32_t* b, size_t size);
  static const char32_t* find(const char32_t* text, size_t size, char32_t sought);
};

using String = std::basic_string<char32_t, IgnoreMarks, Counted<char32_t>>;
using View = std::basic_string_view<char32_t, IgnoreMarks>;

String decode(std::string_view utf8, Mark mark = 0);
void append_utf8(char32_t c, std::string& utf8);
std::string encode(View text);

// Fails with "<what><name> is not supported".
[[noreturn]] void lacks(std::string_view what, View name);

// As Python's str.isspace.
bool is_space(char32_t c);

enum Sides : uint8_t { kLeft = 1, kRight = 2, kBoth = 3 };
View strip(View text, Sides sides = kBoth);
View strip(View text, Sides sides, View characters);
// As Python's str.splitlines.
Vector<View> lines_of(View text, bool keep_ends = false);
// A negative count replaces every one.
String replace(View text, View old, View with, int64_t count = -1);

// In letter_case.cpp. They fail on a letter whose other case they do not know.
String to_lower(View text);
String to_upper(View text);
String capitalize(View text);

}  // namespace nf::jinja
