// host/text/token_ids.cpp: parses and prints lists of token ids.
#include "host/text/token_ids.h"

#include <algorithm>
#include <charconv>

#include "host/text/saved_text.h"

namespace nf {

std::vector<Token> parse_ids(std::string_view text, std::string_view file) {
  const auto separates = [](char c) {
    return c == ',' || c == ' ' || c == '[' || c == ']' || (c >= '\t' && c <= '\r');
  };
  text = utf8_text(text, file.empty() ? "the ids" : file);
  const char* const end = text.data() + text.size();
  std::vector<Token> ids;
  for (const char* at = text.data(); (at = std::find_if_not(at, end, separates)) != end;) {
    const auto [stop, error] = std::from_chars(at, end, ids.emplace_back());
    if (error != std::errc{} || (stop != end && !separates(*stop)) || ids.back() < 0) {
      const std::string place = file.empty() ? "" : place_in(text, static_cast<size_t>(at - text.data()), file) + ": ";
      throw Error(place + "\"" + printable({at, std::find_if(at, end, separates)}) +
                  "\" is not a token id: ids are whole numbers, as in 1,2,3");
    }
    at = stop;
  }
  return ids;
}

std::string format_ids(Span<const Token> ids) {
  std::string text;
  for (const Token id : ids) text.append(text.empty() ? "" : ",").append(std::to_string(id));
  return text;
}

}  // namespace nf
