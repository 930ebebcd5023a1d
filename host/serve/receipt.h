// host/serve/receipt.h: the record of a run, from which any machine can check it.
#pragma once

#include <optional>
#include <vector>

#include "gates/accuracy/scoring.h"
#include "gates/report/verdict.h"
#include "host/json/json.h"
#include "runtime/handles.h"

namespace nf {

struct Receipt {
  static constexpr uint32_t kFormat = 2;

  uint32_t arithmetic_version = kArithmeticVersion;
  Digest model{};
  Mode mode{};
  nf_sampling sampling{};
  // By `ignore_eos`. Format 1 did not record them, so there they are worked out from the model.
  std::optional<std::vector<Token>> banned = std::vector<Token>{};
  std::vector<Token> tokens{};  // the prompt, and then those that were generated
  size_t prompt_size = 0;
  std::vector<Digest> digests{};  // the sequence's: after the prompt, and after each later token

  static Receipt of(const nf_context& context, size_t prompt_size, const nf_sampling& sampling, const Digest& model);
  // Of a run without `ignore_eos`: a sequence does not know its model's end tokens.
  static Receipt of(const Sequence& sequence, size_t prompt_size, const nf_sampling& sampling, const Digest& model);
  // A fault is an Error that gives the line and the key.
  static Receipt read(const Json& root);
  std::string json() const;

  Span<const Token> prompt() const { return Span<const Token>(tokens).first(prompt_size); }
  Span<const Token> generated() const { return Span<const Token>(tokens).from(prompt_size); }
};

struct Replay {
  Verdict verdict{};
  std::optional<size_t> first_difference{};  // a position in the whole sequence
};

// Runs all the tokens in whole batches, and checks each digest and each of the sampler's picks. The context has the
// receipt's mode, and room for its tokens.
Replay replay(const Receipt& receipt, nf_context& context, const Progress& progress = {});

// "<subject> is of arithmetic version <found>, and this build has version ...".
std::string other_arithmetic(std::string_view subject, uint32_t found);

// 64 hexadecimal digits, in either case.
Digest read_digest(const Json& value);
std::vector<Token> read_ids(const Json& list);

// `id 13 "."`, safe for a terminal.
std::string name_token(const nf_model& model, Token token);
// How far the logit of one token is above another's.
Numeral margin_between(Span<const int32_t> logits, Token above, Token below);

}  // namespace nf
