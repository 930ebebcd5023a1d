// host/serve/receipt.h: the record of a run, from which any machine can check it.
#pragma once

#include <optional>
#include <vector>

#include "host/json/json.h"
#include "host/json/json_writer.h"
#include "host/serve/request.h"

namespace nf {

struct Receipt {
  static constexpr uint32_t kFormat = 2;

  uint32_t arithmetic_version = kArithmeticVersion;
  Digest model{};
  Mode mode{};
  bool long_rope = false;
  nf_sampling sampling{};  // with no pointers
  std::vector<nf_logit_bias> logit_bias{};
  ConstraintSpec constraint{};
  std::vector<Token> stop_tokens{};  // only under a constraint, which allows them where it allows an end token
  // The end tokens that `ignore_eos` banned. Format 1 did not record them, so its replay asks the model.
  std::optional<std::vector<Token>> banned = std::vector<Token>{};
  std::vector<Token> tokens{};  // the prompt, and then those that were generated
  size_t prompt_size = 0;
  std::vector<Digest> digests{};  // the sequence's: after the prompt, and after each later token

  static Receipt of(const Completion& completion, const Digest& model);
  // For a reply with no logit bias or constraint.
  static Receipt of(const nf_context& context, size_t prompt_size, const nf_sampling& sampling, const Digest& model);
  // A fault is an Error that gives the line and the key.
  static Receipt read(const Json& root);
  std::string json() const;
  // The value of its member "constraint", if it has one.
  void write_constraint(JsonWriter& out) const;

  Span<const Token> prompt() const { return Span<const Token>(tokens).first(prompt_size); }
  Span<const Token> generated() const { return Span<const Token>(tokens).from(prompt_size); }
};

}  // namespace nf
