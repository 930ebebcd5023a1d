// host/chat/jinja/marked_string.cpp: UTF-8, white space, and the operations that several filters share.
#include "host/chat/jinja/marked_string.h"

#include "tokenizer/unicode.h"

namespace nf::jinja {
namespace {

template <class Strips>
View strip_if(View text, Sides sides, Strips strips) {
  const size_t size = text.size();
  while ((sides & kLeft) != 0 && !text.empty() && strips(text.front())) text.remove_prefix(1);
  while ((sides & kRight) != 0 && !text.empty() && strips(text.back())) text.remove_suffix(1);
  Budget::scan(size - text.size());
  return text;
}

}  // namespace

int IgnoreMarks::compare(const char32_t* a, const char32_t* b, size_t size) {
  if (!Budget::owe(1)) return 1;
  size_t at = 0;
  while (at < size && eq(a[at], b[at])) ++at;
  Budget::owe(at / 4);
  return at == size ? 0 : lt(a[at], b[at]) ? -1 : 1;
}

const char32_t* IgnoreMarks::find(const char32_t* text, size_t size, char32_t sought) {
  if (!Budget::owe(1)) return nullptr;
  size_t at = 0;
  while (at < size && !eq(text[at], sought)) ++at;
  Budget::owe(at / 4);
  return at == size ? nullptr : text + at;
}

String decode(std::string_view utf8, Mark mark) {
  String text;
  text.reserve(utf8.size());
  while (!utf8.empty()) {
    const unicode::Character character = unicode::first_character(utf8);
    text += marked(character.code, mark);
    utf8.remove_prefix(character.size);
  }
  return text;
}

void append_utf8(char32_t c, std::string& utf8) {
  const char32_t code = code_of(c);
  if (code < 0x80 || code >= unicode::kStrayByte) return utf8.push_back(static_cast<char>(code & 0xFF));
  const int more = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  utf8 += static_cast<char>((0xFF80U >> more & 0xFF) | code >> 6 * more);
  for (int i = more - 1; i >= 0; --i) utf8 += static_cast<char>(0x80 | (code >> 6 * i & 0x3F));
}

std::string encode(View text) {
  Budget::scan(text.size());
  std::string utf8;
  for (const char32_t c : text) append_utf8(c, utf8);
  return utf8;
}

void lacks(std::string_view what, View name) { lacks(std::string(what).append(encode(name))); }

bool is_space(char32_t c) {
  const char32_t code = code_of(c);
  return (unicode::class_of(code) & unicode::kWhite) != 0 || (code >= 0x1C && code <= 0x1F);
}

View strip(View text, Sides sides) { return strip_if(text, sides, is_space); }

View strip(View text, Sides sides, View characters) {
  return strip_if(text, sides, [&](char32_t c) { return characters.find(c) != View::npos; });
}

Vector<View> lines_of(View text, bool keep_ends) {
  Vector<View> lines;
  while (!text.empty()) {
    const size_t end = min(text.find_first_of(U"\n\r\v\f\x1C\x1D\x1E\x85\u2028\u2029"), text.size());
    const size_t next = min(end + (text.substr(end).starts_with(U"\r\n") ? 2 : 1), text.size());
    lines.push_back(text.substr(0, keep_ends ? next : end));
    text.remove_prefix(next);
  }
  return lines;
}

String replace(View text, View old, View with, int64_t count) {
  String result;
  size_t done = 0;
  for (size_t at = text.find(old); count-- != 0 && at != View::npos; at = text.find(old, old.empty() ? at + 1 : done)) {
    Budget::spend(1);
    result.append(text.substr(done, at - done)).append(with);
    done = at + old.size();
  }
  return std::move(result.append(text.substr(done)));
}

}  // namespace nf::jinja
