// cli/terminal.cpp: the program's only writes to standard output.
#include "cli/terminal.h"

#include <cerrno>
#include <cstdio>

#include "host/os/file_watch.h"
#include "host/os/files.h"
#include "host/os/streams.h"
#include "host/text/utf8.h"

namespace nf::cli {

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

std::string heading(std::string_view title) { return std::string("\n").append(styled(title, Style::kBold)) + "\n"; }

}  // namespace nf::cli
