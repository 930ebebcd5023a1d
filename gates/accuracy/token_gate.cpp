// gates/accuracy/token_gate.cpp: teacher-forces the candidate with the reference's tokens, and then lets it generate.
#include "gates/accuracy/token_gate.h"

#include <algorithm>

#include "gates/accuracy/row_statistics.h"

namespace nf {
namespace {

// One context, decoding greedily.
class GreedyRun {
 public:
  GreedyRun(const Session& session, const std::vector<Token>& prompt, const TokenGateOptions& options)
      : session_(session), prompt_size_(static_cast<uint32_t>(prompt.size())), options_(options) {
    sampling_.ignore_eos = options.ignore_eos ? 1 : 0;
    check(session.sequence().rewind(0));
    check(session.sequence().evaluate(prompt, Origin::kPrompt));
  }

  void restart() const { check(session_.sequence().rewind(prompt_size_)); }
  nf_context* handle() const { return session_.handle(); }
  uint64_t eight_bit_products() const { return session_.sequence().eight_bit_products(); }
  void append(Token token) const { check(session_.sequence().append(token, Origin::kGenerated)); }
  Span<const Token> generated() const { return session_.sequence().tokens().from(prompt_size_); }

  bool finished() const {
    const Sequence& sequence = session_.sequence();
    return generated().size() == options_.tokens || sequence.size() == sequence.capacity() ||
           (!generated().empty() && session_.handle()->model->ends_generation(generated().back()));
  }

  Span<const int32_t> logits() const {
    Span<const int32_t> row;
    check(session_.sequence().logits(row));
    return row;
  }

  Token pick() const {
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

// The runs whose next logits come from one shared forward pass.
class DecodeBatch {
 public:
  // The first row belongs to the prompt, and is not timed.
  void add(const GreedyRun& run) {
    if (!run.generated().empty()) contexts_.push_back(run.handle());
  }
  void run(Timing& timing) const {
    timing.add(contexts_.size(), [this] { call_api(nf_evaluate_together, contexts_.data(), contexts_.size()); });
  }

 private:
  std::vector<nf_context*> contexts_;
};

// One prompt: the candidate is first teacher-forced with the reference's tokens, and then generates its own.
class PromptRun {
 public:
  PromptRun(const SessionPair& pair, PromptReport& result, const TokenGateOptions& options)
      : result_(result),
        products_before_(pair.candidate.sequence().eight_bit_products()),
        candidate_(pair.candidate, result.prompt, options),
        reference_(pair.reference, result.prompt, options) {
    if (reference_.finished()) start_free_run();
  }

  bool finished() const { return free_running_ && candidate_.finished(); }

  void join(DecodeBatch& references, DecodeBatch& candidates) const {
    if (finished()) return;
    if (!free_running_) references.add(reference_);
    candidates.add(candidate_);
  }

  void advance() {
    if (finished()) return;
    free_running_ ? run_free() : compare_picks();
  }

 private:
  void compare_picks() {
    const Span<const int32_t> row = reference_.logits();
    result_.kl_sum += compare(Distribution(row), Distribution(candidate_.logits())).kl;
    const Token wanted = reference_.pick();
    const Token picked = candidate_.pick();
    if (picked != wanted) {
      const int64_t margin = int64_t{row[static_cast<size_t>(wanted)]} - row[static_cast<size_t>(picked)];
      result_.flips.push_back({result_.reference.size(), wanted, picked, Statistic::of_logits(margin)});
    }
    result_.reference.push_back(wanted);
    reference_.append(wanted);
    candidate_.append(wanted);
    if (reference_.finished()) start_free_run();
  }

  void start_free_run() {
    result_.eight_bit_products = candidate_.eight_bit_products() - products_before_;
    candidate_.restart();
    free_running_ = true;
  }

  void run_free() {
    candidate_.append(result_.candidate.emplace_back(candidate_.pick()));
    const std::vector<Token>& own = result_.candidate;
    const std::vector<Token>& wanted = result_.reference;
    if (!finished() || own == wanted) return;
    result_.first_divergence = std::mismatch(own.begin(), own.end(), wanted.begin(), wanted.end()).first - own.begin();
  }

  PromptReport& result_;
  uint64_t products_before_;
  GreedyRun candidate_;
  GreedyRun reference_;
  bool free_running_ = false;
};

// A new prompt takes a finished one's place at once.
void run_prompts(Span<const SessionPair> pairs, const TokenGateOptions& options, TokenReport& report) {
  std::vector<std::optional<PromptRun>> slots(pairs.size());
  for (size_t started = 0, done = 0; done < report.prompts.size();) {
    DecodeBatch references;
    DecodeBatch candidates;
    for (size_t i = 0; i < slots.size(); ++i) {
      std::optional<PromptRun>& slot = slots[i];
      if (!slot && started < report.prompts.size()) slot.emplace(pairs[i], report.prompts[started++], options);
      if (slot) slot->join(references, candidates);
    }
    references.run(report.reference_decode);
    candidates.run(report.candidate_decode);
    for (std::optional<PromptRun>& slot : slots) {
      if (!slot) continue;
      slot->advance();
      if (!slot->finished()) continue;
      slot.reset();
      ++done;
      if (options.progress) options.progress(done, report.prompts.size());
    }
  }
}

}  // namespace

Verdict judge(const TokenReport& report, const TokenLimits& limits, const std::string& idle_reason) {
  if (report.positions == 0) return {Verdict::kSkip, {"no position was compared"}};
  if (report.eight_bit_products == 0) return {Verdict::kSkip, {"no 8-bit product ran: " + idle_reason}};
  Verdict verdict{Verdict::kPass, {}};
  verdict.at_least("top-1 agreement", report.agreement(), limits.min_agreement);
  verdict.at_most("mean KL", report.mean_kl, limits.max_kl);
  verdict.at_most("the widest margin that a flip overturned", report.widest_margin, limits.max_margin);
  const uint64_t tested = report.positions - report.lossless_positions;
  if (verdict.outcome == Verdict::kPass && tested < limits.min_positions) {
    return {Verdict::kSkip,
            {"too few positions in the mode under test: " + std::to_string(tested) + ", and --min-positions is " +
             std::to_string(limits.min_positions)}};
  }
  return verdict;
}

TokenReport gate_tokens(Span<const SessionPair> pairs, const std::vector<std::vector<Token>>& prompts,
                        const TokenGateOptions& options) {
  for (const SessionPair& pair : pairs) {
    if (pair.reference.sequence().options().mode != Mode::kLossless)
      throw Error("the reference of a gate must be lossless");
  }
  TokenReport report;
  for (const std::vector<Token>& prompt : prompts) report.prompts.emplace_back().prompt = prompt;
  run_prompts(pairs, options, report);

  const bool hybrid = pairs[0].candidate.sequence().options().mode == Mode::kHybrid;
  Statistic kl_sum;
  for (const PromptReport& result : report.prompts) {
    report.positions += result.reference.size();
    if (hybrid && !result.reference.empty()) ++report.lossless_positions;
    report.flips += result.flips.size();
    report.eight_bit_products += result.eight_bit_products;
    kl_sum += result.kl_sum;
    for (const Flip& flip : result.flips) report.widest_margin = max(report.widest_margin, flip.margin);
  }
  report.mean_kl = kl_sum / report.positions;
  report.verdict = judge(report, options.limits, why_no_products(pairs[0].candidate.sequence()));
  return report;
}

}  // namespace nf
