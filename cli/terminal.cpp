// cli/terminal.cpp: the program's only calls on its standard streams.
#include "cli/terminal.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "host/files.h"
#include "host/utf8.h"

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

void prepare_streams() {
#ifdef _WIN32
  _setmode(STDOUT_FILENO, _O_BINARY);
#else
  std::signal(SIGPIPE, SIG_IGN);
#endif
}

bool print(std::string_view text) {
  if (text.empty() || (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0))
    return true;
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

void note(std::string_view line) { std::fputs((std::string(line) + "\n").c_str(), stderr); }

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
