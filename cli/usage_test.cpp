// cli/usage_test.cpp: help, errors, exit statuses, pipes and terminals.
#include <doctest/doctest.h>

#ifdef _WIN32
TEST_CASE("the program is run through a POSIX shell" * doctest::skip()) {}
#else
#include <fcntl.h>
#include <unistd.h>

#include <sstream>

#include "testing/program.h"

namespace nf {
namespace {

// What a terminal receives from the line, which must print less than the terminal can queue.
std::string on_terminal(const Shell& shell, const std::string& line) {
  const int terminal = posix_openpt(O_RDWR | O_NOCTTY);
  REQUIRE((terminal >= 0 && grantpt(terminal) == 0 && unlockpt(terminal) == 0));
  shell.done(std::string("export TERM=xterm; unset NO_COLOR; { ") + line + "; printf END; } >" + ptsname(terminal));
  std::string shown;
  for (char byte = 0; !shown.ends_with("END") && read(terminal, &byte, 1) == 1;) shown += byte;
  close(terminal);
  return shown;
}

TEST_CASE("every command has help with examples, and the overview lists it") {
  const Shell shell;
  const std::string overview = shell.done("nofloat --help").out;
  for (const std::string name :
       {"run", "tokenize", "logits", "perplexity", "info", "convert", "bench", "gate tokens"}) {
    CHECK(holds(overview, name));
    const std::string help = shell.done("nofloat " + name + " --help").out;
    CHECK(holds(help, "Examples\n  nofloat " + name));
    CHECK(shell.done("nofloat help " + name).out == help);
  }
  CHECK(holds(shell.done("nofloat --version").out, NF_VERSION));
}

TEST_CASE("all help fits 80 columns") {
  const Shell shell;
  const Outcome help =
      shell.done(R"(nofloat --help | tee overview; sed -n '/^Commands/,/^$/s/^  \([a-z].\{18\}\).*/\1/p' overview | )"
                 R"(while read -r command; do nofloat $command --help; done)");
  std::istringstream lines(help.out);
  for (std::string line; std::getline(lines, line);) CHECK_MESSAGE(line.size() <= 80, line);
  CHECK(holds(help.out, "Usage: nofloat probe"));
  CHECK(holds(help.out, "SmolLM2-135M-Instruct \\\n      -p \"The capital of France is\" -n 12\n"));
}

TEST_CASE("bad usage or input gets one line that names the cause, and exit status 2") {
  const Shell shell;
  FileBytes file = seeded_file({});
  shell.write("unknown.gguf", with_text(file, "general.architecture", "xx"));
  shell.write("mute.gguf", with_unknown_tokenizer(file));
  shell.write("short.gguf", seeded_file({.context_length = 4}));
  file.resize(file.size() - 40);
  shell.write("cut.gguf", file);
  shell.done("echo '<!DOCTYPE html><html>Not found</html>' >page.gguf");
  const std::pair<std::string, const char*> cases[] = {
      {"", "--help"},
      {"rnu", "did you mean run?"},
      {"gate", "gate tokens"},
      {"run -m m.gguf -p a --tmep 1", "did you mean --temp?"},
      {"run -m m.gguf -p a --topk 1", "did you mean --top-k?"},
      {"run -m m.gguf -p a \"$(printf -- '--\\033[2J\\nx')\"", "--\\x1b[2J\\x0ax"},
      {"run -m m.gguf -p", "-p needs a value"},
      {"run -m m.gguf -p two words", "unexpected argument \"words\""},
      {"run -m m.gguf -p a -n 1.5", "-n takes a whole number"},
      {"run -m m.gguf -p a -t -2", "-t takes a whole number from -1"},
      {"run -m m.gguf -p a --top-p 1.01", "--top-p takes a number from 0 to 1"},
      {"run -m m.gguf -p a --temp nan", "--temp takes a number"},
      {"run -m m.gguf -p a --mode fast", "lossless, w8a8 or hybrid"},
      {"run -m m.gguf -p a --kernel sse", "sse"},
      {"run -m m.gguf -p a --stop ''", "stop string is empty"},
      {"run -m m.gguf -p a --json=1", "takes no value"},
      {"run -m m.gguf", "no input"},
      {"run -m m.gguf -p a --ids 1", "more than one input"},
      {"run -m m.gguf --ids 1,x", "\"x\" is not a token id"},
      {"run -m m.gguf --ids 1,320", "position 1"},
      {"run -m m.gguf --ids ''", "empty"},
      {"run -m m.gguf -f absent.txt", "absent.txt"},
      {"run -m m.gguf --ids 1,2,3,4,5 -c 4", "5 tokens, and the context holds 4"},
      {"run -m short.gguf --ids 1,2,3,4,5", "the model's context holds 4"},
      {"run -p a", "no model"},
      {"run -m absent.gguf -p a", "absent.gguf"},
      {"run -m cut.gguf -p a", "incomplete"},
      {"run -m page.gguf -p a", "page.gguf"},
      {"run -m . -p a", "folder"},
      {"run -m unknown.gguf -p a", "xxama"},
      {"run -m mute.gguf -p a", "--ids"},
      {"info -m cut.gguf", "incomplete"},
      {"logits -m m.gguf -p a", "needs -o FILE"},
      {"logits -m m.gguf -p a -o ./m.gguf", "m.gguf"},
      {"logits -m m.gguf -p a -o -", "must be a file"},
      {"run -m m.gguf -p a --receipt -", "must be a file"},
      {"run -hf name:Q8_0 -p a", "OWNER/NAME[@REVISION][:TAG]"},
      {"cache", "cache list, cache remove"},
      {"gate distribution -m m.gguf --ids 1,2,3,4,5,6,7 -c 4 --chunks 2", "7 tokens, and --chunks 2 needs 8"},
      {"seed -o out.gguf --heads 3 --kv-heads 2", "3 query heads"},
      {"seed -o m.gguf --tokenizer m.gguf", "also an input"},
      {"perplexity -m m.gguf -p a", "one chunk needs 512"},
      {"bench -m short.gguf", "lower -d, -p or -n"},
      {"convert -o out.gguf", "needs a SOURCE"},
      {"tokenize -m m.gguf --ids 1", "--decode"},
      {"gate distribution -m cut.gguf --model=m.gguf -p a", "several models need --reference"},
      {"gate tokens -m cut.gguf --model=m.gguf -p a", R"(-m is given twice, as "cut.gguf" and as "m.gguf")"},
      {"gate invariance -m m.gguf --no-thinking", "goes with --messages"},
      {"gate suite s.json --list --record", "cannot go with --record"},
      {"diff -m m.gguf --dumps . --fraction-bits 8 --fraction-bits 9", "contradicts"},
      {"diff -m m.gguf --dumps . --fraction-bits q=8 --fraction-bits Q=9", "contradicts"},
      {"seed -o out.gguf --layers 1 --tokenizer m.gguf --vocabulary 9", "leave out --vocabulary"},
      {"seed -o out.gguf --layers 1 --latent 9", "goes with --arch deepseek2"},
      {"info m.gguf -m cut.gguf", "two models"},
      {"run -m m.gguf -p a --top-k -2", "--top-k takes"},
  };
  for (const auto& [words, cause] : cases) {
    const Outcome outcome = shell("nofloat " + words);
    const std::string context = words + ": " + outcome.err;
    INFO(context);
    CHECK(outcome.status == 2);
    CHECK(outcome.out.empty());
    CHECK(outcome.err.starts_with("nofloat: "));
    CHECK(outcome.err.find('\n') == outcome.err.size() - 1);
    CHECK(holds(outcome.err, cause));
  }
}

TEST_CASE("-t -1 and -t 0 ask for every core, as they do of llama.cpp") {
  const Shell shell;
  const std::string usual = shell.done("nofloat info -m m.gguf").out;
  for (const std::string count : {"-1", "0"}) CHECK(shell.done("nofloat info -m m.gguf -t " + count).out == usual);
}

TEST_CASE("in every command, a flag that takes one value refuses a second that differs") {
  const Shell shell;
  const std::string lists =
      " --stop --stop-ids --only --windows --layer --step --position --fraction-bits --choice --logit-bias "
      "--continuation --continuation-ids --document --document-file --api-key --allow-host --allow-origin ";
  const std::string prompts = " --prompt --file --ids --messages ";
  std::istringstream overview(
      shell.done(R"(nofloat --help | sed -n '/^Commands/,/^$/s/^  \([a-z].\{18\}\).*/\1/p')").out);
  size_t tried = 0;
  for (std::string command; std::getline(overview, command);) {
    const bool takes_many_prompts = command.starts_with("gate tokens") || command.starts_with("embed") ||
                                    command.starts_with("gate embeddings") || command.starts_with("gate peer");
    const bool takes_many_models = command.starts_with("gate distribution");
    std::istringstream flags(
        shell.done("nofloat " + command + R"( --help | sed -n 's/^  \(-[a-z]*, \)*\(--[a-z0-9-]*\) [^ ].*/\2/p')").out);
    for (std::string flag; flags >> flag; ++tried) {
      const std::string word = " " + flag + " ";
      const bool repeats = holds(lists, word) || (takes_many_prompts && holds(prompts, word)) ||
                           (takes_many_models && holds(" --model --hf-repo ", word));
      const Outcome outcome = shell(("nofloat " + command).append(word).append("1").append(word).append("2 --help"));
      CHECK_MESSAGE(holds(outcome.err, "is given twice") != repeats, command, flag);
    }
  }
  CHECK(tried > 200);
  CHECK(shell.done("nofloat run -m m.gguf --model=m.gguf -p a -p a -n 2 -n 2 --json --json").ids().size() == 2);
}

TEST_CASE("-1 means off, all or automatic, as it does in llama.cpp") {
  const Shell shell;
  const std::string run = "nofloat run -m m.gguf --temp 50 --top-p 1 --min-p 0 -c 24 ";
  const std::string text = " -m m.gguf --ids 1,2,3,4,5,6,7,8,9 -c 4";
  const std::pair<std::string, std::string> alike[] = {
      {run + "-p a --top-k -1", run + "-p a --top-k 0"},
      {run + "-p a -n -2", run + "-p a -n -1"},
      {R"(echo '{"prompt": "a", "top_k": -1}' | )" + run + "--prompts - -np -1",
       R"(echo '"a"' | )" + run + "--prompts - --top-k 0"},
      {"nofloat perplexity --chunks -1" + text, "nofloat perplexity" + text},
      {"nofloat gate distribution --min-rows 1 --chunks -1" + text, "nofloat gate distribution --min-rows 1" + text}};
  for (const auto& [line, usual] : alike) CHECK(shell.done(line).out == shell.done(usual).out);

  const Outcome random = shell.done(run + "-p a -s -1");
  const std::string said = "note: the seed is ";
  REQUIRE(random.err.starts_with(said));
  CHECK(shell.done(run + "-p a -s " + std::to_string(std::stoull(random.err.substr(said.size())))).out == random.out);
}

TEST_CASE("after -- a name may start with a dash, and info takes a bare file") {
  const Shell shell;
  shell.done("nofloat run -m m.gguf -p a -n 2 --receipt -r.json && cp m.gguf ./-h");
  CHECK(holds(shell.done("nofloat verify -m m.gguf -- -r.json").out, "PASS"));
  CHECK(holds(shell.done("nofloat verify -- -r.json -m m.gguf").out, "PASS"));
  CHECK(shell.done("nofloat info m.gguf").out == shell.done("nofloat info -m m.gguf").out);
  CHECK(shell.done("nofloat info --json -- -h").member("file") == "-h");
}

TEST_CASE("a closed pipe ends a run quietly, and leaves a gate its verdict") {
  const Shell shell;
  // The reader of descriptor 3 has come and gone before the program starts.
  shell.done("mkfifo pipe");
  const std::string closed = "true <pipe & exec 3>pipe; wait; nofloat ";
  const Outcome run = shell(closed + "run -m m.gguf -p a --ignore-eos --temp 50 >&3");
  CHECK(run.status == 0);
  CHECK(run.err.empty());
  CHECK(shell(closed + "gate tokens -m m.gguf -n 4 --max-kl 0 >&3").status == 1);
}

TEST_CASE("output that cannot be written is an error") {
  const Outcome outcome = Shell()("nofloat run -m m.gguf -p a 1<m.gguf");
  CHECK(outcome.status == 2);
  CHECK(holds(outcome.err, "standard output"));
}

TEST_CASE("a terminal gets colour and no control character of the model's, and a pipe the reverse") {
  const Shell shell;
  const std::string run = "nofloat run -m m.gguf -p a -n 300 --temp 1000 --top-k 0 --top-p 1 --min-p 0 --ignore-eos";
  const auto acts = [](char c) { return c >= 0 && c < ' ' && c != '\n' && c != '\r' && c != '\t'; };
  const std::string piped = shell.done(run).out;
  const std::string shown = on_terminal(shell, run);
  CHECK(std::any_of(piped.begin(), piped.end(), acts));
  CHECK(std::none_of(shown.begin(), shown.end(), acts));
  CHECK(holds(on_terminal(shell, "nofloat tokenize -m m.gguf --decode --ids 30,16"), "\\x1b\\x0d"));

  CHECK(holds(on_terminal(shell, "nofloat --help"), "\x1b[1m"));
  CHECK_FALSE(holds(on_terminal(shell, "export NO_COLOR=1; nofloat --help"), "\x1b"));
  CHECK_FALSE(holds(shell.done("export TERM=xterm; nofloat --help").out, "\x1b"));
}

}  // namespace
}  // namespace nf
#endif
