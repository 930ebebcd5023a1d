// cli/commands_test.cpp: each command from end to end, on seeded models and, where they are at hand, real ones.
#ifndef _WIN32
#include "host/json/json_writer.h"
#include "testing/edited_file.h"
#include "testing/kernels.h"
#include "testing/program.h"
#include "testing/tokenizer.h"

namespace nf {
namespace {

std::vector<int32_t> npy_values(const std::string& file) {
  std::vector<int32_t> values;
  for (size_t at = 128; at < file.size(); at += 4)
    values.push_back(static_cast<int32_t>(load_le<uint32_t>(&bytes_of(file)[at])));
  return values;
}

double number(const Outcome& outcome, std::string_view key) {
  return std::stod(std::string(outcome.json().root()[key].number()));
}

TEST_CASE("run continues greedily, and prints the same text with and without --json") {
  const Shell shell;
  const TestModel model(Recipe{});
  TestContext context(model);
  const Outcome outcome = shell.done("nofloat run -m m.gguf -p 'once upon' -n 6 --json");
  check(context.evaluate(outcome.ids("prompt_ids"), Origin::kPrompt));
  for (const Token id : outcome.ids()) {
    const std::vector<int32_t> row = context.last_logits();
    CHECK(id == std::max_element(row.begin(), row.end()) - row.begin());
    check(context.append(id, Origin::kGenerated));
  }
  CHECK(outcome.ids().size() == 6);
  CHECK(outcome.member("stop_reason") == "length");
  CHECK(std::stoi(outcome.member("digest").substr(62), nullptr, 16) == context.digest().bytes[31]);
  const std::string text = shell.done("printf 'once upon' | nofloat run -m m.gguf -f - -n 6").out;
  CHECK(JsonDocument(json_string(text), "text").root().string() == outcome.member("text") + "\n");
}

TEST_CASE("of the engine's flags only the mode changes a digest, and of the sampler's each can") {
  const Shell shell;
  const auto digest = [&](const std::string& flags) {
    const std::string run = "nofloat run -m m.gguf -p 'a long enough prompt' -n 40 --ignore-eos --json ";
    return shell.done(with_defaults(run + flags, {"--temp 20", "--top-p 1", "--min-p 0"})).member("digest");
  };
  const std::string plain = digest("");
  for (const char* flags :
       {"--kernel PORTABLE", "-t 3 -b 2", "-c 0 --threads=1", "-s 0 --top-k 40 --repeat-penalty 1"}) {
    CHECK_MESSAGE(digest(flags) == plain, std::string(flags));
  }
  for (const char* flags : {"--mode W8A8", "--mode hybrid", "-s 1", "--top-k 0", "--top-p .5", "--min-p 0.5",
                            "--repeat-penalty 3", "--temp 0"}) {
    CHECK_MESSAGE(digest(flags) != plain, std::string(flags));
  }
  CHECK(digest("--top-p 0") == digest("--temp 0"));
}

TEST_CASE("run says why it stopped") {
  const Shell shell;
  const std::string run = "nofloat run -m m.gguf --ids 1,300 --ignore-eos --json ";
  const Outcome full = shell.done(run + "-c 5 -n -1");
  CHECK(full.member("stop_reason") == "context_full");
  CHECK(holds(full.err, "is full"));
  REQUIRE(full.ids().size() == 3);
  CHECK(shell.done(run + "--stop-ids " + std::to_string(full.ids()[0])).member("stop_reason") == "eos");
  CHECK(shell.done(run + "-n 0").ids().empty());
  const Outcome stopped = shell.done(run + "--temp 1000 --top-k 0 --top-p 1 --min-p 0 --stop never --stop a");
  CHECK(stopped.member("stop_reason") == "stop");
  CHECK_FALSE(holds(stopped.member("text"), "a"));
}

TEST_CASE("a model with no usable tokenizer replies in ids") {
  const Shell shell;
  shell.write("mute é.gguf", with_unknown_tokenizer(seeded_file({})));
  const std::vector<Token> ids = shell.done("nofloat run -m m.gguf --ids 1,300 -n 2 --json").ids();
  CHECK(shell.done("nofloat run -m 'mute é.gguf' --ids '[1, 300]' -n 2").out ==
        std::to_string(ids.at(0)) + "," + std::to_string(ids.at(1)) + "\n");
}

TEST_CASE("tokenize keeps every byte, and its output decodes") {
  const Shell shell;
  shell.done(R"(printf '\357\273\277 a\r\n\n\377</s> ' >text)");
  CHECK(shell.done("nofloat tokenize -m m.gguf -f text | nofloat tokenize -m m.gguf --decode -f -").out ==
        shell.read("text"));
  CHECK(shell.done("nofloat tokenize -m m.gguf -p '</s>' --special").out == "1,2\n");
  CHECK(shell.done("nofloat tokenize -m m.gguf -p '</s>' --special --no-bos --json").ids() == std::vector{2});
  CHECK(shell.done("nofloat tokenize -m m.gguf -p '</s>' --json").ids().size() > 4);
}

TEST_CASE("logits writes every row as a NumPy file") {
  const Shell shell;
  const TestModel model(Recipe{});
  shell.done("nofloat logits -m m.gguf --ids 1,5,300 -b 2 -o out.npy");
  const std::string file = shell.read("out.npy");
  CHECK(file.starts_with("\x93NUMPY"));
  CHECK(holds(file, "{'descr': '<i4', 'fortran_order': False, 'shape': (3, 320), }"));
  CHECK(npy_values(file) == TestContext(model).all_logits({1, 5, 300}));

  shell.done("nofloat logits -m m.gguf --ids 1,5,300 --mode hybrid --split 2 -o out.npy");
  const std::string split = shell.read("out.npy");
  CHECK(std::mismatch(file.begin(), file.end(), split.begin()).first - file.begin() >= 128 + 2 * 320 * 4);
  CHECK(split != file);
}

TEST_CASE("perplexity drops a file's last newline, and hybrid's differs from lossless") {
  const Shell shell;
  const std::string perplexity = "nofloat perplexity -m m.gguf -c 8 --json ";
  const Outcome outcome = shell.done(perplexity + "-p 0123456789012");  // with BOS and a space, one short of two chunks
  CHECK(number(outcome, "rows") == 3);
  CHECK(shell.done("echo 0123456789012 | " + perplexity + "-f -").out == outcome.out);
  const double ratio =
      number(shell.done(perplexity + "-p 0123456789012 --mode hybrid"), "perplexity") / number(outcome, "perplexity");
  CHECK((ratio != 1 && ratio > 0.8 && ratio < 1.25));
}

TEST_CASE("info states the arenas of the C API, or why a file cannot run") {
  const Shell shell;
  const ModelOnDisk disk;
  const LoadedModel model(disk.path());
  const nf_context_options options = context_options(NF_W8A8, 300);
  size_t size = 0;
  call_api(nf_context_size, &model.handle(), &options, &size);
  CHECK(number(shell.done("nofloat info -m m.gguf -c 300 -t 1 --mode w8a8 --json"), "arena_bytes") ==
        static_cast<double>(size + model.arena_bytes()));

  shell.write("odd.gguf", with_text(seeded_file({}), "general.architecture", "\x1b["));
  const Outcome odd = shell.done("nofloat info -m odd.gguf --json");
  CHECK_FALSE(odd.json().root()["can_run"].boolean());
  CHECK(odd.json().root()["can_tokenize"].boolean());
  CHECK(holds(odd.member("why_not_run"), "\\x1b[ama"));
  CHECK_FALSE(holds(shell.done("nofloat info -m odd.gguf --metadata").out, "\x1b"));
}

TEST_CASE("info and bench name a matrix of huge weights, and no other" *
          doctest::skip(testing::lacks_vector_kernels())) {
  const Shell shell;
  constexpr TensorType kFloats[] = {TensorType::kF32};
  EditedFile file({.width = 64, .hidden = 32, .types = kFloats, .outliers = Outliers::kNone});
  shell.write("plain.gguf", file.bytes());
  file.set_float("blk.0.ffn_up.weight", 0, 64).set_float("blk.0.ffn_up.weight", 64, -64);
  shell.write("huge.gguf", file.bytes());
  const JsonDocument info = shell.done("nofloat info huge.gguf --json").json();
  CHECK(info.root()["slow_matrices"]["blk.0.ffn_up.weight"]["slow_rows"].count() == 2);
  CHECK_FALSE(holds(shell.done("nofloat info plain.gguf").out, "Slow"));
  CHECK(
      holds(shell.done("nofloat bench -m huge.gguf -p 2 -n 1 -r 1").err, "blk.0.ffn_up.weight is slow: 2 of 32 rows"));
}

TEST_CASE("info counts the whole KV cache as that, however short the context") {
  const Shell shell;
  constexpr Recipe kShape;
  constexpr uint32_t kCodes = 32 * kShape.layers * kShape.kv_heads * 2 * kShape.head_size;
  for (const auto& [mode, code_bytes] : {std::pair{"lossless", 4U}, {"w8a8", 2U}}) {
    const JsonDocument info = shell.done(std::string("nofloat info m.gguf -c 32 -b 1 --json --mode ") + mode).json();
    const Json arenas = info.root()["arenas"];
    CHECK(arenas["cache"].count() >= kCodes * code_bytes);
    CHECK(arenas["cache"].count() < 2 * kCodes * code_bytes);
    CHECK(arenas["cache"].count() + arenas["batch"].count() + arenas["step"].count() == arenas["context"].count());
  }
}

TEST_CASE("a fast mode on a float file says how to convert it, and the gate passes only once that is done") {
  const Shell shell;
  constexpr TensorType kFloats[] = {TensorType::kF32};
  shell.write("f32.gguf", seeded_file({.types = kFloats}));
  CHECK(
      holds(shell.done("nofloat run -m f32.gguf -p a -n 1 --mode w8a8").err, "nofloat convert f32.gguf -o q8_0.gguf"));
  const Outcome skipped = shell("nofloat gate tokens -m f32.gguf -n 8 --json");
  CHECK(skipped.status == 1);
  CHECK(skipped.member("verdict") == "skip");

  shell.done("nofloat convert f32.gguf -o q8_0.gguf --type q8_0");
  const Outcome passed = shell.done("nofloat gate tokens -m q8_0.gguf -n 9 --ignore-eos --json");
  CHECK(passed.member("verdict") == "pass");
  CHECK(passed.member("mode") == "hybrid");
  const Outcome failed =
      shell("nofloat gate tokens -m q8_0.gguf -n 8 --max-kl 1e-15 -p \"$(printf '\\033[2J')\" --ids 1,2");
  CHECK(failed.status == 1);
  CHECK(holds(failed.out, "FAIL: mean KL"));
  CHECK(holds(failed.out, "\\u001b[2J"));
}

TEST_CASE("with --json a gate's speeds are JSON on standard error, and its report is the same each time") {
  const Shell shell;
  const std::string gate = "nofloat gate tokens -m m.gguf -p a -n 8 --ignore-eos --json";
  const Outcome outcome = shell(gate);
  const JsonDocument timings(outcome.err, "standard error");
  for (const char* key : {"reference_tps", "candidate_tps"})
    CHECK(std::stod(std::string(timings.root()[key].number())) > 0);
  CHECK(shell(gate + " -t 3").out == outcome.out);
}

TEST_CASE("a run past the model's context says so, and its receipt verifies") {
  const Shell shell;
  shell.write("short.gguf", seeded_file({.context_length = 4}));
  const std::string run = "nofloat run -m short.gguf --ids 1,2 --ignore-eos ";
  CHECK(holds(shell.done(run + "-c 8 --receipt r.json").err, "-c passes the 4 tokens"));
  CHECK_FALSE(holds(shell.done(run + "-c 4").err, "-c passes"));
  CHECK(number(shell.done("nofloat verify r.json -m short.gguf --json"), "generated_tokens") == 6);
}

TEST_CASE("seed writes the shape and type that were asked for, which run, and only -s changes the bytes") {
  const Shell shell;
  const std::string seed =
      "nofloat seed --layers 2 --width 64 --hidden 96 --heads 2 --kv-heads 2 --head-size 32 --vocabulary 300 "
      "--context 16 --type q4_0 ";
  for (const std::string architecture : {"llama", "qwen2", "qwen3", "gemma3", "gpt2"}) {
    const std::string flags = "-o a.gguf --json --arch " + architecture;
    const double bytes = number(shell.done(seed + flags), "bytes");
    CHECK(bytes == static_cast<double>(shell.read("a.gguf").size()));
    const JsonDocument info = shell.done("nofloat info -m a.gguf --json").json();
    CHECK(info.root()["architecture"].string() == architecture);
    CHECK(info.root()["shape"]["feed_forward"].count() == 96);
    CHECK(info.root()["tensor_types"]["Q4_0"].found());
    CHECK(shell.done("nofloat run -m a.gguf -p a -n 3 --ignore-eos --json").ids().size() == 3);
  }
  shell.done(seed + "-o a.gguf && " + seed + "-o b.gguf && " + seed + "-o c.gguf -s 1");
  CHECK(shell.read("a.gguf") == shell.read("b.gguf"));
  CHECK(shell.read("a.gguf") != shell.read("c.gguf"));
}

TEST_CASE("bench reports the tests that it was asked for") {
  const Outcome outcome = Shell().done("nofloat bench -m m.gguf -p 0 -n 4 -d 8 -r 3 --json");
  CHECK(number(outcome, "decode_tps") > 0);
  CHECK(outcome.json().root()["decode_samples"].size() == 3);
  CHECK_FALSE(outcome.json().root()["prefill_tps"].found());
}

TEST_CASE("stories260K tells its published story" * doctest::skip(lacks_file(kTestData, "stories260K.gguf"))) {
  const std::string path = outside_file(kTestData, "stories260K.gguf");
  CHECK(Shell().done("nofloat run -p '' -n 32 -m '" + std::filesystem::absolute(path).string() + "'").out ==
        " Once upon a time, there was a little girl named Lily. She loved to play outside in the park. One\n");
}

TEST_CASE("--override-kv names the splitting rule that a file lacks, and no other key") {
  const Shell shell;
  const auto save = [&](const std::string& name, const char* rule) {
    const std::string file = MadeUpVocabulary::bpe(rule).file();
    shell.write(name, {file.begin(), file.end()});
  };
  save("bare.gguf", "");
  save("named.gguf", "llama3");
  const std::string tokenize = "nofloat tokenize -p 4444 --json -m ";
  CHECK(holds(shell(tokenize + "bare.gguf").err, "--override-kv"));
  CHECK(shell.done(tokenize + "bare.gguf --override-kv tokenizer.ggml.pre=str:llama3").ids() ==
        shell.done(tokenize + "named.gguf").ids());
  CHECK(holds(shell(tokenize + "named.gguf --override-kv general.name=str:x").err, "takes only"));
}

}  // namespace
}  // namespace nf
#endif
