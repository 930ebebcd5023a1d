// testing/model.h: models and contexts that own their memory, for any test that needs to run one.
//
//   const TestModel model(Recipe{.architecture = "qwen2"});
//   TestContext context(model, {.mode = Mode::kW8a8});
//   const std::vector<int32_t> logits = context.all_logits(random_tokens(40));
//
// Whatever fails here throws nf::Error, with the status's message.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "runtime/selftest/seeded_model.h"
#include "runtime/sequence/sequence.h"
#include "testing/outside.h"

namespace nf {

using FileBytes = std::vector<uint8_t>;

inline constexpr Mode kAllModes[] = {Mode::kLossless, Mode::kW8a8, Mode::kHybrid};
inline constexpr TensorType kOnlyF32[] = {TensorType::kF32};

// Each type that runs.
std::vector<TensorType> all_tensor_types();

FileBytes seeded_file(const Recipe& recipe);

// The same on every machine.
std::vector<Token> random_tokens(size_t count, uint32_t vocabulary = Recipe{}.vocabulary, uint32_t seed = 1);

// Calls plan(arena) to measure, and again to carve `memory`, which starts full of noise, as a caller's may.
void plan_in(std::vector<uint8_t>& memory, const std::function<Status(Arena&)>& plan);

// With BOS, if the file asks for it.
std::vector<Token> tokens_of(const gguf::File& file, const std::string& text);

class TestModel : public Model {
 public:
  explicit TestModel(const Recipe& recipe) : TestModel(seeded_file(recipe)) {}
  explicit TestModel(FileBytes file);
  explicit TestModel(std::vector<FileBytes> parts);
  TestModel(const TestModel&) = delete;
  TestModel& operator=(const TestModel&) = delete;

  const gguf::File& file() const { return parts_.front(); }

 private:
  void open();

  std::vector<FileBytes> bytes_;
  std::vector<gguf::File> parts_;
  std::vector<uint8_t> arena_;
};

// A sequence with a forward pass of its own, in one arena.
Status plan_alone(Sequence& sequence, Forward& forward, const Model& model, const ContextOptions& options,
                  Arena& arena);

class TestContext : public Sequence {
 public:
  // A capacity of 0 stands for the model's context length.
  explicit TestContext(const Model& model, ContextOptions options = {});
  TestContext(const TestContext&) = delete;
  TestContext& operator=(const TestContext&) = delete;

  // Adds the tokens, and returns a row of logits for each.
  std::vector<int32_t> all_logits(const std::vector<Token>& tokens, Origin origin = Origin::kPrompt);
  std::vector<int32_t> last_logits();

 private:
  Forward own_forward_;
  std::vector<uint8_t> arena_;
};

// What an observer sees as the tokens run in the lossless mode: a vector of real values for each position.
std::vector<std::vector<double>> observe(const Model& model, const std::vector<Token>& tokens, Step step,
                                         int32_t layer);

}  // namespace nf
