// runtime/generate/sampler.cpp: the repeat penalty, top-k, top-p, min-p and the draw, in llama.cpp's order.
#include "runtime/generate/sampler.h"

#include "fixedpoint/elementary.h"

namespace nf {
namespace {

constexpr int32_t kBanned = INT32_MIN;
constexpr int kTokenBits = 24;
constexpr size_t kLastToken = (size_t{1} << kTokenBits) - 1;
constexpr size_t kDrawBlocks = 64;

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
  NF_TRY(at_most("repeat_penalty", sampling.repeat_penalty, 1000 * NF_MILLION));
  NF_TRY(at_most("top_p", sampling.top_p, NF_MILLION));
  NF_TRY(at_most("min_p", sampling.min_p, NF_MILLION));
  return at_most("temperature", sampling.temperature, 1000 * NF_MILLION);
}

uint64_t draw(uint64_t seed, uint64_t position) { return mix(mix(seed) + (position + 1) * 0x9E3779B97F4A7C15); }

// Keeps the overrides sorted by token. A token's first override wins.
void Sampler::override_logit(Token token, int32_t logit) {
  size_t at = 0;
  while (at < override_count_ && overrides_[at].token < token) ++at;
  if (at < override_count_ && overrides_[at].token == token) return;
  copy(overrides_ + at, override_count_++ - at, overrides_ + at + 1);
  overrides_[at] = {token, logit};
}

int32_t Sampler::largest() const {
  int32_t top = kBanned;
  for (size_t i = 0, begin = 0; i <= override_count_; ++i) {
    const size_t end = i < override_count_ ? static_cast<size_t>(overrides_[i].token) : logits_.size();
    if (begin < end) top = max(top, kernels_->largest(&logits_[begin], end - begin));
    if (i < override_count_) top = max(top, overrides_[i].logit);
    begin = end + 1;
  }
  return top;
}

// Fills the chunk with the cursor's next tokens, in order, and returns their count: 0 at the end. It never branches on
// one logit, since a flat distribution would make that unpredictable.
size_t Sampler::gather_from_row(Cursor& cursor) {
  const auto min_logit = static_cast<uint32_t>(cursor.min_logit);
  const uint32_t range = static_cast<uint32_t>(cursor.max_logit) - min_logit;
  const auto wanted = [=](int32_t logit) { return static_cast<uint32_t>(logit) - min_logit <= range ? 1U : 0U; };
  const auto next_override = [&] {
    return cursor.passed < override_count_ ? min(static_cast<size_t>(overrides_[cursor.passed].token), cursor.end)
                                           : cursor.end;
  };
  while (cursor.begin < cursor.end) {
    while (next_override() < cursor.begin) ++cursor.passed;
    const size_t at =
        cursor.begin + kernels_->find(&logits_[cursor.begin], cursor.min_logit, next_override() - cursor.begin);
    const size_t size = min(kChunk, cursor.end - at);
    cursor.begin = at + size;
    copy(logits_.data() + at, size, chunk_logits_);
    for (; next_override() < cursor.begin; ++cursor.passed)
      chunk_logits_[next_override() - at] = overrides_[cursor.passed].logit;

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
  if (poll_.cancelled()) cancelled_ = true;  // the pick still runs to its end, so it goes on polling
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
  size_t kept = 0;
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

// A ban or a penalty above 1 only lowers a token, so each can move one more token into the top k.
uint32_t Sampler::top_logits_needed(const nf_sampling& sampling, size_t banned) {
  const uint32_t kept = sampling.temperature == 0 ? 1 : sampling.top_k;
  const uint32_t penalty = sampling.repeat_penalty == 0 ? NF_MILLION : sampling.repeat_penalty;
  if (kept == 0 || penalty < NF_MILLION) return UINT32_MAX;
  return static_cast<uint32_t>(
      min<uint64_t>(uint64_t{kept} + banned + (penalty > NF_MILLION ? kRepeatWindow : 0), UINT32_MAX));
}

Token Sampler::pick(const Kernels& kernels, Span<const int32_t> logits, Span<const Token> history,
                    const nf_sampling& sampling, Span<const Token> banned, Poll poll) {
  kernels_ = &kernels;
  poll_ = poll;
  cancelled_ = false;
  logits_ = logits;
  override_count_ = 0;
  shortlist_size_ = 0;
  for (const Token token : banned) override_logit(token, kBanned);
  if (sampling.repeat_penalty != 0) {
    for (const Token token : history.from(history.size() - min(history.size(), kRepeatWindow))) {
      override_logit(token, penalised_saturating(logits[static_cast<size_t>(token)], sampling.repeat_penalty));
    }
  }
  const int32_t top = largest();
  if (sampling.temperature == 0 || top == kBanned) {
    Cursor to_first{top, top, 0, logits.size()};
    gather_from_row(to_first);
    return static_cast<Token>(chunk_tokens_[0]);
  }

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

uint32_t Sampler::confidence(Token token, uint32_t temperature) {
  constexpr int64_t kMaxGap = 10;  // nats below the top, past which tokens add too little to count
  temperature = max<uint32_t>(temperature, NF_MILLION);
  const int32_t top = largest();
  const SoftmaxWeights weights(top, temperature);
  const int32_t lowest = clamp_logit(top - (kMaxGap << kLogitFractionBits) * temperature / NF_MILLION);
  uint64_t own = 0;
  uint64_t total = 1;
  scan({lowest, top, 0, logits_.size()}, [&](int32_t logit, size_t candidate) {
    total += weights(logit);
    if (candidate == static_cast<size_t>(token)) own = weights(logit);
  });
  return static_cast<uint32_t>((own << 15) / total);
}

}  // namespace nf
