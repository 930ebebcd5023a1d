// gates/accuracy/token_gate_test.cpp: the token gate passes the real 8-bit path, and catches a defective one.
#include "gates/accuracy/token_gate.h"

#include "testing/session.h"

namespace nf {
namespace {

const Kernels& sound_kernels() {
  static const Kernels& kernels = best_kernels(detect_cpu());
  return kernels;
}

// The canaries change each 8-bit input as a faulty kernel would.
using Defect = void (*)(std::vector<int64_t>& x);

// A subtle one: one scale for the whole vector, and no exact values.
void one_scale(std::vector<int64_t>& x) {
  int64_t step = 1;
  for (const int64_t value : x) step = std::max(step, std::abs(value) / 127);
  for (int64_t& value : x) value = (value + (value < 0 ? -step : step) / 2) / step * step;
}

// A gross one: the largest value is taken out to be kept exact, and never added back.
void lost_spill(std::vector<int64_t>& x) {
  *std::max_element(x.begin(), x.end(), [](int64_t a, int64_t b) { return std::abs(a) < std::abs(b); }) = 0;
}

template <Defect kDefect>
void prepare_with(const Operands& inputs, uint32_t token, const int64_t* x, int32_t* scratch) {
  std::vector<int64_t> changed(x, x + inputs.width);
  if (inputs.form == Form::kQ24Rounded || inputs.form == Form::kInt8) kDefect(changed);
  sound_kernels().prepare(inputs, token, changed.data(), scratch);
}

struct Trial {
  int32_t mode = NF_HYBRID;
  decltype(Kernels::prepare) defect = nullptr;
  TokenGateOptions options{.tokens = 24, .ignore_eos = true};
  size_t parallel = 3;
};

TokenReport gate(const std::string& path, const Trial& trial) {
  const LoadedModel model(path);
  Kernels defective = sound_kernels();
  defective.prepare = trial.defect;
  std::vector<SessionPair> pairs;
  std::vector<std::vector<uint8_t>> memories(trial.parallel);
  for (std::vector<uint8_t>& memory : memories) {
    pairs.push_back({{model.handle(), context_options(NF_LOSSLESS)}, {model.handle(), context_options(trial.mode)}});
    if (trial.defect == nullptr) continue;
    nf_context& candidate = *pairs.back().candidate.handle();
    ContextOptions options = candidate.sequence.options();
    options.kernels = &defective;
    plan_in(memory, [&](Arena& arena) { return candidate.plan(model.handle(), options, arena); });
  }
  std::vector<std::vector<Token>> prompts;
  for (const char* text : kGatePrompts) prompts.push_back(tokenize(model.handle(), text));
  return gate_tokens(pairs, prompts, trial.options);
}

TEST_CASE("the default limits pass the 8-bit path, and fail one that loses an exact value") {
  const ModelOnDisk disk;
  for (const int32_t mode : {NF_HYBRID, NF_W8A8}) {
    const TokenReport sound = gate(disk.path(), {.mode = mode});
    CHECK(sound.verdict.outcome == Verdict::kPass);
    CHECK(sound.eight_bit_products != 0);
    CHECK(gate(disk.path(), {.mode = mode, .defect = prepare_with<lost_spill>}).verdict.outcome == Verdict::kFail);
  }
}

TEST_CASE("each prompt has the same report, with its own count of 8-bit products, alone and in a batch") {
  const FileBytes file = seeded_file({.tied_head = false});
  const Token end = gate(ModelOnDisk(file).path(), {}).prompts[1].reference[5];
  const ModelOnDisk disk(with_eos(file, end));
  for (const int32_t mode : {NF_HYBRID, NF_W8A8}) {
    const TokenReport alone = gate(disk.path(), {.mode = mode, .options = {.tokens = 24}, .parallel = 1});
    const TokenReport together = gate(disk.path(), {.mode = mode, .options = {.tokens = 24}});
    REQUIRE(alone.prompts[0].reference.size() != alone.prompts[1].reference.size());
    for (size_t i = 0; i < alone.prompts.size(); ++i) {
      const auto fields = [i](const TokenReport& report) {
        const PromptReport& own = report.prompts[i];
        return std::tuple(own.reference, own.candidate, own.flips.size(), own.first_divergence, own.kl_sum,
                          own.eight_bit_products);
      };
      CHECK((fields(together) == fields(alone)));
    }
  }
}

// Rows of 64 are only two blocks, so one scale costs them far less than it costs a real model.
TEST_CASE("one scale for the whole vector fails a seeded model at twice the KL of the sound path") {
  const ModelOnDisk disk;
  Trial trial;
  trial.options.limits.max_kl.raw = gate(disk.path(), trial).mean_kl.raw << 1;
  CHECK(gate(disk.path(), trial).verdict.outcome == Verdict::kPass);
  trial.defect = prepare_with<one_scale>;
  CHECK(gate(disk.path(), trial).verdict.outcome == Verdict::kFail);
}

TEST_CASE("one scale for the whole vector fails SmolLM2 at the default limits" *
          doctest::skip(lacks_file(kTestModels, "SmolLM2-Q8_0.gguf"))) {
  const std::string path = outside_file(kTestModels, "SmolLM2-Q8_0.gguf");
  CHECK(gate(path, {}).verdict.outcome == Verdict::kPass);
  CHECK(gate(path, {.defect = prepare_with<one_scale>}).verdict.outcome == Verdict::kFail);
}

TEST_CASE("each limit fails the gate by itself, and a prompt diverges at its first flip") {
  const ModelOnDisk disk(Recipe{.tied_head = false});
  Trial trial{.defect = prepare_with<lost_spill>};
  const TokenLimits none{{}, Statistic::of({1000, 0}), Statistic::of({1000, 0})};
  trial.options.limits = none;
  const TokenReport report = gate(disk.path(), trial);
  CHECK(report.verdict.outcome == Verdict::kPass);
  CHECK(report.positions == 4 * 24);
  REQUIRE(report.flips != 0);
  for (const PromptReport& prompt : report.prompts) {
    REQUIRE(prompt.first_divergence.has_value() == !prompt.flips.empty());
    if (prompt.flips.empty()) continue;
    CHECK(*prompt.first_divergence == prompt.flips[0].index);
    CHECK(prompt.candidate[prompt.flips[0].index] == prompt.flips[0].candidate);
  }

  const std::pair<const char*, TokenLimits> cases[] = {
      {"top-1", {Statistic::of({1, 0}), none.max_kl, none.max_margin}},
      {"mean KL", {{}, report.mean_kl / 2, none.max_margin}},
      {"the widest margin", {{}, none.max_kl, report.widest_margin / 2}},
  };
  for (const auto& [reason, limits] : cases) {
    trial.options.limits = limits;
    const Verdict verdict = gate(disk.path(), trial).verdict;
    CHECK(verdict.outcome == Verdict::kFail);
    REQUIRE(verdict.reasons.size() == 1);
    CHECK(verdict.reasons[0].starts_with(reason));
  }
}

TEST_CASE("a gate that compared nothing, or ran no 8-bit product, is skipped") {
  constexpr TensorType kFloats[] = {TensorType::kF16};
  const ModelOnDisk quantised;
  const ModelOnDisk floats(Recipe{.types = kFloats});
  const std::pair<const char*, Verdict> cases[] = {
      {"no position", gate(quantised.path(), {.mode = NF_W8A8, .options = {.tokens = 0}}).verdict},
      {"no generated token", gate(quantised.path(), {.options = {.tokens = 1}}).verdict},
      {"lossless itself", gate(quantised.path(), {.mode = NF_LOSSLESS}).verdict},
      {"nofloat convert", gate(floats.path(), {}).verdict},
  };
  for (const auto& [reason, verdict] : cases) {
    CHECK(verdict.outcome == Verdict::kSkip);
    CHECK(verdict.reasons.at(0).find(reason) != std::string::npos);
  }
}

}  // namespace
}  // namespace nf
