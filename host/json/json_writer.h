// host/json/json_writer.h: writes JSON, with exact numbers and strings that are always valid.
#pragma once

#include <concepts>
#include <string>
#include <string_view>

#include "fixedpoint/decimal.h"

namespace nf {

// A JSON string, with its quotes. Control characters are escaped, and each byte of invalid UTF-8 becomes U+FFFD.
std::string json_string(std::string_view text);

//   JsonWriter json;
//   json.begin_object().member("text", text).key("ids").array(ids).member("kl", to_digits(kl, 6)).end_object();
//   json.text() is {"text": "...", "ids": [1, 2], "kl": 0.00123}
class JsonWriter {
 public:
  // With `indented`, each member of an object has a line of its own.
  explicit JsonWriter(bool indented = false) : indented_(indented) {}

  JsonWriter& begin_object();
  JsonWriter& end_object();
  JsonWriter& begin_array();
  JsonWriter& end_array();
  JsonWriter& key(std::string_view name);

  JsonWriter& null() { return raw("null"); }
  JsonWriter& value(std::string_view text) { return raw(json_string(text)); }
  JsonWriter& value(const Numeral& number) { return raw(number.c_str()); }
  JsonWriter& value(std::same_as<bool> auto flag) { return raw(flag ? "true" : "false"); }
  template <std::integral Integer>
  requires(!std::same_as<Integer, bool>) JsonWriter& value(Integer number) { return raw(std::to_string(number)); }
  JsonWriter& raw(std::string_view json);  // a value that is already JSON

  JsonWriter& member(std::string_view name, const auto& content) { return key(name).value(content); }
  JsonWriter& array(const auto& elements) {
    begin_array();
    for (const auto& element : elements) value(element);
    return end_array();
  }

  const std::string& text() const { return text_; }

 private:
  void break_line();

  std::string text_;
  size_t open_objects_ = 0;
  bool indented_;
  bool after_value_ = false;
};

}  // namespace nf
