// host/os/error.cpp: formats errors for a terminal.
#include "host/os/error.h"

#include "host/text/utf8.h"

namespace nf {

void check(const Status& status, std::string_view subject) {
  if (status.ok()) return;
  char message[1024];
  const std::string prefix = subject.empty() ? "" : printable(subject) + ": ";
  throw Error(prefix + describe(status, message).data(), status.code);
}

std::string printable(std::string_view text) {
  constexpr size_t kLongest = 400;
  std::string result;
  while (!text.empty() && result.size() < kLongest) {
    const size_t length = valid_character_length(text);
    if (length != 0 && !is_control(text)) {
      result += text.substr(0, length);
      text.remove_prefix(length);
    } else {
      result += {'\\', 'x', "0123456789abcdef"[text[0] >> 4 & 15], "0123456789abcdef"[text[0] & 15]};
      text.remove_prefix(1);
    }
  }
  return text.empty() ? result : result + "...";
}

std::string count_text(uint64_t count, std::string_view noun) {
  return std::to_string(count).append(" ").append(noun).append(count == 1 ? "" : "s");
}

}  // namespace nf
