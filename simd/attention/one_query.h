// simd/attention/one_query.h: causal attention for the sets without vectors, which defines the answer.
//
// 1. Scores are exact dot products of the query's codes and each key's.
// 2. The softmax takes 2^-(largest score - score). Each value's shift is folded into that, which is rounded once to an
// integer weight.
// 3. The weighted sum of the values' codes is exact, and is divided by the sum of the exponentials last.
//
// So nothing depends on the order of a sum. With 16-bit codes a weight has 15 bits, and each aligned chunk of 32
// positions has its own shift. Otherwise many small weights would round to 0 beside one large one, such as an attention
// sink.
#pragma once

#include "simd/attention/codes.h"

namespace nf::simd {

template <class Isa, class Codes>
requires(!kIsVector<typename Isa::I32>) class Attend<Isa, Codes> : public SharedAttention<Isa, Codes> {
 public:
  static void attend(const Attention& attention) {
    for (const Query& query : Span(attention.queries, attention.count)) Attend(attention, query).run();
  }

 private:
  using Shared = SharedAttention<Isa, Codes>;
  using Loops = Elementwise<Isa>;
  using Code = typename Codes::Code;
  using Sum = typename Codes::Sum;
  using Unsigned = typename LanesFor<Isa, Sum>::Unsigned;
  static constexpr uint32_t kPerWord = Shared::kPerWord;
  static constexpr uint32_t kChunk = KvHead::kPadding;
  static constexpr uint32_t kTogether = 4;  // sums at a time, which a small CPU has registers for
  static constexpr int kSumBits = 8 * sizeof(Sum);

  Attend(const Attention& attention, const Query& query)
      : attention_(attention),
        head_(*attention.head),
        query_(query),
        first_(query.begin / kChunk * kChunk),
        begin_(query.begin - first_),
        end_(query.end - first_) {
    const uint32_t second_size = in_two_parts() ? attention.second_keys->key_size : 0;
    const uint32_t size = round_up(max(max(head_.key_size, head_.value_size), second_size), kChunk);
    const uint32_t span = round_up(end_, kChunk);
    totals_ = static_cast<int64_t*>(attention.scratch);
    scores_ = reinterpret_cast<Sum*>(totals_ + size);
    weights_ = reinterpret_cast<Code*>(scores_ + span);
    codes_ = weights_ + span;
    second_scores_ = reinterpret_cast<Sum*>(codes_ + size);
  }

  bool in_two_parts() const { return kHasTwoPartKeys && attention_.second_keys != nullptr; }
  int largest(const uint8_t* shifts) const { return Shared::largest_shift(shifts + query_.begin, end_ - begin_); }

  void run() const {
    const int exponent = score(head_, query_.vector, scores_);
    int unit = exponent + largest(head_.key_shifts);
    Sum top = 0;
    if (!in_two_parts()) {
      top = align(scores_, head_.key_shifts, unit - exponent);
    } else {
      const KvHead& second = *attention_.second_keys;
      const int second_exponent = score(second, query_.second, second_scores_);
      unit = max(unit, second_exponent + largest(second.key_shifts)) + 1;
      align(scores_, head_.key_shifts, unit - exponent);
      align(second_scores_, second.key_shifts, unit - second_exponent);
      top = kLowestScore;
      for (uint32_t i = begin_; i < end_; ++i) top = max(top, scores_[i] += second_scores_[i]);
    }

    const int value_shift = largest(head_.value_shifts);
    const int64_t sum = exponentiate(top, unit, value_shift);
    if (query_.denominator != nullptr) *query_.denominator = {{top, unit - kFractionBits}, sum};

    fill(totals_, round_up(head_.value_size, kTogether), int64_t{0});
    for (uint32_t chunk = 0; chunk * kChunk < end_; ++chunk) {
      const uint32_t begin = max(begin_, chunk * kChunk);
      const uint32_t end = min(end_, (chunk + 1) * kChunk);
      const int extra = round_weights(begin, end, Shared::least_shift(sum));
      head_.is_latent() ? sum_keys(begin, end, extra) : sum_values(begin, end, extra);
      scores_[chunk] = extra;  // for report_weights
    }
    const Dyadic factor = Shared::output_factor(sum, value_shift);
    if (query_.weights != nullptr) Shared::report_weights(head_, query_, first_, weights_, scores_, factor);
    Loops::scale_into(totals_, Loops::headroom(totals_, head_.value_size), factor, query_.out, head_.value_size);
  }

  // The dot products of some words of codes with kTogether neighbours in the cache, whose words are `stride` apart.
  [[gnu::always_inline]] static void dots(const Code* own, const Code* end, const Code* cached, size_t stride,
                                          Sum (&sums)[kTogether]) {
    do {
      const Sum word = Codes::broadcast_word(own);
#pragma GCC unroll 2
      for (size_t i = 0; i < kTogether; i += 2) {
        const TwoWords words(cached + i * kPerWord);
        sums[i] = Codes::multiply_add(sums[i], words.first, word);
        sums[i + 1] = Codes::multiply_add(sums[i + 1], words.second, word);
      }
      cached += stride;
    } while ((own += kPerWord) < end);
  }

  // Q·K, for the query in codes_.
  [[gnu::noinline, gnu::flatten]] void dot_keys(const KvHead& head, Sum* scores) const {
    const Code* const codes = codes_;
    const Code* const codes_end = codes + head.key_size;
    const size_t tile = head.key_at<Code>(KvHead::kTile, 0);
    const Code* keys = static_cast<const Code*>(head.keys) + head.key_at<Code>(first_, 0);
    for (uint32_t i = begin_ / kTogether * kTogether, end = end_; i < end; i += kTogether) {
      Sum sums[kTogether]{};
      dots(codes, codes_end, keys + i / KvHead::kTile * tile + i % KvHead::kTile * kPerWord,
           size_t{KvHead::kTile} * kPerWord, sums);
#pragma GCC unroll 4
      for (uint32_t j = 0; j < kTogether; ++j) scores[i + j] = sums[j];
    }
  }

  // Returns the power of two that one of the query's codes stands for.
  int score(const KvHead& head, const int64_t* vector, Sum* scores) const {
    const int exponent = Shared::encode_query(vector, head.key_size, attention_.scale, totals_, codes_);
    dot_keys(head, scores);
    return exponent;
  }

  // Brings scores to the unit of keys whose shift is `common`, and returns the largest.
  [[gnu::noinline]] Sum align(Sum* scores, const uint8_t* shifts, int common) const {
    Sum top = kLowestScore;
    shifts += query_.begin;
    for (Sum& score : Span(scores + begin_, end_ - begin_)) {
      if (const int shift = common - *shifts++; shift != 0) score >>= min(shift, kSumBits - 1);
      top = max(top, score);
    }
    return top;
  }

  // Returns the sum of the exponentials. Each replaces its score, in the unit of values whose shift is `common`, and
  // with one more bit and no sign, so that the rounding to a weight is the only one.
  [[gnu::noinline, gnu::flatten]] int64_t exponentiate(Sum top, int unit, int common) const {
    const typename Shared::Distances distances(unit);
    const auto exponential_of = Codes::exponential();
    const uint8_t* shifts = head_.value_shifts + query_.begin;
    int64_t sum = 0;
    for (Sum& score : Span(scores_ + begin_, end_ - begin_)) {
      const auto distance = as<Unsigned>(top - score) >> distances.down;
      const int shift = min(common - *shifts++, kSumBits - 1);
      uint32_t doubled = 0;
      if (distance <= static_cast<uint32_t>(distances.reach)) {
        const auto exponential = static_cast<uint32_t>(exponential_of(static_cast<int32_t>(distance) << distances.up));
        sum += exponential;
        if (shift < 32) doubled = exponential << 1 >> shift;
      }
      score = static_cast<Sum>(doubled);
    }
    return sum;
  }

  // Of some positions in one chunk, whose extra shift it returns. Others in the same words weigh 0.
  [[gnu::noinline]] int round_weights(uint32_t begin, uint32_t end, int least) const {
    const Span<const Sum> doubled(scores_ + begin, end - begin);
    uint32_t any = 0;
    for (const Sum value : doubled) any |= static_cast<uint32_t>(value);
    const int extra = Codes::extra_shift(any, least);
    weights_[begin / kPerWord * kPerWord] = weights_[round_up(end, kPerWord) - 1] = 0;
    Code* weight = weights_ + begin;
    for (const Sum value : doubled) {
      const uint32_t rounded = ((static_cast<uint32_t>(value) >> (least + extra - 1)) + 1) >> 1;
      *weight++ = static_cast<Code>(Codes::limit_weight(static_cast<Sum>(rounded)));
    }
    return extra;
  }

  // These two add weights·V to the totals.
  [[gnu::noinline, gnu::flatten]] void sum_values(uint32_t begin, uint32_t end, int extra) const {
    begin = begin / kPerWord * kPerWord;
    const uint32_t size = head_.value_size;
    const Code* values = static_cast<const Code*>(head_.values) + head_.value_at<Code>(first_ + begin, 0);
    for (uint32_t i = 0; i < size; i += kTogether) {
      Sum sums[kTogether]{};
      dots(weights_ + begin, weights_ + end, values + size_t{i} * kPerWord, size_t{size} * kPerWord, sums);
#pragma GCC unroll 4
      for (uint32_t j = 0; j < kTogether; ++j) add_to_total(i + j, sums[j], extra);
    }
  }
  void sum_keys(uint32_t begin, uint32_t end, int extra) const {
    for (uint32_t i = 0; i < head_.value_size; ++i) {
      int64_t sum = 0;
      for (uint32_t at = begin; at < end; ++at)
        sum += int64_t{weights_[at]} * static_cast<const Code*>(head_.keys)[head_.key_at<Code>(first_ + at, i)];
      add_to_total(i, static_cast<Sum>(sum), extra);
    }
  }
  void add_to_total(uint32_t dimension, Sum sum, int extra) const {
    if constexpr (kSumBits == 32) {
      totals_[dimension] += int64_t{sum} * (int32_t{1} << extra);
    } else {
      totals_[dimension] = as<int64_t>(as<uint64_t>(totals_[dimension]) + as<uint64_t>(sum));  // padding may wrap
    }
  }

  static constexpr Sum kLowestScore = -(Sum{1} << (2 * Codes::kLengthBits));

  const Attention& attention_;
  const KvHead& head_;
  const Query& query_;
  uint32_t first_;  // the position that the scratch starts at, a multiple of kChunk
  uint32_t begin_;  // the query's positions, counted from there
  uint32_t end_;
  int64_t* totals_;     // [dimension]: the weighted sums
  Sum* scores_;         // [position]: the scores, and later their exponentials
  Code* weights_;       // [position]
  Code* codes_;         // [dimension]: the scaled query
  Sum* second_scores_;  // [position], for two-part keys
};

}  // namespace nf::simd
