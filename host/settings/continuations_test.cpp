// host/settings/continuations_test.cpp: the seam between a prefix and its continuations, and real scores.
#include "host/settings/continuations.h"

#include "host/serve/request_engine.h"
#include "testing/session.h"
#include "testing/tokenizer.h"

namespace nf {
namespace {

TEST_CASE("a continuation takes the prefix's last white space, and always spells its whole text") {
  MadeUpVocabulary vocabulary = MadeUpVocabulary::bpe();
  const Token space_b = vocabulary.merge(" ", "b");
  vocabulary.merge("a", "c");
  const Token end = vocabulary.add("<|endoftext|>", TokenKind::kControl);
  vocabulary.ids["bos_token_id"] = vocabulary.ids["eos_token_id"] = static_cast<uint32_t>(end);
  const ScratchFolder folder;
  const LoadedModel model(folder.write("v.gguf", vocabulary.file()));
  const auto split = [&](const Input& prefix, const char* text) {
    const ScoredTokens tokens = Continuations{{text}, {}}.after(prefix, model.handle());
    return std::pair(tokens.prefix, tokens.continuations.at(0));
  };
  CHECK(split({"a", {}}, " b") == std::pair(Tokens{'a'}, Tokens{space_b}));
  CHECK(split({"a ", {}}, "b") == std::pair(Tokens{'a'}, Tokens{space_b}));
  CHECK(split({"a\n\xC2\xA0", {}}, "b") == std::pair(Tokens{'a'}, Tokens{'\n', 0xC2, 0xA0, 'b'}));
  CHECK(split({"\xC3\xA0", {}}, "b") == std::pair(Tokens{0xC3, 0xA0}, Tokens{'b'}));
  CHECK(split({"a", {}}, "c") == std::pair(Tokens{'a'}, Tokens{'c'}));  // though together they are one token
  CHECK(split({"a", {}}, "cd") == std::pair(Tokens{'a'}, Tokens{'c', 'd'}));
  CHECK(split({" ", {}}, "b") == std::pair(Tokens{end}, Tokens{space_b}));
  CHECK(split({"", Tokens{'a', ' '}}, "b") == std::pair(Tokens{'a', ' '}, Tokens{'b'}));
  CHECK(split({"a", {}, NF_SPECIAL}, "<|endoftext|>") == std::pair(Tokens{'a'}, Tokens{end}));
}

TEST_CASE("SentencePiece adds no space at the seam, but does at the start of a text") {
  const ModelOnDisk disk;
  const LoadedModel model(disk.path());
  const auto spelled = [&](const Input& prefix, const char* text) {
    return text_of(model.handle(), Continuations{{text}, {}}.after(prefix, model.handle()).continuations.at(0));
  };
  CHECK(spelled({"x", {}}, "y") == "y");
  CHECK(spelled({"xb", {}}, "ay") == "ay");
  CHECK(spelled({"x", {}}, " y") == " y");
  CHECK(spelled({"", Tokens{1, 100}}, "y") == "y");
  CHECK(spelled({"", {}}, "y") == " y");
}

// gates/scripts/compare_scores.py --record prints these.
TEST_CASE("real weights: SmolLM2 in BF16 scores continuations as transformers does" *
          doctest::skip(lacks_file(kTestModels, "SmolLM2-BF16.gguf"))) {
  const LoadedModel model(outside_file(kTestModels, "SmolLM2-BF16.gguf"));
  const ScoredTokens tokens = Continuations{{" Paris", " Rome", " a city on the Seine", " Paris."}, {}}.after(
      {"The capital of France is", {}}, model.handle());
  constexpr double kExpected[] = {-0.756474, -9.288030, -12.342318, -1.374791};
  std::vector<nf_continuation> scores;
  RequestEngine engine(model.handle(), context_options(NF_LOSSLESS), 4);
  engine.submit({.prompt = tokens.prefix, .count = 0, .continuations = tokens.continuations},
                {[&](const Completion& done) { scores.assign(done.scores.begin(), done.scores.end()); }, nullptr});
  engine.finish();
  REQUIRE(scores.size() == std::size(kExpected));
  for (size_t i = 0; i < scores.size(); ++i) {
    CHECK(std::abs(std::ldexp(static_cast<double>(scores[i].logprob), -NF_LOGPROB_FRACTION_BITS) - kExpected[i]) <
          1e-4);
    CHECK(scores[i].greedy == (i == 0 || i == 3 ? 1 : 0));
  }
}

}  // namespace
}  // namespace nf
