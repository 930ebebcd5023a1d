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

// 2^-x on [0, 1] in Q31, as chords: they take half the time of the cubics of curves.h, and a flat row needs two for
// each token.
constexpr int kChordBits = 8;
constexpr size_t kChords = size_t{1} << kChordBits;
constexpr struct Halving {
  constexpr Halving() {
    for (size_t i = 0; i <= kChords; ++i) {
      points[i] = static_cast<uint32_t>(exp2(-(static_cast<int64_t>(i) << (kLogBits - kChordBits))).to_fixed(31));
    }
  }
  uint32_t points[kChords + 1]{};
} kHalving;

// e^((logit - top) / temperature) in Q38, so that any vocabulary's sum fits, within 1e-6 of itself plus one unit.
class Weights {
 public:
  Weights(int32_t top, uint32_t temperature)
      : top_(top),
        rate_((kLog2E >> (kUnitBits - kRateBits)) * NF_MILLION / temperature),
        reach_((int64_t{kBits + 1} << kPowerBits) / rate_) {}

  // Later ranks weigh nothing.
  uint64_t worst() const { return down_to(top_ - reach_); }

  // Of a logit from the top down to worst().
  NF_INLINE uint64_t operator()(int32_t logit) const {
    const uint64_t power = static_cast<uint64_t>(top_ - logit) * static_cast<uint64_t>(rate_);
    const uint32_t* chord = &kHalving.points[power >> (kPowerBits - kChordBits) & (kChords - 1)];
    const uint64_t along = static_cast<uint32_t>(power >> (kPowerBits - kChordBits - 32));
    const uint64_t mantissa = (uint64_t{chord[0]} << 32) - (chord[0] - chord[1]) * along;
    return mantissa >> (63 - kBits) >> (power >> kPowerBits);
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

uint64_t sum_of(Span<const uint64_t> masses) {
  uint64_t sum = 0;
  for (const uint64_t mass : masses) sum += mass;
  return sum;
}

// The index at which the masses add up to `missing`, from which those before it are taken.
size_t reach(Span<const uint64_t> masses, uint64_t& missing) {
  size_t index = 0;
  while (index + 1 < masses.size() && masses[index] < missing) missing -= masses[index++];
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

int32_t Sampler::largest() const {
  int32_t top = kBanned;
  for (size_t i = 0, begin = 0; i <= altered_; ++i) {
    const size_t end = i < altered_ ? static_cast<size_t>(alterations_[i].token) : logits_.size();
    if (begin < end) top = max(top, kernels_->largest(&logits_[begin], end - begin));
    if (i < altered_) top = max(top, alterations_[i].logit);
    begin = end + 1;
  }
  return top;
}

// Puts the walk's next tokens in the run, in order, and returns how many: 0 at its end. It takes no branch on any one
// logit, since on a flat row that could not be predicted.
size_t Sampler::gather_from_row(Walk& walk) {
  const auto least = static_cast<uint32_t>(walk.least);
  const uint32_t range = static_cast<uint32_t>(walk.most) - least;
  const auto wanted = [=](int32_t logit) { return static_cast<uint32_t>(logit) - least <= range ? 1U : 0U; };
  const auto next_altered = [&] {
    return walk.passed < altered_ ? min(static_cast<size_t>(alterations_[walk.passed].token), walk.end) : walk.end;
  };
  while (walk.begin < walk.end) {
    while (next_altered() < walk.begin) ++walk.passed;
    const size_t at = walk.begin + kernels_->find(&logits_[walk.begin], walk.least, next_altered() - walk.begin);
    const size_t size = min(kRun, walk.end - at);
    walk.begin = at + size;
    copy(logits_.data() + at, size, run_logits_);
    for (; next_altered() < walk.begin; ++walk.passed)
      run_logits_[next_altered() - at] = alterations_[walk.passed].logit;

    uint32_t count = 0;
    for (size_t i = 0; i < size; ++i) count += wanted(run_logits_[i]);
    if (count == 0) continue;
    if (count == size) {
      for (uint32_t i = 0; i < count; ++i) run_tokens_[i] = static_cast<uint32_t>(at) + i;
      return count;
    }
    for (size_t i = 0, kept = 0; i < size; ++i) {
      const int32_t logit = run_logits_[i];
      run_logits_[kept] = logit;
      run_tokens_[kept] = static_cast<uint32_t>(at + i);
      kept += wanted(logit);
    }
    return count;
  }
  return 0;
}

size_t Sampler::gather(Walk& walk) {
  if (poll_.cancelled()) cancelled_ = true;  // the pick still runs to its end, so it goes on polling
  if (listed_ == 0) return gather_from_row(walk);
  size_t count = 0;
  for (; walk.passed < listed_ && count < kRun; ++walk.passed) {
    const int32_t logit = run_logits_[count] = logit_of(shortlist_[walk.passed]);
    const uint32_t token = run_tokens_[count] = token_of(shortlist_[walk.passed]);
    if (logit >= walk.least && logit <= walk.most && token >= walk.begin && token < walk.end) ++count;
  }
  return count;
}

// Calls visit(logit, token) for each token of the walk, in order.
template <class Visit>
NF_INLINE void Sampler::scan(Walk walk, Visit visit) {
  while (const size_t count = gather(walk)) {
    for (size_t i = 0; i < count; ++i) visit(run_logits_[i], run_tokens_[i]);
  }
}

// A cutoff that keeps the fewest tokens, of those from rank `best` to rank `worst`, whose masses reach goal(their
// total), which is from 1 to that total. A mass may not rise as the logit falls. Each pass sums the masses in buckets,
// and the next looks inside the bucket that holds the cutoff.
template <class Goal, class Mass>
Sampler::Rank Sampler::select(Rank best, Rank worst, Goal goal, Mass mass) {
  // A quick bound on the row's spread spares the passes that would find every token in one bucket.
  const auto top = static_cast<uint32_t>(logit_of(best));
  uint32_t gaps = 0;
  scan({logit_of(worst), logit_of(best), 0, logits_.size()},
       [&](int32_t logit, size_t /*token*/) { gaps |= top - static_cast<uint32_t>(logit); });
  worst = min(worst, rank_of(unbanned(int64_t{logit_of(best)} - gaps), logits_.size() - 1));

  for (uint64_t missing = 0; best < worst;) {
    const int shift = max(bit_width(worst - best) - kBucketBits, 0);
    const auto count = static_cast<size_t>((worst - best) >> shift) + 1;
    fill<uint64_t>(buckets_, count, 0);
    scan({logit_of(worst), logit_of(best), 0, logits_.size()}, [=, this](int32_t logit, size_t token) {
      const uint64_t offset = rank_of(logit, token) - best;
      if (offset <= worst - best) buckets_[offset >> shift] += mass(logit);
    });
    if (missing == 0) missing = goal(sum_of({buckets_, count}));
    const size_t bucket = reach({buckets_, count}, missing);
    worst = min(worst, best + (uint64_t{bucket + 1} << shift) - 1);
    best += uint64_t{bucket} << shift;
    if (buckets_[bucket] - missing < mass(logit_of(worst))) break;  // no token of this bucket can be spared
  }
  return worst;
}

Sampler::Rank Sampler::select_count(Rank best, size_t count) {
  return select(
      best, down_to(kBanned), [count](uint64_t total) { return min<uint64_t>(count, total); },
      [](int32_t /*logit*/) { return 1U; });
}

// Keeps the best `count` of the shortlist, and returns their cutoff.
Sampler::Rank Sampler::shorten_list(Rank best, size_t count) {
  const Rank worst = select_count(best, count);
  size_t kept = 0;
  for (size_t i = 0; i < listed_; ++i) {
    if (shortlist_[i] <= worst) shortlist_[kept++] = shortlist_[i];
  }
  listed_ = kept;
  return worst;
}

// Lists the best `count` tokens in one pass: whenever the list fills, its worse part goes and the bar to enter rises.
Sampler::Rank Sampler::make_shortlist(Rank best, size_t count) {
  Walk walk{kBanned + 1, INT32_MAX, 0, logits_.size()};
  while (const size_t found = gather_from_row(walk)) {
    for (size_t i = 0; i < found; ++i) shortlist_[listed_++] = rank_of(run_logits_[i], run_tokens_[i]);
    if (listed_ + kRun <= kShortlist) continue;
    walk.least = unbanned(int64_t{logit_of(shorten_list(best, count))} + 1);  // later ties lose
  }
  return shorten_list(best, count);
}

// The survivors' weights lie end to end in order of token, and the one that covers the fraction of their total wins.
Token Sampler::draw_token(int32_t top, Rank worst, uint32_t temperature, uint64_t fraction) {
  const Weights weights(top, temperature);
  worst = min(worst, weights.worst());
  const auto weight = [&](int32_t logit, size_t token) { return rank_of(logit, token) <= worst ? weights(logit) : 0; };
  const size_t block = divide_up(logits_.size(), kDrawBlocks);
  for (size_t i = 0; i < kDrawBlocks; ++i) {
    uint64_t sum = 0;
    scan({logit_of(worst), top, i * block, min((i + 1) * block, logits_.size())},
         [&](int32_t logit, size_t token) { sum += weight(logit, token); });
    buckets_[i] = sum;
  }
  uint64_t missing = multiply_unsigned(sum_of({buckets_, kDrawBlocks}), fraction).high + 1;
  size_t drawn = reach({buckets_, kDrawBlocks}, missing) * block;
  scan({logit_of(worst), top, drawn, min(drawn + block, logits_.size())}, [&](int32_t logit, size_t token) {
    if (missing != 0) drawn = token;
    missing -= min(missing, weight(logit, token));
  });
  return cancelled_ ? kNoToken : static_cast<Token>(drawn);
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
                    const nf_sampling& sampling, Span<const Token> banned, Poll poll) {
  kernels_ = &kernels;
  poll_ = poll;
  cancelled_ = false;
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
  if (sampling.temperature == 0 || top == kBanned) {
    Walk to_first{top, top, 0, logits.size()};
    gather_from_row(to_first);
    return static_cast<Token>(run_tokens_[0]);
  }

  const Rank best = rank_of(top, 0);
  Rank worst = down_to(kBanned);
  if (const size_t k = sampling.top_k; k != 0 && k <= kShortlist / 2) {
    worst = make_shortlist(best, k);
  } else if (k != 0 && k < logits.size()) {
    worst = select_count(best, k);
  }
  if (const uint32_t p = sampling.top_p; p != 0 && p != NF_MILLION) {
    const Weights weights(top, NF_MILLION);
    worst = select(
        best, min(worst, weights.worst()), [p](uint64_t total) { return share_of(total, p); }, weights);
  }
  if (sampling.min_p != 0) worst = min(worst, down_to(top - gap_for(sampling.min_p)));
  return draw_token(top, worst, sampling.temperature, draw(sampling.seed, history.size()));
}

}  // namespace nf
