// cli/faults_test.cpp: every command that writes a file meets a full disk, a kill, a rival, and its own input.
#ifndef _WIN32
#include <csignal>

#include "cli/program_testing.h"
#include "host/checkpoint_testing.h"

namespace nf {
namespace {

// Each writes more than 1 KiB to each file.
constexpr const char* kWriters[] = {
    "nofloat convert m.gguf -o w/old",
    "nofloat seed -o w/old --layers 1 --width 32 --hidden 32 --heads 1 --kv-heads 1 --head-size 32 --vocabulary 300",
    "nofloat logits -m m.gguf -p tale -o w/old",
    "nofloat run -m m.gguf -p 'a long tale' -n 1 --prompt-cache w/state",
    "nofloat run -m m.gguf -p tale -n 30 --ignore-eos --receipt w/new",
    "nofloat gate suite w/suite.json --record",
    "nofloat gate suite w/suite.json --junit w/new",
    "nofloat gate tokens -m m.gguf -n 8 --out w",
    "nofloat gate tokens -m m.gguf -n 16 --out w --shard 1/1",
    "nofloat gate distribution -m m.gguf --ids 1,2,3,4,5,6,7,8 -c 8 --out w --save-logits"};

// The folder w holds what the writers would replace.
struct Workplace : Shell {
  Workplace() {
    std::string suite = R"({"defaults": {"model": "../m.gguf", "prompt": "a", "n-predict": 1}, "cases": [)";
    for (char name = 'a'; name < 'm'; ++name) suite += std::string(R"({"name": ")") + name + "\"},";
    suite.back() = ']';
    done("mkdir w && echo old >w/old && echo '" + suite + "}' >w/suite.json");
    done("nofloat run -m m.gguf -p a -n 1 --prompt-cache w/state");
  }

  // The name and checksum of each file that does not say it is partial.
  std::string whole_files() const { return done("cksum w/* | grep -v nofloat-partial").out; }

  // No file may pass 1 KiB: the write fails, as on a full disk, or else a signal kills the process in the middle of it.
  // Standard error and the status come through a pipe, which has no such limit.
  std::string cramped(const std::string& line, bool kills) const {
    std::signal(SIGXFSZ, SIG_DFL);
    return (*this)(std::string("(ulimit -c 0; ulimit -f 1; ") + (kills ? "" : "trap '' XFSZ; ") + line +
                   " >/dev/null; s=$?; test $s -gt 128 && kill -l $s || echo status $s) 2>&1 | cat")
        .out;
  }
};

TEST_CASE("a full disk or a kill during a write loses nothing, and leaves nothing that passes for whole") {
  const Workplace shell;
  const std::string before = shell.whole_files();
  for (const std::string line : kWriters) {
    CAPTURE(line);
    const std::string full = shell.cramped(line, false);
    CHECK_MESSAGE((holds(full, "nofloat: cannot write w/") && full.ends_with("status 2\n")), full);
    CHECK(shell.done("cksum w/*").out == before);
    CHECK(holds(shell.cramped(line, true), "XFSZ"));
    CHECK(shell.whole_files() == before);
    shell.done("rm -f w/*.nofloat-partial");
  }
}

TEST_CASE("a full standard output is an error for every command that prints") {
  const Workplace shell;
  shell.done("nofloat run -m m.gguf -p a -n 2 --receipt r.json");
  for (const std::string words :
       {"--help", "run -m m.gguf -p a -n 2 --json", "tokenize -m m.gguf -p a", "info -m m.gguf",
        "perplexity -m m.gguf --ids 1,2,3,4 -c 4", "verify r.json -m m.gguf", "gate suite w/suite.json --list",
        "gate tokens -m m.gguf -n 2 --shard 1/2", "bench -m m.gguf -p 2 -n 2 -r 1"}) {
    const std::string said = shell("(trap '' XFSZ; ulimit -f 0; nofloat " + words + " >full; echo $?) 2>&1 | cat").out;
    CHECK_MESSAGE((holds(said, "cannot write to standard output") && said.ends_with("\n2\n")), words, ": ", said);
  }
}

TEST_CASE("an output that is an input is refused, by whatever name") {
  const Shell shell;
  for (const auto& [name, bytes] : TinyCheckpoint().files()) shell.write("hf/" + name, {bytes.begin(), bytes.end()});
  shell.done(R"(echo tale >text; : >empty; echo '[{"role": "user", "content": "a"}]' >chat)");
  const std::pair<std::string, std::string> cases[] = {{"convert m.gguf -o", "m.gguf"},
                                                       {"convert hf -o", "hf/config.json"},
                                                       {"convert hf -o", "hf/model.safetensors"},
                                                       {"convert hf -o", "hf/tokenizer.json"},
                                                       {"seed --tokenizer m.gguf -o", "m.gguf"},
                                                       {"logits -m m.gguf -p a -o", "m.gguf"},
                                                       {"logits -m m.gguf -f text -o", "text"},
                                                       {"logits -m m.gguf -f - <text -o", "text"},
                                                       {"logits -m m.gguf --messages chat -o", "chat"},
                                                       {"run -m m.gguf -f empty --prompt-cache", "empty"},
                                                       {"run -m m.gguf -p a --receipt", "m.gguf"},
                                                       {"gate suite text --junit", "text"}};
  const std::string list = "cksum m.gguf text empty chat hf/*";
  const std::string before = shell.done(list).out;
  for (const auto& [words, input] : cases) {
    shell.done(("rm -f soft hard; ln -s " + input).append(" soft && ln " + input).append(" hard"));
    for (const std::string& output : {"\"$PWD\"/hf/../" + input, std::string("soft"), std::string("hard")}) {
      const std::string line = ("nofloat " + words).append(" " + output);
      const Outcome outcome = shell(line);
      CHECK_MESSAGE((outcome.status == 2 && holds(outcome.err, "is also an input")), line);
    }
  }
  CHECK(shell.done(list).out == before);
  CHECK(holds(shell("nofloat run -m m.gguf -p a --receipt new --prompt-cache ./new").err, "another output"));
}

TEST_CASE("a fetch that fills the disk or is killed caches nothing, and processes that then race all get the model") {
  const Workplace shell;
  if (shell("curl --version").status != 0) {
    MESSAGE("skipped: curl is not installed");
    return;
  }
  shell.done("mkdir -p hub/o/n/resolve/main && cp m.gguf hub/o/n/resolve/main");
  const std::string setting = R"(export HF_ENDPOINT="file://$PWD/hub" NOFLOAT_CACHE=cache HF_HUB_OFFLINE=0; )";
  const std::string run = "nofloat run -hf o/n -hff m.gguf -p a -n 4";
  CHECK(shell.cramped(setting + run, false).ends_with("status 2\n"));
  CHECK(holds(shell.cramped(setting + run, true), "XFSZ"));
  CHECK(holds(shell(setting + "export HF_HUB_OFFLINE=1; " + run).err, "not in the cache"));

  shell.done(setting + "for i in 1 2 3; do " + run + " >$i & done; wait");
  const std::string expected = shell.done("nofloat run -m m.gguf -p a -n 4").out;
  for (const char* name : {"1", "2", "3"}) CHECK(shell.read(name) == expected);
  CHECK(shell.done("find cache -type f | sort").out == "cache/o/n/files/m.gguf\ncache/o/n/lock\n");
}

}  // namespace
}  // namespace nf
#endif
