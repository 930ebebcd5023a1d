// gates/inspect/diff_test.cpp: each fault of a port is blamed on its own step, and a sound one on none.
#include "gates/inspect/diff.h"

#include <doctest/doctest.h>

#include "gates/inspect/trace.h"
#include "testing/files.h"
#include "testing/recorder.h"
#include "testing/statistic.h"

namespace nf {
namespace {

const std::vector<Token> kTokens = random_tokens(12);
constexpr Recipe kBiased{.types = kOnlyF32, .biases = true};

std::string first_wrong(const Diff& diff) { return diff.first_wrong ? diff.first_wrong->name() : diff.verdict.name(); }

class Dumps : public ScratchFolder {
 public:
  explicit Dumps(const Runner& runner, bool as_floats = false, const Selection& selection = {}) {
    DumpWriter writer(path(), kTokens, selection, as_floats);
    trace(runner, kTokens, {.selection = selection, .dumps = &writer});
    writer.commit();
  }

  Diff against(const Runner& runner, const std::map<Step, int>& fraction_bits = {}) const {
    DumpReader reader(path(), fraction_bits);
    return diff_dumps(runner, reader, reader.tokens(), {});
  }
  std::string read(const std::string& name) const { return read_file(*this / name); }
};

// The same step is named against the sound file, and against its dumps of either type.
void check_blame(const Recipe& recipe, const EditedFile& faulty, const std::string& step) {
  const TestModel sound(recipe);
  const TestModel model(faulty.bytes());
  CHECK(first_wrong(diff_runs(runner_of(model), runner_of(sound), kTokens, {})) == step);
  for (const bool as_floats : {false, true}) {
    CHECK(first_wrong(Dumps(runner_of(sound), as_floats).against(runner_of(model))) == step);
  }
}

TEST_CASE("diff blames the wrong rotation style on the first rotation") {
  EditedFile file({.architecture = "qwen2"});
  file.keys = EditedFile(Recipe{.architecture = "llama"}).keys;
  check_blame({.architecture = "qwen2"}, file, "q_rotated in layer 0");
}

TEST_CASE("diff blames a dropped bias on its product") {
  check_blame(kBiased, EditedFile(kBiased).erase("blk.1.attn_v.bias"), "v in layer 1");
}

TEST_CASE("diff blames a transposed matrix on its product, and no later step has an error of its own") {
  EditedFile file(kBiased);
  change_matrix(file, "blk.0.attn_q.weight", [](size_t row, size_t column, auto& w) { return w[64 * column + row]; });
  check_blame(kBiased, file, "q in layer 0");
  const Diff diff = diff_runs(runner_of(TestModel(file.bytes())), runner_of(TestModel(kBiased)), kTokens, {});
  for (const auto& [site, errors] : diff.steps)
    CHECK((errors.own.relative != Statistic{}) == (site == diff.first_wrong));
  CHECK(to_double(diff.steps.at({-1, Step::kLogits}).total.relative) > 1e-3);
}

TEST_CASE("diff blames one flipped bit on its step, in a weight or in a dump") {
  EditedFile file(Recipe{.outliers = Outliers::kNone});
  file.tensors.at("blk.1.ffn_up.weight").data.at(40) ^= 1;
  check_blame({.outliers = Outliers::kNone}, file, "up in layer 1");

  const TestModel model(Recipe{});
  const Dumps dumps(runner_of(model));
  std::string bytes = dumps.read("blk.1.attention.npy");
  bytes.at(128 + 8 * (7 * 64 + 5)) ^= 1;
  dumps.write("blk.1.attention.npy", bytes);
  const Diff diff = dumps.against(runner_of(model));
  CHECK(first_wrong(diff) == "attention in layer 1");
  CHECK(diff.verdict.reasons.at(0).find("position 7, value 5") != std::string::npos);
}

TEST_CASE("diff finds nothing between a model and itself, in any architecture and mode") {
  for (const Architecture& architecture : kArchitectures) {
    INFO(std::string(architecture.name));
    const TestModel model(Recipe{.architecture = architecture.name});
    for (const Mode mode : kAllModes) CHECK(first_wrong(diff_plain(runner_of(model, mode, 5), kTokens, {})) == "pass");
    const Runner hybrid = runner_of(model, Mode::kHybrid, 5);
    const Diff diff = Dumps(hybrid).against(hybrid);
    CHECK(first_wrong(diff) == "pass");
    CHECK(diff.unmatched.empty());
  }
}

TEST_CASE("an error is the length of the difference over that of the reference, at the worst position") {
  ErrorTally tally;
  tally.add(0, Row{3 * kOne, 5 * kOne}, Row{3 * kOne, 4 * kOne});
  tally.add(1, Row{3 * kOne, 6 * kOne}, Row{3 * kOne, 4 * kOne});
  tally.add(2, Row{kOne, 0}, Row{0, 0});  // it counts as being as long as the others
  const StepError error = tally.worst();
  CHECK(to_double(error.relative) == doctest::Approx(0.4));
  CHECK(error.position == 1);
  CHECK(error.index == 1);
}

TEST_CASE("two modes pass within the tolerance, fail beyond it, and are skipped if the fast path did not run") {
  const auto modes = [](const Model& model, const DiffOptions& options = {}) {
    return first_wrong(diff_runs(runner_of(model, Mode::kW8a8), runner_of(model), kTokens, options));
  };
  CHECK(modes(TestModel(Recipe{})) == "pass");
  CHECK(modes(TestModel(Recipe{}), {.tolerance = Statistic::ratio(1, 10000)}) == "q in layer 0");
  CHECK(modes(TestModel(Recipe{.types = kOnlyF32})) == "skip");
}

TEST_CASE("the plain evaluation catches a wrong kernel, and a fault that only an unobserved run has") {
  const TestModel model(Recipe{});
  Runner runner = runner_of(model);
  Kernels kernels = *runner.options.kernels;
  kernels.activate = [](Curve tail, int64_t* x, size_t n) {
    kPortableKernels.activate(tail, x, n);
    x[0] += 64;
  };
  runner.options.kernels = &kernels;
  CHECK(first_wrong(diff_plain(runner, kTokens, {})) == "activation in layer 0");

  // Work that is done in place must not be done twice.
  const auto repeats_a_task = [](void*, uint32_t count, Executor::Task task, void* argument) {
    for (uint32_t index = 0; index <= count && count != 0; ++index) task(argument, index % count, 0);
  };
  runner.options = runner_of(model).options;
  runner.options.executor = {repeats_a_task, nullptr, 2};
  CHECK(first_wrong(diff_plain(runner, kTokens, {})) == "logits");
}

TEST_CASE("a value that leaves its range is a wrong step") {
  EditedFile file(kBiased);
  check_blame(kBiased, file.set_float("blk.1.attn_k.bias", 3, 1e7F), "k in layer 1");
}

TEST_CASE("dumps may hold some steps and positions, in a format of their own") {
  const TestModel model(Recipe{});
  const Dumps dumps(runner_of(model), false, {{1}, {Step::kGate}, {11}});
  const std::string own = dumps.read("blk.1.gate.npy");
  Row values(96);
  read_npy(bytes_of(own), "gate").read(0, 16 - kFractionBits, 31, values);
  std::string narrow = npy_header("<i4", {1, 1, 96});
  for (const int64_t value : values) {
    for (int byte = 0; byte < 4; ++byte) narrow += static_cast<char>(value >> 8 * byte);
  }
  std::filesystem::remove(dumps / "blk.1.gate.npy");
  dumps.write("blk.1.gates.npy", narrow);
  CHECK(first_wrong(dumps.against(runner_of(model))) == "skip");
  dumps.write("BLK.1.Gate.NPY", narrow);
  const Diff diff = dumps.against(runner_of(model), {{Step::kGate, 16}});
  CHECK(first_wrong(diff) == "pass");
  CHECK(diff.unmatched == std::vector<std::string>{"blk.1.gates.npy"});
  CHECK(first_wrong(dumps.against(runner_of(model), {{Step::kGate, 15}})) == "gate in layer 1");
}

TEST_CASE("a NaN in a dump is a wrong step, and another shape or input is an error") {
  const TestModel model(Recipe{});
  const Dumps dumps(runner_of(model), true, {{0}});
  std::string bytes = dumps.read("blk.0.k.npy");
  dumps.write("blk.0.k.npy", bytes.replace(256, 8, 8, '\xFF'));
  const Diff diff = dumps.against(runner_of(model));
  CHECK(first_wrong(diff) == "k in layer 0");
  CHECK(diff.verdict.reasons.at(0).find("NaN") != std::string::npos);

  dumps.write("blk.0.k.npy", npy_header("<f8", {32, 12}) + bytes.substr(128));
  CHECK_ERROR("has the shape (32, 12), and this model and input need (12, 32)", dumps.against(runner_of(model)));
  DumpReader reader(dumps.path());
  CHECK_ERROR("ids.npy at position 11", diff_dumps(runner_of(model), reader, Span<const Token>(kTokens).first(11), {}));
  CHECK_ERROR("different shapes", diff_runs(runner_of(model), runner_of(TestModel(Recipe{.hidden = 64})), kTokens, {}));
}

}  // namespace
}  // namespace nf
