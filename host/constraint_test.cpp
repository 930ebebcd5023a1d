// host/constraint_test.cpp: constraints through the C API, in arenas and on the heap.
#include "host/constraint.h"

#include "runtime/grammar/characters.h"
#include "testing/session.h"

namespace nf {
namespace {

std::vector<uint32_t> mask_of(nf_constraint* constraint, const nf_model& model, int32_t* may_end = nullptr) {
  const uint32_t* mask = nullptr;
  call_api(nf_constraint_mask, constraint, &mask, may_end);
  return {mask, mask + divide_up(model.vocabulary(), 32)};
}

// Opens in exactly the stated size, at an odd address, after one byte less has been refused.
template <class Open>
std::vector<uint8_t> open_exactly(size_t size, Open open) {
  std::vector<uint8_t> memory(size + 1, 0xA5);
  nf_error error;
  for (const size_t given : {size_t{0}, size / 2, size - 1}) {
    CHECK(open(&memory[1], given, &error) == NF_TOO_SMALL);
    CHECK(error.number == size);
  }
  REQUIRE(open(&memory[1], size, &error) == NF_OK);
  return memory;
}

TEST_CASE("each way to open a constraint gives the same masks") {
  const ModelOnDisk disk;
  nf_model* model = nullptr;
  call_api(nf_model_load, disk.path().c_str(), nullptr, 1U, &model);
  size_t size = 0;

  nf_token_index* index = nullptr;
  call_api(nf_token_index_size, model, &size);
  const auto index_arena = open_exactly(
      size, [&](void* arena, size_t room, nf_error* e) { return nf_token_index_open(model, arena, room, &index, e); });
  const std::string gbnf = R"(root ::= "on" | "off")";
  nf_constraint_options options{};
  options.grammar = gbnf.data(), options.grammar_size = gbnf.size(), options.index = index, options.memory = 4096;
  nf_constraint* constraints[3] = {};
  call_api(nf_constraint_size, model, &options, &size);
  const auto grammar_arena = open_exactly(size, [&](void* arena, size_t room, nf_error* e) {
    return nf_constraint_open(model, &options, arena, room, &constraints[0], e);
  });
  const char* const choices[] = {"on", "off"};
  call_api(nf_choices_size, model, &size);
  CHECK(size < 512);
  const auto choices_arena = open_exactly(size, [&](void* arena, size_t room, nf_error* e) {
    return nf_choices_open(model, choices, 2, arena, room, &constraints[1], e);
  });
  options = {};
  options.choices = choices, options.choice_count = 2;
  call_api(nf_constraint_create, model, &options, &constraints[2]);
  nf_model_free(model);  // the last constraint keeps it alive

  const std::vector<uint32_t> first = mask_of(constraints[0], *model);
  const std::vector<Token> off = tokenize(*model, "off", NF_CONTINUE);
  CHECK(grammar::has_bit(first, static_cast<uint32_t>(off[0])));
  for (nf_constraint* constraint : constraints) {
    for (const Token token : off) call_api(nf_constraint_advance, constraint, token);
    CHECK(nf_constraint_advance(constraint, off[0], nullptr) == NF_BAD_ARGUMENT);
    int32_t may_end = 0;
    mask_of(constraint, *model, &may_end);
    CHECK(may_end == 1);
    call_api(nf_constraint_reset, constraint);
    CHECK(mask_of(constraint, *model, &may_end) == first);
    CHECK(may_end == 0);
    nf_constraint_free(constraint);
  }
}

TEST_CASE("a constraint that cannot be made says why") {
  const ModelOnDisk disk;
  const LoadedModel model(disk.path());
  const auto refusal = [&](const ConstraintSpec& spec) {
    return error_of([&] { const OwnedConstraint constraint(model.handle(), spec); });
  };
  CHECK(refusal({}) == "a constraint needs either a grammar or choices");
  CHECK(refusal({.grammar = "root ::= .", .choices = {"a"}}) == "a constraint needs either a grammar or choices");
  CHECK(refusal({.choices = {std::string("a\0b", 3)}}) == "a choice or a marker cannot hold a NUL byte");

  nf_constraint_options options{};
  options.grammar = "\n\nroot ::= x", options.grammar_size = 12;
  nf_constraint* constraint = nullptr;
  nf_error error;
  CHECK(nf_constraint_create(&model.handle(), &options, &constraint, &error) == NF_MALFORMED);
  CHECK(error.number == 3);
  CHECK(nf_constraint_reset(constraint, &error) == NF_BAD_ARGUMENT);
}

}  // namespace
}  // namespace nf
