// gates/report/markup.h: users' text as HTML or XML, in which it stays text.
#pragma once

#include <string>
#include <string_view>

namespace nf {

// Control characters, and bytes that are no UTF-8, show as \xHH. A line break shows, and breaks the line.
std::string escaped(std::string_view text);
// ` name="value"`, with a space first.
std::string attribute(std::string_view name, std::string_view value);

}  // namespace nf
