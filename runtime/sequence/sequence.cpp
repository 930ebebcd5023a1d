// runtime/sequence/sequence.cpp: cuts a sequence into batches, and keeps its digest.
#include "runtime/sequence/sequence.h"

namespace nf {
namespace {

constexpr uint32_t kMaxBatch = 4096;  // a larger one is no faster
constexpr uint32_t kMaxWorkers = 1024;

}  // namespace

Status Sequence::plan(const Model& model, const ContextOptions& options, Arena& arena) {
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
  if (config.unapplied_window != 0 && options.capacity > config.unapplied_window) {
    return {.code = Code::kBadArgument,
            .what = "a context of {a} tokens is too long: this model's sliding window of {b} is not supported",
            .a = options.capacity,
            .b = config.unapplied_window};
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
  head_inputs_ = arena.take<int64_t>(uint64_t{output_rows()} * config.width);
  logits_ = arena.take<int32_t>(uint64_t{output_rows()} * config.vocabulary);
  const CacheCodes codes = options.mode == Mode::kW8a8 ? CacheCodes::k16Bit : CacheCodes::k32Bit;
  forward_.plan({model, *options.kernels, options.executor, options.observer, codes, options.mode != Mode::kLossless,
                 options.capacity, options_.batch},
                arena);
  cache_.plan(config, codes, options.capacity, arena);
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

Status Sequence::evaluate(Span<const Token> tokens, Origin origin, Span<int32_t> logits) {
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
    const bool at_hand = size_ == 0 || outputs_.hold(size_ - 1);
    if (at_hand) NF_TRY(chain(size_, size_ == 0 ? nullptr : head_input(size_ - 1)));
    first_output = min(first_output, at_hand ? size_ : size_ - 1);
  } else {
    for (uint32_t position = size_; position < end; ++position) NF_TRY(chain(position, nullptr));
  }
  NF_TRY(run(first_output, end, logits));
  size_ = end;
  return {};
}

Status Sequence::replace_last(Span<const Token> tokens) {
  const uint32_t last = size_ - 1;
  const Token token = tokens_[last];
  const Origin origin = origins_[last];
  const Digest link = digest();
  NF_TRY(rewind(last));
  const Status status = evaluate(tokens, Origin::kPrompt);
  if (status.ok()) return status;
  tokens_[last] = token;
  origins_[last] = origin;
  digests_[++size_] = link;
  return status;
}

Status Sequence::append(Token token, Origin origin) {
  const bool predicted = origin == Origin::kGenerated && size_ != 0;
  const bool guessed = cached_ > size_ && tokens_[size_] == token && origins_[size_] == origin;
  if (!guessed) NF_TRY(admit({&token, 1}, origin));
  if (predicted) NF_TRY(run_pending());
  NF_TRY(chain(size_, predicted ? head_input(size_ - 1) : nullptr));
  ++size_;
  return {};
}

Status Sequence::top_logits(uint32_t count, Span<const int32_t>& row) {
  if (size_ == 0) return {Code::kBadArgument, "there are no logits before the first token"};
  NF_TRY(run_pending());
  const uint32_t last = size_ - 1;
  const uint32_t bit = outputs_.bit(last);
  bool rough = (outputs_.exact & bit) == 0;
  if (!has_logits()) {
    rough = count <= Pass::kMaxTopLogits;
    NF_TRY(forward_.logits(head_input(last), last, 1, logits_at(last), rough));
    outputs_.rough |= bit;
  }
  if (kHasVectorKernels && rough)
    NF_TRY(forward_.refine(head_input(last), last, max<uint32_t>(count, 1), logits_at(last), rough));
  if (!rough) outputs_.exact |= bit;
  row = {logits_at(last), model_->config.vocabulary};
  return {};
}

Status Sequence::rewind(uint32_t size) {
  if (size > size_)
    return {.code = Code::kBadArgument, .what = "cannot rewind to {a} tokens from {b}", .a = size, .b = size_};
  size_ = size;
  forget_from(size);
  return {};
}

void Sequence::forget_from(uint32_t position) {
  cached_ = min(cached_, position);
  outputs_.end = min(outputs_.end, position);
}

// Writes the tokens past the end of the sequence, where they count for nothing until its size grows.
Status Sequence::admit(Span<const Token> tokens, Origin origin) {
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
  forget_from(size_);
  copy(tokens.data(), tokens.size(), tokens_.data() + size_);
  fill(origins_.data() + size_, tokens.size(), origin);
  return {};
}

Precision Sequence::precision_at(uint32_t position) const {
  const Mode mode = options_.mode;
  const bool fast = mode == Mode::kW8a8 || (mode == Mode::kHybrid && origins_[position] == Origin::kGenerated);
  return fast ? Precision::kEightBit : Precision::kLossless;
}

uint32_t Sequence::end_of_run(uint32_t begin, uint32_t limit, Precision precision) const {
  while (begin < limit && precision_at(begin) == precision) ++begin;
  return begin;
}

Status Sequence::run_pending() { return outputs_.hold(size_ - 1) ? Status{} : run(size_ - 1, size_, {}); }

// Runs every position before `end` that is not cached, and again any from `first_output` on, which gives the same bits.
Status Sequence::run(uint32_t first_output, uint32_t end, Span<int32_t> logits) {
  const size_t vocabulary = model_->config.vocabulary;
  const auto first_row = static_cast<uint32_t>(end - logits.size() / vocabulary);
  for (uint32_t begin = min(cached_, first_output), stop = 0; begin < end; begin = stop) {
    stop = end_of_run(begin, begin + min(options_.batch, end - begin), precision_at(begin));
    const uint32_t outputs_from = min(max(begin, first_output), stop);
    const auto output_at = [&](uint32_t position) { return forward_.head_input(position - outputs_from); };
    forward_.start(precision_at(begin));
    forward_.add({cache_, tokens_.slice(begin, stop - begin), begin, stop - outputs_from});
    const Status ran = forward_.run();
    if (!ran.ok() && ran.code != Code::kOutOfRange) return ran;

    // The head may fail at an earlier position than the layers did.
    const uint32_t good = ran.ok() ? stop : static_cast<uint32_t>(ran.a);
    const uint32_t row = max(begin, first_row);
    bool rough = false;
    if (row < good)
      NF_TRY(forward_.logits(output_at(row), row, good - row, &logits[(row - first_row) * vocabulary], rough));
    for (uint32_t next = max(outputs_from + 1, size_); next <= good && next < end; ++next) {
      if (origins_[next] == Origin::kGenerated) NF_TRY(chain(next, output_at(next - 1)));
    }
    NF_TRY(ran);
    if (stop == end) keep_outputs(forward_, end - 1 - outputs_from, end - 1, end);
  }
  cached_ = end;
  return {};
}

// From a pass's outputs, starting with number `first`.
void Sequence::keep_outputs(const Forward& forward, uint32_t first, uint32_t begin, uint32_t end) {
  outputs_ = {begin, end};
  for (uint32_t position = begin; position < end; ++position) {
    copy(forward.head_input(first + position - begin), model_->config.width, head_input(position));
  }
}

// A generated token's link also holds its logit and the vector that entered the head, and so all that led to them.
Status Sequence::chain(uint32_t position, const int64_t* head_input) {
  NF_TRY(options_.executor.poll.check());
  Sha256 link;
  link.add(digests_[position].bytes);
  link.add_number(tokens_[position]);
  link.add_number(static_cast<uint8_t>(origins_[position]));
  if (head_input != nullptr) {
    const bool at_hand = (outputs_.exact & outputs_.bit(position - 1)) != 0;
    int32_t logit = at_hand ? logits_at(position - 1)[tokens_[position]] : 0;
    if (!at_hand) NF_TRY(forward_.logit(head_input, position - 1, tokens_[position], logit));
    link.add_number(logit);
    link.add_numbers(Span(head_input, model_->config.width));
  }
  digests_[position + 1] = link.finish();
  return {};
}

}  // namespace nf
