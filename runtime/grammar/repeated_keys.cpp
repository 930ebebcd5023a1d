// runtime/grammar/repeated_keys.cpp: reads the reply again for each key, and so needs no memory.
#include "runtime/grammar/repeated_keys.h"

#include "fixedpoint/function_ref.h"
#include "tokenizer/decoder.h"

namespace nf {
namespace {

// Follows the strings and brackets of any JSON in a text.
struct JsonScanner {
  static constexpr uint64_t kEmptyHash = 0xCBF29CE484222325;  // FNV-1a

  // True if the byte closes a string that comes first in its member or item.
  bool take(char byte) {
    const char before = last;
    last = byte;
    if (byte == '\n') *this = {};
    if (in_string) {
      in_string = escaped || byte != '"';
      escaped = !escaped && byte == '\\';
      if (in_string) hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001B3;
      return !in_string && !after_colon;
    }
    if (depth == 0 && (before != '{' || byte != '"')) return false;
    if (depth == 0 || byte == '{' || byte == '[') {
      opened = depth == 0 ? '{' : byte;
      ++depth;
      after_colon = false;
    }
    if (byte == '}' || byte == ']') --depth;
    if (byte == ':' || byte == ',') after_colon = byte == ':';
    in_string = byte == '"';
    hash = kEmptyHash;
    return false;
  }

  uint64_t hash = kEmptyHash;  // of the last string
  uint32_t depth = 0;
  char opened = 0;  // the last opening bracket
  char last = 0;
  bool in_string = false, escaped = false, after_colon = false;
};

// Calls visit(byte, is_new) for the reply's bytes and then for those of `next`. A control token reads as a newline.
void visit_reply(const Tokenizer& tokenizer, Span<const Token> reply, Token next, FunctionRef<char, bool> visit) {
  Decoder decoder(tokenizer);
  for (size_t i = 0; i <= reply.size(); ++i) {
    const bool is_new = i == reply.size();
    const Token token = is_new ? next : reply[i];
    if (tokenizer.is_control(token)) visit('\n', is_new);
    // This fails only for the padding rows of an embedding, which have no text.
    static_cast<void>(decoder.push(token, [&](Text part) {
      for (const char byte : part) visit(byte, is_new);
    }));
  }
}

// Whether the string that ends at byte `end` is a key, and its object has an earlier one with that hash.
bool is_repeat(const Tokenizer& tokenizer, Span<const Token> reply, Token next, size_t end, const JsonScanner& key) {
  JsonScanner scanner;
  bool in_object = false;
  bool seen = false;
  size_t at = 0;
  visit_reply(tokenizer, reply, next, [&](char byte, bool) {
    if (at++ >= end) return;
    const uint32_t depth = scanner.depth;
    const bool closes = scanner.take(byte);
    if (scanner.depth != key.depth) return;
    if (scanner.depth > depth) {
      in_object = scanner.opened == '{';
      seen = false;
    }
    seen = seen || (closes && scanner.hash == key.hash);
  });
  return in_object && seen;
}

}  // namespace

bool wants_distinct_keys(Text gbnf) { return gbnf.starts_with(kDistinctKeysLine); }

bool repeats_key(const Tokenizer& tokenizer, Span<const Token> reply, Token next) {
  bool has_quote = false;
  visit_reply(tokenizer, {}, next, [&](char byte, bool) { has_quote = has_quote || byte == '"'; });
  if (!has_quote) return false;
  JsonScanner scanner;
  bool repeats = false;
  size_t at = 0;
  visit_reply(tokenizer, reply, next, [&](char byte, bool is_new) {
    if (scanner.take(byte) && is_new) repeats = repeats || is_repeat(tokenizer, reply, next, at, scanner);
    ++at;
  });
  return repeats;
}

}  // namespace nf
