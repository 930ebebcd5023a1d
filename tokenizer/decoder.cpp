// tokenizer/decoder.cpp: turns each token's stored text into bytes, through a small buffer.
#include "tokenizer/decoder.h"

#include "tokenizer/unicode.h"

namespace nf {
namespace {

// The size of the text, less any incomplete UTF-8 character at its end.
size_t complete_size(Text text) {
  for (size_t tail = 1; tail <= min<size_t>(text.size(), 3); ++tail) {
    const char byte = text[text.size() - tail];
    if (unicode::is_continuation(byte)) continue;
    return text.size() - (unicode::announced_size(static_cast<uint8_t>(byte)) > tail ? tail : 0);
  }
  return text.size();
}

}  // namespace

Status Decoder::begin(Token token) {
  if (!tokenizer_->contains(token)) {
    return {.code = Code::kBadArgument,
            .what = "the token id {name}{a} is outside the vocabulary of {b}",
            .name = token < 0 ? "-" : "",
            .a = magnitude(token),
            .b = tokenizer_->size()};
  }
  const TokenKind kind = tokenizer_->kind(token);
  const bool prints = tokenizer_->is_control(token) ? options_.show_special
                                                    : kind != TokenKind::kUnused && kind != TokenKind::kUndefined;
  stored_ = prints ? tokenizer_->stored(token) : Text{};
  spelling_ = tokenizer_->spelling(token);

  const bool is_special = tokenizer_->is_special(token);
  if (options_.whole_text && tokenizer_->adds_space_prefix() && starts_fragment_ && !is_special && !stored_.empty()) {
    Text rest = stored_;
    if (tokenizer::take_byte(spelling_, rest) == ' ') stored_ = rest;
  }
  starts_fragment_ = tokenizer_->adds_space_after(token);
  return {};
}

void Decoder::drop_released() {
  size_ -= released_;
  copy(buffer_ + released_, size_, buffer_);
  released_ = 0;
}

Text Decoder::next() {
  if (stored_.empty()) return {};
  drop_released();
  while (!stored_.empty() && size_ < sizeof buffer_) buffer_[size_++] = tokenizer::take_byte(spelling_, stored_);
  released_ = complete_size({buffer_, size_});
  return {buffer_, released_};
}

Text Decoder::finish() {
  drop_released();
  released_ = size_;
  return {buffer_, size_};
}

}  // namespace nf
