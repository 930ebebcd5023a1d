// cli/gate_distribution_test.cpp: gate distribution, gate peer, their reports and their shards, as a user runs them.
#ifndef _WIN32
#include <doctest/doctest.h>

#include <bit>
#include <cmath>
#include <sstream>

#include "host/hashing.h"
#include "testing/edited_file.h"
#include "testing/program.h"

namespace nf {
namespace {

constexpr size_t kWidth = Recipe{}.vocabulary;
constexpr size_t kNpyHeader = 128;
constexpr Recipe kF32{.types = kOnlyF32, .outliers = Outliers::kNone};

double figure(const Json& value) { return std::stod(std::string(value.number())); }
double figure(const Outcome& outcome, const char* key) { return figure(outcome.json().root()[key]); }

std::string ids(size_t count) {
  std::string list = " --ids 1";
  for (const Token token : random_tokens(count - 1)) list.append(",").append(std::to_string(token));
  return list;
}

std::string gate(const std::string& flags) { return "nofloat gate distribution -c 40" + ids(200) + " " + flags; }

void check_refused(const Outcome& outcome, const std::string& part) {
  CHECK(outcome.status == 2);
  CHECK_MESSAGE(holds(outcome.err, part), outcome.err);
}

void put(const Shell& shell, const std::string& name, const std::string& bytes) {
  shell.write(name, {bytes.begin(), bytes.end()});
}

template <class Word>
void append(std::string& bytes, Word word) {
  for (size_t i = 0; i < sizeof word; ++i) bytes += static_cast<char>(word >> (8 * i));
}

void append_float(std::string& bytes, double value) {
  append(bytes, std::bit_cast<uint32_t>(static_cast<float>(value)));
}

std::vector<double> logits_in(const std::string& npy) {
  std::vector<double> logits;
  for (size_t at = kNpyHeader; at < npy.size(); at += 4) {
    logits.push_back(std::ldexp(static_cast<int32_t>(load_le<uint32_t>(&bytes_of(npy)[at])), -20));
  }
  return logits;
}

std::vector<double> log_softmax(const std::vector<double>& logits, size_t row) {
  std::vector<double> result(&logits[row * kWidth], &logits[row * kWidth] + kWidth);
  double total = 0;
  for (const double logit : result) total += std::exp(logit);
  for (double& logit : result) logit -= std::log(total);
  return result;
}

TEST_CASE("a window's rows are the model's logits, and their statistics those of double") {
  const Shell shell;
  shell.done("nofloat gate distribution -m m.gguf --mode hybrid --windows 0:10:40 --save-logits --out r" + ids(50));
  shell.done("nofloat logits -m m.gguf -o p.npy" + ids(49));
  shell.done("nofloat logits -m m.gguf -o q.npy --mode hybrid --split 9" + ids(49));
  const std::string saved = shell.read("r/window-0-candidate.npy").substr(kNpyHeader);
  CHECK(saved.size() == 40 * kWidth * 4);
  CHECK(shell.read("q.npy").ends_with(saved));
  CHECK(shell.read("p.npy").ends_with(shell.read("r/window-0-reference.npy").substr(kNpyHeader)));

  std::istringstream lines(shell.read("r/rows.jsonl"));
  size_t position = 9;
  for (std::string line; std::getline(lines, line); ++position) {
    const JsonDocument document(line, "row");
    const Json row = document.root();
    const std::vector<double> p = log_softmax(logits_in(shell.read("p.npy")), position);
    const std::vector<double> q = log_softmax(logits_in(shell.read("q.npy")), position);
    double kl = 0;
    for (size_t i = 0; i < kWidth; ++i) kl += std::exp(p[i]) * (p[i] - q[i]);
    CHECK(row["position"].count() == position);
    CHECK(row["target"].integer() == random_tokens(49)[position]);
    CHECK(figure(row["kl"]) == doctest::Approx(kl).epsilon(1e-6).scale(0));
    CHECK(figure(row["candidate"]["nll"]) == doctest::Approx(-q[row["target"].count()]).epsilon(1e-8));
    Sha256 hash;
    hash.add(bytes_of(saved).slice((position - 9) * kWidth * 4, kWidth * 4));
    CHECK(row["candidate"]["sha256"].string() == to_hex(hash.finish().bytes));
  }
  CHECK(position == 49);
}

TEST_CASE("chunks give the perplexities of the perplexity command") {
  const Shell shell;
  const Outcome outcome = shell.done(gate("-m m.gguf --mode hybrid --split 7 --json"));
  const std::string alone = "nofloat perplexity -m m.gguf -c 40 --split 7 --json" + ids(200);
  CHECK(figure(outcome, "rows") == 5 * 32);
  for (const auto& [key, mode] : {std::pair("reference_perplexity", ""), {"candidate_perplexity", " --mode hybrid"}}) {
    CHECK(figure(outcome, key) == doctest::Approx(figure(shell.done(alone + mode), "perplexity")).epsilon(1e-8));
  }
}

TEST_CASE("canary: a file with a wrong rotation base fails, and the loss is laid on the file") {
  const Shell shell;
  shell.write("f32.gguf", seeded_file(kF32));
  shell.write("bad.gguf", EditedFile(kF32).set_real("llama.rope.freq_base", 100).bytes());
  shell.done("nofloat convert f32.gguf -o good8.gguf --type q8_0 && nofloat convert bad.gguf -o bad8.gguf --type q8_0");
  const Outcome good = shell.done(gate("-m good8.gguf --reference f32.gguf --mode w8a8 --json"));
  const JsonDocument parts = good.json();
  CHECK(figure(parts.root()["file_loss"]["mean_kl"]) ==
        figure(shell.done(gate("-m good8.gguf --reference f32.gguf --json")), "mean_kl"));
  CHECK(figure(parts.root()["mode_loss"]["mean_kl"]) == figure(shell.done(gate("-m good8.gguf --json")), "mean_kl"));

  const Outcome bad = shell(gate("-m bad8.gguf --reference f32.gguf --mode w8a8 --json"));
  CHECK(bad.status == 1);
  CHECK(bad.member("verdict") == "fail");
  CHECK(figure(bad.json().root()["file_loss"]["mean_kl"]) > 10 * figure(bad.json().root()["mode_loss"]["mean_kl"]));
}

TEST_CASE("a gate whose fast path did not run, or that compared a file with itself, does not pass") {
  const Shell shell;
  shell.write("f32.gguf", seeded_file(kF32));
  for (const char* flags : {"-m f32.gguf", "-m m.gguf --mode lossless", "-m m.gguf --reference m.gguf"}) {
    const Outcome outcome = shell(gate(flags) + " --json");
    CHECK(outcome.status == 1);
    CHECK(outcome.member("verdict") == "skip");
    CHECK(figure(outcome, "eight_bit_products") == 0);
  }
}

TEST_CASE("short text, bad windows and another vocabulary are refused") {
  const Shell shell;
  const std::string start = "nofloat gate distribution -m m.gguf" + ids(230) + " ";
  check_refused(shell(start), "one chunk needs 512");
  check_refused(shell(start + "--windows 1:200:30"), "1:200:30 needs 231");
  check_refused(shell(start + "--windows long"), "32768:1025:64 needs 33857");
  check_refused(shell(start + "--windows 4294967295:4294967295:4294967295"), "needs 12884901885");
  for (const char* bad : {"1:2", "1:0:3", "1:2:0", "1:2:3:4", "-1:2:3", "''"}) {
    check_refused(shell(start + "--windows " + bad), "offset:prefix:rows");
  }
  shell.write("wide.gguf", seeded_file({.vocabulary = 352}));
  check_refused(shell(gate("-m m.gguf --reference wide.gguf")), "352 tokens, not 320");
  std::string renamed = shell.read("m.gguf");
  put(shell, "other.gguf", renamed.replace(renamed.find("<unk>"), 5, "<nuk>"));
  check_refused(shell(gate("-m m.gguf --reference other.gguf")), "token 0");
}

TEST_CASE("gate peer reads int32, float32 and float16, and catches rows that are off by one position") {
  const Shell shell;
  shell.done("nofloat logits -m m.gguf -o own.npy" + ids(40));
  const std::string own = shell.read("own.npy");
  const auto peer = [&](const std::string& bytes, size_t tokens = 40) {
    put(shell, "peer.npy", bytes);
    return shell("nofloat gate peer -m m.gguf --logits peer.npy --json" + ids(tokens));
  };
  const auto as = [&own](const char* type) { return own.substr(0, kNpyHeader).replace(own.find("<i4"), 3, type); };
  std::string singles = as("<f4");
  std::string halves = as("<f2");
  for (const double logit : logits_in(own)) {
    append_float(singles, logit - 3);
    append(halves, static_cast<uint16_t>(kFloat16.encode({std::llround(std::ldexp(logit, 20)), -20})));
  }
  CHECK(peer(own).status == 0);
  CHECK(figure(peer(own), "mean_kl") == 0);
  CHECK(figure(peer(own), "rows") == 40);
  CHECK(figure(peer(singles), "mean_kl") < 1e-12);
  CHECK(figure(peer(halves), "mean_kl") > 1e-10);
  CHECK(figure(peer(halves), "mean_kl") < 1e-4);

  const std::string first_row = own.substr(kNpyHeader, kWidth * 4);
  CHECK(peer(as("<i4") + own.substr(kNpyHeader + kWidth * 4) + first_row).member("verdict") == "fail");

  check_refused(peer(own, 41), "40 rows, and the input has 41");
  check_refused(peer(own.substr(0, own.size() - 4)), "cut short");
  check_refused(peer(as("<u4") + own.substr(kNpyHeader)), "<u4");
  check_refused(peer("hello"), "neither");
  singles.resize(singles.size() - 4);
  for (const double bad : {std::nan(""), -HUGE_VAL, 2048.0}) {
    std::string spoiled = singles;
    append_float(spoiled, bad);
    check_refused(peer(spoiled), "row 39 holds");
  }
}

// One chunk of 80 tokens, as llama-perplexity stores it. `spoil` edits each row first.
template <class Spoil>
std::string base_file(const std::vector<double>& logits, Spoil spoil) {
  std::string file = "_logits_";
  for (const uint32_t word : {80U, uint32_t{kWidth}, 1U, 7U}) append(file, word);  // BOS replaces the 7
  for (const Token token : random_tokens(79)) append(file, token);
  for (size_t row = 40; row < 79; ++row) {
    const std::vector<double> values = log_softmax(spoil(logits, row), row);
    const auto [least, top] = std::minmax_element(values.begin(), values.end());
    REQUIRE(*least < *top - 20);
    append_float(file, 16.0 / 65535);
    append_float(file, *top - 16);
    for (const double value : values) {
      append(file, static_cast<uint16_t>(std::lround(std::max(value - *top + 16, 0.0) * 65535 / 16)));
    }
  }
  return file;
}

TEST_CASE("a base file's clipped tail costs nothing, unless it hides a likely token") {
  const Shell shell;
  shell.write("m.gguf", EditedFile(kF32).set_floats("output_norm.weight", std::vector<float>(64, 6)).bytes());
  shell.done("nofloat logits -m m.gguf -o own.npy" + ids(80));
  const std::vector<double> logits = logits_in(shell.read("own.npy"));
  const std::string faithful = base_file(logits, [](const std::vector<double>& same, size_t) { return same; });
  put(shell, "base", faithful);
  const std::string command = "nofloat gate peer -m m.gguf --logits base --json";
  CHECK(figure(shell.done(command), "mean_kl") < 1e-8);
  CHECK(figure(shell.done(command), "largest_difference") < 1e-3);
  check_refused(shell(command + ids(80)), "differ at token 0");

  put(shell, "base", base_file(logits, [](std::vector<double> edited, size_t row) {
        *std::max_element(&edited[row * kWidth], &edited[row * kWidth] + kWidth) -= row == 50 ? 100 : 0;
        return edited;
      }));
  CHECK(shell(command).member("verdict") == "fail");
  put(shell, "base", faithful.substr(0, faithful.size() - 2));
  check_refused(shell(command), "cut short");
}

TEST_CASE("merged shards equal the whole run byte for byte, whatever the threads, batch and kernel") {
  for (const std::string& start : {gate(""), std::string("nofloat gate tokens -n 8 ")}) {
    const std::string command = start + "-m m.gguf --mode hybrid";
    const Shell shell;
    const Outcome whole = shell(command + " --out whole");
    shell.done(command + " --shard 1/3 --out parts -t 1 -b 7");
    shell.done(command + " --shard 2/3 --out parts --kernel portable");
    shell.done(command + " --shard 3/3 -b 1 > 3.json");
    const Outcome merged = shell("nofloat gate merge 3.json parts --out merged");
    CHECK(merged.status == whole.status);
    CHECK(merged.out == whole.out);
    shell.done("rm whole/timings.json && diff -r whole merged");
    CHECK(shell("nofloat gate merge 3.json parts --json").out == shell(command + " --json").out);

    check_refused(shell("nofloat gate merge parts"), "shard 3/3 is missing");
    check_refused(shell("nofloat gate merge parts 3.json 3.json"), "shard 3/3 is repeated");
    check_refused(shell("head -c 900 3.json > cut.json; nofloat gate merge parts cut.json"), "cut.json");
    check_refused(shell("nofloat gate merge parts whole/report.json"), "not a shard");
    shell.write("other.gguf", seeded_file({.seed = 1}));
    for (const char* change : {"-m other.gguf", "--mode w8a8", "--max-kl 1", "--shard 3/4"}) {
      shell.done(with_defaults(start + change, {"-m m.gguf", "--mode hybrid", "--shard 3/3"}) + " > foreign.json");
      check_refused(shell("nofloat gate merge parts foreign.json"), "another job");
    }
    for (const char* bad : {"0/3", "4/3", "3", "1/x"})
      check_refused(shell(command + " --shard " + bad), "I from 1 to N");
  }
}

TEST_CASE("the GNU parallel example runs, also with more shards than windows" *
          doctest::skip(lacks_program("parallel --version | grep GNU"))) {
  const Shell shell;
  shell.done("HOME=. parallel '" NOFLOAT_PROGRAM "' gate distribution -m m.gguf -c 40" + ids(200) +
             " -t 1 --shard {}/8 --out shards ::: $(seq 8)");
  CHECK(shell.done("nofloat gate merge shards --out report").out == shell.done(gate("-m m.gguf")).out);
}

TEST_CASE("a report is never overwritten, and a run that breaks off leaves none") {
  const Shell shell;
  shell.done(gate("-m m.gguf --out r"));
  const std::string report = shell.read("r/report.json");
  check_refused(shell(gate("-m m.gguf --mode hybrid --out r")), "never overwritten");
  CHECK(shell.read("r/report.json") == report);

  shell.done("mkdir broken && echo mine > broken/window-3-reference.npy");
  check_refused(shell(gate("-m m.gguf --save-logits --out broken")), "window-3-reference.npy");
  CHECK(shell.read("broken/window-3-reference.npy") == "mine\n");
  CHECK(shell("ls broken | grep -v npy").out.empty());
}

// Files of one model, from the largest and closest to the smallest, which has a wrong rotation base.
struct Quantised : Shell {
  Quantised() {
    write("f32.gguf", seeded_file(kF32));
    write("bad.gguf", EditedFile(kF32).set_real("llama.rope.freq_base", 100).bytes());
    done("nofloat convert f32.gguf -o q8.gguf --type q8_0 && nofloat convert f32.gguf -o f16.gguf --type f16");
    done("nofloat convert bad.gguf -o '<bad>.gguf' --type q8_0");
  }

  static std::string all(const std::string& flags) {
    return gate("-m f16.gguf -m '<bad>.gguf' -m q8.gguf --reference f32.gguf " + flags);
  }
};

TEST_CASE("several files pass only if all do, and each has the report that it has alone") {
  const Quantised shell;
  const Outcome outcome = shell(Quantised::all("--json --out r"));
  const JsonDocument report = outcome.json();
  CHECK(outcome.status == 1);
  CHECK_FALSE(report.root()["pick"].found());
  std::string verdicts;
  for (const Json candidate : report.root()["candidates"]) {
    const std::string file(candidate["file"].string());
    const std::string folder(candidate["folder"].string());
    const Outcome alone = shell(gate("--reference f32.gguf --json -m '" + file + "'"));
    CHECK(shell.read("r/" + folder + "/report.json") == alone.out);
    CHECK(figure(candidate["mean_kl"]) == figure(alone, "mean_kl"));
    CHECK(holds(shell.read("r/report.html"), folder + "/report.html"));
    verdicts += candidate["verdict"].string();
  }
  CHECK(verdicts == "passfailpass");
  CHECK_FALSE(holds(shell.read("r/report.html"), "<bad>"));
  shell.done(gate("-m f16.gguf -m q8.gguf --reference f32.gguf"));
  check_refused(shell(gate("-m f16.gguf -m q8.gguf")), "need --reference");
}

TEST_CASE("--pick smallest names the smallest file that passes, and fails if none does") {
  const Quantised shell;
  const Outcome outcome = shell.done(Quantised::all("--pick smallest --json --junit pick.xml"));
  CHECK(outcome.member("pick") == "q8.gguf");
  CHECK(holds(shell.read("pick.xml"), R"(name="pick" value="q8.gguf")"));
  const double q8_kl = figure(outcome.json().root()["candidates"].at(2)["mean_kl"]);
  std::ostringstream stricter;
  stricter << "--pick smallest --json --max-kl " << q8_kl / 2;
  CHECK(shell.done(Quantised::all(stricter.str())).member("pick") == "f16.gguf");
  CHECK(shell(Quantised::all("--pick smallest --max-kl 0")).status == 1);
}

TEST_CASE("the shards of several files merge into the whole run's reports") {
  const Quantised shell;
  const std::string command = Quantised::all("--pick smallest --mode w8a8");
  shell.done(command + " --out whole && " + command + " --shard 1/2 --out parts && " + command + " --shard 2/2 >2");
  shell.done("nofloat gate merge parts 2 --out merged && rm whole/timings.json && diff -r whole merged");
}

TEST_CASE("--force replaces a report whole, keeps other files, and keeps the old report if the run breaks off") {
  const Quantised shell;
  shell.done(Quantised::all("--pick smallest --save-logits --out r --junit r.xml && echo mine >r/notes.txt"));
  const std::string listing = "find r -type f | sort | xargs cksum";
  const std::string before = shell.done(listing).out;
  check_refused(shell(gate("-m m.gguf --junit r.xml")), "never overwritten");
  check_refused(shell(gate("-m m.gguf --chunks 99 --out r --force")), "--chunks 99");
  CHECK(shell.done(listing).out == before);

  shell.done(gate("-m m.gguf --out r --junit r.xml --force"));
  CHECK(shell.done("ls -A r").out == "notes.txt\nreport.html\nreport.json\nrows.jsonl\ntimings.json\n");
  CHECK_FALSE(holds(shell.read("r.xml"), "pick"));
  check_refused(shell("mkdir s; echo '{}' >s/report.json; " + gate("-m m.gguf --out s --force")),
                "not a gate's report");
}

TEST_CASE("every gate writes its verdict and figures as JUnit, where a skipped gate is a failure") {
  const Shell shell;
  shell.done("nofloat run -m m.gguf -p a -n 2 --receipt r && nofloat logits -m m.gguf -o p.npy" + ids(40));
  shell.done(gate("-m m.gguf --shard 1/1 >shard"));
  const std::pair<std::string, std::string> gates[] = {
      {gate("-m m.gguf"), "mean_kl"},
      {"nofloat gate merge shard", "mean_kl"},
      {"nofloat gate peer -m m.gguf --logits p.npy" + ids(40), "mean_kl"},
      {"nofloat gate tokens -m m.gguf -n 2 -p a", "positions"},
      {"nofloat gate invariance -m m.gguf -n 4", "verdict"},
      {"nofloat verify r -m m.gguf", "verdict"}};
  for (const auto& [command, key] : gates) {
    const Outcome outcome = shell(command + " --junit out.xml --force");
    const std::string xml = shell.read("out.xml");
    CHECK_MESSAGE(outcome.status < 2, outcome.err);
    CHECK(holds(xml, "<property name=\"" + key));
    CHECK(holds(xml, "<failure") == (outcome.status == 1));
  }
}

TEST_CASE("tokens that hold markup and control characters stay text in the page, the JSON and the terminal") {
  const Shell shell;
  const auto with_tokens = [](const std::vector<std::string>& texts) {
    EditedFile file{Recipe{}};
    file.set_text("general.name", "</title><script>\x1b");
    file.keys["tokenizer.ggml.tokens"] = [&texts](gguf::Writer& writer, Text key) {
      writer.begin_array(key, gguf::ValueType::kString, kWidth);
      for (size_t i = 0; i < kWidth; ++i) {
        char byte[8];
        std::snprintf(byte, sizeof byte, "<0x%02X>", static_cast<unsigned>((i - 3) % 256));
        const std::string text = i >= 3 && i < 259 ? byte : texts[i % texts.size()] + std::to_string(i);
        writer.put_element(Text(text));
      }
    };
    return file.bytes();
  };
  const std::string reversal{'\xE2', '\x80', '\xAE'};  // U+202E
  shell.write("m.gguf", with_tokens({"<script>\"'&", "\x1b[2J\a\r", "\xC2\x9B\xFF</p>", reversal}));
  for (const std::string& command : {gate("-m m.gguf"), "nofloat gate tokens -m m.gguf -n 8" + ids(90)}) {
    const Outcome outcome = shell("rm -rf r; " + command + " --out r");
    const std::string page = shell.read("r/report.html");
    CHECK(holds(page, "&#60;script&#62;"));
    CHECK_FALSE(holds(page, "<script"));
    CHECK(holds(outcome.out, "\\u001b[2J"));
    CHECK(holds(shell.read("r/report.json"), "\\u202e"));
    CHECK(JsonDocument(shell.read("r/report.json"), "report").root()["verdict"].found());
    for (const std::string& text : {outcome.out, outcome.err, shell("cat r/*").out}) {
      CHECK(text.find_first_of("\x1b\a\r\xFF") == std::string::npos);
      CHECK_FALSE(holds(text, "\xC2\x9B"));
      CHECK_FALSE(holds(text, reversal));
    }
  }
}

}  // namespace
}  // namespace nf
#endif
