// runtime/context.cpp: cuts a sequence into batches, and keeps its digest.
#include "runtime/context.h"

namespace nf {
namespace {

constexpr uint32_t kMaxBatch = 4096;  // a larger one is no faster
constexpr uint32_t kMaxWorkers = 1024;

Precision precision_of(Mode mode, Origin origin) {
  const bool fast = mode == Mode::kW8a8 || (mode == Mode::kHybrid && origin == Origin::kGenerated);
  return fast ? Precision::kEightBit : Precision::kLossless;
}

}  // namespace

Status Context::plan(const Model& model, const ContextOptions& options, Arena& arena) {
  *this = {};
  const Config& config = model.config;
  if (config.architecture == nullptr) return {Code::kBadArgument, "the model was not planned"};
  if (options.mode > Mode::kHybrid) return {Code::kBadArgument, "there is no such mode"};
  if (options.capacity == 0 || options.capacity > Config::kMaxContext) {
    return {.code = Code::kBadArgument,
            .what = "a context of {a} tokens is not from 1 to {b}",
            .a = options.capacity,
            .b = Config::kMaxContext};
  }
  if (config.architecture->positions == Positions::kLearned && options.capacity > config.context_length) {
    return {.code = Code::kBadArgument,
            .what = "a context of {a} tokens is too long: this model has embeddings for only {b} positions",
            .a = options.capacity,
            .b = config.context_length};
  }
  if (options.batch == 0) return {Code::kBadArgument, "a batch must hold at least one token"};
  if (options.executor.workers > kMaxWorkers)
    return {.code = Code::kBadArgument, .what = "there may be {a} threads at most", .a = kMaxWorkers};

  model_ = &model;
  options_ = options;
  options_.batch = min(min(options.batch, options.capacity), kMaxBatch);
  tokens_ = arena.take<Token>(options.capacity);
  origins_ = arena.take<Origin>(options.capacity);
  digests_ = arena.take<Digest>(uint64_t{options.capacity} + 1);
  head_input_ = arena.take<int64_t>(config.width);
  logits_ = arena.take<int32_t>(config.vocabulary);
  const CacheCodes codes = options.mode == Mode::kW8a8 ? CacheCodes::k16Bit : CacheCodes::k32Bit;
  forward_.plan({model, *options.kernels, options.executor, options.observer, codes, options.mode != Mode::kLossless,
                 options.capacity, options_.batch},
                arena);
  if (!arena.fits()) {
    tokens_ = {};
    return {};
  }
  Sha256 start;
  start.add_number(kArithmeticVersion);
  start.add_number(static_cast<uint8_t>(options.mode));
  digests_[0] = start.finish();
  return {};
}

Status Context::evaluate(Span<const Token> tokens, Origin origin, Span<int32_t> logits) {
  NF_TRY(admit(tokens, origin));
  const size_t rows = logits.size() / model_->config.vocabulary;
  if (logits.size() % model_->config.vocabulary != 0 || rows > size_ + tokens.size()) {
    return {Code::kBadArgument, "the room for logits must be whole rows, and no more than one for each token"};
  }
  const auto end = static_cast<uint32_t>(size_ + tokens.size());
  if (end == 0) return {};
  // The first new token's link needs the vector that predicted it.
  uint32_t first_output = end - static_cast<uint32_t>(max<size_t>(rows, 1));
  if (origin == Origin::kGenerated && !tokens.empty()) {
    const bool at_hand = size_ == 0 || head_input_of_ == size_ - 1;
    if (at_hand) NF_TRY(chain(size_, size_ == 0 ? nullptr : head_input_.data()));
    first_output = min(first_output, at_hand ? size_ : size_ - 1);
  } else {
    for (uint32_t position = size_; position < end; ++position) NF_TRY(chain(position, nullptr));
  }
  NF_TRY(run(first_output, end, logits));
  size_ = end;
  return {};
}

Status Context::append(Token token, Origin origin) {
  const bool predicted = origin == Origin::kGenerated && size_ != 0;
  NF_TRY(admit({&token, 1}, origin));
  if (predicted) NF_TRY(run_pending());
  NF_TRY(chain(size_, predicted ? head_input_.data() : nullptr));
  ++size_;
  return {};
}

Status Context::top_logits(uint32_t count, Span<const int32_t>& row) {
  if (size_ == 0) return {Code::kBadArgument, "there are no logits before the first token"};
  if (logits_of_ != size_ - 1) {
    NF_TRY(run_pending());
    logits_of_ = kNowhere;
    bool exact = false;
    NF_TRY(forward_.top_logits(head_input_.data(), size_ - 1, max<uint32_t>(count, 1), logits_.data(), exact));
    if (exact) logits_of_ = size_ - 1;
  }
  row = logits_;
  return {};
}

Status Context::rewind(uint32_t size) {
  if (size > size_)
    return {.code = Code::kBadArgument, .what = "cannot rewind to {a} tokens from {b}", .a = size, .b = size_};
  size_ = size;
  cached_ = min(cached_, size);
  if (head_input_of_ >= size) head_input_of_ = kNowhere;
  if (logits_of_ >= size) logits_of_ = kNowhere;
  return {};
}

// Writes the tokens past the end of the sequence, where they count for nothing until its size grows.
Status Context::admit(Span<const Token> tokens, Origin origin) {
  if (tokens_.empty() || !model_->head.weight) {
    return {Code::kBadArgument, "the context needs a loaded model and an arena of its size"};
  }
  if (tokens.size() > tokens_.size() - size_) {
    return {.code = Code::kContextFull,
            .what = "{a} tokens do not fit in a context of {b}",
            .a = uint64_t{size_} + tokens.size(),
            .b = tokens_.size()};
  }
  for (size_t i = 0; i < tokens.size(); ++i) {
    if (static_cast<uint32_t>(tokens[i]) < model_->config.vocabulary) continue;
    return {.code = Code::kBadArgument,
            .what = "the token id at position {a} is not from 0 to {b}",
            .a = size_ + i,
            .b = model_->config.vocabulary - 1};
  }
  copy(tokens.data(), tokens.size(), tokens_.data() + size_);
  fill(origins_.data() + size_, tokens.size(), origin);
  return {};
}

Status Context::run_pending() { return head_input_of_ == size_ - 1 ? Status{} : run(size_ - 1, size_, {}); }

// Runs every position before `end` that is not cached, and again any from `first_output` on, which gives the same bits.
Status Context::run(uint32_t first_output, uint32_t end, Span<int32_t> logits) {
  const size_t vocabulary = model_->config.vocabulary;
  const auto first_row = static_cast<uint32_t>(end - logits.size() / vocabulary);
  for (uint32_t begin = min(cached_, first_output), stop = 0; begin < end; begin = stop) {
    const Precision precision = precision_of(options_.mode, origins_[begin]);
    const uint32_t limit = begin + min(options_.batch, end - begin);
    for (stop = begin; stop < limit && precision_of(options_.mode, origins_[stop]) == precision;) ++stop;
    const uint32_t outputs_from = min(max(begin, first_output), stop);
    const Status ran = forward_.run({tokens_.slice(begin, stop - begin), begin, precision, stop - outputs_from});
    if (!ran.ok() && ran.code != Code::kOutOfRange) return ran;

    // The head may fail at an earlier position than the layers did.
    const uint32_t good = ran.ok() ? stop : static_cast<uint32_t>(ran.a);
    const uint32_t row = max(begin, first_row);
    if (row < good)
      NF_TRY(forward_.logits(forward_.head_input(row), row, good - row, &logits[(row - first_row) * vocabulary]));
    for (uint32_t next = max(outputs_from + 1, size_); next <= good && next < end; ++next) {
      if (origins_[next] == Origin::kGenerated) NF_TRY(chain(next, forward_.head_input(next - 1)));
    }
    NF_TRY(ran);
  }
  copy(forward_.head_input(end - 1), head_input_.size(), head_input_.data());
  head_input_of_ = end - 1;
  cached_ = end;
  return {};
}

// A generated token's link also holds its logit and the vector that entered the head, and so all that led to them.
Status Context::chain(uint32_t position, const int64_t* head_input) {
  NF_TRY(options_.executor.poll.check());
  Sha256 link;
  link.add(digests_[position].bytes);
  link.add_number(tokens_[position]);
  link.add_number(static_cast<uint8_t>(origins_[position]));
  if (head_input != nullptr) {
    int32_t logit = logits_of_ == position - 1 ? logits_[static_cast<size_t>(tokens_[position])] : 0;
    if (logits_of_ != position - 1) NF_TRY(forward_.logit(head_input, position - 1, tokens_[position], logit));
    link.add_number(logit);
    link.add_numbers(Span(head_input, head_input_.size()));
  }
  digests_[position + 1] = link.finish();
  return {};
}

}  // namespace nf
