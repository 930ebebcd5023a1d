// host/serve/prompt_reader.cpp: tells lines, indented objects and a list apart by how they start.
#include "host/serve/prompt_reader.h"

#include <utility>

#include "host/json/json.h"
#include "host/text/saved_text.h"

namespace nf {
namespace {

std::string_view trimmed(std::string_view text) {
  text = text.substr(0, text.find_last_not_of(" \t") + 1);
  return text.substr(text.empty() ? 0 : text.find_first_not_of(" \t"));
}

}  // namespace

bool PromptReader::next(Entry& entry) {
  if (!listed_.empty()) {
    entry = std::move(listed_.front());
    listed_.pop_front();
    return true;
  }
  if (!lines_.next(entry.text)) return false;
  entry.line = lines_.number();
  // The first line tells the encoding of them all.
  if (entry.line > 1 && is_wide_text(entry.text)) return true;
  const std::string_view content = utf8_text(entry.text, name_);
  const std::string_view start = trimmed(content);
  if (start.empty()) {
    if (entry.text.size() <= kMaxBytes) entry.text.clear();
    return true;
  }
  if (!std::exchange(started_, true) && start.starts_with('[')) {
    read_list(std::move(entry));
    return next(entry);
  }
  if (start != "{") return true;
  const std::string close = std::string(content.substr(0, content.find('{'))) + "}";
  for (std::string line; !line.starts_with(close) && lines_.next(line);) {
    if (entry.text.size() <= kMaxBytes) entry.text.append("\n").append(line);
  }
  return true;
}

void PromptReader::read_list(Entry first) {
  for (std::string line; first.text.size() <= kMaxBytes && lines_.next(line);) first.text.append("\n").append(line);
  if (first.text.size() > kMaxBytes) {
    throw Error(printable(name_) + ": a list of prompts may have " + std::to_string(kMaxBytes) +
                " bytes: for more, put each on a line, with no list");
  }
  const JsonDocument document(std::move(first.text), name_, first.line);
  const std::string_view text = document.text();
  // Spaces keep an item's columns true in messages. Far into a long line, columns count from the item instead.
  constexpr size_t kMaxSpaces = 1024;
  uint64_t line = first.line;
  size_t column = 0;
  size_t at = 0;
  for (const Json item : document.root()) {
    const auto [begin, end] = item.range();
    for (; at < begin; ++at) {
      if ((text[at] & 0xC0) != 0x80) ++column;
      if (text[at] == '\n') ++line, column = 0;
    }
    listed_.push_back(
        {std::string(column <= kMaxSpaces ? column : 0, ' ').append(text.substr(begin, end - begin)), line});
  }
}

}  // namespace nf
