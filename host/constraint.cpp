// host/constraint.cpp: measures a constraint, and opens it.
#include "host/constraint.h"

namespace nf {
namespace {

const char* terminated(const std::string& text) {
  if (text.find('\0') == std::string::npos) return text.c_str();
  throw Error("a choice or a marker cannot hold a NUL byte", Code::kBadArgument);
}

}  // namespace

OwnedConstraint::OwnedConstraint(const nf_model& model, const ConstraintSpec& spec) {
  std::vector<const char*> choices;
  choices.reserve(spec.choices.size());
  for (const std::string& choice : spec.choices) choices.push_back(terminated(choice));
  nf_constraint_options options{};
  if (!spec.grammar.empty()) options.grammar = spec.grammar.data(), options.grammar_size = spec.grammar.size();
  if (!choices.empty()) options.choices = choices.data(), options.choice_count = choices.size();
  options.start_after = terminated(spec.start_after);
  options.opening = terminated(spec.opening);
  options.start_gap = spec.start_gap;
  options.start_optional = spec.start_optional ? 1 : 0;
  open(model, options);
}

void OwnedConstraint::open(const nf_model& model, nf_constraint_options options) {
  if (options.index == nullptr && model.loader != nullptr)
    options.index = static_cast<const LoadedModel*>(model.loader)->token_index();
  size_t size = 0;
  call_api(nf_constraint_size, &model, &options, &size);
  memory_ = allocate(size);
  call_api(nf_constraint_open, &model, &options, memory_.get(), size, &handle_);
}

}  // namespace nf
