// runtime/generate/generate_test.cpp: why generation stops, and what it streams.
#include "host/text/utf8.h"
#include "testing/session.h"

namespace nf {
namespace {

const std::vector<Token> kOpening{1, 270, 280, 290};

struct Continuation {
  std::vector<Token> tokens;
  std::vector<std::string> parts;
  std::string text;
  int32_t reason = -1;
  uint64_t eight_bit_products = 0;
};

// A high temperature, since a seeded model repeats itself when it is greedy.
nf_generation varied(uint32_t max_tokens) {
  nf_generation generation{};
  generation.max_tokens = max_tokens;
  generation.sampling.temperature = 100 * NF_MILLION;
  generation.sampling.seed = 3;
  return generation;
}

Continuation reply_of(const FileBytes& file, nf_generation generation, uint32_t capacity = 128) {
  const ModelOnDisk disk(file);
  const LoadedModel model(disk.path());
  const Session session(model.handle(), context_options(NF_HYBRID, capacity));
  call_api(nf_evaluate, session.handle(), kOpening.data(), kOpening.size(), NF_PROMPT, nullptr, size_t{0});
  session.handle()->generator.flush_incomplete_utf8();
  Continuation reply;
  generation.user = &reply;
  if (model.handle().tokenizer_status.ok()) {
    generation.on_text = [](void* user, const char* text, size_t size) {
      static_cast<Continuation*>(user)->text += static_cast<Continuation*>(user)->parts.emplace_back(text, size);
      return 0;
    };
  }
  call_api(nf_generate, session.handle(), &generation, &reply.reason);
  reply.tokens.assign(session.sequence().tokens().begin() + kOpening.size(), session.sequence().tokens().end());
  reply.eight_bit_products = session.sequence().eight_bit_products();
  if (reply.reason == NF_STOP_LENGTH && generation.on_text != nullptr) {
    CHECK(reply.text == detokenize(model.handle(), reply.tokens, NF_NO_BOS));
  }
  return reply;
}

TEST_CASE("generation stops after its count, and never runs the last token") {
  const FileBytes file = seeded_file({});
  const Continuation three = reply_of(file, varied(3));
  CHECK(three.reason == NF_STOP_LENGTH);
  CHECK(three.tokens.size() == 3);
  CHECK(reply_of(file, varied(1)).eight_bit_products == 0);
  CHECK(three.eight_bit_products == 2 * reply_of(file, varied(2)).eight_bit_products);
  CHECK(three.eight_bit_products != 0);
}

TEST_CASE("a full context is reported, unless the count was reached with it") {
  const FileBytes file = seeded_file({});
  const Continuation full = reply_of(file, varied(0), 10);
  CHECK(full.reason == NF_STOP_CONTEXT_FULL);
  CHECK(full.tokens.size() == 6);
  CHECK(reply_of(file, varied(6), 10).reason == NF_STOP_LENGTH);
  CHECK(reply_of(file, varied(6), 4).tokens.empty());
}

TEST_CASE("an end token is added, has no text and stops generation, with or without a tokenizer") {
  const FileBytes file = seeded_file({});
  const Continuation five = reply_of(file, varied(5));
  const FileBytes ending = with_eos(file, five.tokens[4]);
  nf_generation with_stop_token = varied(20);
  with_stop_token.stop_tokens = &five.tokens[4];
  with_stop_token.stop_token_count = 1;
  for (const Continuation& reply : {reply_of(ending, varied(20)), reply_of(file, with_stop_token)}) {
    CHECK(reply.reason == NF_STOP_EOS);
    CHECK(reply.tokens == five.tokens);
    CHECK(reply.text == reply_of(file, varied(4)).text);
  }
  CHECK(reply_of(with_unknown_tokenizer(ending), varied(20)).tokens == five.tokens);

  nf_generation ignoring = varied(20);
  ignoring.sampling.ignore_eos = 1;
  const Continuation endless = reply_of(ending, ignoring);
  CHECK(endless.tokens.size() == 20);
  CHECK(std::count(endless.tokens.begin(), endless.tokens.end(), five.tokens[4]) == 0);
}

TEST_CASE("a stop string is found across tokens, and a near miss is released") {
  const FileBytes file = seeded_file({});
  nf_generation generation = varied(30);
  const Continuation whole = reply_of(file, generation);
  size_t at = 5;
  while ((whole.text[at] & 0xC0) == 0x80) ++at;
  std::string stop = whole.text.substr(at, 12);
  REQUIRE(stop.find('\0') == std::string::npos);
  const char* pointer = stop.c_str();
  generation.stop_strings = &pointer;
  generation.stop_string_count = 1;
  const Continuation cut = reply_of(file, generation);
  CHECK(cut.reason == NF_STOP_STRING);
  CHECK(cut.text == whole.text.substr(0, at));

  ++stop.back();
  CHECK(reply_of(file, generation).text == whole.text);
}

TEST_CASE("streaming never splits a character that byte tokens spell") {
  nf_generation generation = varied(1000);
  generation.sampling.ignore_eos = 1;
  const Continuation reply = reply_of(seeded_file({.layers = 1}), generation, 1024);
  std::vector<bool> is_start(reply.text.size() + 1);
  size_t wide_characters = 0;
  for (size_t at = 0, length = 0; at < reply.text.size(); at += std::max<size_t>(length, 1)) {
    is_start[at] = true;
    length = valid_character_length(std::string_view(reply.text).substr(at));
    wide_characters += length > 1 ? 1 : 0;
  }
  CHECK(wide_characters > 5);
  size_t at = 0;
  for (const std::string& part : reply.parts) {
    REQUIRE(is_start[at]);
    at += part.size();
  }
}

TEST_CASE("a callback can stop generation") {
  nf_generation generation = varied(20);
  generation.on_token = [](void* /*user*/, nf_token /*token*/) { return 1; };
  const Continuation reply = reply_of(seeded_file({}), generation);
  CHECK(reply.reason == NF_STOP_CALLER);
  CHECK(reply.tokens.size() == 1);
}

}  // namespace
}  // namespace nf
