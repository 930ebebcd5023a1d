// runtime/sampler.cpp: the repeat penalty, top-k, top-p, min-p and the draw, in llama.cpp's order.
#include "runtime/sampler.h"

#include "fixedpoint/elementary.h"

namespace nf {
namespace {

constexpr int32_t kBanned = INT32_MIN;
constexpr int kTokenBits = 24;
constexpr size_t kLastToken = (size_t{1} << kTokenBits) - 1;
constexpr size_t kRun = 32;  // after `find` stops, this many logits are read before it is called again

constexpr uint64_t rank_of(int32_t logit, size_t token) {
  return static_cast<uint64_t>(int64_t{INT32_MAX} - logit) << kTokenBits | token;
}
constexpr int32_t logit_of(uint64_t rank) {
  return static_cast<int32_t>(INT32_MAX - static_cast<int64_t>(rank >> kTokenBits));
}
constexpr int32_t unbanned(int64_t logit) {
  return static_cast<int32_t>(min<int64_t>(max<int64_t>(logit, kBanned + 1), INT32_MAX));
}
// The last rank whose logit is at least this.
constexpr uint64_t down_to(int64_t logit) { return rank_of(unbanned(logit), kLastToken); }

// A penalised logit stops at the edge of its format, 2048.
int32_t penalised_saturating(int32_t logit, int64_t penalty) {
  if (logit > 0) return unbanned((int64_t{logit} * NF_MILLION + penalty / 2) / penalty);
  return unbanned(-((-int64_t{logit} * penalty + (NF_MILLION - 1) / 2) / NF_MILLION));
}

// e^((logit - top) / temperature) in Q38, so that any vocabulary's sum fits, within 2^-25 of it plus one unit.
class Weights {
 public:
  Weights(int32_t top, uint32_t temperature)
      : top_(top),
        rate_((kLog2E >> (kUnitBits - kRateBits)) * NF_MILLION / temperature),
        reach_((int64_t{kBits + 1} << kPowerBits) / rate_) {}

  // Later ranks weigh nothing.
  uint64_t worst() const { return down_to(top_ - reach_); }

  // The result for a rank past worst() is harmless, but has no meaning.
  uint64_t operator()(uint64_t rank) const {
    const uint64_t power = static_cast<uint64_t>(top_ - logit_of(rank)) * static_cast<uint64_t>(rate_);
    const auto fraction = static_cast<int64_t>(power >> (kPowerBits - kDistanceBits) & ((1 << kDistanceBits) - 1));
    const int64_t mantissa = evaluate<Scalar>(exp2_curve(), fraction, kDistanceBits);
    return static_cast<uint64_t>(mantissa) << (kBits - kCurveBits) >> (power >> kPowerBits & 63);
  }

 private:
  static constexpr int kBits = 38;
  static constexpr int kRateBits = 37;
  static constexpr int kPowerBits = kRateBits + kLogitFractionBits;

  int64_t top_;
  int64_t rate_;  // halvings per unit of logit
  int64_t reach_;
};

// The gap in logits over which a probability falls to this many millionths of itself.
int64_t gap_for(uint32_t millionths) {
  return (ln({NF_MILLION, 0}) - ln({millionths, 0})) >> (kLogBits - kLogitFractionBits);
}

// Rounded up.
uint64_t share_of(uint64_t total, uint64_t millionths) {
  return total / NF_MILLION * millionths + divide_up<uint64_t>(total % NF_MILLION * millionths, NF_MILLION);
}

// The output function of SplitMix64.
uint64_t mix(uint64_t x) {
  x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
  x = (x ^ x >> 27) * 0x94D049BB133111EB;
  return x ^ x >> 31;
}

}  // namespace

Status check_sampling(const nf_sampling& sampling) {
  const auto at_most = [](Text name, uint32_t value, uint32_t most) -> Status {
    if (value <= most) return {};
    return {.code = Code::kBadArgument,
            .what = "{name} is {a} millionths, above its limit of {b}",
            .name = name,
            .a = value,
            .b = most};
  };
  NF_TRY(at_most("repeat_penalty", sampling.repeat_penalty, 1000 * NF_MILLION));
  NF_TRY(at_most("top_p", sampling.top_p, NF_MILLION));
  NF_TRY(at_most("min_p", sampling.min_p, NF_MILLION));
  return at_most("temperature", sampling.temperature, 1000 * NF_MILLION);
}

uint64_t draw(uint64_t seed, uint64_t position) { return mix(mix(seed) + (position + 1) * 0x9E3779B97F4A7C15); }

// The first alteration of a token stands.
void Sampler::alter(Token token, int32_t logit) {
  size_t at = 0;
  while (at < altered_ && alterations_[at].token < token) ++at;
  if (at < altered_ && alterations_[at].token == token) return;
  copy(alterations_ + at, altered_++ - at, alterations_ + at + 1);
  alterations_[at] = {token, logit};
}

// In order of token, calls stretch(begin, end) where the row is as it came and single(logit, token) where it is not.
template <class Stretch, class Single>
void Sampler::walk_row(size_t begin, size_t end, Stretch stretch, Single single) const {
  for (size_t i = 0; begin < end; ++i) {
    const size_t token = i < altered_ ? min(static_cast<size_t>(alterations_[i].token), end) : end;
    if (token < begin) continue;
    if (begin < token) stretch(begin, token);
    if (token < end) single(alterations_[i].logit, token);
    begin = token + 1;
  }
}

// Calls visit(rank) for each token from `begin` to `end` that ranks `worst` or better, and for some others. Leaving the
// last test to the visitor spares a branch that a flat row would make unpredictable.
template <class Visit>
void Sampler::scan(Rank worst, size_t begin, size_t end, Visit visit) const {
  for (size_t i = 0; i < listed_; ++i) {
    if ((shortlist_[i] & kLastToken) - begin < end - begin) visit(shortlist_[i]);
  }
  if (listed_ != 0) return;
  const int32_t* row = logits_.data();
  const auto stretch = [&](size_t at, size_t stop) {
    while (at < stop) {
      if (row[at] < logit_of(worst)) at += kernels_->find(row + at, logit_of(worst), stop - at);
      for (const size_t run_end = min(at + kRun, stop); at < run_end; ++at) visit(rank_of(row[at], at));
    }
  };
  walk_row(begin, end, stretch, [&](int32_t logit, size_t token) { visit(rank_of(logit, token)); });
}

// The least key at which the items' masses, summed in order of key, reach goal(their total), which is from 1 to that
// total. items(low, high, add) calls add(key, mass) for each item with a key from `low` to `high`. Each pass sums the
// masses in buckets, and the next looks inside the bucket that holds the answer.
template <class Goal, class Items>
uint64_t Sampler::select(uint64_t low, uint64_t high, Goal goal, Items items) {
  for (uint64_t missing = 0; low < high;) {
    const int shift = max(bit_width(high - low) - kBucketBits, 0);
    const auto count = static_cast<size_t>((high - low) >> shift) + 1;
    fill<uint64_t>(buckets_, count, 0);
    uint64_t least = high;
    uint64_t most = low;
    items(low, high, [&, low, shift](uint64_t key, uint64_t mass) {
      buckets_[(key - low) >> shift] += mass;
      least = min(least, key);
      most = max(most, key);
    });
    if (missing == 0) {
      uint64_t total = 0;
      for (size_t i = 0; i < count; ++i) total += buckets_[i];
      missing = goal(total);
    }
    uint64_t bucket = 0;
    while (bucket + 1 < count && buckets_[bucket] < missing) missing -= buckets_[bucket++];
    high = min(most, low + ((bucket + 1) << shift) - 1);
    low = max(least, low + (bucket << shift));
  }
  return low;
}

template <class Goal, class Mass>
Sampler::Rank Sampler::select_rank(Rank best, Rank worst, Goal goal, Mass mass) {
  return select(best, worst, goal, [&](Rank low, Rank high, auto add) {
    scan(high, 0, logits_.size(), [&](Rank rank) {
      if (rank - low <= high - low) add(rank, mass(rank));
    });
  });
}

int32_t Sampler::largest() const {
  int32_t top = kBanned;
  walk_row(
      0, logits_.size(),
      [&](size_t begin, size_t end) { top = max(top, kernels_->largest(&logits_[begin], end - begin)); },
      [&](int32_t logit, size_t /*token*/) { top = max(top, logit); });
  return top;
}

Token Sampler::first_with(int32_t logit) const {
  size_t first = logits_.size();
  const auto stretch = [&](size_t begin, size_t end) {
    const size_t at = begin < first ? begin + kernels_->find(&logits_[begin], logit, end - begin) : end;
    if (at < end) first = at;
  };
  walk_row(0, logits_.size(), stretch, [&](int32_t other, size_t token) {
    if (other == logit) first = min(first, token);
  });
  return static_cast<Token>(first);
}

// Keeps the best `count` of the shortlist, and returns the worst of those.
Sampler::Rank Sampler::shorten_list(size_t count) {
  const auto goal = [count](uint64_t total) { return min<uint64_t>(count, total); };
  const Rank worst = select(0, down_to(kBanned), goal, [this](Rank low, Rank high, auto add) {
    for (size_t i = 0; i < listed_; ++i) {
      if (shortlist_[i] - low <= high - low) add(shortlist_[i], 1);
    }
  });
  size_t kept = 0;
  for (size_t i = 0; i < listed_; ++i) {
    if (shortlist_[i] <= worst) shortlist_[kept++] = shortlist_[i];
  }
  listed_ = kept;
  return worst;
}

// Lists the best `count` tokens in one pass: whenever the list fills, its worse part goes and the bar to enter rises.
Sampler::Rank Sampler::make_shortlist(size_t count) {
  int32_t bar = kBanned + 1;
  const auto offer = [&](int32_t logit, size_t token) {
    if (logit < bar) return;
    shortlist_[listed_++] = rank_of(logit, token);
    if (listed_ == kShortlist) bar = unbanned(int64_t{logit_of(shorten_list(count))} + 1);  // later ties lose
  };
  const auto stretch = [&](size_t at, size_t end) {
    while (at < end && (at += kernels_->find(&logits_[at], bar, end - at)) < end) {
      offer(logits_[at], at);
      ++at;
    }
  };
  walk_row(0, logits_.size(), stretch, offer);
  return shorten_list(count);
}

// The survivors' weights lie end to end in order of token, and the one that covers the fraction of their total wins.
Token Sampler::draw_token(int32_t top, Rank worst, uint32_t temperature, uint64_t fraction) {
  const Weights weights(top, temperature);
  worst = min(worst, weights.worst());
  const auto goal = [fraction](uint64_t total) { return multiply_unsigned(total, fraction).high + 1; };
  return static_cast<Token>(select(0, logits_.size() - 1, goal, [&](uint64_t low, uint64_t high, auto add) {
    scan(worst, static_cast<size_t>(low), static_cast<size_t>(high) + 1,
         [&](Rank rank) { add(rank & kLastToken, weights(rank) & (0 - uint64_t{rank <= worst})); });
  }));
}

// Bans and a penalty above 1 only push tokens down, so each can bring one more into reach.
uint32_t Sampler::ranks_read(const nf_sampling& sampling, size_t banned) {
  const uint32_t kept = sampling.temperature == 0 ? 1 : sampling.top_k;
  const uint32_t penalty = sampling.repeat_penalty == 0 ? NF_MILLION : sampling.repeat_penalty;
  if (kept == 0 || penalty < NF_MILLION) return UINT32_MAX;
  return static_cast<uint32_t>(
      min<uint64_t>(uint64_t{kept} + banned + (penalty > NF_MILLION ? kRepeatWindow : 0), UINT32_MAX));
}

Token Sampler::pick(const Kernels& kernels, Span<const int32_t> logits, Span<const Token> history,
                    const nf_sampling& sampling, Span<const Token> banned) {
  kernels_ = &kernels;
  logits_ = logits;
  altered_ = 0;
  listed_ = 0;
  for (const Token token : banned) alter(token, kBanned);
  if (sampling.repeat_penalty != 0) {
    for (const Token token : history.from(history.size() - min(history.size(), kRepeatWindow))) {
      alter(token, penalised_saturating(logits[static_cast<size_t>(token)], sampling.repeat_penalty));
    }
  }
  const int32_t top = largest();
  if (sampling.temperature == 0 || top == kBanned) return first_with(top);

  const Rank best = rank_of(top, 0);
  Rank worst = down_to(kBanned);
  if (const size_t k = sampling.top_k; k != 0 && k <= kShortlist / 2) {
    worst = make_shortlist(k);
  } else if (k != 0 && k < logits.size()) {
    worst = select_rank(
        best, worst, [k](uint64_t total) { return min<uint64_t>(k, total); }, [](Rank /*rank*/) { return 1U; });
  }
  if (const uint32_t p = sampling.top_p; p != 0 && p != NF_MILLION) {
    const Weights weights(top, NF_MILLION);
    worst = select_rank(
        best, min(worst, weights.worst()), [p](uint64_t total) { return share_of(total, p); }, weights);
  }
  if (sampling.min_p != 0) worst = min(worst, down_to(top - gap_for(sampling.min_p)));
  return draw_token(top, worst, sampling.temperature, draw(sampling.seed, history.size()));
}

}  // namespace nf
