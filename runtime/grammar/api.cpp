// runtime/grammar/api.cpp: the C API's constraints.
#include "runtime/grammar/choices.h"
#include "runtime/grammar/matcher.h"
#include "runtime/placement.h"

namespace nf {
namespace {

Status check_tokenizer(const nf_model* model) {
  NF_TRY(check_handle(model));
  return model->tokenizer_status;
}

auto matcher_plan(const nf_model* model, const nf_constraint_options* options) {
  return [model, options](grammar::Matcher& matcher, Arena& arena) {
    NF_TRY(check_tokenizer(model));
    return matcher.plan(model->tokenizer, model->vocabulary(), or_defaults(options), arena);
  };
}

auto choices_plan(const nf_model* model) {
  return [model](grammar::Choices& choices, Arena& arena) -> Status {
    NF_TRY(check_tokenizer(model));
    choices.plan(model->tokenizer, model->vocabulary(), arena);
    return {};
  };
}

auto index_plan(const nf_model* model) {
  return [model](nf_token_index& index, Arena& arena) {
    NF_TRY(check_tokenizer(model));
    return index.plan(model->tokenizer, arena);
  };
}

// Carves a handle, and gives it to the caller once finish(handle) has succeeded.
template <class Handle, class Public, class Plan, class Finish>
Status open_handle(void* arena, size_t size, Public** out, const char* name, Plan plan, Finish finish) {
  NF_TRY(require(out != nullptr, name));
  *out = nullptr;
  Handle* made = nullptr;
  NF_TRY(carve(arena, size, made, plan));
  NF_TRY(finish(*made));
  *out = made;
  return {};
}

}  // namespace
}  // namespace nf

using namespace nf;  // NOLINT(google-build-using-namespace): the functions below are its C interface

nf_code nf_token_index_size(const nf_model* model, size_t* arena_size, nf_error* error) {
  return report(measure<nf_token_index>(arena_size, index_plan(model)), error);
}

nf_code nf_token_index_open(const nf_model* model, void* arena, size_t arena_size, nf_token_index** index,
                            nf_error* error) {
  const auto build = [](nf_token_index& made) { return made.build(), Status{}; };
  return report(open_handle<nf_token_index>(arena, arena_size, index, "index", index_plan(model), build), error);
}

nf_code nf_constraint_size(const nf_model* model, const nf_constraint_options* options, size_t* arena_size,
                           nf_error* error) {
  return report(measure<grammar::Matcher>(arena_size, matcher_plan(model, options)), error);
}

nf_code nf_constraint_open(const nf_model* model, const nf_constraint_options* options, void* arena, size_t arena_size,
                           nf_constraint** constraint, nf_error* error) {
  return report(open_handle<grammar::Matcher>(arena, arena_size, constraint, "constraint", matcher_plan(model, options),
                                              [](grammar::Matcher&) { return Status{}; }),
                error);
}

nf_code nf_choices_size(const nf_model* model, size_t* arena_size, nf_error* error) {
  return report(measure<grammar::Choices>(arena_size, choices_plan(model)), error);
}

nf_code nf_choices_open(const nf_model* model, const char* const* choices, size_t count, void* arena, size_t arena_size,
                        nf_constraint** constraint, nf_error* error) {
  const auto open = [choices, count](grammar::Choices& made) { return made.open({choices, count}); };
  return report(open_handle<grammar::Choices>(arena, arena_size, constraint, "constraint", choices_plan(model), open),
                error);
}

nf_code nf_constraint_mask(nf_constraint* constraint, const uint32_t** mask, int32_t* may_end, nf_error* error) {
  return call(error, [&]() -> Status {
    NF_TRY(check_handle(constraint));
    NF_TRY(require(mask != nullptr, "mask"));
    Span<const uint32_t> bits;
    NF_TRY(constraint->mask(bits));
    *mask = bits.data();
    if (may_end != nullptr) *may_end = constraint->may_end() ? 1 : 0;
    return {};
  });
}

nf_code nf_constraint_advance(nf_constraint* constraint, nf_token token, nf_error* error) {
  const Status status = check_handle(constraint);
  return report(status.ok() ? constraint->advance(token) : status, error);
}

nf_code nf_constraint_reset(nf_constraint* constraint, nf_error* error) {
  const Status status = check_handle(constraint);
  if (status.ok()) constraint->reset();
  return report(status, error);
}
