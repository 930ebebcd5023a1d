// cli/terminal.h: standard output, whether it leads to a terminal, a pipe or a file.
#pragma once

#include <string>
#include <string_view>

#include "host/json/json_writer.h"
#include "host/os/console.h"

namespace nf::cli {

// Writes to standard output at once. False if the reader has gone; any other failure is an Error, and so is a
// model that has changed since it was mapped.
bool print(std::string_view text);
bool print(const JsonWriter& json);
// The same for a model's text, in whole characters. A terminal is shown control characters instead of obeying them.
bool print_model_text(std::string_view text);
// A blank line, and a bold one.
std::string heading(std::string_view title);

}  // namespace nf::cli
