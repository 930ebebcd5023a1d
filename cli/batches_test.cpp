// cli/batches_test.cpp: drafts and many sequences, from the command line.
#ifndef _WIN32
#include "gates/report/shard.h"
#include "testing/chat.h"
#include "testing/draft_pair.h"
#include "testing/program.h"

namespace nf {
namespace {

const std::string kRun = "nofloat run -m m.gguf ";

void write_in(const Shell& shell, const std::string& name, const std::string& text) {
  shell.write(name, {text.begin(), text.end()});
}

std::vector<Outcome> lines_of(const Outcome& outcome) {
  std::vector<Outcome> lines;
  std::istringstream stream(outcome.out);
  for (std::string line; std::getline(stream, line);) lines.push_back({outcome.status, line, ""});
  return lines;
}

// All but the line's id and the counts of drafts.
std::string result_of(const Outcome& outcome) {
  const JsonDocument document = outcome.json();
  std::string text;
  for (const Json member : document.root()) {
    if (member.key() != "id" && member.key() != "drafted" && member.key() != "accepted") text += to_text(member) + " ";
  }
  return text;
}

uint32_t count_of(const Outcome& outcome, std::string_view key) { return outcome.json().root()[key].count(); }

TEST_CASE("drafts are on by default and are counted, and change no result, receipt or saved state") {
  const Shell shell;
  const bool drafts = best_kernels(detect_cpu()).row_tile > 1;
  for (const std::string mode : {"lossless", "w8a8", "hybrid"}) {
    std::vector<Outcome> outcomes;
    std::vector<std::string> files;
    for (const std::string draft : {" --draft 0", "", " --draft 1", " --draft 99"}) {
      outcomes.push_back(shell.done(
          (kRun + "--ids 1,5 -n 200 --ignore-eos --json --receipt r --prompt-cache c --mode ").append(mode + draft)));
      files.push_back(shell.done("cat r c; rm r c").out);
      CHECK(result_of(outcomes.back()) == result_of(outcomes[0]));
      CHECK((files.back() == files[0]));
    }
    CHECK(count_of(outcomes[0], "drafted") == 0);
    const uint32_t accepted = count_of(outcomes[1], "accepted");
    CHECK((count_of(outcomes[2], "accepted") != 0) == drafts);
    CHECK((accepted > count_of(outcomes[2], "accepted")) == drafts);
    CHECK(holds(outcomes[1].err, " drafted and " + std::to_string(accepted) + " accepted"));
  }
}

TEST_CASE("chat takes --draft, which changes nothing that it says") {
  const Shell shell;
  shell.write("m.gguf", seeded_chat_file());
  const std::string chat = R"(printf 'one\none\n' | nofloat chat -m m.gguf -n 200 --temp 0 --ignore-eos --json )";
  const Outcome drafting = shell.done(chat);
  const Outcome plain = shell.done(chat + "--draft 0");
  CHECK(result_of(drafting) == result_of(plain));
  CHECK(count_of(plain, "drafted") == 0);
  CHECK((count_of(drafting, "drafted") != 0) == (best_kernels(detect_cpu()).row_tile > 1));
}

TEST_CASE("-md drafts in run, run --prompts and chat, and changes no result, receipt or saved state") {
  const Shell shell;
  const FileBytes chat_file = seeded_chat_file();
  gguf::File tokenizer;
  check(tokenizer.open(chat_file));
  const DraftPair pair({.vocabulary = kTurnEnd + 1, .tokenizer = &tokenizer});
  shell.write("m.gguf", pair.target.bytes());
  shell.write("d.gguf", pair.drafter.bytes());
  const bool drafts = best_kernels(detect_cpu()).faster_in_batch();
  for (const std::string& command :
       {kRun + "-p one --json --receipt r --prompt-cache c", R"(echo '"one"' | )" + kRun + "--prompts - --temp 1",
        std::string(R"(printf 'one\ntwo\n' | nofloat chat -m m.gguf --json --mode hybrid)")}) {
    const std::string flags = " -n 40 --ignore-eos --repeat-penalty 2";
    const Outcome plain = shell.done(command + flags);
    const std::string files = shell.done("touch r c; cat r c; rm r c").out;
    const Outcome drafting = shell.done(command + flags + " -md d.gguf");
    CHECK(result_of(drafting) == result_of(plain));
    CHECK((shell.done("touch r c; cat r c; rm r c").out == files));
    CHECK((count_of(drafting, "accepted") > count_of(plain, "accepted") + 10) == drafts);
    CHECK(holds(drafting.err, "the draft model is not used") == !drafts);
  }
}

TEST_CASE("a draft model that cannot serve is refused, and one that cannot pay gets a note") {
  const Shell shell;
  shell.write("other.gguf", seeded_file({.architecture = "cosmos"}));
  const std::pair<std::string, std::string> cases[] = {
      {"-md other.gguf", R"(other.gguf: the vocabularies differ: token 0 is "<unk>" in the model)"},
      {"-md absent.gguf", "absent.gguf"},
      {"-md m.gguf -hfd a/b", "either -md FILE or -hfd"},
      {"-md other.gguf --prompt-cache other.gguf", "other.gguf"}};
  for (const auto& [flags, message] : cases) {
    const Outcome outcome = shell((kRun + "-p a ").append(flags));
    CHECK(outcome.status == 2);
    CHECK(holds(outcome.err, message));
  }
  CHECK(holds(shell.done(kRun + "-p a -n 2 -md m.gguf").err, "the draft model is not used"));
}

TEST_CASE("each line of prompts gets what run gives for the same flags, in order and with its id") {
  const Shell shell;
  shell.write("m.gguf", seeded_chat_file());
  const std::pair<std::string, std::string> cases[] = {
      {R"({"id": [1.50, "\u001b"], "prompt": "a long one", "n_predict": 40})", "-p 'a long one' -n 40"},
      {R"("bare")", "-p bare"},
      {R"({"IDS": [1, 5], "temp": 0, "stop": null})", "--ids 1,5 --temp 0"},
      {R"({"prompt": "</s>", "special": true, "n-predict": 0})", "-p '</s>' --special -n 0"},
      {R"({"prompt": "b", "seed": 18446744073709551615, "top_k": 0, "top_p": 0.9, "min_p": 0, "repeat_penalty": 2})",
       "-p b -s 18446744073709551615 --top-k 0 --top-p 0.9 --min-p 0 --repeat-penalty 2"},
      {R"({"prompt": "c", "stop": ["a", "e", "t"], "n_predict": -1})", "-p c --stop a --stop e --stop t -n -1"},
      {R"({"prompt": "d", "temp": 0, "stop_ids": [103], "draft": 2})", "-p d --temp 0 --stop-ids 103"},
      {R"({"messages": [{"role": "user", "content": "hi"}]})", "--messages chat.json"}};
  write_in(shell, "chat.json", R"([{"role": "user", "content": "hi"}])");
  const auto run = [](const std::string& own) {
    return with_defaults(kRun + own, {"--mode hybrid", "-n 9", "--temp 20", "-s 3", "--json"});
  };
  std::string file;
  for (const auto& [line, flags] : cases) file += line + "\n";
  write_in(shell, "p.jsonl", file);
  const std::vector<Outcome> lines = lines_of(shell(run("--prompts p.jsonl -np 3")));
  REQUIRE(lines.size() == std::size(cases));
  for (size_t i = 0; i < lines.size(); ++i) CHECK(result_of(lines[i]) == result_of(shell.done(run(cases[i].second))));
  CHECK(lines[0].out.starts_with(R"({"id": [1.50, "\u001b"], "prompt_ids")"));
  CHECK(lines[1].out.starts_with(R"({"prompt_ids")"));
}

TEST_CASE("a file of prompts as people save it reads like a clean one") {
  const Shell shell;
  const auto output = [&shell](const std::string& text) {
    write_in(shell, "p.jsonl", text);
    return shell(kRun + "-n 4 --prompts p.jsonl");
  };
  const Outcome clean = output("\"a\"\n{\"prompt\": \"b\\r\\n\"}\n");
  CHECK(lines_of(clean).size() == 2);
  for (const char* text : {"\xEF\xBB\xBF\"a\"\r\n\r\n \t\r\n  {\"Prompt\": \"b\\r\\n\"} ",
                           "\xEF\xBB\xBF\n\"a\"\r\xEF\xBB\xBF{\"prompt\": \"b\\r\\n\"}\r\r"}) {
    const Outcome saved = output(text);
    CHECK(saved.status == 0);
    CHECK(saved.out == clean.out);
  }
  const Outcome wide = output(std::string("\xFF\xFE\"\0a\0\"\0\n\0", 10));
  CHECK((wide.status == 2 && wide.out.empty() && holds(wide.err, "save it as UTF-8")));
  CHECK(output("").status == 0);
}

TEST_CASE("prompts saved as a JSON list, or as indented objects, run as the same lines would") {
  const Shell shell;
  const auto output = [&shell](const std::string& text) {
    write_in(shell, "p.json", text);
    return shell(kRun + "-n 4 --prompts p.json");
  };
  const std::string clean = output("\"a\"\n{\"id\": {}, \"ids\": [1, 5]}\n").out;
  for (const char* text :
       {R"(["a", {"id": {}, "ids": [1, 5]}])",
        "\xEF\xBB\xBF\r\n[\r\n  \"a\",\r\n\r\n  {\r\n    \"id\": {},\r\n    \"ids\": [\r\n1,\r\n5]\r\n  }\r\n]\r\n",
        "\"a\"\n{\n  \"id\": {\n  },\n  \"ids\": [1, 5]\n}\n"}) {
    const Outcome saved = output(text);
    CHECK(saved.status == 0);
    CHECK(saved.out == clean);
  }
  const std::vector<Outcome> lines = lines_of(output("[\n  \"é\", {\"promt\": 1},\n  \"b\"\n]"));
  REQUIRE(lines.size() == 3);
  CHECK(lines[1].member("error").starts_with("p.json:2:18: \"promt\""));
  CHECK(lines[2].ids().size() == 4);
  const Outcome cut = output("[\n  \"a\",\n  \"b\"");
  CHECK((cut.status == 2 && cut.out.empty() && holds(cut.err, "p.json:3:6: ")));
}

TEST_CASE("a stop string's escapes work when typed, beside its own characters, and never in JSON") {
  const Shell shell;
  shell.write("m.gguf", seeded_chat_file());
  const std::string run = kRun + "-n 1000 --ignore-eos --temp 1000 --top-k 0 --top-p 1 --min-p 0 --json ";
  const auto length = [&](const std::string& flags) { return shell.done(run + flags).ids().size(); };
  const Tokens all = shell.done(run + "-p a").ids();
  const auto through = [&all](char c) { return static_cast<size_t>(std::ranges::find(all, c) - all.begin()) + 1; };
  REQUIRE(std::max({through('\n'), through('\t'), through('\\')}) < all.size());
  CHECK(length(R"(-p a --stop '\n')") == through('\n'));
  CHECK(length(R"(-p a --stop='\t')") == through('\t'));
  CHECK(length(R"(-p a --stop '\')") == through('\\'));
  CHECK(length(R"(-p a --stop '\\' --stop '\\n')") == all.size());
  write_in(shell, "bare", R"("a")");
  write_in(shell, "own", R"({"prompt": "a", "stop": "\\n"})");
  CHECK(length(R"(--prompts bare --stop '\n')") == through('\n'));
  CHECK(length("--prompts own") == all.size());
  write_in(shell, "s.json", R"({"defaults": {"model": "m.gguf", "prompt": "a", "n-predict": 1000, "ignore-eos": true,
    "temp": 1000, "top-k": 0, "top-p": 1, "min-p": 0}, "cases": [{"name": "a", "stop": "\\n"}, {"name": "b", "stop": "\n"}]})");
  const JsonDocument suite = shell("nofloat gate suite s.json --json").json();
  CHECK(suite.root()["cases"].at(0)["result"]["ids"].size() == all.size());
  CHECK(suite.root()["cases"].at(1)["result"]["ids"].size() == through('\n'));
}

TEST_CASE("a bad line fails alone, with its place, and the exit status says so") {
  const Shell shell;
  const std::pair<std::string, std::string> cases[] = {
      {R"({"prompt": "a",})", ":16: JSON allows no comma"},
      {"a plain prompt", ":1: expected a value"},
      {"[1, 2]", ":1: the value should be a string or an object"},
      {R"({"id": 7, "promt": "a"})", R"(:20: "promt" is not a key of a prompt; did you mean prompt?)"},
      {R"({"id": 7})", ":1: the value should have"},
      {R"({"prompt": "a", "ids": [1]})", R"(:24: "ids" is a second input)"},
      {R"({"prompt": 5})", R"(:12: "prompt" should be a string)"},
      {R"({"prompt": "a", "top_p": 2})", R"(:26: "top_p" is refused: --top-p takes a number from 0 to 1)"},
      {R"({"prompt": "a", "temp": [1]})", R"(:25: "temp" should be a number)"},
      {R"({"prompt": "a", "stop": [5]})", ":26: the value should be a string"},
      {R"({"prompt": "a", "stop": "x\u0000"})", R"(:25: "stop" is refused: a stop string cannot hold a zero byte)"},
      {R"({"prompt": "a", "stop": ""})", R"(:25: "stop" is refused: a stop string is empty)"},
      {R"({"prompt": "a", "stop_ids": [320]})", R"(:29: "stop_ids" is refused: the stop id 320 is outside)"},
      {R"({"prompt": "a", "mode": "w8a8"})", R"(:25: "mode" is not a key)"},
      {R"({"ids": []})", R"(:9: "ids" cannot run: the input is empty)"},
      {R"({"ids": [1, 320]})", R"(:9: "ids" cannot run: the token id at position 1)"},
      {'"' + std::string(40, '~') + '"', ":1: the value cannot run: the input has 42 tokens"}};
  std::string file;
  for (const auto& [line, message] : cases) file += "\"good\"\n\n" + line + "\n";
  write_in(shell, "p.jsonl", file);
  const Outcome outcome = shell(kRun + "-n 5 -c 32 --prompts p.jsonl");
  CHECK(outcome.status == 2);
  const std::vector<Outcome> lines = lines_of(outcome);
  REQUIRE(lines.size() == 2 * std::size(cases));
  const std::string good = result_of(shell.done(kRun + "-n 5 -p good --json"));
  for (size_t i = 0; i < std::size(cases); ++i) {
    const std::string start = "p.jsonl:" + std::to_string(3 * i + 3) + cases[i].second;
    CHECK(result_of(lines[2 * i]) == good);
    CHECK(count_of(lines[2 * i + 1], "line") == 3 * i + 3);
    CHECK(lines[2 * i + 1].member("error").substr(0, start.size()) == start);
    CHECK(holds(outcome.err, "nofloat: " + start));
  }
  CHECK(count_of(lines[7], "id") == 7);
}

TEST_CASE("flags that do not suit a file of prompts are bad usage") {
  const Shell shell;
  for (const char* flags : {"--prompts - -p a", "--prompts - --receipt r", "--prompts - -np 0", "--prompts - --temp x",
                            "--prompts absent", "--prompts .", "-p a -np 2", "-p a --draft -1"}) {
    const Outcome outcome = shell(kRun + flags);
    CHECK_MESSAGE((outcome.status == 2 && outcome.out.empty()), std::string(flags));
  }
}

TEST_CASE("a program may wait for each result before it writes the next prompt, or stop reading") {
  const Shell shell;
  const std::string run = kRun + "-n 3 --draft 0 --prompts - ";
  const Outcome taking_turns =
      shell.done("mkfifo to from; " + run + R"(<to >from & exec 3>to 4<from; for p in a b; do echo "\"$p\"" >&3; )" +
                 R"(read -r line <&4; printf '%s\n' "$line"; done; exec 3>&-; wait $!)");
  CHECK(taking_turns.out == shell.done(R"(printf '"a"\n"b"\n' | )" + run).out);
  CHECK(lines_of(shell.done(R"(yes '"a"' | )" + run + "| head -n 20")).size() == 20);
}

TEST_CASE("the reports of the token gate and of a suite do not depend on what runs together") {
  const Shell shell;
  for (const std::string mode : {"hybrid", "w8a8"}) {
    const std::string gate = "nofloat gate tokens -m m.gguf -n 8 --min-positions 1 --json --mode " + mode;
    CHECK(shell.done(gate).out == shell.done(gate + " -np 1").out);
  }
  write_in(shell, "suite.json", R"({"defaults": {"model": "m.gguf", "n-predict": 9, "temp": 20}, "cases": [
    {"name": "a", "prompt": "a"}, {"name": "fast", "prompt": "a", "mode": "w8a8"}, {"name": "bad", "ids": [1, 999]},
    {"name": "b", "prompt": "a longer one", "seed": 4, "n-predict": 30}, {"name": "short", "ids": [1, 5], "ctx-size": 4},
    {"name": "cached", "prompt": "a", "prompt-cache": "state"}, {"name": "wrong", "prompt": "b", "expect": {"ids": [1]}}]})");
  const std::string suite = "nofloat gate suite suite.json --json ";
  const JsonDocument whole = shell(suite).json();
  REQUIRE(whole.root()["cases"].size() == 7);
  for (const Json entry : whole.root()["cases"]) {
    const JsonDocument alone = shell(suite + "--only " + std::string(entry["name"].string())).json();
    CHECK(to_text(alone.root()["cases"].at(0)) == to_text(entry));
  }
  CHECK(whole.root()["cases"].at(3)["result"]["digest"].string() ==
        shell.done(kRun + "-p 'a longer one' -s 4 -n 30 --temp 20 --json").member("digest"));
  CHECK_FALSE(shell.read("state").empty());
}

TEST_CASE("bench decodes several sequences together") {
  const Outcome outcome = Shell().done("nofloat bench -m m.gguf -p 4 -n 4 -d 3 -r 2 -np 20 --json");
  CHECK(count_of(outcome, "sequences") == 20);
  CHECK(outcome.json().root()["decode_samples"].size() == 2);
}

TEST_CASE("the example for many prompts prints what the program does for each") {
  const Shell shell;
  std::string expected;
  for (const std::string prompt : {"one", "a-longer-second"}) {
    expected += prompt;
    expected += shell.done((kRun + "-n 32 -p ").append(prompt)).out;
  }
  CHECK(shell.done("'" NOFLOAT_MANY_PROMPTS "' m.gguf one a-longer-second").out == expected);
}

}  // namespace
}  // namespace nf
#endif
