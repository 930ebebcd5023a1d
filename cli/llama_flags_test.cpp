// cli/llama_flags_test.cpp: command lines as llama.cpp's users type them.
#include <doctest/doctest.h>

#ifdef _WIN32
TEST_CASE("llama.cpp's flags are tried through a POSIX shell" * doctest::skip()) {}
#else

#include "testing/program.h"

namespace nf {
namespace {

TEST_CASE("llama.cpp's spellings mean the flags that we have, and --jinja and -ngl 0 change nothing") {
  const Shell shell;
  const std::string run = "nofloat run -m m.gguf -p a --json ";
  CHECK(shell.done(run + "--predict 9 --temperature 50 --top_k 3 --draft-max 0 --jinja -ngl 0 --gpu-layers 0").out ==
        shell.done(run + "-n 9 --temp 50 --top-k 3 --draft 0").out);
  const std::string noisy = run + "--temp 1000 --top-k 0 --top-p 1 --min-p 0 --ignore-eos -n 200 ";
  const Outcome stopped = shell.done(noisy + "-r e --reverse-prompt t");
  CHECK(stopped.member("stop_reason") == "stop");
  CHECK(stopped.out == shell.done(noisy + "--stop e --stop t").out);
  CHECK(holds(shell("nofloat bench -m m.gguf -r x").err, "-r takes a whole number"));
}

TEST_CASE("-e reads escapes in typed text, and nothing else does") {
  const Shell shell;
  const auto text_of = [&shell](const std::string& flags) {
    return shell.done("nofloat tokenize -m m.gguf --no-bos " + flags + " | nofloat tokenize -m m.gguf --decode -f -")
        .out;
  };
  const std::string typed = R"(a\n\t\\n\"\x41\x4\q\)";
  CHECK(text_of("-p '" + typed + "' -e") == "a\n\t\\n\"A\\x4\\q\\");
  CHECK(text_of("-p '" + typed + "'") == typed);
  CHECK(text_of("--no-escape -p '" + typed + "'") == typed);
}

TEST_CASE("a flag of llama.cpp that we lack gets a line that says so") {
  const Shell shell;
  const std::pair<std::string, const char*> cases[] = {{"-ngl 99", "-ngl takes only 0"},
                                                       {"-fa on", "run lacks llama.cpp's -fa: attention"},
                                                       {"--mirostat_lr=1", "lacks llama.cpp's --mirostat_lr: sampling"},
                                                       {"--hf-token=secret", "--hf-token: set HF_TOKEN"},
                                                       {"-sys x", "lacks llama.cpp's -sys: nofloat chat"},
                                                       {"-e --no-escape", "contradicts"},
                                                       {"-e -f m.gguf", "-e is for typed text"}};
  for (const auto& [words, line] : cases) {
    const Outcome outcome = shell("nofloat run -m m.gguf " + words);
    CHECK(outcome.status == 2);
    CHECK_MESSAGE(holds(outcome.err, line), outcome.err);
  }
}

}  // namespace
}  // namespace nf
#endif
