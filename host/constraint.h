// host/constraint.h: a constraint that owns its memory.
#pragma once

#include "host/session.h"

namespace nf {

// The fields of nf_constraint_options that decide which tokens are allowed.
struct ConstraintSpec {
  std::string grammar{};
  std::vector<std::string> choices{};
  std::string start_after{};
  std::string opening{};
  uint32_t start_gap = 0;
  bool start_optional = false;

  bool empty() const { return grammar.empty() && choices.empty(); }
  bool operator==(const ConstraintSpec&) const = default;
};

// The model must outlive it. If that is a LoadedModel's, its token index is used.
class OwnedConstraint {
 public:
  OwnedConstraint(const nf_model& model, const ConstraintSpec& spec);
  OwnedConstraint(const nf_model& model, const nf_constraint_options& options) { open(model, options); }

  nf_constraint* get() const { return handle_; }

 private:
  void open(const nf_model& model, nf_constraint_options options);

  Memory memory_;
  nf_constraint* handle_ = nullptr;
};

}  // namespace nf
