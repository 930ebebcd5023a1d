// host/text/saved_text.cpp: byte-order marks, and lines and columns.
#include "host/text/saved_text.h"

#include "host/os/error.h"

namespace nf {

bool is_wide_text(std::string_view text) {
  return text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF") ||
         text.substr(0, 2).find('\0') != std::string_view::npos;
}

std::string_view utf8_text(std::string_view text, std::string_view name) {
  constexpr std::string_view kMark = "\xEF\xBB\xBF";
  if (is_wide_text(text)) {
    throw Error(printable(name) + ": this is UTF-16, UTF-32 or no text at all: save it as UTF-8");
  }
  while (text.starts_with(kMark)) text.remove_prefix(kMark.size());  // a tool that adds one may keep the old one
  return text;
}

std::string place_in(std::string_view text, size_t offset, std::string_view name, uint64_t first_line) {
  uint64_t line = first_line;
  size_t column = 1;
  for (size_t at = 0; at < offset; ++at) {
    if (text[at] == '\n' || (text[at] == '\r' && text.compare(at, 2, "\r\n") != 0)) {
      ++line;
      column = 1;
    } else if ((text[at] & 0xC0) != 0x80) {
      ++column;
    }
  }
  return printable(name) + ":" + std::to_string(line) + ":" + std::to_string(column);
}

}  // namespace nf
