// cli/faults_test.cpp: every command that writes a file meets a full disk, a kill, a rival, and its own input.
#ifndef _WIN32
#include <csignal>
#include <future>

#include "testing/checkpoint.h"
#include "testing/program.h"

#ifdef __linux__
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#endif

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

// The system will kill any program that this thread starts, at its first fsync. False if it cannot.
bool doom_thread() {
#ifdef __linux__
  sock_filter rules[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                         BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_fsync, 0, 1),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
                         BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const sock_fprog filter{std::size(rules), rules};
  return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0;
#else
  return false;
#endif
}

bool can_doom() { return std::async(std::launch::async, doom_thread).get(); }
bool has_curl() { return std::system("curl --version >/dev/null 2>&1") == 0; }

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

  // Standard error, and then the status or the signal. They come through a pipe, which no limit on files affects.
  std::string ending(const std::string& line) const {
    return (*this)("(ulimit -c 0; " + line +
                   " >/dev/null; s=$?; test $s -gt 128 && kill -l $s || echo status $s) 2>&1 | cat")
        .out;
  }

  // No file may pass 1 KiB, so the write fails, as on a full disk.
  std::string cramped(const std::string& line) const {
    std::signal(SIGXFSZ, SIG_DFL);
    return ending("ulimit -f 1; " + line);
  }

  // Whether the line was killed when it had written a file, and had not yet named it.
  bool killed(const std::string& line) const {
    const auto doomed = [&] { return doom_thread() && holds(ending(line), "SYS"); };
    return std::async(std::launch::async, doomed).get();
  }
};

TEST_CASE("a full disk or a limit on file size is one line and status 2, and loses nothing") {
  const Workplace shell;
  const std::string before = shell.whole_files();
  for (const std::string line : kWriters) {
    CAPTURE(line);
    const std::string full = shell.cramped(line);
    CHECK_MESSAGE((holds(full, "nofloat: cannot write w/") && full.ends_with("status 2\n")), full);
    CHECK(shell.done("cksum w/*").out == before);
  }
}

TEST_CASE("a kill during a write loses nothing, and leaves nothing that passes for whole" *
          doctest::skip(!can_doom())) {
  const Workplace shell;
  const std::string before = shell.whole_files();
  for (const std::string line : kWriters) {
    CAPTURE(line);
    CHECK(shell.killed(line));
    CHECK(shell.whole_files() == before);
  }
}

TEST_CASE("a full standard output is an error for every command that prints") {
  const Workplace shell;
  shell.done("nofloat run -m m.gguf -p a -n 2 --receipt r.json");
  for (const std::string words :
       {"--help", "run -m m.gguf -p a -n 2 --json", "tokenize -m m.gguf -p a", "info -m m.gguf",
        "perplexity -m m.gguf --ids 1,2,3,4 -c 4", "verify r.json -m m.gguf", "gate suite w/suite.json --list",
        "gate tokens -m m.gguf -n 2 --shard 1/2", "bench -m m.gguf -p 2 -n 2 -r 1"}) {
    const std::string said = shell("(ulimit -f 0; nofloat " + words + " >full; echo $?) 2>&1 | cat").out;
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

TEST_CASE("a fetch that fills the disk or is killed caches nothing, and processes that then race all get the model" *
          doctest::skip(!has_curl() || !can_doom())) {
  const Workplace shell;
  shell.done("mkdir -p hub/o/n/resolve/main && cp m.gguf hub/o/n/resolve/main");
  const std::string setting = R"(export HF_ENDPOINT="file://$PWD/hub" NOFLOAT_CACHE=cache HF_HUB_OFFLINE=0; )";
  const std::string run = "nofloat run -hf o/n -hff m.gguf -p a -n 4";
  CHECK(shell.cramped(setting + run).ends_with("status 2\n"));
  CHECK(shell.killed(setting + run));
  CHECK(holds(shell(setting + "export HF_HUB_OFFLINE=1; " + run).err, "not in the cache"));

  shell.done(setting + "for i in 1 2 3; do " + run + " >$i & done; wait");
  const std::string expected = shell.done("nofloat run -m m.gguf -p a -n 4").out;
  for (const char* name : {"1", "2", "3"}) CHECK(shell.read(name) == expected);
  CHECK(shell.done("find cache -type f | sort").out == "cache/o/n/files/m.gguf\ncache/o/n/lock\n");
}

TEST_CASE("curl is never taken from the current folder") {
  const Shell shell;
  shell.done(R"(printf '#!/bin/sh\n: >ran\n' >curl && chmod +x curl)");
  const std::string run =
      R"(export HF_ENDPOINT="file://$PWD/hub" NOFLOAT_CACHE=cache HF_HUB_OFFLINE=0; nofloat info -hf o/n -hff m.gguf)";
  for (const std::string path : {":/none", "/none:", ".", ""}) {
    CHECK(holds(shell(("PATH=" + path).append("; " + run)).err, "cannot start the program curl"));
  }
  shell.done("test ! -e ran");
  shell("PATH=$PWD; " + run);
  shell.done("test -e ran");
}

TEST_CASE("an output may have as long a name as the file system takes, and a longer one fails before the work") {
  const Shell shell;
  const std::string run = "nofloat run -m m.gguf -p a -n 3 --ignore-eos ";
  for (const size_t size : {240U, 255U}) {
    const std::string name(size, 'r');
    shell.done((run + "--receipt ").append(name).append(" --prompt-cache ").append(size, 'c'));
    shell.done("nofloat verify -m m.gguf " + name);
  }
  const Outcome outcome = shell(run + "--receipt " + std::string(256, 'r'));
  CHECK((outcome.status == 2 && outcome.out.empty() && holds(outcome.err, "too long")));
}

// In these, `live` is a model that can fill a pipe, so that a run cannot end before its reader lets it.
struct Pipeline : Shell {
  Pipeline() {
    const std::string seed =
        "nofloat seed --layers 1 --width 32 --hidden 32 --heads 1 --kv-heads 1 --head-size 32 --vocabulary 300 "
        "--context 200000 ";
    done(seed + "-o first && " + seed + "-s 1 -o other && mkfifo in out");
  }

  // Runs the line, does `meanwhile` after its first byte of output, and then reads the rest. Its errors and status.
  std::string interrupt(const std::string& line, const std::string& meanwhile) const {
    return (*this)("rm -f live; cp first live; { " + line + "; echo status $? >&2; } | { head -c 1; " + meanwhile +
                   "; cat; }")
        .err;
  }
};

const std::string kEndless = "nofloat run -m live -p a -n 199999 --ignore-eos --temp 5 -t 2 --receipt r.json";

TEST_CASE("a run whose reader leaves writes no receipt, and says so") {
  const Pipeline shell;
  CHECK(shell.interrupt(kEndless, "exit") ==
        "nofloat: standard output closed before the text ended, so no receipt was written\nstatus 2\n");
  shell.done("test ! -e r.json");
}

TEST_CASE("a model that changes while in use gives one line and status 2, and no receipt") {
  const Pipeline shell;
  for (const std::string line : {kEndless.c_str(), "nofloat logits -m live -p \"$(seq 99)\" -o /dev/stdout"}) {
    for (const std::string change : {"cp other live", ": >live", "dd if=other of=live conv=notrunc 2>/dev/null"}) {
      const std::string said = shell.interrupt(line, change);
      CHECK_MESSAGE((said.starts_with("nofloat: live changed") && said.ends_with("cp\nstatus 2\n") &&
                     std::ranges::count(said, '\n') == 2),
                    line, ", ", change, ": ", said);
      shell.done("test ! -e r.json");
    }
  }
}

TEST_CASE("a model may be renamed, replaced by renaming or deleted while in use, but not rewritten between prompts") {
  const Pipeline shell;
  const auto second_result = [&shell](const std::string& meanwhile) {
    return shell(
        "rm -f live; cp first live; nofloat run -m live --prompts in -n 4 >out & exec 3<out 4>in; "
        R"(echo '"a"' >&4; read -r first <&3; )" +
        meanwhile + R"(; echo '"b"' >&4; exec 4>&-; cat <&3; wait $!)");
  };
  const std::string expected = second_result(":").out;
  REQUIRE(holds(expected, "digest"));
  for (const char* harmless : {"cp other new; mv new live", "rm live", "mv live moved", "chmod 400 live"}) {
    const Outcome outcome = second_result(harmless);
    CHECK_MESSAGE((outcome.status == 0 && outcome.out == expected), std::string(harmless));
  }
  for (const char* change :
       {"cp other live", "mv live moved; cp other moved", "touch -r live other; cp -p other live"}) {
    const Outcome outcome = second_result(change);
    CHECK_MESSAGE((outcome.status == 2 && outcome.out.empty()), std::string(change));
  }
}

}  // namespace
}  // namespace nf
#endif
