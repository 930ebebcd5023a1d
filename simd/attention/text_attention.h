// simd/attention/text_attention.h: an encoder's fast attention, written once for every instruction set.
//
// A whole text is at hand, so its keys share one shift and its values another, and no cache is needed. Each lane holds
// a query, so a softmax has no sum or maximum across lanes, which would be most of the time of a small head.
#pragma once

#include "simd/attention/text_head.h"
#include "simd/elementwise.h"
#include "simd/transpose.h"

namespace nf::simd {

template <class Isa>
class TextAttention {
 public:
  static void attend(const TextHead& head) {
    TextAttention attention(head);
    attention.encode_keys_and_values();
    for (uint32_t first = 0; first < head.count; first += kQueries)
      attention.attend_lanes(first, min(kQueries, head.count - first));
  }

 private:
  using I32 = typename Isa::I32;
  using U32 = typename Isa::U32;
  using Loops = Elementwise<Isa>;
  static constexpr uint32_t kQueries = kLanes<I32>;
  static constexpr uint32_t kSums = kQueries == 1 ? 4 : max(kQueries, 8U);  // in a tile, which the registers must hold
  static constexpr uint32_t kRun = min(kSums / 2, kQueries);                // queries in a tile of weights·V
  static constexpr int kValueBits = 12;
  static constexpr int kWeightSumBits = 19;     // so that weights·V fits 32 bits
  static constexpr int kLeastWeightShift = 16;  // from an exponential in Q30 to a weight of 15 bits

  // The positions that some lane sees. They start at a tile of keys.
  struct Seen {
    uint32_t begin, end;
    uint32_t first_query;
  };

  explicit TextAttention(const TextHead& head)
      : head_(head),
        score_bits_(30 - max(bit_width(head.keys.size - 1), 2)),
        key_words_(round_up(head.keys.size, TextHead::kPadding) / 2),
        value_words_(round_up(head.values.size, TextHead::kPadding)) {
    const size_t rows = round_up(head.positions, TextHead::kPadding);
    keys_ = static_cast<int32_t*>(head.scratch);
    values_ = keys_ + rows * key_words_;
    scores_ = values_ + rows / 2 * value_words_;
    queries_ = scores_ + rows * kQueries;
    codes_ = reinterpret_cast<int16_t*>(queries_ + key_words_ * kQueries);
    sums_ = queries_ + 2 * key_words_ * kQueries;
    fill(codes_, 2 * key_words_ * kQueries, int16_t{0});
  }

  int key_bits() const { return (score_bits_ + 1) / 2; }
  NF_INLINE static int shift_for(uint64_t magnitudes, int bits) { return max(bit_width(magnitudes) - bits, 0); }
  template <class L>
  NF_INLINE static typename L::I32 rounded(const int64_t* x, int shift) {
    return load_narrowed<L>(x, [shift](auto v) NF_INLINE_LAMBDA { return round_lanes<L>(v, shift); });
  }

  // Takes `codes_` to [word][lane], with words `pitch` apart.
  NF_INLINE void transpose_codes(int32_t* to, size_t pitch) const {
    const size_t row_bytes = 4 * key_words_;
    const auto* from = reinterpret_cast<const uint8_t*>(codes_);
    for (size_t word = 0, words = key_words_; word < words; word += 4, from += 16) {
      if constexpr (kIsVector<I32>) {
        const auto part = [=](size_t k) NF_INLINE_LAMBDA { return Isa::join(from + k * row_bytes, 4 * row_bytes); };
        const auto quad = transpose<Isa>(blocks::Quad<I32>{{part(0), part(1), part(2), part(3)}});
        NF_UNROLL
        for (size_t i = 0; i < 4; ++i) store(to + (word + i) * pitch, quad.words[i]);
      } else {
        for (size_t i = word; i < word + 4; ++i) to[i * pitch] = as<uint16_t>(codes_[2 * i]) | codes_[2 * i + 1] << 16;
      }
    }
  }

  // The last position also fills the rest of its tile and its word, where it changes no maximum and weighs nothing.
  [[gnu::noinline]] void encode_keys_and_values() {
    const HeadRows keys = head_.keys;
    const HeadRows values = head_.values;
    const uint32_t last = head_.positions - 1;
    const size_t key_words = key_words_;
    const int key_shift = key_shift_ =
        shift_for(Loops::add_bias(keys.data, keys.stride, head_.positions, nullptr, keys.size), key_bits());
    for (uint32_t first = 0; first < round_up(head_.positions, kSums); first += kQueries) {
      int16_t* codes = codes_;
      for (uint32_t lane = 0; lane < kQueries; ++lane, codes += 2 * key_words) {
        const int64_t* const key = keys[min(first + lane, last)];
        for_lanes<Isa, int32_t>(keys.size,
                                [=]<class L>(L, size_t i) { L::narrow(rounded<L>(key + i, key_shift), codes + i); });
      }
      transpose_codes(keys_ + (first - first % kSums) * key_words + first % kSums, kSums);
    }

    const int value_shift = value_shift_ =
        shift_for(Loops::add_bias(values.data, values.stride, head_.positions, nullptr, values.size), kValueBits);
    int32_t* words = values_;
    for (uint32_t position = 0; position <= last; position += 2, words += value_words_) {
      const int64_t* const pair[] = {values[position], values[min(position + 1, last)]};
      for_lanes<Isa, int32_t>(values.size, [=]<class L>(L, size_t i) {
        const auto code = [&](const int64_t* value) NF_INLINE_LAMBDA {
          const auto most = broadcast<typename L::I32>((1 << kValueBits) - 1);
          return max(min(rounded<L>(value + i, value_shift), most), -most);
        };
        store(words + i, (code(pair[0]) & 0xFFFF) | code(pair[1]) << 16);
      });
    }
  }

  void attend_lanes(uint32_t first, uint32_t count) {
    const uint32_t position = head_.first + first;
    const Seen seen{(position - min(position, head_.reach)) / kSums * kSums,
                    min(position + count + head_.reach, head_.positions), position};
    int32_t units[kQueries]{};
    encode_queries(first, count, units);
    int32_t totals[kQueries];
    store(totals, round_weights(seen, exponentiate(seen, score(seen), units)));
    for (uint32_t lane = 0; lane < count; lane += kRun) sum_values(seen, lane);
    write_results(first, count, totals);
  }

  // Folds the scale in. A query's scores then stand for distances in Q26, times 2^unit. Idle lanes keep older codes.
  [[gnu::noinline]] void encode_queries(uint32_t first, uint32_t count, int32_t (&units)[kQueries]) const {
    constexpr int kBits = 15;  // of a query and of the scale, before they meet
    const HeadRows queries = head_.queries;
    const auto scale = static_cast<int32_t>(round_shift(head_.scale.mantissa, 31 - kBits));
    const int dropped = 2 * kBits - score_bits_ / 2;
    const int unit = head_.scale.exponent + 31 - kBits + dropped + key_shift_ - 2 * kFractionBits + kDistanceBits;
    for (uint32_t lane = 0; lane < count; ++lane) {
      units[lane] = shift_for(Loops::magnitudes(queries[first + lane], queries.size), kBits);
      prefetch(reinterpret_cast<uintptr_t>(head_.out[first + lane]), head_.out.size * sizeof(int64_t));
    }
    for (uint32_t lane = 0; lane < count; ++lane) {
      const int64_t* const query = queries[first + lane];
      int16_t* const codes = codes_ + 2 * key_words_ * lane;
      prefetch(reinterpret_cast<uintptr_t>(query) + kQueries * queries.stride * sizeof(int64_t),
               queries.size * sizeof(int64_t));
      for_lanes<Isa, int32_t>(queries.size, [=, shift = units[lane]]<class L>(L, size_t i) {
        L::narrow(round_shift(rounded<L>(query + i, shift) * scale, dropped), codes + i);
      });
      units[lane] += unit;
    }
    transpose_codes(queries_, kQueries);
  }

  // The micro-kernel of both Q·K and weights·V. At each step, neighbouring vectors meet neighbouring words.
  template <uint32_t Vectors, uint32_t Words>
  NF_INLINE static void tile(const int32_t* vectors, size_t vector_step, const int32_t* words, size_t word_step,
                             size_t steps, I32 (&sums)[Words][Vectors]) {
    typename Isa::Int16Accumulator accumulators[Words][Vectors]{};
#pragma GCC unroll 1
    for (; steps != 0; --steps) {
      NF_UNROLL
      for (size_t i = 0; i < Words * Vectors; ++i) {
        auto& sum = accumulators[i / Vectors][i % Vectors];
        sum = Isa::dot_int16(sum, load<I32>(vectors + i % Vectors * kQueries), broadcast<I32>(words[i / Vectors]));
      }
      vectors += vector_step;
      words += word_step;
    }
    NF_UNROLL
    for (size_t i = 0; i < Words * Vectors; ++i)
      sums[i / Vectors][i % Vectors] = finish(accumulators[i / Vectors][i % Vectors]);
  }

  NF_INLINE bool has_window() const { return head_.reach < head_.positions - 1; }
  // In each lane: `inside` if its query sees the position, and otherwise `outside`.
  NF_INLINE I32 if_seen(const Seen& seen, size_t position, I32 inside, I32 outside) const {
    const I32 offsets = lane_indexes<I32>() + (static_cast<int32_t>(seen.first_query) - static_cast<int32_t>(position));
    return abs(offsets) <= static_cast<int32_t>(head_.reach) ? inside : outside;
  }

  // Q·K. Returns each lane's largest score.
  [[gnu::noinline]] I32 score(const Seen& seen) const {
    int32_t* const scores = scores_;
    I32 tops = broadcast<I32>(INT32_MIN);
    for (size_t first = seen.begin, end = seen.end; first < end; first += kSums) {
      I32 sums[kSums][1];
      tile(queries_, kQueries, keys_ + first * key_words_, kSums, divide_up(head_.keys.size, 2U), sums);
      NF_UNROLL
      for (size_t i = 0; i < kSums; ++i) {
        store(scores + (first + i) * kQueries, sums[i][0]);
        tops = max(tops, sums[i][0]);
      }
    }
    if (!has_window()) return tops;
    tops = broadcast<I32>(INT32_MIN);
    for (size_t at = seen.begin; at < seen.end; ++at)
      tops = max(tops, if_seen(seen, at, load<I32>(scores + at * kQueries), tops));
    return tops;
  }

  // Replaces the scores by exponentials. Returns a bound on their sum, in the unit of the finest weight.
  [[gnu::noinline]] I32 exponentiate(const Seen& seen, I32 tops, const int32_t (&units)[kQueries]) const {
    const I32 unit = load<I32>(units);
    const auto up = as<U32>(min(max(unit, I32{}), broadcast<I32>(31)));
    const auto down = as<U32>(min(max(-unit, I32{}), broadcast<I32>(31)));
    const U32 far = broadcast<U32>(1U << 31) >> up;
    const Cubic cubic = kCoarseExp2;
    const bool windowed = has_window();
    int32_t* const scores = scores_;
    I32 bound = broadcast<I32>(static_cast<int32_t>(head_.positions));
    for (size_t at = seen.begin, end = seen.end; at < end; ++at) {
      const U32 gap = min((as<U32>(tops) - as<U32>(load<I32>(scores + at * kQueries))) >> down, far);
      I32 exponential = coarse_exp2_negative(cubic, as<I32>(min(Isa::shift_up(gap, up), broadcast<U32>(INT32_MAX))));
      if (windowed) exponential = if_seen(seen, at, exponential, I32{});
      store(scores + at * kQueries, exponential);
      bound += exponential >> kLeastWeightShift;
    }
    if (seen.end % 2 != 0) store(scores + size_t{seen.end} * kQueries, I32{});
    return bound;
  }

  // Packs the weights two to a word, and returns their sums. What a shift drops from one exponential is carried to the
  // next, so a long faint tail keeps its share beside one heavy position.
  [[gnu::noinline]] I32 round_weights(const Seen& seen, I32 bound) const {
    I32 shift = broadcast<I32>(kLeastWeightShift);
    for (I32 above = bound >> kWeightSumBits; Isa::any(above); above >>= 1) shift += min(above, broadcast<I32>(1));
    const I32 dropped = as<I32>(Isa::shift_up(broadcast<U32>(1), as<U32>(shift))) - 1;
    int32_t* const scores = scores_;
    I32 sums{};
    I32 carried{};
    for (size_t at = seen.begin, end = seen.end; at < end; at += 2) {
      const I32 even = load<I32>(scores + at * kQueries);
      const I32 odd = load<I32>(scores + (at + 1) * kQueries);
      const I32 first = (carried + even) >> shift;
      const U32 both = as<U32>(carried) + (as<U32>(even) + as<U32>(odd));
      const I32 two = shift_in_zeros<Isa>(as<I32>(both), shift);
      store(scores + at * kQueries, first | (two - first) << 16);
      carried = as<I32>(both) & dropped;
      sums += two;
    }
    return sums;
  }

  // weights·V for kRun queries, from this lane on.
  [[gnu::noinline]] void sum_values(const Seen& seen, size_t lane) const {
    const size_t pitch = value_words_;
    for (size_t dimension = 0; dimension < head_.values.size; dimension += 2 * kQueries) {
      I32 sums[kRun][2];
      tile(values_ + seen.begin / 2 * pitch + dimension, pitch, scores_ + seen.begin * kQueries + lane, 2 * kQueries,
           divide_up(seen.end - seen.begin, 2U), sums);
      int32_t* const out = sums_ + lane * pitch + dimension;
      NF_UNROLL
      for (size_t i = 0; i < 2 * kRun; ++i) store(out + i / 2 * pitch + i % 2 * kQueries, sums[i / 2][i % 2]);
    }
  }

  [[gnu::noinline]] void write_results(uint32_t first, uint32_t count, const int32_t (&totals)[kQueries]) const {
    constexpr int kReciprocalBits = 44;  // a total is at least 2^14
    const HeadRows out = head_.out;
    const int shift = kReciprocalBits - value_shift_;
    for (uint32_t lane = 0; lane < count; ++lane) {
      const auto reciprocal = static_cast<int32_t>((int64_t{1} << kReciprocalBits) / totals[lane]);
      for_lanes<Isa>(out.size, [=, sums = sums_ + lane * value_words_, to = out[first + lane]]<class L>(L, size_t i) {
        typename L::I64 sum{};
        L::widen(sums + i, sum);
        store(to + i, round_lanes<L>(L::multiply32(sum, L::broadcast_low(reciprocal)), shift));
      });
    }
  }

  const TextHead& head_;
  int score_bits_;  // of a query's code and a key's together, so that no score passes 2^30
  size_t key_words_;
  size_t value_words_;
  int key_shift_ = 0;
  int value_shift_ = 0;
  int32_t* keys_;     // [position / kSums][word of dimensions][position % kSums]
  int32_t* values_;   // [word of positions][dimension]
  int32_t* scores_;   // [position][lane]; later each even position has a word of two weights
  int32_t* queries_;  // [word of dimensions][lane]
  int16_t* codes_;    // [lane][dimension]: keys or queries before they are transposed
  int32_t* sums_;     // [lane][dimension]
};

}  // namespace nf::simd
