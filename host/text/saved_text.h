// host/text/saved_text.h: byte-order marks and line ends in files that are parsed. Prompts are data, and skip this.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace nf {

// Whether the text starts as UTF-16 or UTF-32 does: with such a byte-order mark, or with a zero beside its first byte.
bool is_wide_text(std::string_view text);

// The text without its byte-order mark. A wide one is an Error that starts with `name`.
std::string_view utf8_text(std::string_view text, std::string_view name);

// "<name>:<line>:<column>", from 1 and in characters. A line ends at LF, CRLF or CR.
std::string place_in(std::string_view text, size_t offset, std::string_view name, uint64_t first_line = 1);

}  // namespace nf
