// runtime/generate/sampler.cpp: the bias, penalties, top-k, top-p, min-p and the draw, in llama.cpp's order.
#include "runtime/generate/sampler.h"

#include "fixedpoint/elementary.h"

namespace nf {
namespace {

constexpr int32_t kBanned = INT32_MIN;
constexpr int kTokenBits = 24;
constexpr size_t kLastToken = (size_t{1} << kTokenBits) - 1;
constexpr size_t kDrawBlocks = 64;
constexpr size_t kDefaultWindow = 64;

constexpr uint64_t rank_of(int32_t logit, size_t token) {
  return static_cast<uint64_t>(int64_t{INT32_MAX} - logit) << kTokenBits | token;
}
constexpr int32_t logit_of(uint64_t rank) {
  return static_cast<int32_t>(INT32_MAX - static_cast<int64_t>(rank >> kTokenBits));
}
constexpr uint32_t token_of(uint64_t rank) { return static_cast<uint32_t>(rank & kLastToken); }
// Clamps to int32, above kBanned.
constexpr int32_t clamp_logit(int64_t logit) {
  return static_cast<int32_t>(min<int64_t>(max<int64_t>(logit, kBanned + 1), INT32_MAX));
}
// The last rank whose logit is at least this.
constexpr uint64_t last_rank_at(int64_t logit) { return rank_of(clamp_logit(logit), kLastToken); }

// Divides a positive logit by the penalty, and multiplies a negative one. Saturates at Q20's limit of 2048.
int32_t penalised_saturating(int32_t logit, int64_t penalty) {
  if (logit > 0) return clamp_logit((int64_t{logit} * NF_MILLION + penalty / 2) / penalty);
  return clamp_logit(-((-int64_t{logit} * penalty + (NF_MILLION - 1) / 2) / NF_MILLION));
}

// To Q20, rounded.
int64_t from_millionths(int32_t millionths) {
  const uint64_t size = ((magnitude(millionths) << kLogitFractionBits) + NF_MILLION / 2) / NF_MILLION;  // never a tie
  return millionths < 0 ? -static_cast<int64_t>(size) : static_cast<int64_t>(size);
}

// How many of the last tokens the repeat penalty covers.
size_t repeat_window(const nf_sampling& sampling) {
  if (sampling.repeat_penalty == 0 || sampling.repeat_penalty == NF_MILLION) return 0;
  return sampling.repeat_window == 0 ? kDefaultWindow : static_cast<uint32_t>(sampling.repeat_window);
}

// 2^-x on [0, 1] in Q31, for linear interpolation. That is twice as fast as the cubics of curves.h, which matters on a
// flat distribution, where each token needs two exponentials.
constexpr int kSegmentBits = 8;
constexpr size_t kSegments = size_t{1} << kSegmentBits;
constexpr struct Exp2Table {
  constexpr Exp2Table() {
    for (size_t i = 0; i <= kSegments; ++i) {
      points[i] = static_cast<uint32_t>(exp2(-(static_cast<int64_t>(i) << (kLogBits - kSegmentBits))).to_fixed(31));
    }
  }
  uint32_t points[kSegments + 1]{};
} kExp2Table;

// Unnormalised softmax weights, e^((logit - top) / temperature). Q38, so that any vocabulary's sum fits. The error is
// at most 1e-6 of the value plus one unit.
class SoftmaxWeights {
 public:
  SoftmaxWeights(int32_t top, uint32_t temperature)
      : top_(top),
        rate_((kLog2E >> (kUnitBits - kRateBits)) * NF_MILLION / temperature),
        max_gap_((int64_t{kBits + 1} << kPowerBits) / rate_) {}

  // The last rank whose weight may be above zero.
  uint64_t worst() const { return last_rank_at(top_ - max_gap_); }

  // Needs a logit from `top` down to that of worst().
  NF_INLINE uint64_t operator()(int32_t logit) const {
    const uint64_t power = static_cast<uint64_t>(top_ - logit) * static_cast<uint64_t>(rate_);
    const uint32_t* segment = &kExp2Table.points[power >> (kPowerBits - kSegmentBits) & (kSegments - 1)];
    const uint64_t along = static_cast<uint32_t>(power >> (kPowerBits - kSegmentBits - 32));
    const uint64_t mantissa = (uint64_t{segment[0]} << 32) - (segment[0] - segment[1]) * along;
    return mantissa >> (63 - kBits) >> (power >> kPowerBits);
  }

 private:
  static constexpr int kBits = 38;
  static constexpr int kRateBits = 37;
  static constexpr int kPowerBits = kRateBits + kLogitFractionBits;

  int64_t top_;
  int64_t rate_;     // log2(e) / temperature in Q37
  int64_t max_gap_;  // Q20: the distance below the top at which weights become zero
};

// -ln(millionths / 1e6) in Q20: how far below the top logit min-p cuts.
int64_t gap_for(uint32_t millionths) {
  return (ln({NF_MILLION, 0}) - ln({millionths, 0})) >> (kLogBits - kLogitFractionBits);
}

// total * millionths / 1e6, rounded up.
uint64_t share_of(uint64_t total, uint64_t millionths) {
  return total / NF_MILLION * millionths + divide_up<uint64_t>(total % NF_MILLION * millionths, NF_MILLION);
}

uint64_t sum_of(Span<const uint64_t> masses) {
  uint64_t sum = 0;
  for (const uint64_t mass : masses) sum += mass;
  return sum;
}

// The first index at which the cumulative mass reaches `remaining`. Subtracts the earlier masses from `remaining`.
size_t find_cumulative(Span<const uint64_t> masses, uint64_t& remaining) {
  size_t index = 0;
  while (index + 1 < masses.size() && masses[index] < remaining) remaining -= masses[index++];
  return index;
}

// The output function of SplitMix64.
uint64_t mix(uint64_t x) {
  x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
  x = (x ^ x >> 27) * 0x94D049BB133111EB;
  return x ^ x >> 31;
}

}  // namespace

Status check_sampling(const nf_sampling& sampling) {
  const auto at_most = [](Text name, uint32_t value, uint32_t limit) -> Status {
    if (value <= limit) return {};
    return {.code = Code::kBadArgument,
            .what = "{name} is {a} millionths, above its limit of {b}",
            .name = name,
            .a = value,
            .b = limit};
  };
  if (sampling.repeat_window < NF_WHOLE_CONTEXT) return {Code::kBadArgument, "repeat_window is below -1"};
  if (sampling.logit_bias_count > NF_MAX_LOGIT_BIAS) {
    return {.code = Code::kBadArgument,
            .what = "logit_bias has {a} entries, above its limit of {b}",
            .a = sampling.logit_bias_count,
            .b = NF_MAX_LOGIT_BIAS};
  }
  NF_TRY(at_most("repeat_penalty", sampling.repeat_penalty, 1000 * NF_MILLION));
  NF_TRY(at_most("top_p", sampling.top_p, NF_MILLION));
  NF_TRY(at_most("min_p", sampling.min_p, NF_MILLION));
  return at_most("temperature", sampling.temperature, 1000 * NF_MILLION);
}

uint64_t draw(uint64_t seed, uint64_t position) { return mix(mix(seed) + (position + 1) * 0x9E3779B97F4A7C15); }

size_t Sampler::overrides_before(size_t token) const {
  size_t count = 0;
  for (size_t step = 64; step != 0; step /= 2) {
    if (count + step <= override_count_ && overrides_[count + step - 1].token < token) count += step;
  }
  static_assert(kMaxOverrides < 128);
  return count;
}

// Finds or adds the token's override. Null if it is banned, or outside the window, which shrinks when it is full.
Sampler::Override* Sampler::override_of(Token token) {
  const auto id = static_cast<uint32_t>(token);
  if (id - window_begin_ >= window_end_ - window_begin_) return nullptr;
  const size_t at = overrides_before(id);
  if (at == override_count_ || overrides_[at].token != id) {
    if (at == kMaxOverrides) return window_end_ = id, nullptr;
    if (override_count_ == kMaxOverrides) window_end_ = overrides_[--override_count_].token;
    copy(overrides_ + at, override_count_++ - at, overrides_ + at + 1);
    bool allowed = terms_->allowed.has(id);
    for (const Token stop : terms_->stops) allowed = stop == token ? terms_->may_stop : allowed;
    overrides_[at] = {id & uint32_t{kLastToken}, 0, 0, allowed ? logits_[id] : kBanned};
  }
  return overrides_[at].logit != kBanned ? &overrides_[at] : nullptr;
}

// Applies every step that changes single logits, to as many tokens from `begin` on as there is room for.
void Sampler::load_overrides(size_t begin) {
  window_begin_ = static_cast<uint32_t>(begin);
  window_end_ = static_cast<uint32_t>(logits_.size());
  override_count_ = 0;
  const auto add_bias = [this](Token token, int32_t bias) {
    if (Override* entry = override_of(token))
      entry->logit = bias == NF_BAN ? kBanned : clamp_logit(entry->logit + from_millionths(bias));
  };
  for (const Token token : terms_->stops) override_of(token);
  for (const Token token : banned_) add_bias(token, NF_BAN);
  for (size_t at = 0; at < terms_->suppressed.size(); at += 4)
    add_bias(static_cast<Token>(load_le<uint32_t>(&terms_->suppressed[at])), NF_BAN);
  for (const nf_logit_bias& entry : Span(sampling_->logit_bias, sampling_->logit_bias_count))
    add_bias(entry.token, entry.bias);

  for (const Token token : history_.from(history_.size() - min(history_.size(), repeat_window(*sampling_)))) {
    Override* entry = override_of(token);
    if (entry == nullptr || entry->repeated != 0) continue;
    entry->logit = penalised_saturating(entry->logit, sampling_->repeat_penalty);
    entry->repeated = 1;
  }
  const int64_t presence = from_millionths(sampling_->presence_penalty);
  const int64_t frequency = from_millionths(sampling_->frequency_penalty);
  for (const Token token : history_.from(history_.size() - terms_->reply_size)) {
    Override* entry = override_of(token);
    if (entry == nullptr) continue;
    entry->logit = clamp_logit(entry->logit - frequency - (entry->present != 0 ? 0 : presence));
    entry->present = 1;
  }
}

// The rank of the greedy pick, whose logit is kBanned if there is none.
Sampler::Rank Sampler::find_best() {
  Rank best = rank_of(kBanned, 0);
  Cursor cursor{kBanned + 1, INT32_MAX, 0, logits_.size()};
  while (const size_t count = gather_from_row(cursor)) {
    for (size_t i = 0; i < count; ++i) best = min(best, rank_of(chunk_logits_[i], chunk_tokens_[i]));
    cursor.min_logit = clamp_logit(int64_t{logit_of(best)} + 1);
  }
  return best;
}

// Fills the chunk with the cursor's next tokens, in order, and returns their count: 0 at the end. It never branches on
// one logit, since a flat distribution would make that unpredictable.
size_t Sampler::gather_from_row(Cursor& cursor) {
  const auto min_logit = static_cast<uint32_t>(cursor.min_logit);
  const uint32_t range = static_cast<uint32_t>(cursor.max_logit) - min_logit;
  const auto wanted = [=](int32_t logit) { return static_cast<uint32_t>(logit) - min_logit <= range ? 1U : 0U; };
  const TokenMask allowed = terms_->allowed;
  while (cursor.begin < cursor.end) {
    if (cursor.begin < window_begin_ || cursor.begin >= window_end_) load_overrides(cursor.begin);
    const size_t end = min<size_t>(cursor.end, window_end_);
    size_t passed = overrides_before(cursor.begin);
    const auto next_override = [&] {
      return passed < override_count_ ? min<size_t>(overrides_[passed].token, end) : end;
    };
    size_t at = allowed.next(cursor.begin, next_override());
    at += kernels_->find(logits_.data() + at, cursor.min_logit, next_override() - at);
    const size_t size = min(kChunk, end - at);
    cursor.begin = at + size;
    copy(logits_.data() + at, size, chunk_logits_);
    for (size_t i = 0; allowed.words != nullptr && i < size; ++i)
      chunk_logits_[i] = allowed.has(at + i) ? chunk_logits_[i] : kBanned;
    for (; next_override() < cursor.begin; ++passed) chunk_logits_[next_override() - at] = overrides_[passed].logit;

    uint32_t count = 0;
    for (size_t i = 0; i < size; ++i) count += wanted(chunk_logits_[i]);
    if (count == 0) continue;
    if (count == size) {
      for (uint32_t i = 0; i < count; ++i) chunk_tokens_[i] = static_cast<uint32_t>(at) + i;
      return count;
    }
    for (size_t i = 0, kept = 0; i < size; ++i) {
      const int32_t logit = chunk_logits_[i];
      chunk_logits_[kept] = logit;
      chunk_tokens_[kept] = static_cast<uint32_t>(at + i);
      kept += wanted(logit);
    }
    return count;
  }
  return 0;
}

size_t Sampler::gather(Cursor& cursor) {
  if (terms_->poll.cancelled()) cancelled_ = true;  // the pick still runs to its end, so it goes on polling
  if (shortlist_size_ == 0) return gather_from_row(cursor);
  size_t count = 0;
  for (; cursor.passed < shortlist_size_ && count < kChunk; ++cursor.passed) {
    const int32_t logit = chunk_logits_[count] = logit_of(shortlist_[cursor.passed]);
    const uint32_t token = chunk_tokens_[count] = token_of(shortlist_[cursor.passed]);
    if (logit >= cursor.min_logit && logit <= cursor.max_logit && token >= cursor.begin && token < cursor.end) ++count;
  }
  return count;
}

// Calls visit(logit, token) for each of the cursor's tokens, in order.
template <class Visit>
NF_INLINE void Sampler::scan(Cursor cursor, Visit visit) {
  while (const size_t count = gather(cursor)) {
    for (size_t i = 0; i < count; ++i) visit(chunk_logits_[i], chunk_tokens_[i]);
  }
}

// Radix selection. Returns the cutoff that keeps the fewest tokens of ranks [best, worst] whose masses sum to at least
// goal(total), which is in [1, total]. A mass must not rise as the logit falls. Each pass builds a histogram, and the
// next refines the bucket that holds the cutoff.
template <class Goal, class Mass>
Sampler::Rank Sampler::select(Rank best, Rank worst, Goal goal, Mass mass) {
  // A quick bound on the row's spread spares the passes that would find every token in one bucket.
  const auto top = static_cast<uint32_t>(logit_of(best));
  uint32_t gaps = 0;
  scan({logit_of(worst), logit_of(best), 0, logits_.size()},
       [&](int32_t logit, size_t /*token*/) { gaps |= top - static_cast<uint32_t>(logit); });
  worst = min(worst, rank_of(clamp_logit(int64_t{logit_of(best)} - gaps), logits_.size() - 1));

  for (uint64_t remaining = 0; best < worst;) {
    const int shift = max(bit_width(worst - best) - kBucketBits, 0);
    const auto count = static_cast<size_t>((worst - best) >> shift) + 1;
    fill<uint64_t>(buckets_, count, 0);
    scan({logit_of(worst), logit_of(best), 0, logits_.size()}, [=, this](int32_t logit, size_t token) {
      const uint64_t offset = rank_of(logit, token) - best;
      if (offset <= worst - best) buckets_[offset >> shift] += mass(logit);
    });
    if (remaining == 0) remaining = goal(sum_of({buckets_, count}));
    const size_t bucket = find_cumulative({buckets_, count}, remaining);
    worst = min(worst, best + (uint64_t{bucket + 1} << shift) - 1);
    best += uint64_t{bucket} << shift;
    if (buckets_[bucket] - remaining < mass(logit_of(worst))) break;  // the whole bucket is needed
  }
  return worst;
}

Sampler::Rank Sampler::select_count(Rank best, size_t count) {
  return select(
      best, last_rank_at(kBanned), [count](uint64_t total) { return min<uint64_t>(count, total); },
      [](int32_t /*logit*/) { return 1U; });
}

// Keeps the best `count` of the shortlist, and returns their cutoff.
Sampler::Rank Sampler::trim_shortlist(Rank best, size_t count) {
  const Rank worst = select_count(best, count);
  uint32_t kept = 0;
  for (size_t i = 0; i < shortlist_size_; ++i) {
    if (shortlist_[i] <= worst) shortlist_[kept++] = shortlist_[i];
  }
  shortlist_size_ = kept;
  return worst;
}

// Top-k in one pass: whenever the shortlist fills, it is cut to the best `count` and the threshold to enter rises.
Sampler::Rank Sampler::make_shortlist(Rank best, size_t count) {
  Cursor cursor{kBanned + 1, INT32_MAX, 0, logits_.size()};
  while (const size_t found = gather_from_row(cursor)) {
    for (size_t i = 0; i < found; ++i) shortlist_[shortlist_size_++] = rank_of(chunk_logits_[i], chunk_tokens_[i]);
    if (shortlist_size_ + kChunk <= kShortlist) continue;
    cursor.min_logit = clamp_logit(int64_t{logit_of(trim_shortlist(best, count))} + 1);  // later ties lose
  }
  return trim_shortlist(best, count);
}

// Inverse-CDF sampling over the candidates in token order: first a block of the row, then a token in it. `fraction` is
// uniform in [0, 2^64).
Token Sampler::draw_token(int32_t top, Rank worst, uint32_t temperature, uint64_t fraction) {
  const SoftmaxWeights weights(top, temperature);
  worst = min(worst, weights.worst());
  const auto weight = [&](int32_t logit, size_t token) { return rank_of(logit, token) <= worst ? weights(logit) : 0; };
  const size_t block = divide_up(logits_.size(), kDrawBlocks);
  for (size_t i = 0; i < kDrawBlocks; ++i) {
    uint64_t sum = 0;
    scan({logit_of(worst), top, i * block, min((i + 1) * block, logits_.size())},
         [&](int32_t logit, size_t token) { sum += weight(logit, token); });
    buckets_[i] = sum;
  }
  uint64_t remaining = multiply_unsigned(sum_of({buckets_, kDrawBlocks}), fraction).high + 1;
  size_t drawn = find_cumulative({buckets_, kDrawBlocks}, remaining) * block;
  scan({logit_of(worst), top, drawn, min(drawn + block, logits_.size())}, [&](int32_t logit, size_t token) {
    if (remaining != 0) drawn = token;
    remaining -= min(remaining, weight(logit, token));
  });
  return cancelled_ ? kNoToken : static_cast<Token>(drawn);
}

// Each token that is lowered can move one more into the top k. One that is raised could come from anywhere.
uint32_t Sampler::top_logits_needed(const nf_sampling& sampling, size_t banned, const PickTerms& terms) {
  const uint32_t kept = sampling.temperature == 0 ? 1 : sampling.top_k;
  bool raises = sampling.presence_penalty < 0 || sampling.frequency_penalty < 0 ||
                (sampling.repeat_penalty != 0 && sampling.repeat_penalty < NF_MILLION) ||
                (terms.may_stop && !terms.stops.empty());
  for (const nf_logit_bias& entry : Span(sampling.logit_bias, sampling.logit_bias_count))
    raises = raises || entry.bias > 0;
  const uint64_t lowered = uint64_t{banned} + terms.suppressed.size() / 4 + terms.stops.size() +
                           sampling.logit_bias_count + repeat_window(sampling) + terms.reply_size;
  return kept == 0 || raises ? UINT32_MAX : static_cast<uint32_t>(min<uint64_t>(kept + lowered, UINT32_MAX));
}

Token Sampler::pick(const Kernels& kernels, Span<const int32_t> logits, Span<const Token> history,
                    const nf_sampling& sampling, Span<const Token> banned, const PickTerms& terms) {
  kernels_ = &kernels;
  sampling_ = &sampling;
  terms_ = &terms;
  logits_ = logits;
  history_ = history;
  banned_ = banned;
  cancelled_ = false;
  window_begin_ = window_end_ = 0;
  shortlist_size_ = 0;
  const Rank greedy = find_best();
  const int32_t top = top_ = logit_of(greedy);
  if (top == kBanned) return kNoToken;
  if (sampling.temperature == 0) return static_cast<Token>(token_of(greedy));

  const Rank best = rank_of(top, 0);
  Rank worst = last_rank_at(kBanned);
  if (const size_t k = sampling.top_k; k != 0 && k <= kShortlist / 2) {
    worst = make_shortlist(best, k);
  } else if (k != 0 && k < logits.size()) {
    worst = select_count(best, k);
  }
  if (const uint32_t p = sampling.top_p; p != 0 && p != NF_MILLION) {
    const SoftmaxWeights weights(top, NF_MILLION);
    worst = select(
        best, min(worst, weights.worst()), [p](uint64_t total) { return share_of(total, p); }, weights);
  }
  if (sampling.min_p != 0) worst = min(worst, last_rank_at(top - gap_for(sampling.min_p)));
  return draw_token(top, worst, sampling.temperature, draw(sampling.seed, history.size()));
}

Token Sampler::guess(const Kernels& kernels, Span<const int32_t> logits, Span<const Token> history,
                     const nf_sampling& sampling, Span<const Token> banned, const PickTerms& terms,
                     uint32_t& confidence) {
  constexpr int64_t kMaxGap = 10;  // nats below the top, past which tokens add too little to count
  const Token token = pick(kernels, logits, history, sampling, banned, terms);
  if (token == kNoToken) return token;
  const uint32_t temperature = max<uint32_t>(sampling.temperature, NF_MILLION);
  const SoftmaxWeights weights(top_, temperature);
  const int32_t lowest = clamp_logit(top_ - (kMaxGap << kLogitFractionBits) * temperature / NF_MILLION);
  uint64_t own = 0;
  uint64_t total = 1;
  scan({lowest, top_, 0, logits_.size()}, [&](int32_t logit, size_t candidate) {
    total += weights(logit);
    if (candidate == static_cast<size_t>(token)) own = weights(logit);
  });
  confidence = static_cast<uint32_t>((own << 15) / total);
  return token;
}

}  // namespace nf
