// simd/attention/attention.h: the attention of simd/attention/one_query.h for several queries at once, written once for
// every set with vectors and for both widths of KV cache.
#pragma once

#include "simd/attention/latent_values.h"
#include "simd/attention/one_query.h"

namespace nf::simd {

template <class Isa, class Codes>
class Attend : public SharedAttention<Isa, Codes> {
 public:
  static void attend(const Attention& attention) { Attend(attention).run(); }

 private:
  using Code = typename Codes::Code;
  using Sum = typename Codes::Sum;
  using V = Of<Isa, Sum>;
  using Loops = Elementwise<Isa>;
  using Shared = SharedAttention<Isa, Codes>;
  static constexpr uint32_t kPerWord = 4 / sizeof(Code);
  static constexpr uint32_t kStep = kLanes<V>;
  static constexpr uint32_t kDepth = 2;  // vectors in a tile, for each query
  static constexpr uint32_t kRun = 4;    // queries in a tile
  static constexpr uint32_t kChunk = KvHead::kPadding;
  static constexpr uint32_t kMaxQueries = Attention::kMaxQueries;
  static constexpr uint32_t kLatentBand = 96;  // dimensions at a time, so that every query's totals stay in L1
  // A range of dimensions of the values.
  struct Band {
    uint32_t first;
    uint32_t size;
  };
  using Exponents = int[2];  // the power of two that a code stands for, in each part of a query

  explicit Attend(const Attention& attention)
      : attention_(attention), head_(*attention.head), second_(attention.second_keys) {
    for (uint32_t q = 0; q < attention.count; ++q) {
      begin_ = min(begin_, attention.queries[q].begin / kChunk * kChunk);
      end_ = max(end_, attention.queries[q].end);
    }
    span_ = (round_up(end_ - begin_, kChunk) + kChunk) | kChunk;  // odd in chunks, so that rows do not share cache sets
    size_ = round_up(max(max(head_.key_size, head_.value_size), in_two_parts() ? second_->key_size : 0), kChunk);
    if (head_.is_latent()) size_ |= kChunk;
    totals_ = static_cast<int64_t*>(attention.scratch);
    scores_ = reinterpret_cast<Sum*>(totals_ + attention.count * size_);
    weights_ = reinterpret_cast<Code*>(scores_ + attention.count * span_);
    codes_ = weights_ + attention.count * span_;
    second_scores_ = reinterpret_cast<Sum*>(codes_ + attention.count * size_);
  }

  NF_INLINE bool in_two_parts() const { return kHasTwoPartKeys && second_ != nullptr; }

  void run() {
    const uint32_t count = attention_.count;
    Exponents exponents[kMaxQueries];
    Dyadic factors[kMaxQueries] = {};
    for (uint32_t part = 0; part < (in_two_parts() ? 2U : 1U); ++part) {
      const KvHead& keys = part == 0 ? head_ : *second_;
      for (uint32_t q = 0; q < count; ++q) {
        const Query& query = attention_.queries[q];
        exponents[q][part] = Shared::encode_query(part == 0 ? query.vector : query.second, keys.key_size,
                                                  attention_.scale, totals_, codes_ + q * size_);
      }
      Sum* const scores = part == 0 ? scores_ : second_scores_;
      for (uint32_t position = begin_; position < end_; position += kChunk) {
        for_runs<kRun>(count, [&]<class Count>(Count, uint32_t q) { score<Count::kValue>(keys, scores, q, position); });
      }
    }
    for (uint32_t q = 0; q < count; ++q) factors[q] = softmax(q, exponents[q]);
    fill(totals_, count * size_, int64_t{0});
    const uint32_t most = head_.is_latent() ? kLatentBand : head_.value_size;
    for (uint32_t dimension = 0; dimension < head_.value_size; dimension += most) {
      const Band band{dimension, min(most, head_.value_size - dimension)};
      for (uint32_t position = begin_; position < end_; position += kChunk) {
        const Code* values = chunk_of_values(band, position);
        for_runs<kRun>(count,
                       [&]<class Count>(Count, uint32_t q) { sum_values<Count::kValue>(values, band, q, position); });
      }
    }
    for (uint32_t q = 0; q < count; ++q) {
      const int64_t* totals = totals_ + q * size_;
      Loops::scale_into(totals, Loops::headroom(totals, head_.value_size), factors[q], attention_.queries[q].out,
                        head_.value_size);
    }
  }

  // The values of the kChunk positions from `first`, as [word of positions][dimension of the band].
  NF_INLINE const Code* chunk_of_values(Band band, uint32_t first) const {
    if (head_.is_latent()) {
      auto* transposed = reinterpret_cast<Code*>(second_scores_ + attention_.count * span_);
      KvHead part = head_;
      part.keys = static_cast<Code*>(head_.keys) + head_.key_at<Code>(0, band.first);
      part.value_size = band.size;
      latent_values<Isa>(part, first, transposed);
      return transposed;
    }
    const Code* values = static_cast<const Code*>(head_.values) + head_.value_at<Code>(first, 0);
    const uint32_t bytes = kChunk * head_.value_size * sizeof(Code);
    prefetch(reinterpret_cast<uintptr_t>(values) + bytes, bytes);
    return values;
  }

  // The micro-kernel of both Q·K and weights·V. At each step, two vectors of cached words, `second` codes apart, meet
  // one word of each query's `own` codes. The next step's are `stride` codes on.
  template <uint32_t Count>
  NF_INLINE static void tile(const Code* cached, size_t second, size_t stride, const Code* own, size_t own_stride,
                             uint32_t steps, V (&sums)[Count][kDepth]) {
    typename Codes::Accumulator accumulators[Count][kDepth]{};
    const Code* owns[Count];
    NF_UNROLL
    for (uint32_t q = 0; q < Count; ++q) owns[q] = opaque_offset(own, q * own_stride * sizeof(Code));
#pragma GCC unroll 2
    for (size_t at = 0; at < size_t{steps} * kPerWord; at += kPerWord, cached += stride) {
      const V words[] = {Codes::load_words(cached), Codes::load_words(cached + second)};
      NF_UNROLL
      for (uint32_t i = 0; i < Count * kDepth; ++i) {
        auto& sum = accumulators[i / kDepth][i % kDepth];
        sum = Codes::multiply_add(sum, words[i % kDepth], Codes::broadcast_word(owns[i / kDepth] + at));
      }
    }
    NF_UNROLL
    for (uint32_t i = 0; i < Count * kDepth; ++i)
      sums[i / kDepth][i % kDepth] = finish(accumulators[i / kDepth][i % kDepth]);
  }

  // Q·K for `Count` queries from q, and the chunk of positions from `first`.
  template <uint32_t Count>
  [[gnu::noinline]] void score(const KvHead& head, Sum* all_scores, uint32_t q, uint32_t first) const {
    const size_t second = head.key_at<Code>(kStep, 0);
    const uint32_t steps = divide_up(head.key_size, kPerWord);
    for (uint32_t position = first; position < min(first + kChunk, end_); position += kDepth * kStep) {
      const Code* keys = static_cast<const Code*>(head.keys) + head.key_at<Code>(position, 0);
      V sums[Count][kDepth]{};
      tile<Count>(keys, second, KvHead::kTile * kPerWord, codes_ + q * size_, size_, steps, sums);
      Sum* const scores = all_scores + q * span_ + (position - begin_);
      const size_t span = span_;
      NF_UNROLL
      for (size_t i = 0; i < Count * kDepth; ++i)
        store(scores + i / kDepth * span + i % kDepth * kStep, sums[i / kDepth][i % kDepth]);
    }
  }

  // Adds weights·V to the totals, for the same queries and positions.
  template <uint32_t Count>
  [[gnu::noinline]] void sum_values(const Code* chunk, Band band, uint32_t q, uint32_t first) const {
    const uint32_t steps = divide_up(min(end_ - first, kChunk), kPerWord);
    Sum extras[Count];
    NF_UNROLL
    for (uint32_t i = 0; i < Count; ++i) extras[i] = extra_shifts(q + i)[(first - begin_) / kChunk];
    for (uint32_t dimension = 0; dimension < band.size; dimension += kDepth * kStep) {
      const Code* values = chunk + size_t{dimension} * kPerWord;
      V sums[Count][kDepth]{};
      tile<Count>(values, kStep * kPerWord, size_t{band.size} * kPerWord, weights_ + q * span_ + (first - begin_),
                  span_, steps, sums);
      int64_t* const totals = totals_ + q * size_ + band.first + dimension;
      const size_t size = size_;
      NF_UNROLL
      for (size_t i = 0; i < Count * kDepth; ++i)
        Codes::add_to(totals + i / kDepth * size + i % kDepth * kStep, sums[i / kDepth][i % kDepth],
                      extras[i / kDepth]);
    }
  }

  // Calls body(i, keep) for each vector of n values. keep(x, other) is x, with `other` in the lanes past the end.
  template <class Body>
  NF_INLINE static void for_vectors(uint32_t n, Body body) {
    uint32_t i = 0;
    for (; i + kStep <= n; i += kStep) body(i, [](V x, V /*other*/) { return x; });
    if (i < n)
      body(i, [inside = lane_indexes<V>() < static_cast<Sum>(n - i)](V x, V other) { return inside ? x : other; });
  }

  // top - shifts[i] in each lane, limited to the lane's width.
  NF_INLINE static V shifts_below(int top, const uint8_t* shifts) {
    V lanes;
    Isa::widen(shifts, lanes);
    const V most = broadcast<V>(8 * sizeof(Sum) - 1);
    return min(top - lanes, most) & most;  // lanes past the end hold anything
  }

  // Brings some scores to the unit of keys whose shift is `top`, and then calls use(i, keep, scores) for each vector.
  template <class Use>
  NF_INLINE static void align(const Sum* scores, const uint8_t* shifts, uint32_t n, int top, Use use) {
    for_vectors(n, [=](uint32_t i, auto keep) { use(i, keep, load<V>(scores + i) >> shifts_below(top, shifts + i)); });
  }

  // Turns a query's scores into integer weights. Returns the factor that takes their weighted sum to Q24.
  [[gnu::noinline]] Dyadic softmax(uint32_t q, const Exponents& query_exponents) {
    const Query& query = attention_.queries[q];
    const uint32_t n = query.end - query.begin;
    const uint32_t skipped = query.begin - begin_;
    Sum* scores = scores_ + q * span_ + skipped;
    const uint8_t* key_shifts = head_.key_shifts + query.begin;
    const uint8_t* value_shifts = head_.value_shifts + query.begin;
    const int value_shift = Shared::largest_shift(value_shifts, n);

    int unit = query_exponents[0] + Shared::largest_shift(key_shifts, n);
    V tops = broadcast<V>(-(Sum{1} << (2 * Codes::kLengthBits)));
    const auto note = [&tops, scores](uint32_t i, auto keep, V score) {
      tops = max(tops, keep(score, tops));
      store(scores + i, keep(score, tops));
    };
    if (!in_two_parts()) {
      align(scores, key_shifts, n, unit - query_exponents[0], note);
    } else {
      const uint8_t* second_shifts = second_->key_shifts + query.begin;
      Sum* second = second_scores_ + q * span_ + skipped;
      unit = max(unit, query_exponents[1] + Shared::largest_shift(second_shifts, n)) + 1;
      align(second, second_shifts, n, unit - query_exponents[1],
            [second](uint32_t i, auto keep, V score) { store(second + i, keep(score, V{})); });
      align(scores, key_shifts, n, unit - query_exponents[0],
            [&](uint32_t i, auto keep, V score) { note(i, keep, score + load<V>(second + i)); });
    }
    const Sum top = reduce(tops, Max{});

    const typename Shared::Distances distances(unit);
    typename Isa::U64 total{};
    const auto exponential_of = Codes::exponential();
    for_vectors(n, [&](uint32_t i, auto keep) {
      const V distance = shift_in_zeros<Isa>(top - load<V>(scores + i), distances.down);
      const V exponential = keep(
          exponential_of(distance > Sum{distances.reach} ? broadcast<V>(INT32_MAX) : distance << distances.up), V{});
      total += Codes::widen_sum(exponential);
      // With one more bit, and no sign, so that the rounding to a weight is the only one.
      store(scores + i, shift_in_zeros<Isa>(exponential << 1, shifts_below(value_shift, value_shifts + i)));
    });
    const auto sum = static_cast<int64_t>(reduce(total, Add{}));
    if (query.denominator != nullptr) *query.denominator = {{top, unit - kFractionBits}, sum};

    round_weights(q, Shared::least_shift(sum));
    const Dyadic factor = Shared::output_factor(sum, value_shift);
    if (query.weights != nullptr)
      Shared::report_weights(head_, query, begin_, weights_ + q * span_, extra_shifts(q), factor);
    return factor;
  }

  // [chunk]: the extra shift of each chunk of a query's weights. They overwrite scores that are no longer needed.
  NF_INLINE Sum* extra_shifts(uint32_t q) const { return scores_ + q * span_; }

  // Rounds the exponentials, which have replaced the scores, to weights. A position that the query does not see weighs
  // 0.
  void round_weights(uint32_t q, int least) const {
    using Unsigned = typename LanesFor<Isa, Sum>::Unsigned;
    const Query& query = attention_.queries[q];
    const uint32_t count = round_up(end_ - begin_, kChunk);
    Sum* const folded = scores_ + q * span_;
    Code* const weights = weights_ + q * span_;
    fill(folded, query.begin - begin_, Sum{0});
    fill(folded + (query.end - begin_), count - (query.end - begin_), Sum{0});
    for (uint32_t first = 0; first < count; first += kChunk) {
      const int extra = Codes::extra_shift(folded + first, least);
      const auto shift = broadcast<Unsigned>(static_cast<Lane<Unsigned>>(least + extra - 1));
      NF_UNROLL
      for (uint32_t i = 0; i < kChunk; i += kStep) {
        const Unsigned doubled = as<Unsigned>(load<V>(folded + first + i)) >> shift;
        Isa::narrow(Codes::limit_weight(as<V>((doubled + 1) >> 1)), weights + first + i);
      }
      extra_shifts(q)[first / kChunk] = extra;
    }
  }

  const Attention& attention_;
  const KvHead head_;
  const KvHead* second_;
  uint32_t begin_ = UINT32_MAX;  // the positions that any query sees
  uint32_t end_ = 0;
  size_t span_;         // positions in a row of the scratch, from begin_
  size_t size_;         // dimensions in a row of it
  int64_t* totals_;     // [queries][size_]: the weighted sums
  Sum* scores_;         // [queries][span_]: the scores, and later their exponentials
  Code* weights_;       // [queries][span_]
  Code* codes_;         // [queries][size_]: the scaled queries
  Sum* second_scores_;  // [queries][span_], for two-part keys; a latent head's transposed values follow
};

}  // namespace nf::simd
