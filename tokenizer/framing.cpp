// tokenizer/framing.cpp: puts an encoder's special tokens around one text or a pair, and truncates them.
#include "tokenizer/encoder.h"
#include "tokenizer/tokenizer.h"

namespace nf {
namespace {

// How many of the first text's tokens to keep, when the two do not fit. The longer text is cut first, down to the
// other's length; after that they share the room, and the longer one gets any odd token, or the second if they are
// equal.
size_t first_text_share(size_t first, size_t second, size_t room) {
  if (first <= second) return min(first, room / 2);
  return room - min(second, room / 2);
}

}  // namespace

Status Tokenizer::frame(Span<const Text> texts, const FrameOptions& options, Span<uint8_t> scratch, Span<Token> out,
                        Framed& framed) const {
  framed = {};
  if (texts.empty() || texts.size() > 2) return {Code::kBadArgument, "an input is one text or a pair"};
  const bool is_pair = texts.size() == 2;
  const size_t before = adds_bos() ? 1 : 0, after = adds_eos() ? 1 : 0;
  const size_t between = is_pair ? (doubles_separator() ? 2 : after) : 0;
  const size_t specials = before + between + after;

  tokenizer::Pacer pacer(options.poll);
  size_t counts[2]{};
  // Writes the tokens that fit, and counts them all.
  const auto encode_at = [&](size_t which, size_t start) {
    tokenizer::Encoder encoder(*this, texts[which], {}, scratch, out.from(min(start, out.size())), pacer);
    encoder.add_text(texts[which], options.parse_special);
    const Status status = encoder.finish(counts[which]);
    return status.code == Code::kContextFull ? Status{} : status;
  };
  NF_TRY(encode_at(0, before));
  if (is_pair) NF_TRY(encode_at(1, before + counts[0] + between));
  framed.full_count = specials + counts[0] + counts[1];

  size_t kept = counts[0];
  if (framed.full_count > out.size()) {
    if (!options.truncate || specials > out.size()) {
      return {.code = Code::kContextFull,
              .what = "the {name} has {a} tokens, and the limit is {b}",
              .name = is_pair ? "pair of texts" : "text",
              .a = framed.full_count,
              .b = out.size()};
    }
    kept = first_text_share(counts[0], counts[1], out.size() - specials);
    if (is_pair && kept != counts[0]) NF_TRY(encode_at(1, before + kept + between));
  }
  framed.count = min(framed.full_count, out.size());
  if (before != 0) out[0] = bos();
  for (Token& separator : out.slice(before + kept, between)) separator = eos();
  if (after != 0) out[framed.count - 1] = eos();
  const bool has_types = is_pair && is_wordpiece() && subwords().has_second_type;
  framed.second_start = has_types ? before + kept + between : framed.count;
  return {};
}

}  // namespace nf
