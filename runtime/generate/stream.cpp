// runtime/generate/stream.cpp: decides when a token or its text ends generation.
#include "runtime/generate/stream.h"

#include "runtime/handles.h"
#include "tokenizer/decoder.h"

namespace nf {
namespace {

constexpr uint32_t kMaxUnfinishedBytes = 3;  // of a UTF-8 character

bool has_text(const Tokenizer& tokenizer, Token token) {
  size_t size = 0;
  static_cast<void>(tokenizer.decode({&token, 1}, {}, {}, size));  // only measures
  return size != 0;
}

}  // namespace

// Calls visit(text, shown) with the characters that the token at `position` completes, decoding from up to three tokens
// back. An end token, or position `end_`, flushes an incomplete character. A control token is visited only if a stop
// string contains its text, and is never shown.
void Stream::visit_text(uint32_t position, FunctionRef<Text, bool> visit) const {
  const Tokenizer& tokenizer = model_->tokenizer;
  const Span<const Token> tokens = sequence_->tokens();
  uint32_t first = position;
  for (uint32_t texts = 0; first != 0 && texts < kMaxUnfinishedBytes; --first) {
    if (sequence_->origins()[first - 1] != Origin::kGenerated || is_end(tokens[first - 1])) break;
    if (has_text(tokenizer, tokens[first - 1])) ++texts;
  }
  Decoder decoder(tokenizer);
  for (uint32_t at = first; at <= position; ++at) {
    if (at == end_ || is_end(tokens[at])) return visit(decoder.finish(), true);
    // This fails only for the padding rows of an embedding, which have no text.
    static_cast<void>(decoder.push(tokens[at], [&](Text part) { visit(at == position ? part : Text{}, true); }));
  }
  const Token token = tokens[position];
  if (tokenizer.is_control(token) && stops_.any_contains(tokenizer.stored(token)))
    visit(tokenizer.stored(token), false);
}

Status Stream::start(const nf_model& model, const Sequence& sequence, const nf_generation& generation) {
  model_ = &model;
  sequence_ = &sequence;
  generation_ = generation;
  stops_ = StopStrings({generation.stop_strings, generation.stop_string_count});
  reason_ = NF_GOING;
  declined_ = false;
  NF_TRY(require(generation_.stop_strings != nullptr || generation_.stop_string_count == 0, "stop_strings"));
  NF_TRY(require(generation_.stop_tokens != nullptr || generation_.stop_token_count == 0, "stop_tokens"));
  for (const Token token : stop_tokens()) NF_TRY(check_id(model, token, "stop"));
  if (needs_text()) NF_TRY(model_->tokenizer_status);
  NF_TRY(stops_.check());

  if (ended_ || !needs_text() || end_ != sequence.size() || !is_intact()) restart(sequence.size());
  released_ = 0;
  for (uint32_t position = begin_; position < end_; ++position) {
    visit_text(position, [this](Text part, bool) { released_ += stops_.rescan(part); });
  }
  return {};
}

void Stream::push(const int32_t* row, bool is_last) {
  const uint32_t position = sequence_->size() - 1;
  if (position != end_ || !is_intact()) {  // the caller changed the sequence between two steps
    flush();
    restart(position);
  }
  end_ = position + 1;
  digest_ = sequence_->digest();

  const Token token = sequence_->tokens()[position];
  if (generation_.on_logits != nullptr && generation_.on_logits(generation_.user, token, row) != 0)
    stop(NF_STOP_CALLER);
  if (generation_.on_token != nullptr && generation_.on_token(generation_.user, token) != 0) stop(NF_STOP_CALLER);
  ended_ = is_last || is_end(token);
  if (is_end(token)) stop(NF_STOP_EOS);
  if (is_last) reason_ = NF_STOP_EOS;  // even if a callback asked to stop, since there is nothing to resume
  if (!needs_text()) return restart(end_);
  visit_text(position, [this](Text part, bool) { released_ += stops_.scan(part); });
  deliver(released_);
  if (!stops_.found()) return;
  ended_ = true;
  if (is_last) reason_ = NF_GOING;
  stop(NF_STOP_STRING);
}

void Stream::flush() {
  if (!needs_text() || stops_.found() || !is_intact()) return;
  deliver(SIZE_MAX);
  if (flushes_bytes && !ended_) visit_text(end_, [this](Text bytes, bool) { emit(bytes); });
}

bool Stream::is_end(Token token) const {
  bool ends = model_->ends_generation(token);
  for (const Token other : stop_tokens()) ends = ends || token == other;
  return ends;
}

bool Stream::is_intact() const { return end_ <= sequence_->size() && sequence_->digest(end_) == digest_; }

void Stream::restart(uint32_t position) {
  stops_ = StopStrings({generation_.stop_strings, generation_.stop_string_count});
  ended_ = false;
  begin_ = end_ = position;
  released_ = delivered_ = 0;
  digest_ = sequence_->digest(position);
}

// Delivers the text before byte `limit`, and moves `begin_` past each token that is wholly delivered.
void Stream::deliver(size_t limit) {
  size_t offset = 0;
  for (uint32_t position = begin_; position < end_; ++position) {
    visit_text(position, [&](Text part, bool shown) {
      const size_t stop = min(offset + part.size(), limit);
      if (delivered_ < stop && !declined_) {
        if (shown) emit(part.slice(delivered_ - offset, stop - delivered_));
        delivered_ = stop;
      }
      offset += part.size();
    });
    if (offset > min(released_, delivered_)) continue;
    begin_ = position + 1;
    released_ -= offset;
    delivered_ -= offset;
    limit -= offset;
    offset = 0;
  }
}

void Stream::emit(Text text) {
  if (text.empty() || generation_.on_text == nullptr || declined_) return;
  declined_ = generation_.on_text(generation_.user, text.data(), text.size()) != 0;
  if (declined_) stop(NF_STOP_CALLER);
}

}  // namespace nf
