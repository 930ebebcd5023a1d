// host/chat/jinja/printing.cpp: Python's str and repr, and JSON.
#include "host/chat/jinja/printing.h"

#include <algorithm>

#include "host/chat/jinja/operators.h"
#include "tokenizer/unicode.h"

namespace nf::jinja {
namespace {

// A backslash, the letter, and that many hexadecimal digits of the code.
void append_escape(char32_t letter, char32_t code, int digits, Mark mark, String& out) {
  out.append({marked('\\', mark), marked(letter, mark)});
  while (digits-- != 0) out += marked(U"0123456789abcdef"[code >> 4 * digits & 15], mark);
}

void append_python_string(View text, String& out) {
  const char32_t quote = text.find('\'') != View::npos && text.find('"') == View::npos ? '"' : '\'';
  out += quote;
  for (const char32_t c : text) {
    const char32_t code = code_of(c);
    const char32_t special[] = {'\\', '\n', '\r', '\t', quote};
    const char32_t letters[] = {'\\', 'n', 'r', 't', quote};
    if (const auto* const found = std::ranges::find(special, code); found != std::end(special)) {
      append_escape(letters[found - special], 0, 0, mark_of(c), out);
    } else if (code != ' ' && (unicode::class_of(code) & (unicode::kUnclassed | unicode::kWhite)) != 0) {
      const int width = code < 0x100 ? 0 : code < 0x10000 ? 1 : 2;
      append_escape(U"xuU"[width], code, 2 << width, mark_of(c), out);
    } else {
      out += c;
    }
  }
  out += quote;
}

void append_repr(const Value& value, String& out) {
  Budget::spend(1);
  const char32_t* comma = U"";
  switch (value.kind()) {
    case Value::kUndefined:
      out += U"Undefined";
      return;
    case Value::kNone:
      out += U"None";
      return;
    case Value::kBool:
      out += value.is_true() ? U"True" : U"False";
      return;
    case Value::kInteger:
      out += decode(std::to_string(value.integer()));
      return;
    case Value::kReal:
      out += decode(value.real().text());
      return;
    case Value::kLongInteger:
      out += value.string();
      return;
    case Value::kString:
      return append_python_string(value.string(), out);
    case Value::kList:
    case Value::kTuple:
      out += value.kind() == Value::kList ? U"[" : U"(";
      for (const Value& item : value.items()) append_repr(item, out += std::exchange(comma, U", "));
      out += value.kind() == Value::kList ? U"]" : value.size() == 1 ? U",)" : U")";
      return;
    case Value::kDict:
      out += U"{";
      for (const auto& [key, item] : value.entries()) {
        append_repr(key, out += std::exchange(comma, U", "));
        append_repr(item, out += U": ");
      }
      out += U"}";
      return;
    default:
      lacks(std::string("printing ") + value.type_name());
  }
}

class JsonPrinter {
 public:
  JsonPrinter(const JsonStyle& style, String& out) : style_(style), out_(out) {}

  void print(const Value& value) {
    Budget::spend(1);
    if (value.is_string()) return print_string(value.string());
    if (value.is_dict()) return print_object(value.entries());
    if (value.kind() == Value::kList || value.kind() == Value::kTuple) return print_array(value.items());
    out_ += scalar(value);
  }

 private:
  static String scalar(const Value& value) {
    if (value.is_none()) return U"null";
    if (value.kind() == Value::kBool) return value.is_true() ? U"true" : U"false";
    if (!value.is_number() && value.kind() != Value::kLongInteger) value.refuse("a value that JSON can hold");
    return to_string(value).string();
  }

  void print_string(View text) {
    Budget::scan(text.size());
    out_ += '"';
    for (const char32_t c : text) {
      const char32_t code = code_of(c);
      if (const size_t which = std::u32string_view(U"\"\\\n\r\t\b\f").find(code); which != View::npos) {
        append_escape(U"\"\\nrtbf"[which], 0, 0, mark_of(c), out_);
      } else if (code >= 0x20 && (code < 0x7F || !style_.ensure_ascii || code >= unicode::kStrayByte)) {
        out_ += c;
      } else if (code < 0x10000) {
        append_escape('u', code, 4, mark_of(c), out_);
      } else {
        append_escape('u', 0xD800 + ((code - 0x10000) >> 10), 4, mark_of(c), out_);
        append_escape('u', 0xDC00 + (code & 0x3FF), 4, mark_of(c), out_);
      }
    }
    out_ += '"';
  }

  void print_array(const Items& items) {
    enclose('[', ']', items.size(), [&](size_t i) { print(items[i]); });
  }

  void print_object(Entries entries) {
    if (style_.sort_keys) {
      std::stable_sort(entries.begin(), entries.end(),
                       [](const auto& a, const auto& b) { return less(a.first, b.first); });
    }
    enclose('{', '}', entries.size(), [&](size_t i) {
      const auto& [key, value] = entries[i];
      print_string(key.is_string() ? key.string() : scalar(key));
      out_ += style_.colon;
      print(value);
    });
  }

  template <class PrintElement>
  void enclose(char32_t opening, char32_t closing, size_t count, PrintElement print_element) {
    out_ += opening;
    ++level_;
    for (size_t i = 0; i < count; ++i) {
      if (i != 0) out_ += style_.comma;
      break_line();
      print_element(i);
    }
    --level_;
    if (count != 0) break_line();
    out_ += closing;
  }

  void break_line() {
    if (!style_.indent) return;
    out_ += '\n';
    Budget::scan(level_);
    for (size_t i = 0; i < level_; ++i) out_ += *style_.indent;
  }

  const JsonStyle& style_;
  String& out_;
  size_t level_ = 0;
};

}  // namespace

Value to_string(const Value& value) {
  if (value.is_string()) return value;
  String text;
  if (value.is_defined()) append_repr(value, text);
  return text;
}

Value escape_html(const Value& value) {
  if (value.kind() == Value::kMarkup) return value;
  constexpr const char* kEntities[] = {"&amp;", "&lt;", "&gt;", "&#39;", "&#34;"};
  const Value text = to_string(value);
  String escaped;
  for (const char32_t c : text.string()) {
    const size_t which = View(U"&<>'\"").find(c);
    which == View::npos ? escaped += c : escaped += decode(kEntities[which], mark_of(c));
  }
  return {std::move(escaped), Value::kMarkup};
}

String to_json(const Value& value, const JsonStyle& style) {
  String text;
  JsonPrinter(style, text).print(value);
  return text;
}

}  // namespace nf::jinja
