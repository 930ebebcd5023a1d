// runtime/generate/stream_test.cpp: a generation gives the same text and stop, however it is cut into calls.
#include "testing/edited_file.h"
#include "testing/session.h"

namespace nf {
namespace {

constexpr Token kBos = 1, kEos = 2;
constexpr Token byte_token(char byte) { return 3 + static_cast<uint8_t>(byte); }

// "^" stands for BOS, which is a control token, and "$" for EOS.
std::vector<Token> spell(std::string_view text) {
  std::vector<Token> tokens;
  for (const char byte : text) tokens.push_back(byte == '^' ? kBos : byte == '$' ? kEos : byte_token(byte));
  return tokens;
}

// A model that recites a script, in which no token may come twice: only a token's own embedding reaches the head.
FileBytes reciting(std::string_view script) {
  constexpr uint32_t kWidth = Recipe{}.width;
  EditedFile file(Recipe{.layers = 1, .types = kOnlyF32, .outliers = Outliers::kNone, .tied_head = false});
  std::vector<float> embedding(size_t{Recipe{}.vocabulary} * kWidth);
  std::vector<float> head = embedding;
  const std::vector<Token> tokens = spell("#" + std::string(script));
  for (size_t i = 0; i + 1 < tokens.size(); ++i) {
    embedding[static_cast<size_t>(tokens[i]) * kWidth + i] = 10000;
    head[static_cast<size_t>(tokens[i + 1]) * kWidth + i] = 1;
  }
  const auto set = [&](const std::string& name, const std::vector<float>& values) {
    for (size_t i = 0; i < values.size(); ++i) file.set_float(name, i, values[i]);
  };
  set("token_embd.weight", embedding);
  set("output.weight", head);
  set("output_norm.weight", std::vector<float>(kWidth, 1));
  return file.bytes();
}

class Recital {
 public:
  explicit Recital(std::string_view script, std::vector<const char*> stops = {})
      : disk_(reciting(script)), model_(disk_.path()), session_(model_.handle(), options()), stops_(std::move(stops)) {
    begin();
  }

  void begin() {
    call_api(nf_rewind, context(), 0U);
    call_api(nf_append, context(), byte_token('#'), NF_PROMPT);
    parts.clear();
  }
  // Returns the reason to stop, or NF_GOING if it was cancelled.
  int32_t generate(uint32_t max_tokens = 0) {
    nf_generation generation{};
    generation.max_tokens = max_tokens;
    generation.stop_strings = stops_.data();
    generation.stop_string_count = stops_.size();
    generation.on_text = [](void* user, const char* text, size_t size) {
      auto& self = *static_cast<Recital*>(user);
      self.parts.emplace_back(text, size);
      return self.declines ? 1 : 0;
    };
    generation.user = this;
    int32_t reason = NF_GOING;
    const nf_code code = nf_generate(context(), &generation, &reason, nullptr);
    REQUIRE((code == NF_OK || code == NF_CANCELLED));
    return reason;
  }
  std::string text() const {
    std::string whole;
    for (const std::string& part : parts) whole += part;
    return whole;
  }
  nf_context* context() const { return session_.handle(); }

  std::vector<std::string> parts;
  uint32_t polls_left = 0;  // until one cancels; 0 for never
  bool declines = false;

 private:
  nf_context_options options() {
    nf_context_options result = context_options(NF_LOSSLESS, 32);
    result.platform.poll = [](void* left) {
      auto& polls = *static_cast<uint32_t*>(left);
      return polls != 0 && --polls == 0 ? 1 : 0;
    };
    result.platform.user = &polls_left;
    return result;
  }

  ModelOnDisk disk_;
  LoadedModel model_;
  Session session_;
  std::vector<const char*> stops_;
};

TEST_CASE("a call that is cancelled at any poll, and made again, gives the text and the stop of one whole call") {
  Recital recital("abcENDxy$", {"bc!", "END"});
  uint32_t cancelled = 0;
  for (uint32_t polls = 1; recital.polls_left == 0; ++polls) {
    recital.begin();
    recital.polls_left = polls;
    int32_t reason = recital.generate();
    if (reason == NF_GOING) ++cancelled, reason = recital.generate();
    REQUIRE(reason == NF_STOP_STRING);
    REQUIRE(recital.text() == "abc");
  }
  CHECK(cancelled > 6);
}

TEST_CASE("one token at a time gives whole characters") {
  Recital recital("a😀é$");
  while (recital.generate(1) == NF_STOP_LENGTH) continue;
  CHECK(recital.parts == std::vector<std::string>{"a", "😀", "é"});
}

TEST_CASE("one token at a time finds a stop string, and repeats no text") {
  Recital recital("aENDx$", {"END"});
  int32_t reason = NF_STOP_LENGTH;
  while (reason == NF_STOP_LENGTH) reason = recital.generate(1);
  CHECK(reason == NF_STOP_STRING);
  CHECK(recital.text() == "aEN");  // no call could know that another would follow
  CHECK(recital.generate() == NF_STOP_EOS);
  CHECK(recital.text() == "aENx");
}

TEST_CASE("a character that a restored state leaves unfinished comes whole") {
  Recital first("😀$");
  first.generate(2);
  std::string state(1 << 14, '\0');
  size_t size = 0;
  call_api(nf_save, first.context(), state.data(), state.size(), &size);
  Recital second("😀$");
  call_api(nf_restore, second.context(), state.data(), size, 0U);
  second.generate();
  CHECK(first.parts.empty());
  CHECK(second.parts == std::vector<std::string>{"😀"});
}

TEST_CASE("bytes that an end token leaves unfinished pass as they are") {
  Recital recital("a\xF0\x9F$");
  CHECK(recital.generate() == NF_STOP_EOS);
  CHECK(recital.text() == "a\xF0\x9F");
}

TEST_CASE("text that a callback declined comes with the next call") {
  Recital recital("abcd$", {"abx"});
  recital.declines = true;
  CHECK(recital.generate() == NF_STOP_CALLER);
  recital.declines = false;
  CHECK(recital.generate() == NF_STOP_EOS);
  CHECK(recital.text() == "abcd");
}

TEST_CASE("a stop string may spell a control token, which is still never shown") {
  const auto outcome = [](const char* stop) {
    Recital recital("ab^cd$", {stop});
    const int32_t reason = recital.generate();
    return recital.text() + (reason == NF_STOP_STRING ? " stop" : " eos");
  };
  CHECK(outcome("<s>") == "ab stop");
  CHECK(outcome("b<s>c") == "a stop");
  CHECK(outcome("b<s>x") == "abcd eos");
  CHECK(outcome("s") == "abcd eos");
  CHECK(outcome("bc") == "a stop");
}

}  // namespace
}  // namespace nf
