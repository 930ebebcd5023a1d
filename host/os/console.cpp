// host/os/console.cpp: writes notes, and decides when text is coloured.
#include "host/os/console.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "host/os/streams.h"

namespace nf {
namespace {

std::string_view environment(const char* name) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace

bool output_is_terminal() {
  static const bool kIsTerminal = isatty(STDOUT_FILENO) != 0;
  return kIsTerminal;
}

void note(std::string_view line) { write_text(stderr, std::string(line) + "\n"); }

std::string styled(std::string_view text, Style style) {
  const std::string_view terminal = environment("TERM");
  if (!output_is_terminal() || !environment("NO_COLOR").empty() || terminal.empty() || terminal == "dumb") {
    return std::string(text);
  }
  return "\x1b[" + std::to_string(static_cast<int>(style)) + "m" + std::string(text) + "\x1b[0m";
}

std::string padded(std::string text, size_t width) {
  text.resize(std::max(width, text.size() + 1), ' ');
  return text;
}

}  // namespace nf
