// cli/gate_server_test.cpp: gate peer on a running server and on its saved responses.
#ifndef _WIN32
#include <doctest/doctest.h>

#include <mutex>

#include "testing/api.h"
#include "testing/http.h"
#include "testing/outside.h"
#include "testing/program.h"

namespace nf {
namespace {

// Our own API on loopback, behind a hook that can make it misbehave.
class PeerServer : http::Handler {
 public:
  // Gets the number of the POST, from 1. It may throw a Refusal, or edit the answer.
  using Hook = std::function<void(size_t number, http::Connection& connection, std::string& answer)>;

  explicit PeerServer(const FileBytes& file, Hook hook = {})
      : api_(folder_, file, R"("ctx-size": 128)"), hook_(std::move(hook)) {}

  std::string url() const { return "http://127.0.0.1:" + std::to_string(server_.port()); }
  size_t posts() const { return posts_; }

 private:
  void handle(http::Connection& connection) override {
    if (connection.head().method != "POST") return api_.api().handle(connection);
    std::string answer = api_.post(connection.head().path, connection.read_body());
    const size_t number = ++posts_;
    if (hook_) hook_(number, connection, answer);
    connection.respond(200, "application/json", answer);
  }
  void refuse(http::Connection& connection, const http::Refusal& refusal) override {
    api_.api().refuse(connection, refusal);
  }

  ScratchFolder folder_;
  openai::TestApi api_;
  Hook hook_;
  std::atomic<size_t> posts_ = 0;
  http::TestServer server_{*this};
};

struct PeerShell : Shell {
  PeerShell() { write("m.gguf", seeded_chat_file()); }

  // Two prompts, each plain and as a chat, then four repeats and eight under load.
  static constexpr size_t kPosts = 16;
  static std::string gate(const PeerServer& server, const std::string& flags = "") {
    return "no_proxy='*' nofloat gate peer -m m.gguf -p 'a tale' -p 'on it' -n 6 --min-rows 8 --json --url " +
           server.url() + " " + flags;
  }
};

std::string causes_of(const Outcome& outcome) {
  const JsonDocument report = outcome.json();
  std::string causes;
  for (const Json cause : report.root()["causes"]) causes += cause.string();
  return causes;
}

TEST_SUITE("with curl" * doctest::skip(lacks_program("curl --version"))) {
  TEST_CASE("our own server has no error and repeats itself, and its saved responses give the same report") {
    const PeerShell shell;
    const PeerServer server(seeded_chat_file());
    const Outcome live = shell.done(PeerShell::gate(server, "--max-kl 1e-9 --must-repeat --out r"));
    const JsonDocument report = live.json();
    CHECK(server.posts() == PeerShell::kPosts);
    CHECK(report.root()["chat"]["rows"].count() > 0);
    CHECK(report.root()["plain"]["rows"].count() > 0);
    CHECK(report.root()["repeats"]["alone"]["same_logprobs"].count() == 4);
    CHECK(report.root()["repeats"]["under_load"]["same_logprobs"].count() == 8);

    const std::string saved = "nofloat gate peer -m m.gguf --min-rows 8 --max-kl 1e-9 --json --responses ";
    CHECK(shell.done(saved + "r/responses.jsonl").out == live.out);
    shell.done(R"({ printf '\357\273\277\r\n'; sed 's/$/\r\n/' r/responses.jsonl; } >windows.jsonl)");
    CHECK(shell.done(saved + "windows.jsonl").out == live.out);
    // They cannot stand in for a server that is to be tested.
    CHECK(holds(shell(PeerShell::gate(server, "--responses r/responses.jsonl")).err, "is of a finished run"));
  }

  TEST_CASE("a byte token is told from the piece with the same text, and other weights still fail") {
    const PeerShell shell;
    MadeUpVocabulary vocabulary = MadeUpVocabulary::sentencepiece();
    for (char letter = '!'; letter <= '~'; ++letter) vocabulary.add({letter});
    EditedFile file = chat_model(vocabulary);
    shell.write("m.gguf", file.bytes());
    shell.done(PeerShell::gate(PeerServer(file.bytes()), "--max-kl 1e-9 --must-repeat"));
    const PeerServer other(file.set_real("llama.rope.freq_base", 3).bytes());
    CHECK(causes_of(shell(PeerShell::gate(other, "--max-kl 1e-9"))) == "arithmetic");
  }

  TEST_CASE("canary: other weights, another template and another tokenizer each fail, with their own cause") {
    std::string longer = kChatMlTemplate;
    std::string as_long = longer;
    longer.insert(0, "Be brief.");
    as_long.replace(as_long.find("assistant"), 9, "ASSISTANT");
    MadeUpVocabulary merging = MadeUpVocabulary::bpe();
    merging.merge("t", "a");
    const std::pair<FileBytes, std::string> peers[] = {
        {chat_model(MadeUpVocabulary::bpe()).set_real("llama.rope.freq_base", 3).bytes(), "arithmetic"},
        {seeded_chat_file(longer), "template"},
        {seeded_chat_file(as_long), "template"},
        {chat_model(merging).bytes(), "tokenizer"}};
    const PeerShell shell;
    for (const auto& [file, cause] : peers) {
      const PeerServer server(file);
      const Outcome outcome = shell(PeerShell::gate(server, "--max-kl 1e-9"));
      CHECK_MESSAGE(outcome.status == 1, outcome.err);
      CHECK(causes_of(outcome) == cause);
    }
  }

  TEST_CASE("a server that drifts under load is reported, and fails only with --must-repeat") {
    const PeerShell shell;
    const PeerServer server(seeded_chat_file(), [](size_t number, http::Connection&, std::string& answer) {
      const size_t value = answer.find(R"("logprob": -)");
      if (number > 8 && value != std::string::npos) answer[answer.find('.', value) + 3] ^= 1;
    });
    const Outcome outcome = shell(PeerShell::gate(server, "--must-repeat --out r"));
    const JsonDocument report = outcome.json();
    CHECK(outcome.status == 1);
    CHECK(report.root()["repeats"]["alone"]["same_logprobs"].count() == 4);
    CHECK(report.root()["repeats"]["under_load"]["same_tokens"].count() == 8);
    CHECK(report.root()["repeats"]["under_load"]["same_logprobs"].count() == 4);
    shell.done("nofloat gate peer -m m.gguf --min-rows 8 --responses r/responses.jsonl");
  }

  TEST_CASE("a busy server is asked again, and a run that breaks off keeps what it fetched for the next") {
    const PeerShell shell;
    const PeerServer server(seeded_chat_file(), [](size_t number, http::Connection&, std::string&) {
      if (number == 1) throw http::Refusal(503, "busy");
      if (number == 5) throw http::Refusal(400, "out of credit");
    });
    const Outcome broken = shell(PeerShell::gate(server, "--out r"));
    CHECK(broken.status == 2);
    CHECK(holds(broken.err, "(busy); trying again in 1 s"));
    CHECK(holds(broken.err, "out of credit"));
    CHECK(shell.done("cat r/responses*.jsonl | grep -c .").out == "3\n");

    shell.done("mv r/responses*.jsonl kept");
    CHECK(holds(shell(PeerShell::gate(server, "--responses kept -p more --top-logprobs 3")).err, "of other requests"));
    shell.done(PeerShell::gate(server, "--responses kept --out r"));
    CHECK(server.posts() == PeerShell::kPosts + 2);
  }

  TEST_CASE("the key reaches the server, and no report or message, even if the server repeats it") {
    const PeerShell shell;
    const PeerServer server(seeded_chat_file(), [](size_t, http::Connection& connection, std::string&) {
      const std::string given(connection.head()["authorization"]);
      if (given != "Bearer right-secret") throw http::Refusal(401, "refused " + given);
    });
    const Outcome refused = shell("export NOFLOAT_PEER_KEY=wrong-secret; " + PeerShell::gate(server));
    CHECK(refused.status == 2);
    CHECK(holds(refused.err, "refused Bearer ***"));

    // This curl notes the arguments that a process list would show.
    shell.done(R"(mkdir bin; printf '#!/bin/sh\necho "$@" >>arguments\nexec %s "$@"\n' `command -v curl` >bin/curl)");
    const Outcome done = shell.done(R"(chmod +x bin/curl; PATH=$PWD/bin:$PATH; printf 'right-secret\r\n' >key; )" +
                                    PeerShell::gate(server, "--api-key-file key --out r --junit r.xml"));
    CHECK_FALSE(holds(done.out + done.err + shell.done("cat r/* r.xml arguments").out, "secret"));
  }

  TEST_CASE("a server that shows no log-probabilities is an error, not a pass") {
    const PeerShell shell;
    const PeerServer server(seeded_chat_file(), [](size_t, http::Connection&, std::string& answer) {
      answer.replace(answer.find(R"("logprobs")"), 10, R"("withheld")");
    });
    const Outcome outcome = shell(PeerShell::gate(server));
    CHECK(outcome.status == 2);
    CHECK(holds(outcome.err, "must give its top log-probabilities"));
  }
}

}  // namespace
}  // namespace nf
#endif
