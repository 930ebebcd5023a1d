// host/chat/jinja/string_methods.cpp: the methods of Python's str.
#include <algorithm>

#include "host/chat/jinja/builtins.h"
#include "host/chat/jinja/operators.h"
#include "host/chat/jinja/printing.h"
#include "tokenizer/unicode.h"

namespace nf::jinja {
namespace {

using unicode::Case;

template <Sides Which>
Value stripped(const Value& self, const Arguments& arguments) {
  const Value characters = arguments.bind(U"chars")[0].or_else({});
  const View text = characters.given() ? strip(self.string(), Which, characters.string()) : strip(self.string(), Which);
  return text.size() == self.size() ? self : Value(String(text), self.kind());
}

// A negative count makes every cut.
Items split_at(View text, View separator, int64_t cuts) {
  if (separator.empty()) fail("the separator is empty");
  Items parts;
  for (size_t at = 0; cuts-- != 0 && (at = text.find(separator)) != View::npos;) {
    parts.emplace_back(text.substr(0, at));
    text.remove_prefix(at + separator.size());
  }
  parts.emplace_back(text);
  return parts;
}

Items split_words(View text, int64_t cuts) {
  Budget::scan(text.size());
  Items words;
  while (!(text = strip(text, kLeft)).empty()) {
    const auto end = cuts-- == 0 ? text.end() : std::find_if(text.begin(), text.end(), is_space);
    words.emplace_back(View(text.begin(), end));
    text = View(end, text.end());
  }
  return words;
}

Value split(const Value& self, const Arguments& arguments) {
  const auto [separator, most] = arguments.bind(U"sep", U"maxsplit");
  const int64_t cuts = max<int64_t>(most.or_else(-1).integer(), -1);
  return separator.or_else({}).given() ? split_at(self.string(), separator.string(), cuts)
                                       : split_words(self.string(), cuts);
}

Value mirrored(const Value& value) { return slice_of(value, Value::none(), Value::none(), -1); }

Value rsplit(const Value& self, const Arguments& arguments) {
  const auto [separator, most] = arguments.bind(U"sep", U"maxsplit");
  Items parts = split(mirrored(self), {{separator.is_string() ? mirrored(separator) : separator, most}}).items();
  for (Value& part : parts) part = mirrored(part);
  return mirrored(std::move(parts));
}

template <Sides From>
Value partition(const Value& self, const Arguments& arguments) {
  const View text = self.string();
  const auto [separator] = arguments.bind(U"sep");
  if (separator.string().empty()) fail("the separator is empty");
  const size_t at = From == kLeft ? text.find(separator.string()) : text.rfind(separator.string());
  if (at == View::npos) return {From == kLeft ? Items{self, U"", U""} : Items{U"", U"", self}, Value::kTuple};
  return {Items{text.substr(0, at), text.substr(at, separator.size()), text.substr(at + separator.size())},
          Value::kTuple};
}

Value splitlines(const Value& self, const Arguments& arguments) {
  const Vector<View> lines = lines_of(self.string(), arguments.bind(U"keepends")[0].is_true());
  return Items(lines.begin(), lines.end());
}

Value join(const Value& self, const Arguments& arguments) {
  const Value parts = arguments.bind(U"iterable")[0].iterate();
  String text;
  View separator;
  for (const Value& part : parts.items()) text.append(std::exchange(separator, self.string())).append(part.string());
  Budget::spend(parts.size());
  return text;
}

// The part of the text between the bounds that a search is given, and where that starts: npos if the bounds cross.
std::pair<View, size_t> bounded(View text, const Value& start, const Value& end) {
  const auto size = static_cast<int64_t>(text.size());
  const auto place = [size](int64_t at) { return at < 0 ? max<int64_t>(at + size, 0) : at; };
  const int64_t from = place(start.or_else(0).integer());
  const int64_t to = min(place(end.or_else(size).integer()), size);
  if (from > to) return {{}, View::npos};
  const auto first = static_cast<size_t>(from);
  const auto last = static_cast<size_t>(to);
  return {text.substr(first, last - first), first};
}

template <Sides Which>
Value has_affix(const Value& self, const Arguments& arguments) {
  const auto [affixes, start, end] = arguments.bind(U"affix", U"start", U"end");
  const auto [text, offset] = bounded(self.string(), start, end);
  if (offset == View::npos) return false;
  const auto matches = [text = text](const Value& affix) {
    return Which == kLeft ? text.starts_with(affix.string()) : text.ends_with(affix.string());
  };
  if (affixes.kind() != Value::kTuple) return matches(affixes);
  return std::any_of(affixes.items().begin(), affixes.items().end(), matches);
}

template <Sides Which>
Value without_affix(const Value& self, const Arguments& arguments) {
  const size_t size = arguments.bind(U"affix")[0].string().size();
  if (!has_affix<Which>(self, arguments).is_true()) return self;
  return self.string().substr(Which == kLeft ? size : 0, self.size() - size);
}

template <Sides From, bool Required>
Value position(const Value& self, const Arguments& arguments) {
  const auto [part, start, end] = arguments.bind(U"sub", U"start", U"end");
  const auto [text, offset] = bounded(self.string(), start, end);
  const size_t at = offset == View::npos ? offset
                    : From == kLeft      ? text.find(part.string())
                                         : text.rfind(part.string());
  if (at == View::npos && Required) fail("the string does not hold what is sought");
  return at == View::npos ? Value(-1) : Value(offset + at);
}

Value count(const Value& self, const Arguments& arguments) {
  const auto [part, start, end] = arguments.bind(U"sub", U"start", U"end");
  const auto [text, offset] = bounded(self.string(), start, end);
  if (offset == View::npos) return 0;
  return part.string().empty() ? text.size() + 1 : split_at(text, part.string(), -1).size() - 1;
}

Value replaced(const Value& self, const Arguments& arguments) {
  const auto [old, with, most] = arguments.bind(U"old", U"new", U"count");
  return replace(self.string(), old.string(), with.string(), max<int64_t>(most.or_else(-1).integer(), -1));
}

Value format(const Value& self, const Arguments& arguments) {
  return format_with_braces(self.string(), arguments.all());
}

String title(View text) {
  String result;
  for (size_t start = 0, end = 0; start < text.size(); start = end) {
    while (end < text.size() && unicode::case_of(code_of(text[end++])) != Case::kNone) continue;
    result += capitalize(text.substr(start, end - start));
  }
  return result;
}

template <String (*Change)(View)>
Value changed(const Value& self, const Arguments& /*arguments*/) {
  return {Change(self.string()), self.kind()};
}

template <Case Wanted>
Value has_case(const Value& self, const Arguments& /*arguments*/) {
  Budget::scan(self.size());
  bool seen[3] = {};
  for (const char32_t c : self.string()) seen[static_cast<size_t>(unicode::case_of(code_of(c)))] = true;
  return seen[static_cast<size_t>(Wanted)] &&
         seen[static_cast<size_t>(Case::kUpper)] != seen[static_cast<size_t>(Case::kLower)];
}

template <unicode::Classes Wanted>
Value consists_of(const Value& self, const Arguments& /*arguments*/) {
  Budget::scan(self.size());
  const auto belongs = [](char32_t c) { return (unicode::class_of(code_of(c)) & Wanted) != 0; };
  return self.size() != 0 && std::all_of(self.string().begin(), self.string().end(), belongs);
}

Value isdigit(const Value& self, const Arguments& arguments) {
  Value is_numeral = consists_of<unicode::kNumber>(self, arguments);
  if (is_numeral.is_true() && !strip(self.string(), kLeft, U"0123456789").empty()) lacks("isdigit beyond ASCII");
  return is_numeral;
}

Value isspace(const Value& self, const Arguments& /*arguments*/) {
  return self.size() != 0 && strip(self.string()).empty();
}

constexpr Builtin kMethods[] = {{U"strip", stripped<kBoth>},
                                {U"lstrip", stripped<kLeft>},
                                {U"rstrip", stripped<kRight>},
                                {U"split", split},
                                {U"rsplit", rsplit},
                                {U"splitlines", splitlines},
                                {U"partition", partition<kLeft>},
                                {U"rpartition", partition<kRight>},
                                {U"join", join},
                                {U"startswith", has_affix<kLeft>},
                                {U"endswith", has_affix<kRight>},
                                {U"removeprefix", without_affix<kLeft>},
                                {U"removesuffix", without_affix<kRight>},
                                {U"find", position<kLeft, false>},
                                {U"rfind", position<kRight, false>},
                                {U"index", position<kLeft, true>},
                                {U"rindex", position<kRight, true>},
                                {U"count", count},
                                {U"replace", replaced},
                                {U"format", format},
                                {U"lower", changed<to_lower>},
                                {U"upper", changed<to_upper>},
                                {U"capitalize", changed<capitalize>},
                                {U"title", changed<title>},
                                {U"islower", has_case<Case::kLower>},
                                {U"isupper", has_case<Case::kUpper>},
                                {U"isalpha", consists_of<unicode::kLetter>},
                                {U"isalnum", consists_of<unicode::kLetter | unicode::kNumber>},
                                {U"isdigit", isdigit},
                                {U"isspace", isspace}};

}  // namespace

Span<const Builtin> string_methods() { return kMethods; }

}  // namespace nf::jinja
