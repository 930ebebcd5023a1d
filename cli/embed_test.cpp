// cli/embed_test.cpp: embed, rerank, the other commands on an encoder, and the search example.
#include <doctest/doctest.h>

#ifdef _WIN32
TEST_CASE("embeddings are made through a POSIX shell" * doctest::skip()) {}
#else
#include "fixedpoint/decimal.h"
#include "gates/accuracy/npy.h"
#include "host/json/json_values.h"
#include "testing/edited_file.h"
#include "testing/program.h"

namespace nf {
namespace {

constexpr Recipe kReranker{.architecture = "bert", .layers = 1, .context_length = 32, .pooling = Pooling::kRank};

// With an encoder as e.gguf, a reranker as r.gguf, and a text that is too long for them in long.txt.
struct EncoderShell : Shell {
  EncoderShell() {
    write("e.gguf", seeded_file({.architecture = "bert", .layers = 1, .context_length = 32}));
    write("r.gguf", seeded_file(kReranker));
    write("long.txt", FileBytes(50, '!'));
  }
};

TEST_CASE("embed gives the same vectors as JSON, as lines and as .npy, from flags, a file or a pipe") {
  const EncoderShell shell;
  const JsonDocument typed = shell.done("nofloat embed -m e.gguf -p 'a b' -p '' -p c --json -o typed.npy").json();
  const Json vectors = typed.root()["embeddings"];
  REQUIRE((vectors.size() == 3 && typed.root()["digests"].size() == 3));
  const std::string file = shell.read("typed.npy");
  const NpyArray array = read_npy(bytes_of(file), "typed.npy");
  REQUIRE((array.type == "<f4" && array.shape == Shape{3, 64}));
  uint64_t bits = 0;
  CHECK(parse_float(vectors.at(2).at(63).number(), kFloat32, bits));
  CHECK(bits == load_le<uint32_t>(&array.values[array.values.size() - 4]));

  shell.done(
      R"(printf '"a b"\n""\n{"id": 7, "text": "c"}\n' >t.jsonl; nofloat embed -m e.gguf --prompts t.jsonl -o file.npy &&
                printf 'a b\n\nc\n' | nofloat embed -m e.gguf --lines - -b 1 -o pipe.npy)");
  CHECK(shell.read("file.npy") == file);
  CHECK(shell.read("pipe.npy") == file);
  const JsonDocument line = shell.done("nofloat embed -m e.gguf --prompts t.jsonl | tail -n 1").json();
  CHECK(line.root()["id"].count() == 7);
  CHECK(line.root()["digest"].string() == typed.root()["digests"].at(2).string());
  CHECK(to_text(line.root()["embedding"]) == to_text(vectors.at(2)));

  const JsonDocument cut =
      shell.done("nofloat embed -m e.gguf -p b --prefix 'a ' --dimensions 1 --format int8 --json").json();
  CHECK(std::abs(cut.root()["embeddings"].at(0).at(0).integer()) == 127);
  CHECK(cut.root()["tokens"].at(0).count() == typed.root()["tokens"].at(0).count());
}

TEST_CASE("a text that is too long is named with both lengths, and the earlier output file stays") {
  const EncoderShell shell;
  shell.done("echo old >v.npy; { echo a; cat long.txt; echo; echo b; } >t.txt");
  for (const std::string line :
       {"nofloat embed -m e.gguf --lines t.txt", "cat t.txt | nofloat embed -m e.gguf --lines -"}) {
    const Outcome failed = shell(line + " -o v.npy");
    CHECK(failed.status == 2);
    CHECK_MESSAGE(holds(failed.err, ":2: the text has 52 tokens, and the model reads at most 32"), failed.err);
    CHECK(shell.read("v.npy") == "old\n");
  }
  const Outcome lines = shell("nofloat embed -m e.gguf --lines t.txt");
  CHECK((lines.status == 2 && holds(lines.out, "\n{\"line\": 2, \"error\": ") &&
         std::ranges::count(lines.out, '\n') == 3));
  const Outcome object = shell("cat t.txt | nofloat embed -m e.gguf --lines - --json");
  CHECK((object.status == 2 && holds(object.member("error"), "--truncate")));
  CHECK(object.json().root()["embeddings"].size() == 1);
  CHECK(holds(shell.done("nofloat embed -m e.gguf --lines t.txt --truncate -o v.npy").err, "3 texts, 1 truncated"));
}

TEST_CASE("embed answers each line of a pipe before the next is written") {
  const EncoderShell shell;
  const Outcome outcome = shell.done(R"(mkfifo in out; nofloat embed -m e.gguf --prompts - <in >out & exec 3>in 4<out;
      printf '"a"\n\n' >&3; head -n 1 <&4; exec 3>&-; wait)");
  CHECK(outcome.json().root()["embedding"].size() == 64);
}

TEST_CASE("rerank gives scores in the documents' order, and lists the best first") {
  const EncoderShell shell;
  const std::string line = "nofloat rerank -m r.gguf -p q --document a --document 'b c' --document d";
  const JsonDocument result = shell.done(line + " --json").json();
  std::vector<int64_t> scores;
  for (const Json index : result.root()["order"])
    scores.push_back(result.root()["scores"].at(index.count()).real().to_fixed(20));
  REQUIRE(scores.size() == 3);
  CHECK((scores[0] > scores[1] && scores[1] > scores[2]));
  const std::string table = shell.done(line + " --top-n 1").out;
  CHECK(std::ranges::count(table, '\n') == 2);
  CHECK(holds(table, result.root()["scores"].at(result.root()["order"].at(0).count()).number()));
}

TEST_CASE("a reranker that has lost its pooler says so") {
  const EncoderShell shell;
  shell.write("lost.gguf", EditedFile(kReranker).erase("cls.weight").erase("cls.bias").bytes());
  CHECK(holds(shell.done("nofloat rerank -m lost.gguf -p q --document a").err, "lacks BERT's pooler"));
  CHECK(!holds(shell.done("nofloat rerank -m r.gguf -p q --document a").err, "pooler"));
}

TEST_CASE("asking a model for what it cannot do, or embed for nonsense, says what to do") {
  const EncoderShell shell;
  const std::pair<std::string, const char*> cases[] = {
      {"run -m e.gguf -p a", "nofloat embed"},
      {"run -m e.gguf -f long.txt", "nofloat embed"},
      {"run -m e.gguf --prompts /dev/null", "nofloat embed"},
      {"chat -m e.gguf", "nofloat embed"},
      {"perplexity -m e.gguf -p a", "nofloat embed"},
      {"logits -m e.gguf -p a -o l.npy", "nofloat embed"},
      {"gate tokens -m e.gguf", "nofloat embed"},
      {"gate distribution -m e.gguf -p a", "nofloat embed"},
      {"gate invariance -m e.gguf", "nofloat embed"},
      {"run -m r.gguf -p a", "nofloat rerank"},
      {"embed -m m.gguf -p a", "--pooling"},
      {"embed -m r.gguf -p a", "nofloat rerank"},
      {"rerank -m e.gguf -p a --document b", "no ranking head"},
      {"rerank -m r.gguf --document b", "no query"},
      {"rerank -m r.gguf -p a", "no document"},
      {"rerank -m r.gguf -p a --document b --document-file long.txt", "long.txt: the pair"},
      {"embed -m e.gguf", "no text"},
      {"embed -m e.gguf -p a --ids 1,999", "text 2: the id 999"},
      {"embed -m e.gguf -p a --lines long.txt", "cannot go with"},
      {"embed -m e.gguf -p a --dimensions 65", "has 64"},
      {"embed -m e.gguf --prompts long.txt --json", "--lines"},
      {"embed -m e.gguf --lines long.txt -o long.txt", "also an input"},
      {"bench -m e.gguf -n 8", "cannot generate"},
      {"bench -m e.gguf -p 33", "at most 32"},
  };
  for (const auto& [line, part] : cases) {
    const Outcome outcome = shell("nofloat " + line);
    const std::string seen = line + ": " + outcome.err;
    CHECK_MESSAGE((outcome.status == 2 && outcome.out.empty() && holds(outcome.err, part)), seen);
    CHECK_MESSAGE(std::ranges::count(outcome.err, '\n') == 1, seen);
  }
  CHECK(shell("nofloat embed -m m.gguf -p a --pooling last").status == 0);
}

TEST_CASE("info, header and bench describe and time an encoder") {
  const EncoderShell shell;
  const JsonDocument info = shell.done("nofloat info e.gguf --json").json();
  CHECK((info.root()["can_run"].boolean() && !info.root()["can_generate"].boolean()));
  CHECK(info.root()["embedding"]["pooling"].string() == "mean");
  CHECK(info.root()["embedding"]["max_tokens"].count() == 32);
  CHECK(info.root()["arenas"]["embedder"].count() != 0);
  const JsonDocument sized = shell.done("nofloat info e.gguf -c 16 -b 1 -t 1 --kernel portable --json").json();
  shell.done("nofloat header -m e.gguf --name e -c 16 --extern -o e.h");
  CHECK(holds(shell.read("e.h"),
              std::string("E_EMBEDDER_ARENA_BYTES ").append(sized.root()["arenas"]["embedder"].number()) + "u"));
  const JsonDocument bench = shell.done("nofloat bench -m r.gguf -r 1 -np 2 --stages --json").json();
  CHECK((bench.root()["prefill_tps"].found() && !bench.root()["decode_tps"].found()));
  CHECK(bench.root()["prefill_stage_percent"].found());
  CHECK(bench.root()["prompt_tokens"].count() == 32);
}

TEST_CASE("the search example finds the paragraph that a query repeats") {
  const EncoderShell shell;
  const Outcome found = shell.done(R"(mkdir -p notes/old; printf 'A B\r\n\r\nC D\r\nE\r\n' >notes/old/a.txt;
      cat long.txt >notes/b.md; echo 'C D E' >notes/c.bin; ')" NOFLOAT_SEMANTIC_SEARCH "' e.gguf notes 'C D E'");
  CHECK_MESSAGE(found.out.starts_with("C D E\n 100%  notes/old/a.txt:3  C D E\n"), found.out);
  CHECK(std::ranges::count(found.out, '\n') == 4);
}

}  // namespace
}  // namespace nf
#endif
