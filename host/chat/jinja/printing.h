// host/chat/jinja/printing.h: values as text. An escape has the mark of the character that it stands for.
#pragma once

#include "host/chat/jinja/value.h"

namespace nf::jinja {

// Python's str, as a string or markup.
Value to_string(const Value& value);
// As markup, which is never escaped twice.
Value escape_html(const Value& value);

// The arguments of Python's json.dumps.
struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<String> indent{};
  String comma = U", ";
  String colon = U": ";
};
String to_json(const Value& value, const JsonStyle& style = {});

// In formatting.cpp: `pattern % values`, and `pattern.format(...)`.
String format_with_percent(View pattern, const Value& values);
String format_with_braces(View pattern, const Arguments& arguments);

}  // namespace nf::jinja
