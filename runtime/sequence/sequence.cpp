// runtime/sequence/sequence.cpp: cuts a sequence into batches, and keeps its digest.
#include "runtime/sequence/sequence.h"

namespace nf {

void Sequence::plan(Forward& forward, uint32_t capacity, Arena& arena) {
  *this = {};
  forward_ = &forward;
  const Config& config = model().config;
  output_rows_ = min(min(options().batch, capacity), kMaxDraft + 1);
  tokens_ = arena.take<Token>(capacity);
  origins_ = arena.take<Origin>(capacity);
  digests_ = arena.take<Digest>(uint64_t{capacity} + 1);
  head_inputs_ = arena.take<int64_t>(uint64_t{output_rows_} * config.width);
  logits_ = arena.take<int32_t>(uint64_t{output_rows_} * config.vocabulary);
  memory_.plan(config, options(), capacity, arena);
  if (!arena.fits()) {
    tokens_ = {};  // so that it takes no token
    return;
  }
  digests_[0] = first_digest(options().mode);
}

Digest Sequence::first_digest(Mode mode) {
  Sha256 hash;
  hash.add_number(kArithmeticVersion);
  hash.add_number(static_cast<uint8_t>(mode));
  return hash.finish();
}

Status Sequence::evaluate(Span<const Token> tokens, Origin origin, Span<int32_t> logits) {
  NF_TRY(stage(tokens, origin));
  const size_t rows = logits.size() / model().config.vocabulary;
  if (logits.size() % model().config.vocabulary != 0 || rows > size_ + tokens.size()) {
    return {Code::kBadArgument, "the room for logits must be whole rows, and no more than one for each token"};
  }
  const auto end = static_cast<uint32_t>(size_ + tokens.size());
  if (end == 0) return {};
  // The digest of a generated token needs the head input that predicted it, which may have to be computed again.
  uint32_t first_output = end - static_cast<uint32_t>(max<size_t>(rows, 1));
  if (origin == Origin::kGenerated && !tokens.empty()) {
    const bool kept = size_ == 0 || outputs_.hold(size_ - 1);
    if (kept) NF_TRY(extend_digest(size_, size_ == 0 ? nullptr : head_input(size_ - 1)));
    first_output = min(first_output, kept ? size_ : size_ - 1);
  } else {
    for (uint32_t position = size_; position < end; ++position) NF_TRY(extend_digest(position, nullptr));
  }
  NF_TRY(run(first_output, end, logits));
  size_ = end;
  return {};
}

Status Sequence::replace_last(Span<const Token> tokens) {
  const uint32_t last = size_ - 1;
  const Token token = tokens_[last];
  const Origin origin = origins_[last];
  const Digest whole = digest();
  NF_TRY(rewind(last));
  const Status status = evaluate(tokens, Origin::kPrompt);
  if (status.ok()) return status;
  tokens_[last] = token;
  origins_[last] = origin;
  digests_[++size_] = whole;
  return status;
}

Status Sequence::append(Token token, Origin origin) {
  const bool predicted = origin == Origin::kGenerated && size_ != 0;
  const bool drafted = cached_ > size_ && tokens_[size_] == token && origins_[size_] == origin;
  if (!drafted) NF_TRY(stage({&token, 1}, origin));
  if (predicted) NF_TRY(run_pending());
  NF_TRY(extend_digest(size_, predicted ? head_input(size_ - 1) : nullptr));
  ++size_;
  return {};
}

Status Sequence::read_prefix(uint32_t size, RowReader& reader) {
  const size_t vocabulary = model().config.vocabulary;
  while (reader.position < size) {
    Span<int32_t> rows = borrow_rows(size - reader.position);
    NF_TRY(run(reader.position, reader.position + static_cast<uint32_t>(rows.size() / vocabulary), rows));
    for (; !rows.empty(); rows = rows.from(vocabulary)) reader.take(rows.first(vocabulary));
  }
  return cache_prefix(size);
}

Span<int32_t> Sequence::borrow_rows(uint32_t count) {
  outputs_.approximate = outputs_.exact = 0;
  return logits_.first(size_t{min(count, output_rows_)} * model().config.vocabulary);
}

Status Sequence::top_logits(uint32_t count, Span<const int32_t>& row, TokenMask among) {
  if (size_ == 0) return {Code::kBadArgument, "there are no logits before the first token"};
  NF_TRY(run_pending());
  const uint32_t last = size_ - 1;
  const uint32_t bit = outputs_.bit(last);
  bool approximate = (outputs_.exact & bit) == 0;
  if (!has_logits()) {
    approximate = count <= Head::kMaxTopLogits;
    NF_TRY(forward_->head().logits(head_input(last), last, 1, logits_at(last), approximate));
    outputs_.approximate |= bit;
  }
  if (kHasVectorKernels && approximate)
    NF_TRY(
        forward_->head().refine(head_input(last), last, max<uint32_t>(count, 1), among, logits_at(last), approximate));
  if (!approximate) outputs_.exact |= bit;
  row = {logits_at(last), model().config.vocabulary};
  return {};
}

Status Sequence::rewind(uint32_t size) {
  if (size > size_)
    return {.code = Code::kBadArgument, .what = "cannot rewind to {a} tokens from {b}", .a = size, .b = size_};
  size_ = size;
  forget_from(size);
  return {};
}

void Sequence::copy_prefix(const Sequence& from, uint32_t size) {
  copy(from.tokens_.data(), size, tokens_.data());
  copy(from.origins_.data(), size, origins_.data());
  copy(from.digests_.data(), size + 1, digests_.data());
  memory_.copy_prefix(from.memory_, cached(), size);
  size_ = max(size_, size);
  cached_ = size;
}

void Sequence::mark_as_prompt(uint32_t begin, uint32_t end) {
  for (uint32_t position = begin; position < end; ++position) {
    origins_[position] = Origin::kPrompt;
    Sha256 hash;
    hash_token(position, hash);
    digests_[position + 1] = hash.finish();
  }
}

Status Sequence::check_room(uint64_t more_tokens) const {
  if (more_tokens <= capacity() - size_) return {};
  return {.code = Code::kContextFull,
          .what = "{a} tokens do not fit in a context of {b}",
          .a = size_ + more_tokens,
          .b = capacity()};
}

void Sequence::forget_from(uint32_t position) {
  go_back(position);
  outputs_.end = min(outputs_.end, position);
}

// Writes the tokens past the end of the sequence, where they count for nothing until its size grows.
Status Sequence::stage(Span<const Token> tokens, Origin origin) {
  if (tokens_.empty() || !model().head.weight) {
    return {Code::kBadArgument, "the context needs a loaded model and an arena of its size"};
  }
  NF_TRY(check_room(tokens.size()));
  for (size_t i = 0; i < tokens.size(); ++i) {
    if (static_cast<uint32_t>(tokens[i]) < model().config.vocabulary) continue;
    return {.code = Code::kBadArgument,
            .what = "the token id at position {a} is not from 0 to {b}",
            .a = size_ + i,
            .b = model().config.vocabulary - 1};
  }
  forget_from(size_);
  copy(tokens.data(), tokens.size(), tokens_.data() + size_);
  fill(origins_.data() + size_, tokens.size(), origin);
  return {};
}

Precision Sequence::precision_at(uint32_t position) const {
  const Mode mode = options().mode;
  const bool fast = mode == Mode::kW8a8 || (mode == Mode::kHybrid && origins_[position] == Origin::kGenerated);
  return fast ? Precision::kEightBit : Precision::kLossless;
}

// A pass has one precision, so in hybrid mode it ends where the origin changes.
uint32_t Sequence::end_of_precision(uint32_t begin, uint32_t limit, Precision precision) const {
  while (begin < limit && precision_at(begin) == precision) ++begin;
  return begin;
}

Status Sequence::run_pending() { return outputs_.hold(size_ - 1) ? Status{} : run(size_ - 1, size_, {}); }

// Adds the positions from `cached_` to `end` to a pass, on the way to a sequence of `size` tokens. The last of those
// may have to run again, for its logits or to be saved, and any after it are a draft.
void Sequence::add_chunk(Forward& forward, uint32_t end, uint32_t size, uint32_t outputs, int32_t* logits) {
  memory_.begin_pass(cached_, end, min(size, firm_size_) - 1);
  forward.add({memory_.past(), tokens_.slice(cached_, end - cached_), cached_, outputs, logits});
}

// Runs every position before `end` that is not cached, and again any from `first_output` on, which gives the same bits.
Status Sequence::run(uint32_t first_output, uint32_t end, Span<int32_t> logits) {
  go_back(first_output);
  Status status;
  while (status.ok() && cached_ < end) status = run_pass(first_output, end, logits);
  if (!status.ok()) go_back(size_);
  return status;
}

Status Sequence::run_pass(uint32_t first_output, uint32_t end, Span<int32_t> logits) {
  const uint32_t begin = cached_;
  const uint32_t limit = memory_.pass_end(begin, begin + min(options().batch, end - begin));
  const uint32_t stop = end_of_precision(begin, limit, precision_at(begin));
  const uint32_t outputs_from = min(max(begin, first_output), stop);
  const auto output_at = [&](uint32_t position) { return forward_->head_input(position - outputs_from); };
  forward_->start(precision_at(begin));
  add_chunk(*forward_, stop, max(size_, end), stop - outputs_from, nullptr);
  const Status ran = forward_->run();
  eight_bit_products_ += forward_->eight_bit_products();
  if (!ran.ok() && ran.code != Code::kOutOfRange) return ran;

  // The head may fail at an earlier position than the layers did.
  const size_t vocabulary = model().config.vocabulary;
  const auto first_row = static_cast<uint32_t>(end - logits.size() / vocabulary);
  const uint32_t good = ran.ok() ? stop : static_cast<uint32_t>(ran.a);
  const uint32_t row = max(begin, first_row);
  bool approximate = false;
  if (row < good)
    NF_TRY(
        forward_->head().logits(output_at(row), row, good - row, &logits[(row - first_row) * vocabulary], approximate));
  for (uint32_t next = max(outputs_from + 1, size_); next <= good && next < end; ++next) {
    if (origins_[next] == Origin::kGenerated) NF_TRY(extend_digest(next, output_at(next - 1)));
  }
  NF_TRY(ran);
  if (stop == end && first_output < end) keep_outputs(*forward_, end - 1 - outputs_from, end - 1, end);
  cached_ = stop;
  return {};
}

// Keeps the head inputs of the positions from `begin` to `end`, which are the pass's outputs from number `first` on.
void Sequence::keep_outputs(const Forward& forward, uint32_t first, uint32_t begin, uint32_t end) {
  outputs_ = {begin, end};
  for (uint32_t position = begin; position < end; ++position) {
    copy(forward.head_input(first + position - begin), model().config.width, head_input(position));
  }
}

void Sequence::hash_token(uint32_t position, Sha256& hash) const {
  hash.add(digests_[position].bytes);
  hash.add_number(tokens_[position]);
  hash.add_number(static_cast<uint8_t>(origins_[position]));
}

// Hashes a token onto the digest before it. A generated token also adds its logit and the vector that entered the head,
// and so all the arithmetic that led to it.
Status Sequence::extend_digest(uint32_t position, const int64_t* head_input) {
  NF_TRY(options().executor.poll.check());
  Sha256 hash;
  hash_token(position, hash);
  if (head_input != nullptr) {
    const bool kept = (outputs_.exact & outputs_.bit(position - 1)) != 0;
    int32_t logit = kept ? logits_at(position - 1)[tokens_[position]] : 0;
    if (!kept) NF_TRY(forward_->head().logit(head_input, position - 1, tokens_[position], logit));
    hash.add_number(logit);
    hash.add_numbers(Span(head_input, model().config.width));
  }
  digests_[position + 1] = hash.finish();
  return {};
}

}  // namespace nf
