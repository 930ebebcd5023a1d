// cli/terminal.h: standard output and standard error, whether they lead to a terminal, a pipe or a file.
#pragma once

#include <string>
#include <string_view>

#include "host/json/json_writer.h"

namespace nf::cli {

// Writes to standard output at once. False if the reader has gone; any other failure is an Error, and so is a
// model that has changed since it was mapped.
bool print(std::string_view text);
bool print(const JsonWriter& json);
// The same for a model's text, in whole characters. A terminal is shown control characters instead of obeying them.
bool print_model_text(std::string_view text);
// One line on standard error.
void note(std::string_view line);

enum class Style { kBold = 1, kRed = 31, kGreen = 32, kYellow = 33 };
// For standard output: coloured only on a terminal, and never if NO_COLOR is set.
std::string styled(std::string_view text, Style style);
// A blank line, and a bold one.
std::string heading(std::string_view title);
// With at least one space after it.
std::string padded(std::string text, size_t width);

}  // namespace nf::cli
