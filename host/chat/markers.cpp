// host/chat/markers.cpp: finds the markers in the template's own text, and encodes what lies between them as text.
#include "host/chat/markers.h"

#include <algorithm>

#include "host/chat/formats.h"
#include "host/chat/messages.h"
#include "host/session.h"
#include "tokenizer/encoder.h"
#include "tokenizer/unicode.h"

namespace nf {
namespace {

bool is_among(const std::vector<Token>& tokens, Token token) {
  return std::ranges::find(tokens, token) != tokens.end();
}

// Vocabularies also add words and runs of white space as user-defined tokens.
bool looks_like_tag(Text text) {
  if (text.empty()) return false;
  const unicode::Character first = unicode::first_character(text);
  return first.size < text.size() && (unicode::class_of(first.code) & (unicode::kPunctuation | unicode::kSymbol)) != 0;
}

}  // namespace

Markers::Markers(const Tokenizer& tokenizer) : tokenizer_(tokenizer) {
  std::vector<Token> known{tokenizer.bos(), tokenizer.eos()};
  for (const ChatFormat& format : chat_formats()) {
    for (const std::string_view marker : format.markers) known.push_back(tokenizer.find(marker));
  }
  for (const Token token : known) {
    if (tokenizer.has_kind(token, TokenKind::kNormal) && looks_like_tag(tokenizer.stored(token)))
      mistyped_.push_back(token);
  }
}

bool Markers::may_mark(Token token) const {
  if (tokenizer_.has_kind(token, TokenKind::kUserDefined)) return looks_like_tag(tokenizer_.stored(token));
  return tokenizer_.is_control(token) || is_among(mistyped_, token);
}

Markers::Match Markers::longest_match(std::string_view text, size_t at) const {
  const std::string_view rest = text.substr(at);
  for (size_t size = tokenizer_.may_start_special(rest[0], true) ? tokenizer_.match_bound(rest) : 0; size != 0;
       --size) {
    if (const Token token = tokenizer_.find(rest.substr(0, size)); may_mark(token)) return {at, size, token};
  }
  for (const Token token : mistyped_) {
    if (rest.starts_with(view(tokenizer_.stored(token)))) return {at, tokenizer_.stored(token).size(), token};
  }
  return {};
}

std::vector<Markers::Match> Markers::scan(jinja::View prompt, std::string& text) const {
  const auto is_own = [](char32_t c) { return jinja::mark_of(c) == kFromTemplate; };
  std::vector<Match> matches;
  for (size_t next = 0; next < prompt.size();) {
    const bool own = is_own(prompt[next]);
    size_t at = text.size();
    while (next < prompt.size() && is_own(prompt[next]) == own) jinja::append_utf8(prompt[next++], text);
    while (own && at < text.size()) {
      const Match match = longest_match(text, at);
      if (match.size != 0) matches.push_back(match);
      at += max<size_t>(match.size, 1);
    }
  }
  return matches;
}

// The encoder makes no control token from text in any case.
void Markers::add_reserved(const std::vector<Match>& matches, std::vector<Token>& reserved) const {
  for (const Match& match : matches) {
    if (!tokenizer_.is_control(match.token) && !is_among(reserved, match.token)) reserved.push_back(match.token);
  }
}

void Markers::reserve(jinja::View text) {
  std::string utf8;
  add_reserved(scan(text, utf8), reserved_);
}

std::vector<Token> Markers::encode(jinja::View prompt, bool continues, Poll poll) const {
  std::string utf8;
  const std::vector<Match> matches = scan(prompt, utf8);
  const Text text = utf8;
  std::vector<Token> reserved = reserved_;
  add_reserved(matches, reserved);
  const auto encode_into = [&](Span<uint8_t> scratch, Span<Token> out, size_t& count) {
    tokenizer::Pacer pacer(poll);
    tokenizer::Encoder encoder(tokenizer_, text, reserved, scratch, out, pacer);
    if (continues) encoder.continue_text();
    size_t done = 0;
    for (const Match& match : matches) {
      encoder.add_text(text.slice(done, match.at - done), false);
      encoder.add_special(match.token);
      done = match.at + match.size;
    }
    encoder.add_text(text.from(done), false);
    return encoder.finish(count);
  };
  return encode_with_retries(tokenizer_, text.size(), UINT64_MAX, encode_into);
}

}  // namespace nf
