// simd/attention/attention_test.cpp: attention against real arithmetic, and the same bits from every set and grouping.
#include <doctest/doctest.h>

#include <algorithm>

#include "fixedpoint/elementary.h"
#include "simd/attention/kv_head.h"
#include "simd/attention/text_attention.h"
#include "testing/kernels.h"

namespace nf::testing {
namespace {

struct Problem {
  uint32_t key_size, value_size, positions, window;
  std::vector<Values> keys, values, queries;  // the queries are those of the last positions
  Dyadic scale = to_factor({kLog2E, -kUnitBits - 3});
  bool two_parts = false;  // then each key and query is its own second part
  bool latent = false;     // then `values` must equal `keys`
  bool text = false;       // then the queries are those of the first positions, and see `window` each way

  uint32_t end(size_t q) const {
    if (text) return static_cast<uint32_t>(min<uint64_t>(uint64_t{q} + window + 1, positions));
    return positions - static_cast<uint32_t>(min<size_t>(q / 2, positions - 1));
  }
  uint32_t begin(size_t q) const {
    const uint32_t from = text ? static_cast<uint32_t>(q) : end(q);
    return from - min(from, window);
  }

  std::vector<Values> solve_text(const Kernels& kernels, uint32_t together) const {
    const auto joined = [](const std::vector<Values>& rows) {
      Values all;
      for (const Values& row : rows) all.insert(all.end(), row.begin(), row.end());
      return all;
    };
    Values all_queries = joined(queries), all_keys = joined(keys), all_values = joined(values);
    std::vector<int32_t> scratch(static_cast<size_t>(TextHead::scratch_bytes(positions, max(key_size, value_size)) / 4),
                                 -7);
    std::vector<Values> out;
    for (uint32_t q = 0; q < queries.size(); q += together) {
      const uint32_t count = min(together, static_cast<uint32_t>(queries.size()) - q);
      Values some(size_t{count} * value_size);
      (kernels.attend_text != nullptr ? kernels.attend_text : simd::TextAttention<Scalar>::attend)(
          {{&all_queries[size_t{q} * key_size], key_size, key_size},
           {some.data(), value_size, value_size},
           {all_keys.data(), key_size, key_size},
           {all_values.data(), value_size, value_size},
           q,
           count,
           positions,
           min(window, positions),
           scale,
           scratch.data()});
      for (const int64_t* row = some.data(); out.size() < q + count; row += value_size)
        out.emplace_back(row, row + value_size);
    }
    return out;
  }

  std::vector<Values> solve(const Kernels& kernels, CacheCodes codes, uint32_t together) const {
    KvHead head{.key_size = key_size, .value_size = value_size, .latent = latent};
    const uint32_t size = max(key_size, value_size);
    Span<uint8_t> scratch;
    const auto memory = carve([&](Arena& arena) {
      head.plan(codes, positions, arena);
      scratch = arena.take<uint8_t>(together * Attention::scratch_bytes_per_query(codes, positions, size) +
                                    (two_parts ? Attention::second_scratch_bytes(together, positions, size) : 0));
    });
    const auto index = static_cast<size_t>(codes);
    for (uint32_t i = 0; i < positions; ++i) kernels.store[index](head, i, keys[i].data(), values[i].data());
    std::vector<Values> out(queries.size(), Values(value_size));
    std::vector<Query> list;
    for (size_t q = 0; q < queries.size(); ++q)
      list.push_back({queries[q].data(), out[q].data(), begin(q), end(q), queries[q].data()});
    for (uint32_t q = 0; q < list.size(); q += together) {
      kernels.attend[index]({&head, &list[q], min(together, static_cast<uint32_t>(list.size()) - q), scale,
                             scratch.data(), two_parts ? &head : nullptr});
    }
    return out;
  }

  // As a share of the largest value.
  double worst_error(const std::vector<Values>& out) const {
    double worst = 0;
    double largest = 0;
    for (size_t q = 0; q < queries.size(); ++q) {
      std::vector<double> weights;
      for (uint32_t i = begin(q); i < end(q); ++i) {
        weights.push_back(0);
        for (size_t d = 0; d < key_size; ++d)
          weights.back() += from_q24(keys[i][d]) * from_q24(queries[q][d]) / (two_parts ? 4 : 8);
      }
      const double top = *std::max_element(weights.begin(), weights.end());
      double total = 0;
      for (double& weight : weights) total += weight = std::exp(weight - top);
      for (size_t d = 0; d < value_size; ++d) {
        double wanted = 0;
        for (uint32_t i = begin(q); i < end(q); ++i) {
          wanted += weights[i - begin(q)] / total * from_q24(values[i][d]);
          largest = std::max(largest, std::abs(from_q24(values[i][d])));
        }
        worst = std::max(worst, std::abs(from_q24(out[q][d]) - wanted));
      }
    }
    return worst / largest;
  }
};

Problem random_problem(std::mt19937_64& random, uint32_t positions, int key_bits, int query_bits, int value_bits) {
  const auto size = [&] { return static_cast<uint32_t>(1 + random() % 80); };
  Problem problem{size(), size(), positions, random() % 2 == 0 ? UINT32_MAX : size(), {}, {}, {}};
  const auto vary = [&](int bits) { return max(bits - static_cast<int>(random() % 4), 0); };
  for (uint32_t i = 0; i < positions; ++i) {
    problem.keys.push_back(random_values(random, problem.key_size, vary(key_bits)));
    problem.values.push_back(random_values(random, problem.value_size, vary(value_bits)));
  }
  for (int q = 0; q < 19; ++q) problem.queries.push_back(random_values(random, problem.key_size, vary(query_bits)));
  return problem;
}

std::vector<Values> agreed(const Problem& problem, CacheCodes codes) {
  std::vector<Values> wanted = problem.solve(kPortableKernels, codes, 1);
  for_each_kernel_set([&](const Kernels& kernels) {
    for (const uint32_t together : {1U, min(7U, Attention::kMaxQueries), Attention::kMaxQueries}) {
      INFO(together, " queries together");
      REQUIRE(problem.solve(kernels, codes, together) == wanted);
    }
  });
  return wanted;
}

// The error of an encoder's fast attention, on which every set must agree.
double text_error(Problem problem) {
  problem.text = true;
  problem.queries.resize(min<size_t>(problem.queries.size(), problem.positions));
  const std::vector<Values> wanted = problem.solve_text(kPortableKernels, 1);
  for (const Values& row : wanted)
    REQUIRE(bit_width(kPortableKernels.magnitudes(row.data(), row.size())) <= kActivationBits);
  for_each_kernel_set([&](const Kernels& kernels) {
    for (const uint32_t together : {11U, 100U}) REQUIRE(problem.solve_text(kernels, together) == wanted);
  });
  return problem.worst_error(wanted);
}

void check_accuracy(const Problem& problem) {
  CHECK(problem.worst_error(agreed(problem, CacheCodes::k32Bit)) <= std::ldexp(1, -24));
  CHECK(problem.worst_error(agreed(problem, CacheCodes::k16Bit)) <= std::ldexp(1, -9));
}

TEST_CASE("attention is within 2^-24 of the largest value with 32-bit codes, and 2^-9 with 16-bit ones") {
  std::mt19937_64 random(1);
  for (const uint32_t positions : {1U, 2U, 15U, 32U, 33U, 100U, 700U}) {
    for (const int key_bits : {20, 26, 34}) {
      INFO(positions, " positions, ", key_bits, " bits");
      check_accuracy(random_problem(random, positions, key_bits, 52 - key_bits, key_bits + 8));
    }
  }
}

TEST_CASE("a text's fast attention is within 2^-8 of the largest value, with or without a window") {
  std::mt19937_64 random(4);
  for (const uint32_t positions : {1U, 2U, 15U, 32U, 33U, 100U, 301U}) {
    for (const uint32_t window : {0U, 5U, UINT32_MAX}) {
      INFO(positions, " positions, a window of ", window);
      const int key_bits = 20 + static_cast<int>(random() % 15);
      Problem problem = random_problem(random, positions, key_bits, 51 - key_bits, key_bits + 8);
      problem.window = window;
      CHECK(text_error(problem) <= std::ldexp(1, -8));
    }
  }
}

TEST_CASE("a text's fast attention does not wrap when every key, value and weight is as large as it can be") {
  for (const int64_t edge : {kLargestActivation, -kLargestActivation}) {
    for (const auto& [key_size, positions] : {std::pair{1U, 33U}, {4U, 2049U}, {KvHead::kMaxSize, 31U}}) {
      Problem problem{key_size, 3, positions, UINT32_MAX, {}, {}, {}};
      problem.keys.assign(positions, Values(key_size, edge));
      problem.values.assign(positions, Values(problem.value_size, edge));
      problem.keys[3].assign(key_size, -edge);
      problem.values[3].assign(problem.value_size, 0);
      problem.queries = {problem.keys[0], problem.keys[3], Values(key_size)};
      CHECK(text_error(problem) <= std::ldexp(1, -10));
    }
  }
}

TEST_CASE("a faint tail of 32K positions does not round away beside a sink") {
  std::mt19937_64 random(3);
  Problem problem{1, 4, 1 << 15, UINT32_MAX, {}, {}, {}};
  for (uint32_t i = 0; i < problem.positions; ++i) {
    problem.keys.push_back(random_values(random, 1, 20));
    problem.values.push_back(random_values(random, problem.value_size, kFractionBits));
    problem.values[i][0] = i == 0 ? -kOne : kOne;  // what the tail has in common does not average out
  }
  problem.keys[0] = {8 * kOne};
  for (const int64_t nats : {8, 10, 11, 12, 14}) problem.queries.push_back({nats * kOne});
  CHECK(problem.worst_error(agreed(problem, CacheCodes::k32Bit)) <= std::ldexp(1, -19));  // exponentials are Q30
  CHECK(problem.worst_error(agreed(problem, CacheCodes::k16Bit)) <= std::ldexp(1, -10));
  CHECK(text_error(problem) <= std::ldexp(1, -8));  // its 15-bit weights sample the tail's own values
  for (Values& value : problem.values) value.assign(problem.value_size, int64_t{value[0]});
  CHECK(text_error(problem) <= std::ldexp(1, -10));
}

TEST_CASE("every set agrees on vectors of any magnitude") {
  std::mt19937_64 random(2);
  for (const int key_bits : {0, 9, 30, kActivationBits}) {
    for (const int query_bits : {0, 9, 30, kActivationBits}) {
      const Problem problem = random_problem(random, 50, key_bits, query_bits, static_cast<int>(random() % 47));
      for (const CacheCodes codes : {CacheCodes::k16Bit, CacheCodes::k32Bit}) agreed(problem, codes);
      text_error(problem);
    }
  }
}

enum class Keys : uint8_t { kWhole, kTwoParts, kLatent };

// Every key and value is `edge` throughout, but for one opposite key. The queries are both keys.
void check_edge(int64_t edge, uint32_t key_size, uint32_t positions, Keys keys = Keys::kWhole) {
  INFO(edge, " in ", positions, " keys of ", key_size);
  Problem problem{key_size, 8, positions, UINT32_MAX, {}, {}, {}};
  problem.keys.assign(positions, Values(key_size, edge));
  problem.values.assign(positions, Values(problem.value_size, edge));
  problem.keys[3].assign(key_size, -edge);
  problem.values[3].assign(problem.value_size, 0);
  problem.queries = {problem.keys[0], problem.keys[3]};
  problem.two_parts = keys != Keys::kWhole;
  problem.latent = keys == Keys::kLatent;
  if (problem.latent) problem.values = problem.keys, problem.value_size = key_size;
  check_accuracy(problem);
}

TEST_CASE("no sum wraps when every key, value and weight is as large as it can be") {
  for (const int64_t edge : {kLargestActivation, -kLargestActivation, kLargestActivation / 256 * 181}) {
    check_edge(edge, KvHead::kMaxSize, 300);
    check_edge(edge, 512, 40, Keys::kLatent);
  }
}

TEST_CASE("no score wraps on either side of the length at which a key or a query takes another shift") {
  for (const uint32_t key_size : {1U, 2U}) {
    // A query is multiplied by log2(e) first, so its edge lies elsewhere.
    for (const double factor : {1.0, std::log(2.0)}) {
      for (int below = 0; below <= 8; ++below) {
        const double edge = kLargestActivation * factor / std::sqrt(key_size) * (1 - below / 2048.0);
        for (const Keys keys : {Keys::kWhole, Keys::kTwoParts})
          check_edge(static_cast<int64_t>(edge), key_size, 33, keys);
      }
    }
  }
}

}  // namespace
}  // namespace nf::testing
