// cli/score_test.cpp: scores, log-probabilities and the sampler's options, from the command line.
#ifndef _WIN32
#include "host/json/json_values.h"
#include "host/text/token_ids.h"
#include "testing/program.h"

namespace nf {
namespace {

double number_at(const Json& value) { return std::stod(std::string(value.number())); }

void check_refusal(const Shell& shell, const std::string& line, const char* reason) {
  const Outcome outcome = shell(line);
  CHECK(outcome.status == 2);
  CHECK_MESSAGE(holds(outcome.err, reason), outcome.err);
}

TEST_CASE("score, --logprobs and --prompt-logprobs agree on a greedy reply") {
  const Shell shell;
  const Outcome ran = shell.done("nofloat run -m m.gguf --ids 1,5 -n 3 --logprobs 2 --json");
  const std::string reply = format_ids(ran.ids());
  const JsonDocument generated = ran.json();
  const JsonDocument echoed =
      shell.done("nofloat run -m m.gguf -n 0 --prompt-logprobs 2 --json --ids 1,5," + reply).json();
  const Json rows = echoed.root()["prompt_logprobs"];
  CHECK(!rows.at(0).found());
  double sum = 0;
  for (size_t i = 0; i < 3; ++i) {
    const Json entry = generated.root()["logprobs"].at(i);
    CHECK(to_text(entry) == to_text(rows.at(i + 2)));
    CHECK(entry["top"].size() == 2);
    CHECK(entry["top"].at(0)["id"].count() == entry["id"].count());
    sum += number_at(entry["logprob"]);
  }
  const std::string score = "nofloat score -m m.gguf --ids 1,5 --continuation-ids " + reply + " --continuation-ids 7,8";
  const JsonDocument scored = shell.done(score + " --json").json();
  const Json scores = scored.root()["scores"];
  CHECK(read_ids(scores.at(0)["ids"]) == ran.ids());
  CHECK(std::abs(number_at(scores.at(0)["logprob"]) - sum) < 1e-8);
  CHECK(scores.at(0)["greedy"].boolean());
  CHECK(!scores.at(1)["greedy"].boolean());
  CHECK(shell.done(score + " | cut -f 2").out == "greedy\n-\n");
  CHECK(shell.done("nofloat run -m m.gguf --ids 1,5 -n 3 --logprobs 2 | tail -3 | cut -f 7 | grep -c '^[0-9]'").out ==
        "3\n");
}

TEST_CASE("score --prompts gives each line what it gets alone, and a bad line fails alone") {
  const Shell shell;
  const std::string lines =
      "\xEF\xBB\xBF"
      R"({"Prompt": "one ", "continuation": ["two", "three four"]})"
      "\r\n\r\n"
      R"("five")"
      "\n"
      R"({"id": 3, "prompt": "a", "continuation": ["b", ""]})"
      "\n"
      R"({"ids": [1, 5], "continuation_ids": [[7, 8], [9]]})";
  shell.write("jobs", {lines.begin(), lines.end()});
  const std::string score = "nofloat score -m m.gguf --json ";
  const Outcome batch = shell(score + "--prompts jobs --continuation ' six'");
  CHECK(batch.status == 2);
  CHECK(batch.out.starts_with(shell.done(score + "-p one --continuation ' two' --continuation ' three four'").out +
                              shell.done(score + "-p five --continuation ' six'").out +
                              R"({"id": 3, "line": 4, "error")"));
  CHECK(batch.out.ends_with(shell.done(score + "--ids 1,5 --continuation-ids 7,8 --continuation-ids 9").out));
  CHECK(holds(batch.err, "jobs:4:42: \"continuation\" is refused: a continuation is empty"));
  check_refusal(shell, score + "--prompts jobs", "should have a \"continuation\"");
  check_refusal(shell, score + "-p a", "give either --continuation");
  check_refusal(shell, score + "--ids 1,2 --continuation-ids 3,4 -c 3", "the context holds 3");
}

TEST_CASE("each sampler option acts alike as a flag and in a line, and its receipt verifies only with it") {
  const Shell shell;
  const std::string run = "nofloat run -m m.gguf --json -n 90 --ignore-eos ";
  const std::vector<Token> plain = shell.done(run + "--ids 1,5").ids();
  const std::string first = std::to_string(plain[0]);
  struct Option {
    std::string flags, members, key;
  };
  for (const auto& [flags, members, key] :
       {Option{"-l " + first + "-inf -l 7+0.25", R"("logit_bias": {")" + first + R"(": false, "7": 0.25})",
               "logit_bias"},
        Option{"--presence-penalty 99.000001", R"("presence_penalty": 99.000001)", "presence_penalty"},
        Option{"--frequency-penalty 30", R"("frequency_penalty": 30)", "frequency_penalty"},
        Option{"--repeat-penalty 99 --repeat-last-n 2", R"("repeat_penalty": 99, "repeat_last_n": 2)",
               "repeat_last_n"}}) {
    const std::string& tried = key;  // older Clang cannot capture a binding
    INFO(tried);
    const std::vector<Token> ids = shell.done(std::string(run).append(flags).append(" --ids 1,5 --receipt r")).ids();
    CHECK(ids != plain);
    CHECK(shell.done(std::string(R"(echo '{"ids": [1, 5], )").append(members).append("}' | " + run + "--prompts -"))
              .ids() == ids);
    CHECK(holds(shell.done("nofloat verify r -m m.gguf").out, "logit bias") == (key == "logit_bias"));
    CHECK(shell("grep -v " + key + " r > less; rm r; nofloat verify less -m m.gguf").status == 1);
  }
  CHECK(shell.done(run + "--ids 1,5 --repeat-penalty 99 --repeat-last-n 0").ids() == plain);
  for (const char* bias : {"7", "7+inf", "+1", "7+1001", "x+1", "7+-1"})
    check_refusal(shell, run + "-p a -l " + bias, "--logit-bias takes a token id and a bias");
  check_refusal(shell, run + "-p a -l 320+1", "outside the vocabulary of 320");
  check_refusal(shell, run + "-p a --presence-penalty -1001", "from -1000 to 1000");
}

}  // namespace
}  // namespace nf
#endif
