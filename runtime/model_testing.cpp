// runtime/model_testing.cpp: opens models and contexts in vectors.
#include "runtime/model_testing.h"

#include <doctest/doctest.h>

#include <cstdlib>
#include <fstream>
#include <random>

#include "host/error.h"

namespace nf {
namespace {

// Calls plan(arena) to measure, and again to carve.
template <class Plan>
void plan_in(std::vector<uint8_t>& memory, Plan plan) {
  Arena measured;
  check(plan(measured));
  memory.assign(static_cast<size_t>(measured.needed()), 0xA5);
  Arena arena(memory.data(), memory.size());
  check(plan(arena));
  check(arena.check());
}

}  // namespace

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

std::string outside_file(const char* variable, const std::string& name) {
  const char* folder = std::getenv(variable);
  std::string path = folder == nullptr ? "" : folder + ("/" + name);
  if (std::ifstream(path).is_open()) return path;
  MESSAGE("skipped: needs ", name, " in the folder that ", std::string(variable), " names");
  return "";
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

TestContext::TestContext(const Model& model, ContextOptions options) {
  if (options.capacity == 0) options.capacity = model.config.context_length;
  plan_in(arena_, [&](Arena& arena) { return plan(model, options, arena); });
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

}  // namespace nf
