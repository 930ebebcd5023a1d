// gates/invariance/invariance_trial.cpp: runs the script in a trial's sequences, and notes the first difference.
#include "gates/invariance/invariance_trial.h"

#include "host/hashing.h"
#include "runtime/generate/softmax.h"
#include "runtime/selftest/seeded_model.h"
#include "runtime/sequence/saved_state.h"

namespace nf::invariance {
namespace {

std::vector<int64_t> likeliest_of(const Kernels& kernels, Span<const int32_t> row) {
  std::vector<nf_logprob> top(min<size_t>(row.size(), 5));
  Softmax(kernels, row).find_likeliest(kernels, top);
  std::vector<int64_t> numbers;
  for (const nf_logprob& entry : top) numbers.insert(numbers.end(), {entry.token, entry.logprob});
  return numbers;
}

}  // namespace

// The last reply is a quarter of the tokens or, where they allow, enough for the longest draft and a token each side.
Script::Script(Span<const Token> all) : tokens(all) {
  const auto size = static_cast<uint32_t>(all.size());
  last_reply = size - max(size / 4, min(kMaxDraft + 2, size - 5));
  for (uint32_t i = 0; i < size; ++i) {
    origins.push_back(i >= (i < 4 ? 2 : last_reply) ? Origin::kGenerated : Origin::kPrompt);
  }
}

Variant& Variants::add(std::string name) {
  list.push_back(baseline);
  list.back().name = std::move(name);
  return list.back();
}

std::vector<uint8_t> state_of(Sequence& sequence) {
  std::vector<uint8_t> state(static_cast<size_t>(SavedState::size(sequence)));
  check(SavedState(sequence, 0).save(state));
  return state;
}

Digest hash_state(Sequence& sequence) {
  const std::vector<uint8_t> state = state_of(sequence);
  Sha256 hash = fast_sha256();
  hash.add(Bytes(state));
  return hash.finish();
}

Span<const int32_t> last_row(Sequence& sequence) {
  Span<const int32_t> row;
  check(sequence.logits(row));
  return row;
}

Trial::Trial(const Model& model, Script& script, const Variant& variant, TrialReport& report)
    : script_(script), variant_(variant), report_(report), pool_(variant.threads) {
  model_.tag = nf_model::kOpen;
  model_.weights = model;
  model_.tokenizer_status = {Code::kBadArgument, "the gate runs on ids"};
}

Token Trial::other_token(uint32_t position) const {
  return static_cast<Token>((static_cast<uint32_t>(script_.tokens[position]) + 1) % model().config.vocabulary);
}

nf_context& Trial::open_handle(const nf_model& model, ContextOptions options) {
  options.executor = {variant_.threads > 1 ? parallel_for : nullptr, this, variant_.threads};
  Owned& owned = contexts_.emplace_back();
  nf_context& handle = owned.handle;
  owned.memory = allocate_and_plan([&](Arena& arena) { return handle.plan(model, options, arena); });
  return handle;
}

nf_context& Trial::open_seeded(const ContextOptions& options) {
  constexpr Recipe kRecipe{.seed = 77, .layers = 1, .tied_head = false};
  seeded_file_.resize(static_cast<size_t>(seeded_size(kRecipe)));
  check(write_seeded(kRecipe, Span<uint8_t>(seeded_file_)));
  size_t size = 0;
  call_api(nf_model_size, seeded_file_.data(), seeded_file_.size(), nullptr, &size);
  seeded_memory_ = allocate(size);
  nf_model* seeded = nullptr;
  call_api(nf_model_open, seeded_file_.data(), seeded_file_.size(), nullptr, seeded_memory_.get(), size, &seeded);
  return open_handle(*seeded, options);
}

void Trial::prefill(Sequence& sequence, uint32_t end) {
  const size_t width = model().config.vocabulary;
  const Memory memory = allocate(uint64_t{min(sequence.options().batch, end)} * width * sizeof(int32_t));
  while (sequence.size() < end) {
    const uint32_t at = sequence.size();
    const Span<const Token> tokens = next_tokens(at, min(end, at + sequence.options().batch));
    const Span<int32_t> rows{reinterpret_cast<int32_t*>(memory.get()), tokens.size() * width};
    check(sequence.evaluate(tokens, origin(at), rows));
    for (uint32_t i = 0; i < tokens.size(); ++i) compare(sequence, at + i, rows.slice(i * width, width));
  }
}

void Trial::run_prompt(Sequence& sequence, uint32_t end) {
  while (sequence.size() < end) {
    check(sequence.evaluate(next_tokens(sequence.size(), end), origin(sequence.size())));
    compare_last(sequence);
  }
}

void Trial::step(Sequence& sequence, uint32_t end) {
  while (sequence.size() < end) {
    append(sequence);
    compare_last(sequence);
  }
}

void Trial::append(Sequence& sequence) const {
  check(sequence.append(tokens()[sequence.size()], origin(sequence.size())));
}

void Trial::run_other_tokens(Sequence& sequence, uint32_t end) const {
  std::vector<Token> others;
  for (uint32_t i = sequence.size(); i < end; ++i) others.push_back(other_token(i));
  check(sequence.evaluate(others, Origin::kPrompt));
}

void Trial::compare_last(Sequence& sequence) { compare(sequence, sequence.size() - 1, last_row(sequence)); }

void Trial::compare_cache(Sequence& sequence) {
  if (hash_state(sequence) != script_.state) differ(sequence.size() - 1, "the cache differs");
}

void Trial::compare_both(Sequence& one, Sequence& other) {
  for (uint32_t position = 0; position < max(one.size(), other.size()); ++position) {
    if (position >= min(one.size(), other.size()) || one.tokens()[position] != other.tokens()[position]) {
      return differ(position, "the token differs");
    }
    if (one.digest(position + 1) != other.digest(position + 1)) return differ(position, "the digest differs");
  }
  ++report_.rows;
  if (hash_row(last_row(one)) != hash_row(last_row(other))) differ(one.size() - 1, "the logits differ");
  if (state_of(one) != state_of(other)) differ(one.size() - 1, "the cache differs");
}

void Trial::differ(uint32_t position, const std::string& what) {
  if (position >= report_.first_difference.value_or(SIZE_MAX)) return;
  report_.first_difference = position;
  report_.verdict = {Verdict::kFail, {what + " at position " + std::to_string(position)}};
}

void Trial::excuse(const std::string& why) {
  idle(why);
  report_.excused = true;
}

std::string Trial::why_idle() const {
  uint64_t products = 0;
  for (const Owned& owned : contexts_) products += owned.handle.sequence.eight_bit_products();
  if (!why_idle_.empty()) return why_idle_;
  if (report_.rows == 0) return "no row was compared";
  if (variant_.threads > 1 && shared_loops_ == 0) return "no loop was shared between threads";
  if (options().mode == Mode::kLossless || products != 0) return "";
  return model().quantised_matrices != 0 ? "no 8-bit product ran"
                                         : "no 8-bit product ran: the file has no quantised matrix; make one with "
                                           "`nofloat convert MODEL -o q8_0.gguf --type q8_0`";
}

void Trial::parallel_for(void* self, uint32_t count, Executor::Task task, void* argument) {
  auto& trial = *static_cast<Trial*>(self);
  ++trial.shared_loops_;
  const Executor executor = trial.pool_.executor();
  executor.parallel_for(executor.user, count, task, argument);
}

// The tokens from `at` that share its origin, up to `end`.
Span<const Token> Trial::next_tokens(uint32_t at, uint32_t end) const {
  uint32_t stop = at;
  while (stop < end && origin(stop) == origin(at)) ++stop;
  return tokens().slice(at, stop - at);
}

void Trial::compare(const Sequence& sequence, uint32_t position, Span<const int32_t> row) {
  const Digest hash = hash_row(row);
  const Digest& digest = sequence.digest(position + 1);
  const std::vector<int64_t> likeliest = likeliest_of(*sequence.options().kernels, row);
  if (position == script_.rows.size()) {
    script_.rows.push_back(hash);
    script_.likeliest.push_back(likeliest);
    script_.digests.push_back(digest);
    return;
  }
  ++report_.rows;
  if (hash != script_.rows[position]) differ(position, "the logits differ");
  if (likeliest != script_.likeliest[position]) differ(position, "the log-probabilities differ");
  if (digest != script_.digests[position]) differ(position, "the digest differs");
}

}  // namespace nf::invariance
