// gates/report/markup.cpp: escapes a character at a time.
#include "gates/report/markup.h"

#include "fixedpoint/basics.h"
#include "host/os/error.h"
#include "host/text/utf8.h"

namespace nf {

std::string escaped(std::string_view text) {
  std::string markup;
  while (!text.empty()) {
    const std::string_view character = text.substr(0, max<size_t>(valid_character_length(text), 1));
    if (character.find_first_of("<>&\"'") == 0) {
      markup.append("&#").append(std::to_string(int{character[0]})).append(";");
    } else if (character == "\xEF\xBF\xBE" || character == "\xEF\xBF\xBF") {  // XML has no way to write these
      markup += "&#xFFFD;";
    } else {
      markup += character == "\n" ? "&#8629;\n" : printable(character);
    }
    text.remove_prefix(character.size());
  }
  return markup;
}

std::string attribute(std::string_view name, std::string_view value) {
  return std::string(" ").append(name).append("=\"").append(escaped(value)).append("\"");
}

}  // namespace nf
