// host/os/console.h: notes on standard error, and the colours and padding of text for a terminal.
#pragma once

#include <string>
#include <string_view>

namespace nf {

bool output_is_terminal();
// One line on standard error.
void note(std::string_view line);

enum class Style { kBold = 1, kRed = 31, kGreen = 32, kYellow = 33 };
// For standard output: coloured only on a terminal, and never if NO_COLOR is set.
std::string styled(std::string_view text, Style style);
// With at least one space after it.
std::string padded(std::string text, size_t width);

}  // namespace nf
