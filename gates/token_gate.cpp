// gates/token_gate.cpp: steps the two contexts together, and then lets the candidate run free.
#include "gates/token_gate.h"

#include <algorithm>

#include "gates/row_statistics.h"

namespace nf {
namespace {

// One context, decoding greedily.
class Runner {
 public:
  Runner(const Session& session, const std::vector<Token>& prompt, const TokenGateOptions& options)
      : session_(session), prompt_size_(static_cast<uint32_t>(prompt.size())), options_(options) {
    sampling_.ignore_eos = options.ignore_eos ? 1 : 0;
    check(session.sequence().rewind(0));
    check(session.sequence().evaluate(prompt, Origin::kPrompt));
  }

  void restart() const { check(session_.sequence().rewind(prompt_size_)); }
  void append(Token token) const { check(session_.sequence().append(token, Origin::kGenerated)); }
  Span<const Token> generated() const { return session_.sequence().tokens().from(prompt_size_); }

  bool finished() const {
    const Context& sequence = session_.sequence();
    return generated().size() == options_.tokens || sequence.size() == sequence.options().capacity ||
           (!generated().empty() && session_.handle()->model->ends_generation(generated().back()));
  }

  Span<const int32_t> logits() const {
    Span<const int32_t> row;
    check(session_.sequence().logits(row));
    return row;
  }

  // The first pick belongs to the prompt, and is not timed.
  Token pick(Timing& timing) const {
    if (!generated().empty()) timing.add(1, [this] { logits(); });
    Token token = kNoToken;
    call_api(nf_sample, session_.handle(), &sampling_, &token);
    return token;
  }

 private:
  const Session& session_;
  uint32_t prompt_size_;
  const TokenGateOptions& options_;
  nf_sampling sampling_{};
};

void step_together(const Runner& reference, const Runner& candidate, PromptReport& result, TokenReport& report) {
  while (!reference.finished()) {
    const Token wanted = reference.pick(report.reference_decode);
    const Token picked = candidate.pick(report.candidate_decode);
    const Span<const int32_t> row = reference.logits();
    result.kl_sum += compare(Distribution(row), Distribution(candidate.logits())).kl;
    if (picked != wanted) {
      const int64_t margin = int64_t{row[static_cast<size_t>(wanted)]} - row[static_cast<size_t>(picked)];
      result.flips.push_back({result.reference.size(), wanted, picked, Statistic::of_logits(margin)});
    }
    result.reference.push_back(wanted);
    reference.append(wanted);
    candidate.append(wanted);
  }
}

void run_free(const Runner& candidate, PromptReport& result, TokenReport& report) {
  candidate.restart();
  while (!candidate.finished()) candidate.append(candidate.pick(report.candidate_decode));
  result.candidate.assign(candidate.generated().begin(), candidate.generated().end());
  if (result.candidate == result.reference) return;
  result.first_divergence =
      std::mismatch(result.reference.begin(), result.reference.end(), result.candidate.begin(), result.candidate.end())
          .first -
      result.reference.begin();
}

}  // namespace

Verdict judge(const TokenReport& report, const TokenLimits& limits, const std::string& idle_reason) {
  if (report.positions == 0) return {Verdict::kSkip, {"no position was compared"}};
  if (report.eight_bit_products == 0) return {Verdict::kSkip, {"no 8-bit product ran: " + idle_reason}};
  Verdict verdict{Verdict::kPass, {}};
  verdict.at_least("top-1 agreement is ", report.agreement(), limits.min_agreement);
  verdict.at_most("mean KL is ", report.mean_kl, limits.max_kl);
  verdict.at_most("a flip overturned a margin of ", report.widest_margin, limits.max_margin);
  return verdict;
}

TokenReport gate_tokens(const Session& reference, const Session& candidate,
                        const std::vector<std::vector<Token>>& prompts, const TokenGateOptions& options) {
  if (reference.sequence().options().mode != Mode::kLossless) throw Error("the reference of a gate must be lossless");
  TokenReport report;
  Statistic kl_sum;
  for (const std::vector<Token>& prompt : prompts) {
    PromptReport& result = report.prompts.emplace_back();
    result.prompt = prompt;
    const uint64_t products_before = candidate.sequence().eight_bit_products();
    const Runner tested(candidate, prompt, options);
    step_together(Runner(reference, prompt, options), tested, result, report);
    report.eight_bit_products += candidate.sequence().eight_bit_products() - products_before;
    run_free(tested, result, report);

    report.positions += result.reference.size();
    report.flips += result.flips.size();
    kl_sum += result.kl_sum;
    for (const Flip& flip : result.flips) report.widest_margin = max(report.widest_margin, flip.margin);
    if (options.progress) options.progress(report.prompts.size(), prompts.size());
  }
  report.mean_kl = kl_sum / report.positions;
  report.verdict = judge(report, options.limits, why_no_products(candidate.sequence()));
  return report;
}

}  // namespace nf
