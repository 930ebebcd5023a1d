// host/json/json.cpp: parses JSON into one flat array of nodes.
#include "host/json/json.h"

#include <algorithm>
#include <charconv>
#include <vector>

#include "fixedpoint/decimal.h"
#include "host/os/files.h"
#include "host/text/saved_text.h"
#include "host/text/utf8.h"

namespace nf {

struct JsonTree {
  // Part of `source`; or, counting on from its end, part of `unescaped`.
  struct Range {
    uint32_t at = 0;
    uint32_t size = 0;
  };
  // A container's children follow it, each with its own children.
  struct Node {
    Range key;
    Range text;       // a container's size is its number of children
    uint32_t at = 0;  // in the source
    uint32_t end = 0;
    uint32_t next = 0;  // the node after this one and its children
    Json::Kind kind{};
  };

  std::string name;
  uint64_t first_line = 1;
  std::string source;
  std::string unescaped;
  std::vector<Node> nodes;

  std::string_view text(Range range) const {
    return {range.at < source.size() ? &source[range.at] : &unescaped[range.at - source.size()], range.size};
  }

  [[noreturn]] void fail(size_t at, std::string_view complaint) const {
    throw Error(place_in(source, at, name, first_line) + ": " + std::string(complaint));
  }
};

namespace {

using Kind = Json::Kind;
using Range = JsonTree::Range;

constexpr size_t kMaxValues = size_t{1} << 24;  // two bytes of text can make a node of 32

void append_utf8(uint32_t code, std::string& out) {
  const int following = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  constexpr uint32_t kLeads[] = {0, 0xC0, 0xE0, 0xF0};
  out += static_cast<char>(kLeads[following] | code >> (6 * following));
  for (int i = following - 1; i >= 0; --i) out += static_cast<char>(0x80 | (code >> (6 * i) & 0x3F));
}

// The source's terminator stops every loop, since no rule accepts it.
class Parser {
 public:
  explicit Parser(JsonTree& tree) : tree_(tree), source_(tree.source.c_str()) {}

  void document() {
    value({}, 0);
    skip_blanks();
    if (at_ != tree_.source.size()) expected("the end of the text");
  }

 private:
  [[noreturn]] void expected(const std::string& what) const {
    const char found = source_[at_];
    const char* const hint = at_ == tree_.source.size()          ? ", but the text ends here"
                             : found == '/' || found == '#'      ? ": JSON has no comments"
                             : found == '`'                      ? ": remove the Markdown fence"
                             : found == '\'' || at_curly_quote() ? ": JSON takes only straight double quotes"
                                                                 : "";
    tree_.fail(at_, "expected " + what + hint);
  }
  bool at_curly_quote() const { return tree_.source.compare(at_, 3, "\xE2\x80\x9C") == 0; }
  bool take(char c) {
    if (source_[at_] != c) return false;
    ++at_;
    return true;
  }
  bool take(std::string_view word) {
    if (tree_.source.compare(at_, word.size(), word) != 0) return false;
    at_ += static_cast<uint32_t>(word.size());
    return true;
  }
  void skip_blanks() {
    uint32_t at = at_;
    while (source_[at] == ' ' || source_[at] == '\n' || source_[at] == '\r' || source_[at] == '\t') ++at;
    at_ = at;
  }
  bool at_digit() const { return source_[at_] >= '0' && source_[at_] <= '9'; }

  void value(Range key, int depth) {
    skip_blanks();
    const size_t index = tree_.nodes.size();
    if (index == kMaxValues) tree_.fail(at_, "more than " + std::to_string(kMaxValues) + " values");
    tree_.nodes.emplace_back();
    JsonTree::Node node{.key = key, .text = {at_, 0}, .at = at_};
    if (take('"')) {
      node.kind = Kind::kString;
      node.text = string();
    } else if (source_[at_] == '[' || source_[at_] == '{') {
      if (depth == JsonDocument::kMaxDepth) tree_.fail(at_, "nested more than " + std::to_string(depth) + " deep");
      node.kind = source_[at_++] == '[' ? Kind::kArray : Kind::kObject;
      node.text.size = children(node.kind, depth + 1);
    } else {
      node.kind = literal();
      node.text.size = at_ - node.at;
    }
    node.end = at_;
    node.next = static_cast<uint32_t>(tree_.nodes.size());
    tree_.nodes[index] = node;
  }

  uint32_t children(Kind kind, int depth) {
    const char close = kind == Kind::kArray ? ']' : '}';
    skip_blanks();
    if (take(close)) return 0;
    for (uint32_t count = 1;; ++count) {
      value(kind == Kind::kObject ? key() : Range{}, depth);
      skip_blanks();
      if (take(close)) return count;
      if (!take(',')) expected(std::string("',' or '") + close + "'");
      skip_blanks();
      if (source_[at_] == close) tree_.fail(at_, "JSON allows no comma after the last item");
    }
  }

  Range key() {
    skip_blanks();
    if (!take('"')) expected("a key in double quotes");
    const Range range = string();
    skip_blanks();
    if (!take(':')) expected("':'");
    return range;
  }

  Kind literal() {
    if (!take('-') && !at_digit()) {
      if (take("true") || take("false")) return Kind::kBool;
      if (take("null")) return Kind::kNull;
      expected("a value");
    }
    if (!take('0')) digits();
    if (take('.')) digits();
    if (take('e') || take('E')) {
      if (!take('+')) take('-');
      digits();
    }
    return Kind::kNumber;
  }

  void digits() {
    if (!at_digit()) expected("a digit");
    while (at_digit()) ++at_;
  }

  // The rest of a string, after its opening quote.
  Range string() {
    const Range plain = plain_run();
    if (take('"')) return plain;
    std::string& out = tree_.unescaped;
    const size_t begin = out.size();
    out += tree_.text(plain);
    while (!take('"')) {
      if (!take('\\')) expected("a closing quote, or an escape such as \\n");
      escape(out);
      out += tree_.text(plain_run());
    }
    return {static_cast<uint32_t>(tree_.source.size() + begin), static_cast<uint32_t>(out.size() - begin)};
  }

  Range plain_run() {
    const uint32_t begin = at_;
    uint32_t at = at_;
    while (source_[at] != '"' && source_[at] != '\\' && static_cast<uint8_t>(source_[at]) >= ' ') {
      const size_t length = valid_character_length({source_ + at, tree_.source.size() - at});
      if (length == 0) tree_.fail(at, "this character is in a legacy encoding: save the file as UTF-8");
      at += static_cast<uint32_t>(length);
    }
    at_ = at;
    return {begin, at - begin};
  }

  void escape(std::string& out) {
    if (!take('u')) {
      const size_t which = std::string_view("\"\\/bfnrt").find(source_[at_]);
      if (which == std::string_view::npos) expected("one of \" \\ / b f n r t u after a backslash");
      out += "\"\\/\b\f\n\r\t"[which];
      ++at_;
      return;
    }
    uint32_t code = code_unit();
    if (code >> 11 == 0xD800 >> 11) {
      const uint32_t low = code < 0xDC00 && take("\\u") ? code_unit() : 0;
      if (low >> 10 != 0xDC00 >> 10) expected("both halves of a surrogate pair");
      code = 0x10000 + ((code & 0x3FF) << 10 | (low & 0x3FF));
    }
    append_utf8(code, out);
  }

  uint32_t code_unit() {
    const char* begin = source_ + at_;
    const char* end = begin + std::min<size_t>(4, tree_.source.size() - at_);
    uint32_t unit = 0;
    if (std::from_chars(begin, end, unit, 16).ptr - begin != 4) expected("four hexadecimal digits");
    at_ += 4;
    return unit;
  }

  JsonTree& tree_;
  const char* source_;
  uint32_t at_ = 0;
};

}  // namespace

JsonDocument::JsonDocument(std::string text, std::string_view name, uint64_t first_line) {
  auto tree = std::make_shared<JsonTree>();
  tree->first_line = first_line;
  tree->name = printable(name);
  if (text.size() > kMaxBytes) throw Error(tree->name + ": over " + std::to_string(kMaxBytes) + " bytes of JSON");
  text.erase(0, text.size() - utf8_text(text, name).size());
  tree->source = std::move(text);
  tree->nodes.reserve(std::min(tree->source.size() / 12, kMaxValues));  // enough that a tokenizer's never move
  Parser(*tree).document();
  tree_ = std::move(tree);
}

JsonDocument JsonDocument::read(const std::string& path) { return {read_file(path, kMaxBytes), path}; }

std::string_view JsonDocument::text() const { return tree_->source; }

std::pair<size_t, size_t> Json::range() const { return {tree_->nodes[index_].at, tree_->nodes[index_].end}; }

Kind Json::kind() const { return tree_ == nullptr || absent_ ? Kind::kNull : tree_->nodes[index_].kind; }

std::string_view Json::key() const {
  return tree_ == nullptr || absent_ ? absent_key_ : tree_->text(tree_->nodes[index_].key);
}

void Json::fail(std::string_view complaint) const {
  const std::string subject = key().empty() ? "the value " : '"' + printable(key()) + "\" ";
  if (tree_ == nullptr) throw Error(subject + std::string(complaint));
  tree_->fail(tree_->nodes[index_].at, subject + std::string(complaint));
}

std::string_view Json::text_of(Kind expected, const char* description) const {
  if (kind() != expected) fail(absent_ ? "is missing" : std::string("should be ") + description);
  return tree_->text(tree_->nodes[index_].text);
}

bool Json::boolean() const { return text_of(Kind::kBool, "true or false") == "true"; }
std::string_view Json::string() const { return text_of(Kind::kString, "a string"); }
std::string_view Json::number() const { return text_of(Kind::kNumber, "a number"); }

Dyadic Json::real() const {
  Dyadic value;
  if (!parse_real(number(), value)) fail("is too large");
  return value;
}

int64_t Json::integer() const {
  const std::string_view text = text_of(Kind::kNumber, "a whole number");
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc{} && end == text.data() + text.size()) return value;
  const Dyadic exact = real();
  if (exact.mantissa == 0) return 0;
  if (exact.integer_bits() > 56) fail("is too large");
  if (exact.exponent < 0) fail("should be a whole number");
  return exact.to_fixed(0);
}

uint32_t Json::count() const {
  const int64_t value = integer();
  if (value < 0 || value > int64_t{UINT32_MAX}) fail("should be from 0 to 4294967295");
  return static_cast<uint32_t>(value);
}

void Json::check_format(uint32_t known) const {
  if (count() == known) return;
  fail("is " + std::to_string(count()) + ", and this version of nofloat reads format " + std::to_string(known) +
       (count() > known ? ": use a newer one" : ""));
}

Json Json::operator[](std::string_view key) const {
  if (found() && !is_object()) fail("should be an object");
  Json result = absent_child(key);
  for (const Json& member : *this) {
    if (member.key() != key) continue;
    if (!result.absent_) member.fail("appears twice");
    result = member;
  }
  return result;
}

size_t Json::size() const {
  if (!found()) return 0;
  if (!is_array() && !is_object()) fail("should be a list or an object");
  return tree_->nodes[index_].text.size;
}

Json::Iterator Json::begin() const { return size() == 0 ? end() : Iterator(tree_, index_ + 1); }
Json::Iterator Json::end() const { return {tree_, found() ? tree_->nodes[index_].next : 0}; }

Json Json::at(size_t index) const {
  for (const Json& child : *this) {
    if (index-- == 0) return child;
  }
  return absent_child({});
}

Json Json::absent_child(std::string_view key) const {
  Json child(tree_, index_);
  child.absent_ = true;
  child.absent_key_ = key;
  return child;
}

Json::Iterator& Json::Iterator::operator++() {
  index_ = tree_->nodes[index_].next;
  return *this;
}

}  // namespace nf
