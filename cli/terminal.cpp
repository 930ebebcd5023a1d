// cli/terminal.cpp: the program's only calls on its standard streams.
#include "cli/terminal.h"

#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>

#include "host/os/file_watch.h"
#include "host/os/files.h"
#include "host/os/streams.h"
#include "host/text/utf8.h"

namespace nf::cli {
namespace {

bool output_is_terminal() {
  static const bool kIsTerminal = isatty(STDOUT_FILENO) != 0;
  return kIsTerminal;
}

std::string_view environment(const char* name) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace

bool print(std::string_view text) {
  check_mapped_files();
  if (write_text(stdout, text)) return true;
  if (errno == EPIPE) return false;
  fail_on_file("write to", "standard output");
}

bool print(const JsonWriter& json) { return print(json.text() + "\n"); }

bool print_model_text(std::string_view text) {
  if (!output_is_terminal()) return print(text);
  std::string shown;
  while (!text.empty()) {
    const std::string_view character = text.substr(0, max<size_t>(valid_character_length(text), 1));
    shown += character == "\n" || character == "\t" ? std::string(character) : printable(character);
    text.remove_prefix(character.size());
  }
  return print(shown);
}

void note(std::string_view line) { write_text(stderr, std::string(line) + "\n"); }

std::string styled(std::string_view text, Style style) {
  const std::string_view terminal = environment("TERM");
  if (!output_is_terminal() || !environment("NO_COLOR").empty() || terminal.empty() || terminal == "dumb") {
    return std::string(text);
  }
  return "\x1b[" + std::to_string(static_cast<int>(style)) + "m" + std::string(text) + "\x1b[0m";
}

std::string heading(std::string_view title) { return std::string("\n").append(styled(title, Style::kBold)) + "\n"; }

std::string padded(std::string text, size_t width) {
  text.resize(max(width, text.size() + 1), ' ');
  return text;
}

}  // namespace nf::cli
