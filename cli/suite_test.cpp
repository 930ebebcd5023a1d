// cli/suite_test.cpp: receipts, the invariance gate and suites, from the command line.
#ifndef _WIN32
#include "gates/report/shard.h"
#include "host/json/json_writer.h"
#include "testing/edited_file.h"
#include "testing/program.h"

namespace nf {
namespace {

// The suite is in a folder of its own, from which the model is ../m.gguf.
void write_suite(const Shell& shell, const std::string& text) {
  shell.write("s/suite.json", {text.begin(), text.end()});
}
void write_cases(const Shell& shell, const std::string& cases, const std::string& more = "") {
  write_suite(shell, R"({"defaults": {"model": "../m.gguf", "prompt": "a tale", "n-predict": 12}, )" + more +
                         R"("cases": [)" + cases + "]}");
}
const std::string kSuite = "nofloat gate suite s/suite.json ";

void expect(const Outcome& outcome, int status, std::string_view part) {
  INFO(outcome.out, outcome.err);
  CHECK(outcome.status == status);
  CHECK(holds(status == 2 ? outcome.err : outcome.out, part));
}

TEST_CASE("a receipt verifies under other settings, is never overwritten, and knows its model") {
  const Shell shell;
  const std::string run = "nofloat run -m m.gguf -p hello -n 20 --mode hybrid --temp 0.9 -s 5 --json --receipt r.json";
  const std::string digest = shell.done(run).member("digest");
  const std::string receipt = shell.read("r.json");
  CHECK(shell.done("nofloat verify r.json -m m.gguf -t 3 -b 2 --kernel portable --json").member("digest") == digest);
  const Outcome again = shell(run);
  expect(again, 2, "exists");
  CHECK(again.out.empty());
  CHECK(shell.read("r.json") == receipt);

  shell.write("other.gguf", seeded_file({.seed = 1}));
  shell.write("short.gguf", seeded_file({.context_length = 8}));
  expect(shell("nofloat verify r.json -m other.gguf"), 1, "wrong model");
  expect(shell("nofloat verify r.json -m short.gguf"), 1, "wrong model");
  const auto edited = [&shell](const std::string& edit) {
    return shell("sed '" + edit + "' r.json | nofloat verify - -m m.gguf");
  };
  expect(edited("1s/^/\xEF\xBB\xBF/; s/$/\r/; G"), 0, "PASS");
  expect(edited(R"(s/"seed": 5/"seed": 6/)"), 1, "the sampler picks");
  expect(edited(R"(s/"seed": 5/&.0/)"), 0, "PASS");
  expect(edited("s/hybrid/w8a8/"), 1, "the prompt or the mode");
  expect(edited(R"(s/"arithmetic_version": /&7e/)"), 1, "SKIP: the receipt is of arithmetic version");
  expect(edited(R"(s/"receipt_format": 2/&1/)"), 2, "receipt_format");
  expect(edited(R"(s/"ids": \[/&1, /)"), 2, "one for each of the 21 ids");
  expect(edited("$d"), 2, "the text ends here");
}

TEST_CASE("a suite's -t reaches every case") {
  const Shell shell;
  write_cases(
      shell,
      R"({"name": "a", "gate": "tokens", "threads": 1, "min-positions": 1, "min-top1": 0, "max-kl": 9, "max-margin": 99})");
  shell.done(kSuite + "-t 3 --out report");
  CHECK(holds(shell.read("report/1-a/timings.json"), R"("threads": 3)"));
  expect(shell(kSuite + "-t -2"), 2, "-t takes");
}

TEST_CASE("gate invariance tries every mode, and its shards merge to the same bytes") {
  const Shell shell;
  const std::string gate = "nofloat gate invariance -m m.gguf -n 12 ";
  const Outcome whole = shell.done(gate + "--json");
  CHECK(whole.json().root()["modes"].size() == 3);
  CHECK(shell.done(gate + "--shard 2/2 >2; " + gate + "--shard 1/2 >1; nofloat gate merge 2 1 --json").out ==
        whole.out);
  expect(shell("nofloat gate invariance -m m.gguf --mode w8a8 --ids 1,5"), 0, "of 24 tokens");
  CHECK(holds(shell.done(gate + "--out r >/dev/null; cat r/report.html").out, "rewinding"));
  expect(shell("nofloat gate invariance -m m.gguf -n 3"), 1, "SKIP");
}

TEST_CASE("--record changes nothing but what is expected, whatever the file's layout") {
  const Shell shell;
  const std::string start =
      "\xEF\xBB\xBF\r\n{\r\n\r\n\t\"Defaults\" : {\"model\":\"..//m.gguf\", \"ids\": [1,5], \"N_Predict\": 3.0, "
      "\"temp\": 0.50e0},\r\n\t\"cases\": [{\r\n\t\t\"note\": \"\\u00e9 }\",\r\n\t\t\"name\": \"new\"";
  const std::string middle = "\r\n\t}, {\"name\": \"old\", \"Expect\": { \"IDS\" : ";
  write_suite(shell, start + middle + "[1] }}]\r\n}\r\n\r\n");
  expect(shell(kSuite), 1, "run with --record");
  shell.done(kSuite + "--record");

  const Outcome run = shell.done("nofloat run -m m.gguf --ids 1,5 -n 3 --temp 0.5 --json --receipt r.json");
  const std::string ids = to_text(run.json().root()["ids"]);
  const std::string hash = shell("cat r.json").member("model_sha256");
  const std::string recorded =
      start + ",\r\n\t\t\"expect\": {\"ids\": " + ids + ", \"text\": " + json_string(run.member("text")) +
      ", \"digest\": \"" + run.member("digest") + "\", \"arithmetic_version\": " + std::to_string(kArithmeticVersion) +
      "}" + middle + ids + " }}],\r\n\r\n\t\"sha256\": {\"../m.gguf\": \"" + hash +
      "\"},\r\n\r\n\t\"suite_format\": 1\r\n}\r\n\r\n";
  CHECK(shell.read("s/suite.json") == recorded);
  expect(shell(kSuite), 0, "2 passed");

  shell.write("m.gguf", seeded_file({.seed = 1}));
  expect(shell(kSuite + "--record"), 1, "wrong model");
  CHECK(shell.read("s/suite.json") == recorded);
}

TEST_CASE("runs that record at once keep each other's records") {
  const Shell shell;
  write_cases(shell, R"({"name": "a"}, {"name": "b"}, {"name": "c"}, {"name": "d"}, {"name": "e"}, {"name": "f"})");
  shell.done("for name in a b c d e f; do { " + kSuite + "--record --only $name || touch s/failed; } & done; wait");
  expect(shell(kSuite), 0, "6 passed");
  CHECK(shell.done("ls -A s").out == "suite.json\n");
}

TEST_CASE("a suite that is edited while it records keeps the edit, and every record that is still true") {
  const Shell shell;
  write_cases(shell, R"({"name": "a", "file": "pipe"}, {"name": "b", "seed": 1})");
  // Opening the pipe waits until the run has read the suite.
  const Outcome outcome =
      shell("mkfifo s/pipe; " + kSuite +
            R"(--record & exec 3>s/pipe; )"
            R"(sed 's/"seed": 1/"seed": 2/' s/suite.json >new; mv new s/suite.json; echo x >&3; exec 3>&-; wait $!)");
  expect(outcome, 2, "the case \"b\" or its pin changed");
  const JsonDocument suite(shell.read("s/suite.json"), "suite");
  CHECK(suite.root()["cases"].at(0)["expect"].found());
  CHECK(to_text(suite.root()["cases"].at(1)) == R"({"name": "b", "seed": 2})");
}

TEST_CASE("a default chat format is left out of cases that have no conversation") {
  const Shell shell;
  write_suite(shell, R"({"defaults": {"model": "../m.gguf", "chat-format": "chatml", "n-predict": 2},
    "cases": [{"name": "a", "prompt": "a"}, {"name": "b", "gate": "invariance", "mode": "lossless"}]})");
  expect(shell(kSuite + "--record"), 0, "2 passed");
}

TEST_CASE("a gate that compared next to nothing is skipped") {
  const Shell shell;
  const std::string tokens = "nofloat gate tokens -m m.gguf --ignore-eos --min-top1 0 --max-kl 9 --max-margin 99 -p a ";
  expect(shell(tokens + "--mode w8a8 -n 1"), 1, "SKIP: too few positions in the mode under test: 1,");
  expect(shell(tokens + "--mode w8a8 -n 1 --min-positions 1"), 0, "PASS");
  expect(shell(tokens + "--mode w8a8 -n 32"), 0, "PASS");
  expect(shell(tokens + "--mode hybrid -n 32"), 1, "test: 31, and --min-positions is 32");
  shell.done(tokens + R"(-n 4 --shard 1/1 | sed 's/, "min_positions": 32//' >older.json)");
  CHECK_FALSE(holds(shell.read("older.json"), "min_positions"));
  expect(shell("nofloat gate merge older.json"), 1, "SKIP: too few positions");

  expect(shell("nofloat diff -m m.gguf --ids 1"), 1, "SKIP: one token");
  expect(shell("cp m.gguf same.gguf; nofloat diff -m m.gguf --reference same.gguf"), 1,
         "SKIP: the reference is the same");
  shell.done("nofloat trace -m m.gguf -p abc --step embedding --out dumps");
  expect(shell("nofloat diff -m m.gguf --dumps dumps"), 1, "SKIP: only the embedding");
}

TEST_CASE("a build that does not give its committed digests passes no gate, makes no shard and records nothing") {
  const Shell shell;
  const JsonDocument selftest = shell.done("nofloat selftest --json").json();
  const Json cases = selftest.root()["cases"];
  const uint64_t digest =
      std::stoull(std::string(cases.at(cases.size() - 1)["digest"].string().substr(0, 16)), nullptr, 16);
  std::string program = read_file(NOFLOAT_PROGRAM);
  const std::string_view stored(reinterpret_cast<const char*>(&digest), sizeof digest);
  REQUIRE(holds(program, stored));
  for (size_t at = 0; (at = program.find(stored, at)) != std::string::npos;) program[at] ^= 1;
  shell.write("broken", {program.begin(), program.end()});
  shell.done("chmod +x broken; nofloat run -m m.gguf -p a -n 2 --receipt r.json");
  write_cases(shell, R"({"name": "a"}, {"name": "b", "gate": "probe"})");
  const std::string suite = shell.read("s/suite.json");

  for (const std::string words : {"gate tokens", "gate distribution -p a", "gate peer --logits x", "gate invariance",
                                  "diff", "probe", "verify r.json", "gate tokens --shard 1/2 --out parts"}) {
    expect(shell("./broken " + words + " -m m.gguf"), 1, "FAIL: this build of nofloat is broken");
  }
  CHECK(shell.done("ls parts").out.empty());
  expect(shell("./broken gate suite s/suite.json --record"), 1, "0 passed, 2 failed");
  CHECK(shell.read("s/suite.json") == suite);
}

TEST_CASE("a golden failure gives the first token that differs, and the margin that the logits have there") {
  const Shell shell;
  std::vector<Token> ids = shell.done("nofloat run -m m.gguf --ids 1,5 -n 12 --json").ids();
  const auto against = [&](const std::string& expected) {
    write_cases(shell, R"({"name": "g", "ids": [1, 5], "expect": )" + expected + "}");
    return shell(kSuite);
  };
  const auto listed = [](const std::vector<Token>& list) {
    return JsonWriter().begin_object().key("ids").array(list).end_object().text();
  };
  expect(against(listed(ids)), 0, "PASS");
  expect(against(listed({ids.begin(), ids.end() - 1})), 1, "token 11 differs: expected the end");
  expect(against(R"({"text": "?!"})"), 1, "token 0 differs");
  expect(against(R"({"digest": ")" + std::string(64, 'A') + "\"}"), 1, "the digest is");

  const TestModel model(Recipe{});
  TestContext context(model);
  context.all_logits({1, 5, ids[0], ids[1]});
  const std::vector<int32_t> row = context.last_logits();
  const int64_t margin = int64_t{row[static_cast<size_t>(ids[2])]} - row[static_cast<size_t>(ids[2] ^ 1)];
  ids[2] ^= 1;
  const Outcome failed = against(listed(ids));
  expect(failed, 1, "token 2 differs");
  expect(failed, 1, std::string("with a margin of ") + to_places(margin, 20, 6).c_str());
}

TEST_CASE("a suite passes only if something ran, and only an optional case may lack its model") {
  const Shell shell;
  shell.write("float.gguf", seeded_file({.types = kOnlyF32}));
  write_cases(shell, R"({"name": "ok", "gate": "invariance", "mode": "lossless"},
    {"name": "optional", "model": "absent.gguf", "optional": true},
    {"name": "required", "model": "absent.gguf"},
    {"name": "idle", "gate": "tokens", "model": "../float.gguf", "optional": true},
    {"name": "strict", "gate": "tokens", "max_kl": 0})");
  CHECK(shell.done(kSuite + "--list").out == "ok\noptional\nrequired\nidle\nstrict\n");
  expect(shell(kSuite + "--only 'o*' --junit a.xml"), 0, "1 passed, 0 failed, 1 skipped");
  CHECK(holds(shell.read("a.xml"), R"(tests="2" failures="0" errors="0" skipped="1")"));
  expect(shell(kSuite + "--junit a.xml"), 2, "exists");
  expect(shell(kSuite + "--only optional"), 1, "SKIP: no case ran");
  expect(shell(kSuite + "--only ok --only required"), 1, "FAIL: required was skipped");
  expect(shell(kSuite + "--only idle"), 1, "FAIL: idle was skipped");
  expect(shell(kSuite + "--only strict"), 1, "mean KL is");
  expect(shell(kSuite + "--only strcit"), 2, "did you mean strict?");
  write_cases(shell, "");
  expect(shell(kSuite), 1, "SKIP");
}

TEST_CASE("a fault in a suite is named before any case runs") {
  const Shell shell;
  const std::pair<const char*, const char*> faults[] = {
      {R"({"name": "a", "promt": "x"})",
       "suite.json:1:108: \"promt\" is not a key of a case of the kind golden; did you mean prompt?"},
      {R"({"name": "a", "gate": "tokens", "expect": {}})", "\"expect\" is not a key"},
      {R"({"name": "a", "gate": "invarianse"})", "did you mean invariance?"},
      {R"({"name": "a", "expect": {"txet": ""}})", "did you mean text?"},
      {R"({"name": "a", "receipt": "r.json"})", "\"receipt\" is not a key"},
      {R"({"name": "a", "top-k": 1, "top_k": 2})", "appears twice"},
      {R"({"name": "a", "ignore-eos": "no"})", "true or false"},
      {R"({"name": "a", "mode": ["w8a8", "lossless"]})", "\"mode\" takes one value"},
      {R"({"name": "a", "prompt": [1, 2]})", "should be a string"},
      {R"({"name": "a", "model": null})", "either \"model\" or \"hf-repo\""},
      {R"({"name": "a\u001b"})", "one short line"},
      {R"({"name": "a"}, {"name": "a"})", "an earlier case"},
      {"{}", "\"name\" is missing"}};
  for (const auto& [cases, message] : faults) {
    write_cases(shell, cases);
    expect(shell(kSuite), 2, message);
  }
  write_cases(shell, R"({"name": "a"})", R"("sha256": {"../m.ggfu": ""}, )");
  expect(shell(kSuite), 2, "did you mean ../m.gguf?");
  write_suite(shell, R"({"defaults": {"treads": 1}, "cases": []})");
  expect(shell(kSuite), 2, "did you mean threads?");
}

TEST_CASE("a bad flag or input in a case gives status 2, once the other cases have been reported") {
  const Shell shell;
  for (const std::string fault :
       {R"("top-p": 2)", R"("mode": "fast")", R"("file": "absent")", R"("ids": [9999])", R"("stop": "a\u0000b")"}) {
    write_cases(shell,
                R"({"name": "bad", )" + fault + R"(}, {"name": "ok", "gate": "invariance", "mode": "lossless"})");
    const Outcome outcome = shell(kSuite);
    expect(outcome, 2, "the case \"bad\" could not run");
    CHECK(holds(outcome.out, "1 passed, 1 failed"));
  }
  shell.done(kSuite + "--shard 1/1 >1");
  expect(shell("nofloat gate merge 1"), 2, "could not run");
}

TEST_CASE("a suite's shards merge to the bytes of its whole report, unless they ran different files") {
  const Shell shell;
  shell.done("nofloat run -m m.gguf -p a -n 5 --receipt r.json");
  write_cases(shell,
              R"({"name": "a/1", "gate": "verify", "receipt": "../r.json"}, {"name": "b", "expect": {"ids": [1]}},
                        {"name": "a 1", "gate": "tokens", "max-kl": 1, "min-positions": 1})");
  expect(shell(kSuite + "--out whole"), 1, "2 passed, 1 failed");
  expect(shell(kSuite + "--out whole"), 2, "exists");
  shell.done(kSuite + "--shard 2/2 --out parts && " + kSuite + "--shard 1/2 --out parts");
  expect(shell("nofloat gate merge parts --out merged --junit merged.xml"), 1, "FAIL: b failed");
  for (const std::string name : {"/report.json", "/report.html", "/junit.xml"})
    CHECK(shell.read("merged" + name) == shell.read("whole" + name));
  CHECK(shell.read("merged.xml") == shell.read("whole/junit.xml"));
  CHECK(holds(shell.read("whole/1-a-1/report.json"), "pass"));

  shell.write("m.gguf", seeded_file({.seed = 1}));
  expect(shell(kSuite + "--shard 2/2 >2; nofloat gate merge parts/shard-1-of-2.json 2"), 2, "different files");
  expect(shell(kSuite + "--shard 2/2 --only b >2; nofloat gate merge parts/shard-1-of-2.json 2"), 2, "another job");
}

TEST_CASE("tokens that hold markup and control characters stay text in suites, JUnit files and verify") {
  const Shell shell;
  EditedFile file{Recipe{}};
  file.keys["tokenizer.ggml.tokens"] = [](gguf::Writer& writer, Text key) {
    writer.begin_array(key, gguf::ValueType::kString, 320);
    for (unsigned i = 0; i < 320; ++i) {
      char text[40];
      i >= 3 && i < 259 ? std::snprintf(text, sizeof text, "<0x%02X>", i - 3)
                        : std::snprintf(text, sizeof text, "<script>\"&\x1b[2J\a\xC2\x9B\xFF\xEF\xBF\xBF%u", i);
      writer.put_element(Text(text, std::string_view(text).size()));
    }
  };
  shell.write("m.gguf", file.bytes());
  shell.done("nofloat run -m m.gguf --ids 300,301 -n 40 --temp 100 --top-k 0 --receipt r.json");
  write_cases(
      shell,
      R"({"name": "<script>&\"", "expect": {"ids": [300]}}, {"name": "v", "gate": "verify", "receipt": "../r.json"},
                        {"name": "new", "temp": 100, "top-k": 0, "n-predict": 40})");
  shell.done(kSuite + "--record --only new");
  const Outcome suite = shell(kSuite + "--out r");
  expect(suite, 1, "2 passed, 1 failed");
  const std::string xml = shell.read("r/junit.xml");
  CHECK(holds(xml, R"(id 300 &#34;&#60;script&#62;\&#34;&#38;\u001b[2J)"));
  CHECK_FALSE(holds(xml + shell("cat r/report.html r/2-v/report.html").out, "<script"));
  CHECK_FALSE(holds(xml, "\xEF\xBF\xBF"));
  CHECK(shell("cat r/report.json").member("verdict") == "fail");
  for (const std::string& text :
       {suite.out, shell("cat r/*.* s/*").out, shell.done("nofloat verify r.json -m m.gguf").out}) {
    CHECK(holds(text, "\\u001b[2J"));
    CHECK(text.find_first_of("\x1b\a\x9B\xFF") == std::string::npos);
  }
}

// One case that passes, one that fails and one that is skipped.
void write_one_of_each(const Shell& shell) {
  write_cases(shell, R"({"name": "good one"}, {"name": "bad", "expect": {"ids": [1]}},
                        {"name": "absent", "model": "absent.gguf", "optional": true})");
  shell.done(kSuite + "--record --only 'good one'");
}

TEST_CASE("the example for CTest passes, fails and skips as the cases do") {
  const Shell shell;
  const std::string folder = "'" NOFLOAT_SUITE_EXAMPLE "'";
  expect(shell("nofloat gate suite " + folder + "/suite.json --list"), 0, "qwen2.5-0.5b-capital");
  write_one_of_each(shell);
  shell.done("cmake -S " + folder + " -B b -DNOFLOAT='" NOFLOAT_PROGRAM "' -DSUITE=\"$PWD/s/suite.json\"");
  const std::string results = shell("ctest --test-dir b").out;
  for (const char* part : {"1 tests failed out of 3", "bad (Failed)", "absent (Skipped)"})
    CHECK_MESSAGE(holds(results, part), results);
}

TEST_CASE("the example for pytest passes, fails and skips as the cases do" *
          doctest::skip(lacks_program("python3 -c 'import pytest'"))) {
  const Shell shell;
  const std::string folder = "'" NOFLOAT_SUITE_EXAMPLE "'";
  write_one_of_each(shell);
  expect(shell("NOFLOAT='" NOFLOAT_PROGRAM
               "' SUITE=s/suite.json PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python3 -B -m pytest -p no:cacheprovider " +
               folder),
         1, "1 failed, 1 passed, 1 skipped");
}

}  // namespace
}  // namespace nf
#endif
