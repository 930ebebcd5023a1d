// host/chat/markers.h: encodes a template's output, so that only the template's own text becomes a marker.
#pragma once

#include "host/chat/jinja/marked_string.h"
#include "tokenizer/tokenizer.h"

namespace nf {

// A marker is a control token, or a token such as <tool_call> that the template writes. The tokenizer must outlive
// this.
class Markers {
 public:
  explicit Markers(const Tokenizer& tokenizer);

  // Whether the token is a marker wherever a template writes it.
  bool may_mark(Token token) const;
  // Keeps messages from the markers in this text of the template's, even in a prompt that has no need of them.
  void reserve(jinja::View text);
  // `continues` is for text that goes on from other text.
  std::vector<Token> encode(jinja::View prompt, bool continues, Poll poll) const;

 private:
  struct Match {
    size_t at = 0;
    size_t size = 0;
    Token token = kNoToken;
  };

  Match longest_match(std::string_view text, size_t at) const;
  // Writes the prompt as UTF-8, and returns the markers in it.
  std::vector<Match> scan(jinja::View prompt, std::string& text) const;
  void add_reserved(const std::vector<Match>& matches, std::vector<Token>& reserved) const;

  const Tokenizer& tokenizer_;
  std::vector<Token> mistyped_;  // well-known markers that the file has as ordinary tokens
  std::vector<Token> reserved_;
};

}  // namespace nf
