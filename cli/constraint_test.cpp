// cli/constraint_test.cpp: choices, schemas and grammars, in each command that takes them and in receipts.
#ifndef _WIN32
#include "testing/chat.h"
#include "testing/program.h"

namespace nf {
namespace {

constexpr const char* kRun = "nofloat run -m m.gguf --json --temp 30 ";
constexpr const char* kSchema =
    R"({"type": "object", "properties": {"n": {"type": "integer", "minimum": 10, "maximum": 19}}, "required": ["n"]})";

struct Constrained : Shell {
  Constrained() {
    write("chat.gguf", seeded_chat_file());
    save("s.json", std::string("\xEF\xBB\xBF").append(kSchema).append("\r\n"));
    save("g.gbnf", "\xEF\xBB\xBF# six letters\r\n\r\nroot ::= [a-f]{6}\r\n");
  }
  void save(const std::string& name, const std::string& text) const { write(name, {text.begin(), text.end()}); }
};

TEST_CASE("each constraint acts alike as a flag, in a line and in a suite, and its receipt verifies only with it") {
  const Constrained shell;
  struct Kind {
    std::string flags, member, pattern;
  };
  const std::string object = R"(\{"n": 1[0-9]\})";
  for (const auto& [flags, member, pattern] :
       {Kind{"--choice 'lamp on' --choice été", R"("choice": ["lamp on", "été"])", "lamp on|été"},
        Kind{std::string("-j '") + kSchema + "'", std::string(R"("json_schema": )") + kSchema, object},
        Kind{"--json-schema-file s.json", R"("json_schema_file": "s.json")", object},
        Kind{"-e --grammar 'root ::= \"\\\"\" [0-9]'", R"("grammar": "root ::= \"\\\"\" [0-9]")", "\"[0-9]"},
        Kind{"--grammar-file g.gbnf", R"("Grammar-File": "g.gbnf")", "[a-f]{6}"}}) {
    const std::string& tried = flags;  // older Clang cannot capture a binding
    INFO(tried);
    const Outcome ran = shell.done(std::string(kRun).append(flags).append(" -p a --receipt r"));
    CHECK(ran.member("stop_reason") == "eos");
    shell.save("text", ran.member("text"));
    CHECK(shell("grep -xE '" + pattern + "' text").status == 0);

    const std::string line = R"({"prompt": "a", )" + member;
    shell.save("lines", line + "}");
    CHECK(shell.done(std::string(kRun) + "--prompts lines --choice other").member("digest") == ran.member("digest"));
    shell.save("suite", std::string(R"({"defaults": {"model": "m.gguf", "temp": 30, "choice": "other"}, "cases": [)")
                            .append(line)
                            .append(R"(, "name": "a", "expect": {"digest": ")" + ran.member("digest") + "\"}}]}"));
    CHECK(shell("nofloat gate suite suite").status == 0);

    CHECK(holds(shell.done("nofloat verify r -m m.gguf --kernel portable").out, "constraint"));
    CHECK(shell("sed s/constraint/other/ r > less; rm r; nofloat verify less -m m.gguf").status == 1);
  }
}

TEST_CASE("a receipt has the stop ids that a constraint allowed") {
  const Constrained shell;
  const Outcome ran =
      shell.done(std::string(kRun) + "-p a --grammar 'root ::= [a-f]+' --stop-ids 300 -l 300+999 --receipt r");
  CHECK(ran.ids().back() == 300);
  shell.done("nofloat verify r -m m.gguf");
  CHECK(shell("sed s/stop_ids/other/ r > less; nofloat verify less -m m.gguf").status == 1);
}

TEST_CASE("each reply of a chat, and each line with no constraint of its own, keeps to the command's") {
  const Constrained shell;
  const char* const lines = R"(printf '"a"\n"b"\n' | )";
  CHECK(shell.done(std::string(lines) + "nofloat chat -m chat.gguf --choice same").out == "same\nsame\n");
  CHECK(shell.done(std::string(lines) + kRun + R"(--prompts - --choice same | grep -c '"text": "same"')").out == "2\n");
}

TEST_CASE("the extraction example prints a record for each line, or null if its reply was cut") {
  const Constrained shell;
  const std::string extract =
      R"(printf 'Ann\r\n\r\nBo\n' | python3 ')" NOFLOAT_EXTRACT_EXAMPLE "' '" NOFLOAT_PROGRAM "' -m chat.gguf -c 1024 ";
  CHECK(shell(extract + R"(-n 700 | grep -cE '^\{"name": ".*", "age": [0-9]+, "city": ".*"\}$')").out == "2\n");
  const Outcome cut = shell(extract + "-n 2");
  CHECK(cut.status == 1);
  CHECK(cut.out == "null\nnull\n");
}

TEST_CASE("a reply that ends before its constraint is met says why") {
  const Constrained shell;
  const Outcome cut = shell.done(std::string(kRun) + "-p a -jf s.json -n 2");
  CHECK(cut.member("stop_reason") == "length");
  CHECK(holds(cut.err, "reached its limit before it met its constraint"));
  CHECK(holds(shell.done(std::string(kRun) + "-p a -jf s.json --stop '}'").err, "a stop string ended the reply"));
  CHECK(!holds(shell.done(std::string(kRun) + "-p a --grammar 'root ::= \"a\"*' --ignore-eos --stop aaa").err, "note"));
}

TEST_CASE("a constraint that cannot be enforced is refused, and is never dropped") {
  const Constrained shell;
  const std::pair<const char*, const char*> faults[] = {
      {"-p a --choice a --grammar-file g.gbnf", "give either --choice or --grammar-file"},
      {"-p a --grammar ''", "needs --grammar"},
      {"-p a --grammar-file /dev/null", "/dev/null is empty"},
      {"-p a -jf absent.json", "absent.json"},
      {"-p a -j '{\"multipleOf\": 0.3, \"type\": \"number\"}'", "multipleOf"},
      {"-p a -jf g.gbnf", "g.gbnf:1:1"},
      {"-p a --grammar 'root ::= root \"a\" | \"b\"'", "left recursion"},
      {"--prompts /dev/null --grammar 'root ::= other'", "line 1"}};
  for (const auto& [flags, reason] : faults) {
    const Outcome outcome = shell(std::string(kRun) + flags);
    CHECK(outcome.status == 2);
    CHECK_MESSAGE(holds(outcome.err, reason), outcome.err);
  }
  CHECK(shell("nofloat chat -m chat.gguf --grammar 'root ::= other'").status == 2);

  shell.save("lines", R"({"prompt": "a", "choice": []}
{"prompt": "a", "grammar": "root ::= other"}
{"prompt": "a", "grammar_file": "-"}
{"prompt": "a", "choice": "fine"})");
  CHECK(shell(std::string(kRun) + "--prompts lines | grep -oE '\"error\"|\"fine\"' | xargs").out ==
        "error error error fine\n");
}

}  // namespace
}  // namespace nf
#endif
