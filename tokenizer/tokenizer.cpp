// tokenizer/tokenizer.cpp: encodes and decodes a whole text.
#include "tokenizer/tokenizer.h"

#include "tokenizer/decoder.h"
#include "tokenizer/encoder.h"

namespace nf {

uint64_t Tokenizer::scratch_bytes(uint64_t piece_bytes) { return tokenizer::Encoder::scratch_bytes(piece_bytes); }

// A token takes at least a byte, but for BOS, EOS and the space before each fragment. Fragments lie between special
// tokens, so at most every second byte starts one. NFC can make a text three times as long, and a character
// map more.
uint64_t Tokenizer::max_tokens(uint64_t text_bytes) const {
  if (normalises()) text_bytes *= 3;
  if (is_unigram()) text_bytes *= tokenizer::CharacterMap::kMaxGrowth;
  return text_bytes + 2 + (adds_space_prefix() ? text_bytes / 2 + 1 : 0);
}

Status Tokenizer::encode(Text text, const EncodeOptions& options, Span<uint8_t> scratch, Span<Token> out,
                         size_t& count) const {
  tokenizer::Pacer pacer(options.poll);
  tokenizer::Encoder encoder(*this, text, {}, scratch, out, pacer);
  if (options.stop_when_full) encoder.stop_when_full();
  const bool has_bos =
      options.parse_special && is_special(bos()) && !stored(bos()).empty() && text.starts_with(stored(bos()));
  if (options.continues) {
    encoder.continue_text();
  } else if (options.add_special && adds_bos() && !has_bos) {
    encoder.add(bos());
  }
  encoder.add_text(text, options.parse_special);
  const bool closes = closes_texts() && options.add_special && !options.continues;
  if ((options.add_eos || closes) && adds_eos()) encoder.add(eos());
  return encoder.finish(count);
}

Status Tokenizer::decode(Span<const Token> tokens, const DecodeOptions& options, Span<char> out, size_t& size) const {
  size = 0;
  const auto append = [&](Text part) {
    if (size < out.size()) copy(part.data(), min(part.size(), out.size() - size), &out[size]);
    size += part.size();
  };
  Decoder decoder(*this, options);
  for (const Token token : tokens) NF_TRY(decoder.push(token, append));
  append(decoder.finish());
  if (size <= out.size()) return {};
  return {
      .code = Code::kArenaTooSmall, .what = "the text has {a} bytes, with room for {b}", .a = size, .b = out.size()};
}

}  // namespace nf
