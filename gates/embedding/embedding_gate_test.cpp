// gates/embedding/embedding_gate_test.cpp: the comparison of vectors, its gate, and golden vectors in suites.
#include <cmath>

#include "gates/accuracy/npy.h"
#include "gates/embedding/sample_texts.h"
#include "gates/embedding/vector_comparison.h"
#include "gates/gates.h"
#include "gates/inspect/cosines.h"
#include "gates/suite/suite.h"
#include "host/embed/text_embedder.h"
#include "host/settings/json_settings.h"
#include "testing/session.h"
#include "testing/statistic.h"

namespace nf {
namespace {

UnitVectors at_angles(const std::vector<double>& angles) {
  UnitVectors vectors;
  for (const double angle : angles)
    vectors.push_back(unit_vector({std::llround(std::cos(angle) * 1e12), std::llround(std::sin(angle) * 1e12)}));
  return vectors;
}

bool gives_reason(const Verdict& verdict, Verdict::Outcome outcome, std::string_view part) {
  return verdict.outcome == outcome &&
         std::ranges::any_of(verdict.reasons, [&](const std::string& one) { return one.find(part) != one.npos; });
}

TEST_CASE("1 - cosine keeps its precision from 1e-12 to 2") {
  for (const double angle : {1.5e-6, 1e-3, 1.0, 3.141592653589793}) {
    const VectorComparison comparison(at_angles({0.3}), at_angles({0.3 + angle}), {});
    const double expected = 2 * std::pow(std::sin(angle / 2), 2);
    CHECK(std::abs(to_double(comparison.mean_error) - expected) < 1e-15 + 1e-7 * std::sqrt(expected));
  }
}

TEST_CASE("each limit on vectors can fail alone, and a comparison that could not fail is skipped") {
  std::vector<double> angles(16);
  for (size_t i = 0; i < angles.size(); ++i) angles[i] = 0.01 * static_cast<double>(i * i);
  const UnitVectors reference = at_angles(angles);
  CHECK(VectorComparison(reference, reference, {}).verdict.outcome == Verdict::kPass);

  std::vector<double> turned = angles;
  for (double& angle : turned) angle += 0.05;
  const VectorComparison all_off(reference, at_angles(turned), {});
  CHECK((gives_reason(all_off.verdict, Verdict::kFail, "the mean") && all_off.verdict.reasons.size() == 1));

  const Statistic any = Statistic::of({2, 0});
  UnitVectors one_lost = reference;
  one_lost[4] = {};
  const VectorComparison lost(reference, one_lost, {.max_error = any, .min_recall = {}});
  CHECK(gives_reason(lost.verdict, Verdict::kFail, "1 - cosine of text 5 is 1,"));

  UnitVectors swapped = reference;
  std::swap(swapped[0], swapped[15]);
  const VectorComparison moved(reference, swapped, {.max_error = any, .max_worst_error = any});
  CHECK((gives_reason(moved.verdict, Verdict::kFail, "recall") && moved.neighbours == 4));

  const UnitVectors alike(16, reference[3]);
  CHECK(to_double(VectorComparison(alike, alike, {}).recall) == 1);
  CHECK(gives_reason(VectorComparison(alike, alike, {}).verdict, Verdict::kSkip, "wrong texts"));
  CHECK(gives_reason(VectorComparison(reference, reference, {.min_texts = 17}).verdict, Verdict::kSkip, "16 texts"));
  CHECK(VectorComparison({}, {}, {}).verdict.outcome == Verdict::kSkip);
}

class EmbeddingFolder : public ScratchFolder {
 public:
  static constexpr Recipe kRecipe{.architecture = "bert", .layers = 1, .context_length = 16};

  EmbeddingFolder() { add("m.gguf", kRecipe); }

  void add(const std::string& name, const Recipe& recipe) const { write(name, view(Bytes(seeded_file(recipe)))); }
  GateResult gate(const std::string& members, const GateOutput& output = {}) const {
    const JsonDocument document(R"({"model": "m.gguf", "truncate": true, "threads": 1)" + members + "}", "settings");
    JsonSettings::Members given;
    for (const Json member : document.root()) given.emplace(member.key(), member);
    const Gate& tested = embeddings_gate();
    return evaluate_gate(tested, JsonSettings("gate", flags_of(tested.groups), given, path()), output);
  }
};

TEST_CASE("the embeddings gate passes w8a8, fails other weights, and skips a path that did not run") {
  const EmbeddingFolder folder;
  const GateResult passed = folder.gate("", {.folder = folder / "report"});
  CHECK_MESSAGE(passed.verdict.outcome == Verdict::kPass, passed.json);
  const JsonDocument report = JsonDocument::read(folder / "report/report.json");
  CHECK(report.root()["errors"].size() == std::size(kSampleTexts));
  CHECK(report.root()["mean_error"].real().mantissa != 0);
  CHECK(read_file(folder / "report/report.html").find("The worst texts") != std::string::npos);
  CHECK(folder.gate(R"(, "kernel": "portable", "batch-size": 3)").json == passed.json);

  Recipe other = EmbeddingFolder::kRecipe;
  other.seed += 1;
  folder.add("other.gguf", other);
  CHECK(gives_reason(folder.gate(R"(, "reference": "other.gguf")").verdict, Verdict::kFail, "the mean"));
  CHECK(gives_reason(folder.gate(R"(, "reference": "m.gguf")").verdict, Verdict::kSkip, "the same file"));
  CHECK(gives_reason(folder.gate(R"(, "mode": "lossless")").verdict, Verdict::kSkip, "lossless itself"));
  CHECK(gives_reason(folder.gate(R"(, "mode": "hybrid")").verdict, Verdict::kSkip, "test w8a8"));
  other.types = kOnlyF32;
  folder.add("m.gguf", other);
  CHECK(gives_reason(folder.gate("").verdict, Verdict::kSkip, "no quantised matrix"));
}

TEST_CASE("the embeddings gate takes another engine's vectors at any scale, and fails a NaN or the wrong order") {
  const EmbeddingFolder folder;
  const LoadedModel loaded(folder / "m.gguf");
  TextEmbedder embedder(loaded.handle(), {});
  std::string lines;
  std::vector<FramedText> texts;
  for (const char* text : kSampleTexts) {
    lines.append(text).append("\n");
    texts.push_back(embedder.text(text, NF_TRUNCATE));
  }
  folder.write("texts.txt", lines);
  std::string floats;
  std::string bytes;
  for (const Embedding& vector : embedder.embed(texts, {.unit = false})) {
    floats += vector_bytes(vector, VectorFormat::kFloat32);
    bytes += vector_bytes(vector, VectorFormat::kInt8);
  }
  const auto gate = [&](const char* type, const Shape& shape, const std::string& values) {
    folder.write("peer.npy", npy_header(type, shape) + values);
    return folder.gate(R"(, "lines": "texts.txt", "vectors": "peer.npy")");
  };
  const GateResult exact = gate("<f4", {32, 64}, floats);
  CHECK(exact.verdict.outcome == Verdict::kPass);
  CHECK(to_double(statistic_of(JsonDocument(exact.json, "report").root()["worst_error"])) < 1e-12);
  CHECK(gate("|i1", {32, 64}, bytes).verdict.outcome == Verdict::kPass);
  CHECK(gate("<f4", {32, 64}, floats.substr(256) + floats.substr(0, 256)).verdict.outcome == Verdict::kFail);
  floats[2 * 256 + 2] = floats[2 * 256 + 3] = '\xFF';
  CHECK(gives_reason(gate("<f4", {32, 64}, floats).verdict, Verdict::kFail, "1 - cosine of text 3 is 1,"));
  CHECK_ERROR("(64, 32), and these texts need (32, 64)", gate("<f4", {64, 32}, floats));
  CHECK_ERROR("needs the texts", folder.gate(R"(, "vectors": "peer.npy")"));
}

TEST_CASE("a suite records golden vectors and scores, and names the first that changes") {
  const EmbeddingFolder folder;
  Recipe reranker = EmbeddingFolder::kRecipe;
  reranker.pooling = Pooling::kRank;
  folder.add("r.gguf", reranker);
  folder.write("texts.txt", "a\nb\nc\n");
  const std::string path = folder.write("suite.json", R"({"defaults": {"model": "m.gguf", "prompt": "a", "threads": 1},
    "cases": [{"name": "vectors", "gate": "embed", "lines": "texts.txt", "dimensions": 8},
              {"name": "scores", "gate": "rerank", "model": "r.gguf", "document": ["b", "c"]}]})");
  CHECK(run_suite({path}).summary == "0 passed, 0 failed, 2 skipped");
  run_suite({.path = path, .record = true});
  CHECK(run_suite({path}).summary == "2 passed, 0 failed, 0 skipped");

  folder.write("texts.txt", "a\nB\nc\n");
  CHECK(run_suite({path}).table.find("1 of 3 vectors changed, first that of text 2") != std::string::npos);
  folder.write("texts.txt", "a\nb\n");
  CHECK(run_suite({path}).table.find("2 vectors came, and the suite expects 3") != std::string::npos);
  run_suite({.path = path, .record = true});
  CHECK(run_suite({path}).verdict.outcome == Verdict::kPass);
  CHECK_ERROR("did you mean digests?", run_suite({folder.write("bad.json", R"({"cases": [{"name": "a", "gate": "embed",
    "model": "m.gguf", "prompt": "a", "expect": {"digest": ""}}]})")}));
}

}  // namespace
}  // namespace nf
