// host/chat/tools/argument_writer.cpp: one reader for JSON, Python's literals and Gemma's.
#include "host/chat/tools/argument_writer.h"

#include "host/json/json_writer.h"

namespace nf::tools {
namespace {

std::string json_escaped(SymbolView text) {
  const std::string json = json_string(text_of(text));
  return json.substr(1, json.size() - 2);
}

std::string json_word(const std::string& word) {
  return word == "True" ? "true" : word == "False" ? "false" : word == "None" ? "null" : word;
}

}  // namespace

void ArgumentWriter::put(std::string_view json) {
  if (muted_ == 0) json_ += json;
}

void ArgumentWriter::begin_members() {
  begin_object();
  depth_ = 1;
}

void ArgumentWriter::begin_object() {
  put("{");
  open_.push_back({true});
}

void ArgumentWriter::put_key(const std::string& json) {
  Container& object = open_.back();
  muted_ -= object.muted ? 1 : 0;
  object.muted = !object.keys.insert(json).second;
  muted_ += object.muted ? 1 : 0;
  object.wants_key = false;
  put(object.keys.size() > 1 ? ", \"" : "\"");
  put(json);
  put("\": ");
}

void ArgumentWriter::key(SymbolView name) {
  if (!open_.empty()) put_key(json_escaped(name));
}

void ArgumentWriter::end_container() {
  if (open_.empty()) return;
  muted_ -= open_.back().muted ? 1 : 0;
  put(open_.back().is_object ? "}" : "]");
  open_.pop_back();
}

void ArgumentWriter::string_part(SymbolView text, bool is_first, bool is_last) {
  put(is_first ? "\"" : "");
  put(json_escaped(text));
  put(is_last ? "\"" : "");
}

// This and the next two return false if they need more text.
bool ArgumentWriter::read_in_string(SymbolView& text, bool has_escapes) {
  const Prefix end = Prefix::of(text, closing_quote_);
  if (end.answer == Prefix::kYes) {
    text.remove_prefix(end.size);
    closing_quote_.clear();
    ended_part_ = !wants_key();
    if (ended_part_) {
      put("\"");
    } else {
      put_key(std::exchange(key_, {}));
    }
    return true;
  }
  const bool is_escape = has_escapes && text[0] == '\\';
  if (end.answer == Prefix::kTooSoon || (is_escape && text.size() < 2)) return false;
  const std::string json = !is_escape        ? json_escaped(text.substr(0, 1))
                           : text[1] == '\'' ? "'"
                                             : text_of(text.substr(0, 2));
  text.remove_prefix(is_escape ? 2 : 1);
  if (wants_key()) {
    key_ += json;
  } else {
    put(json);
  }
  return true;
}

bool ArgumentWriter::read_outside_string(SymbolView& text, const CallLayout& layout) {
  const char32_t first = text[0];
  const bool has_own_quote = layout.values == CallLayout::Values::kQuoted;
  const Prefix quote = Prefix::of(text, has_own_quote ? SymbolView(layout.quote) : first == '\'' ? U"'" : U"\"");
  if (quote.answer == Prefix::kTooSoon) return false;
  if (quote.answer == Prefix::kYes) {
    closing_quote_ = text.substr(0, quote.size);
    text.remove_prefix(quote.size);
    if (!wants_key()) put("\"");
    return true;
  }
  const bool is_blank = kBlanks.find(first) != SymbolView::npos;
  if (!is_blank && SymbolView(wants_key() ? U"}" : U"{}[],:").find(first) == SymbolView::npos) return read_word(text);
  text.remove_prefix(1);
  if (first == '{') begin_object();
  if (first == '[') {
    put("[");
    open_.push_back({false});
  }
  if (first == ',' && !open_.empty()) {
    open_.back().wants_key = open_.back().is_object;
    if (!wants_key()) put(", ");
  }
  ended_part_ = first == '}' || first == ']';
  if (ended_part_) end_container();
  return true;
}

// A bare key, a number, or a word such as True.
bool ArgumentWriter::read_word(SymbolView& text) {
  const size_t size = wants_key() ? text.find(':') : text.find_first_not_of(U"0123456789+-.EFNTaeflnorstu", 1);
  if (size == SymbolView::npos) return false;
  const SymbolView word = text.substr(0, size);
  text.remove_prefix(size);
  ended_part_ = !wants_key();
  if (ended_part_) {
    put(json_word(text_of(word)));
  } else {
    key(word);
  }
  return true;
}

bool ArgumentWriter::read_value(SymbolView& text, const CallLayout& layout) {
  const bool has_escapes = layout.values != CallLayout::Values::kQuoted;
  while (!text.empty()) {
    ended_part_ = false;
    if (!(closing_quote_.empty() ? read_outside_string(text, layout) : read_in_string(text, has_escapes))) break;
    if (ended_part_ && open_.size() <= depth_) return true;
  }
  return false;
}

}  // namespace nf::tools
