// host/json/json_writer.cpp: escapes strings and places commas.
#include "host/json/json_writer.h"

#include "host/text/utf8.h"

namespace nf {

std::string json_string(std::string_view text) {
  std::string result = "\"";
  while (!text.empty()) {
    const size_t length = valid_character_length(text);
    if (const size_t which = std::string_view("\"\\\n\r\t").find(text[0]); which != std::string_view::npos) {
      result += {'\\', "\"\\nrt"[which]};
    } else if (length == 0) {
      result += "\\ufffd";
    } else if (is_control(text)) {
      result += "\\u";
      for (int shift = 12; shift >= 0; shift -= 4) result += "0123456789abcdef"[code_point(text) >> shift & 15];
    } else {
      result += text.substr(0, length);
    }
    text.remove_prefix(length == 0 ? 1 : length);
  }
  return result + '"';
}

JsonWriter& JsonWriter::raw(std::string_view json) {
  if (after_value_) text_ += ", ";
  text_ += json;
  after_value_ = true;
  return *this;
}

JsonWriter& JsonWriter::key(std::string_view name) {
  if (after_value_) text_ += indented_ ? "," : ", ";
  break_line();
  text_ += json_string(name) + ": ";
  after_value_ = false;
  return *this;
}

JsonWriter& JsonWriter::begin_object() {
  raw("{");
  ++open_objects_;
  after_value_ = false;
  return *this;
}

JsonWriter& JsonWriter::end_object() {
  --open_objects_;
  if (after_value_) break_line();
  after_value_ = false;
  return raw("}");
}

JsonWriter& JsonWriter::begin_array() {
  raw("[");
  after_value_ = false;
  return *this;
}

JsonWriter& JsonWriter::end_array() {
  after_value_ = false;
  return raw("]");
}

void JsonWriter::break_line() {
  if (indented_) text_.append("\n").append(2 * open_objects_, ' ');
}

}  // namespace nf
