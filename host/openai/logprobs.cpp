// host/openai/logprobs.cpp: names tokens, and lays their log-probabilities out.
#include "host/openai/logprobs.h"

#include <algorithm>
#include <set>
#include <utility>

#include "host/hashing.h"
#include "host/session.h"
#include "host/text/utf8.h"

namespace nf::openai {
namespace {

// The head may have rows past the tokenizer's last, and those have no text.
std::string token_bytes(const nf_model& model, Token token) {
  return model.tokenizer.contains(token) ? detokenize(model, {&token, 1}, NF_SPECIAL | NF_CONTINUE) : "";
}

// OpenAI spells a token that holds part of a character as bytes:\xe2\x80.
std::string token_name(std::string bytes) {
  std::string_view rest = bytes;
  while (!rest.empty() && valid_character_length(rest) != 0) rest.remove_prefix(valid_character_length(rest));
  if (rest.empty()) return bytes;
  std::string name = "bytes:";
  for (const uint8_t& byte : bytes_of(bytes)) name.append("\\x").append(to_hex({&byte, 1}));
  return name;
}

size_t count_characters(std::string_view text) {
  return static_cast<size_t>(std::ranges::count_if(text, [](char c) { return (c & 0xC0) != 0x80; }));
}

size_t characters_completed(Decoder& decoder, Token token) {
  size_t count = 0;
  // This fails only for a row that has no text.
  static_cast<void>(decoder.push(token, [&](Text part) { count += count_characters(view(part)); }));
  return count;
}

JsonWriter& begin_token(const nf_model& model, Token token, int64_t logprob, JsonWriter& json) {
  const std::string bytes = token_bytes(model, token);
  json.begin_object().member("token", token_name(bytes)).member("logprob", format_logprob(logprob));
  return json.key("bytes").array(bytes_of(bytes));
}

}  // namespace

void write_token_logprobs(const nf_model& model, Span<const TokenLogprobs> entries, JsonWriter& json) {
  json.begin_array();
  for (const TokenLogprobs& entry : entries) {
    begin_token(model, entry.token, entry.logprob, json).key("top_logprobs").begin_array();
    for (const nf_logprob& other : entry.top) begin_token(model, other.token, other.logprob, json).end_object();
    json.end_array().end_object();
  }
  json.end_array();
}

TextLogprobs::TextLogprobs(const nf_model& model, std::string_view prompt_text)
    : model_(model), reply_(model.tokenizer), offset_(count_characters(prompt_text)) {}

void TextLogprobs::add_prompt(Token first, Span<const TokenLogprobs> scored, bool hides_first) {
  Decoder decoder(model_.tokenizer, {.show_special = true, .whole_text = true});
  tokens_.value(token_name(token_bytes(model_, first)));
  logprobs_.null();
  tops_.null();
  offsets_.value(0);
  size_t offset = characters_completed(decoder, first);
  if (hides_first) offset = 0;
  for (const TokenLogprobs& entry : scored) {
    add(entry, min(offset, offset_));
    offset += characters_completed(decoder, entry.token);
  }
}

void TextLogprobs::add_generated(const TokenLogprobs& entry) {
  add(entry, offset_);
  offset_ += characters_completed(reply_, entry.token);
}

// The token is among its own `top_logprobs`. Of two there that are spelled alike, the likelier is kept.
void TextLogprobs::add(const TokenLogprobs& entry, size_t offset) {
  std::set<std::string> names;
  const auto list = [&](const std::string& name, int64_t logprob) {
    if (names.insert(name).second) tops_.member(name, format_logprob(logprob));
  };
  const std::string own = token_name(token_bytes(model_, entry.token));
  tops_.begin_object();
  for (const nf_logprob& other : entry.top) list(token_name(token_bytes(model_, other.token)), other.logprob);
  list(own, entry.logprob);
  tops_.end_object();
  tokens_.value(own);
  logprobs_.value(format_logprob(entry.logprob));
  offsets_.value(offset);
}

void TextLogprobs::write(JsonWriter& json) {
  json.begin_object();
  for (const auto& [key, list] : {std::pair("tokens", &tokens_),
                                  {"token_logprobs", &logprobs_},
                                  {"top_logprobs", &tops_},
                                  {"text_offset", &offsets_}}) {
    json.key(key).begin_array().raw(std::exchange(*list, JsonWriter()).text()).end_array();
  }
  json.end_object();
}

}  // namespace nf::openai
