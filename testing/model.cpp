// testing/model.cpp: opens models and contexts in vectors.
#include "testing/model.h"

#include <doctest/doctest.h>

#include <random>

#include "host/os/error.h"
#include "tokenizer/tokenizer.h"

namespace nf {

void plan_in(std::vector<uint8_t>& memory, const std::function<Status(Arena&)>& plan) {
  Arena measured;
  check(plan(measured));
  memory.assign(static_cast<size_t>(measured.needed()), 0xA5);
  Arena arena(memory.data(), memory.size());
  check(plan(arena));
  check(arena.check());
}

std::vector<Token> tokens_of(const gguf::File& file, const std::string& text) {
  Tokenizer tokenizer;
  std::vector<uint8_t> memory;
  plan_in(memory, [&](Arena& arena) { return tokenizer.plan(file, arena); });
  check(tokenizer.load({}));
  std::vector<uint8_t> scratch(static_cast<size_t>(Tokenizer::scratch_bytes(text.size())));
  std::vector<Token> tokens(static_cast<size_t>(tokenizer.max_tokens(text.size())));
  size_t count = 0;
  check(tokenizer.encode(text, {}, scratch, tokens, count));
  tokens.resize(count);
  return tokens;
}

std::vector<TensorType> all_tensor_types() {
  std::vector<TensorType> types;
  for (uint32_t id = 0; id < 256; ++id) {
    if (type_info(TensorType{id}).runs()) types.push_back(TensorType{id});
  }
  return types;
}

FileBytes seeded_file(const Recipe& recipe) {
  FileBytes bytes(static_cast<size_t>(seeded_size(recipe)));
  check(write_seeded(recipe, bytes));
  return bytes;
}

std::vector<Token> random_tokens(size_t count, uint32_t vocabulary, uint32_t seed) {
  std::mt19937 random(seed);
  std::vector<Token> tokens(count);
  for (Token& token : tokens) token = static_cast<Token>(random() % vocabulary);
  return tokens;
}

TestModel::TestModel(FileBytes file) {
  bytes_.push_back(std::move(file));
  open();
}

TestModel::TestModel(std::vector<FileBytes> parts) : bytes_(std::move(parts)) { open(); }

void TestModel::open() {
  for (const FileBytes& bytes : bytes_) check(parts_.emplace_back().open(bytes));
  plan_in(arena_, [this](Arena& arena) { return plan(parts_, arena); });
  check(load(parts_, {}));
}

Status plan_alone(Sequence& sequence, Forward& forward, const Model& model, const ContextOptions& options,
                  Arena& arena) {
  NF_TRY(forward.plan(model, options, arena));
  sequence.plan(forward, options.capacity, arena);
  return {};
}

TestContext::TestContext(const Model& model, ContextOptions options) {
  if (options.capacity == 0) options.capacity = model.config.context_length;
  plan_in(arena_, [&](Arena& arena) { return plan_alone(*this, own_forward_, model, options, arena); });
}

std::vector<int32_t> TestContext::all_logits(const std::vector<Token>& tokens, Origin origin) {
  std::vector<int32_t> rows(tokens.size() * model().config.vocabulary);
  check(evaluate(tokens, origin, rows));
  return rows;
}

std::vector<int32_t> TestContext::last_logits() {
  Span<const int32_t> row;
  check(logits(row));
  return {row.begin(), row.end()};
}

std::vector<std::vector<double>> observe(const Model& model, const std::vector<Token>& tokens, Step step,
                                         int32_t layer) {
  std::vector<std::vector<double>> vectors(tokens.size());
  auto keep = [&](const Observation& seen) {
    if (seen.step != step || seen.layer != layer) return;
    std::vector<double>& values = vectors.at(seen.position);
    values.resize(std::max(values.size(), seen.first + seen.values.size()));
    for (size_t i = 0; i < seen.values.size(); ++i) values[seen.first + i] = static_cast<double>(seen.values[i]) / kOne;
  };
  const auto call = [](void* user, const Observation& seen) { (*static_cast<decltype(keep)*>(user))(seen); };
  check(TestContext(model, {.observer = {call, &keep}}).evaluate(tokens, Origin::kPrompt));
  return vectors;
}

}  // namespace nf
