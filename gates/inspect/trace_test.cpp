// gates/inspect/trace_test.cpp: summaries against doubles, and the folders that a trace writes.
#include "gates/inspect/trace.h"

#include <doctest/doctest.h>

#include <numeric>

#include "testing/files.h"
#include "testing/recorder.h"
#include "testing/statistic.h"

namespace nf {
namespace {

Row values_of(const std::string& file, int shift = 0) {
  const NpyArray array = read_npy(bytes_of(file), "file");
  Row values(array.size());
  array.read(0, shift, 50, values);
  return values;
}

void write_trace(const Runner& runner, const std::vector<Token>& tokens, const std::string& folder,
                 const Selection& selection = {}, bool as_floats = false) {
  DumpWriter dumps(folder, tokens, selection, as_floats);
  trace(runner, tokens, {.selection = selection, .dumps = &dumps});
  dumps.commit();
}

TEST_CASE("a summary is that of the observed values at the chosen positions") {
  const TestModel model(Recipe{.outliers = Outliers::kMassive});
  const std::vector<Token> tokens = random_tokens(20);
  const Trace result = trace(runner_of(model), tokens, {.selection = {{1}, {}, {3, 17}}});
  REQUIRE(result.steps.size() == 16);
  CHECK(result.steps.front().site.name() == "attn_norm in layer 1");
  CHECK(result.steps.back().site.name() == "ffn_residual in layer 1");
  for (const StepSummary& step : result.steps) {
    const auto rows = observe(model, tokens, step.site.step, 1);
    std::vector<double> all = rows[3];
    all.insert(all.end(), rows[17].begin(), rows[17].end());
    const auto [minimum, maximum] = std::minmax_element(all.begin(), all.end());
    const auto count = static_cast<double>(all.size());
    CHECK(step.count == all.size());
    CHECK(static_cast<double>(step.minimum) == *minimum * kOne);
    CHECK(static_cast<double>(step.maximum) == *maximum * kOne);
    CHECK(std::stod(step.mean().digits(12).c_str()) == doctest::Approx(std::reduce(all.begin(), all.end()) / count));
    CHECK(to_double(step.rms()) ==
          doctest::Approx(std::sqrt(std::inner_product(all.begin(), all.end(), all.begin(), 0.0) / count)));
    CHECK(step.headroom() == 21 - std::ilogb(std::max(-*minimum, *maximum)));
    CHECK(static_cast<double>(step.first_values.at(4)) == rows[3][4] * kOne);
  }
  CHECK(trace(runner_of(model), tokens, {.selection = {{}, {Step::kGate}, {3, 17}}, .each_position = true})
            .steps.size() == 4);
  CHECK_ERROR("no step q_norm", trace(runner_of(model), tokens, {.selection = {{}, {Step::kQueryNorm}}}));
}

TEST_CASE("tracing changes no bit of the logits, in any mode") {
  const TestModel model(Recipe{.architecture = "qwen2"});
  const std::vector<Token> tokens = random_tokens(14);
  for (const Mode mode : kAllModes) {
    const ScratchFolder folder;
    write_trace(runner_of(model, mode, 6), tokens, folder.path(), {{}, {Step::kLogits}});
    TestContext context(model, {.mode = mode});
    std::vector<int32_t> logits(tokens.size() * model.config.vocabulary);
    advance(context, tokens, 6, logits);
    CHECK(values_of(read_file(folder / "logits.npy")) == Row(logits.begin(), logits.end()));
  }
}

TEST_CASE("attention weights are written square, in either type, and no trace is overwritten") {
  const TestModel model(Recipe{});
  const ScratchFolder folder;
  const Selection selection{{0}, {Step::kAttentionWeights}, {0, 2}};
  write_trace(runner_of(model), random_tokens(5), folder / "integers", selection);
  write_trace(runner_of(model), random_tokens(5), folder / "floats", selection, true);
  const std::string file = read_file(folder / "integers/blk.0.attn_weights.npy");
  CHECK(read_npy(bytes_of(file), "file").shape == Shape{2, 4, 5});
  const Row weights = values_of(file);
  CHECK(Row(&weights[0], &weights[5]) == Row{kOne, 0, 0, 0, 0});
  CHECK(abs(weights[35] + weights[36] + weights[37] - kOne) <= 2);
  CHECK(values_of(read_file(folder / "floats/blk.0.attn_weights.npy"), kFractionBits) == weights);
  CHECK(values_of(read_file(folder / "floats/positions.npy")) == Row{0, 2});
  CHECK_ERROR("never overwritten", write_trace(runner_of(model), {1}, folder / "floats"));
  CHECK(folder.files().size() == 6);
}

TEST_CASE("a trace keeps the steps before a value that leaves its range") {
  EditedFile file({.types = kOnlyF32});
  change_matrix(file, "blk.1.attn_output.weight", [](size_t, size_t, const auto&) { return 1e8F; });
  const TestModel model(file.bytes());
  const Trace result = trace(runner_of(model), random_tokens(4), {});
  REQUIRE(result.overflow);
  CHECK(result.overflow->site.name() == "attn_output in layer 1");
  CHECK(result.steps.back().site.name() == "attention in layer 1");
}

TEST_CASE("a .npy file gives its numbers whatever their type, byte order and layout") {
  using std::string_literals::operator""s;
  CHECK(values_of(npy_header("|i1", {2}) + "\xFE\x03", 4) == Row{-32, 48});
  CHECK(values_of(npy_header("|u1", {2}) + "\xFE\x03", -1) == Row{127, 2});
  CHECK(values_of(npy_header(">i2", {}) + "\xFF\x01") == Row{-255});
  CHECK(values_of(npy_header("<u8", {1}) + std::string(8, '\xFF')) == Row{int64_t{1} << 50});
  CHECK(values_of(npy_header("<f2", {2}) + "\x00\xBE\x01\x7C"s, 1) == Row{-3, int64_t{1} << 50});
  CHECK(values_of(npy_header(">f4", {1}) + "\x3F\xC0\x00\x00"s, 1) == Row{3});
  std::string fortran = npy_header("|i1", {2, 3}) + "\1\4\2\5\3\6";
  CHECK(values_of(fortran.replace(fortran.find("False"), 5, "True ")) == Row{1, 2, 3, 4, 5, 6});
  CHECK_ERROR("cut short", values_of(npy_header("<i2", {2}) + "abc"));
  CHECK_ERROR("cut short", values_of(npy_header("|i1", {uint64_t{1} << 32, uint64_t{1} << 32})));
  CHECK_ERROR("<c8", values_of(npy_header("<c8", {1}) + "12345678"));
  CHECK_ERROR("not a .npy file", values_of("PK an archive of arrays"));
}

TEST_CASE("of two traces into one folder, the first to finish stays whole and the other fails") {
  const TestModel model(Recipe{});
  const ScratchFolder folder;
  const std::vector<Token> slow_tokens = random_tokens(9);
  DumpWriter slow(folder / "both", slow_tokens, {}, false);
  trace(runner_of(model), slow_tokens, {.dumps = &slow});
  for (const char* name : {"both", "alone"}) write_trace(runner_of(model), random_tokens(4), folder / name);
  CHECK(std::ranges::none_of(std::filesystem::directory_iterator(folder / "both"),
                             [](const auto& entry) { return entry.path().extension() != ".npy"; }));
  CHECK_ERROR("cannot write", slow.commit());
  CHECK((read_file(folder / "both/logits.npy") == read_file(folder / "alone/logits.npy")));
}

}  // namespace
}  // namespace nf
