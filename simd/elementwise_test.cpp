// simd/elementwise_test.cpp: the portable loops against real arithmetic, and every other set against them.
#include "simd/elementwise.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <numeric>

#include "fixedpoint/elementary.h"
#include "testing/kernels.h"

namespace nf::testing {
namespace {

// Runs change(kernels, x) on every set, and returns the result that they all must give.
template <class Change>
Values agreed(const Values& x, Change change) {
  Values wanted = x;
  change(kPortableKernels, wanted.data());
  for_each_kernel_set([&](const Kernels& kernels) {
    Values got = x;
    change(kernels, got.data());
    REQUIRE(got == wanted);
  });
  return wanted;
}

// Calls check(random, x) for vectors of ragged lengths and of every magnitude.
template <class Check>
void for_vectors(Check check) {
  std::mt19937_64 random(1);
  for (int bits = 0; bits <= kActivationBits; ++bits) {
    INFO("bits: ", bits);
    check(random, random_values(random, static_cast<size_t>(1 + random() % 100), bits));
  }
  check(random, Values(37, kLargestActivation));
  check(random, Values(37, -kLargestActivation));
}

TEST_CASE("norms are within a unit and 2^-26 of the weight, whatever the size of their input") {
  const Dyadic epsilon = kFloat32.decode(0x358637BD);  // 1e-6
  for (const bool centre : {false, true}) {
    for_vectors([&](std::mt19937_64& random, const Values& x) {
      const Values weight = random_values(random, x.size(), 20 + static_cast<int>(random() % 14));
      const Values got =
          agreed(x, [&](const Kernels& k, int64_t* v) { k.normalise(v, weight.data(), epsilon, centre, v, x.size()); });
      const auto n = static_cast<double>(x.size());
      const double mean = centre ? from_q24(std::accumulate(x.begin(), x.end(), int64_t{0})) / n : 0;
      double variance = std::ldexp(static_cast<double>(epsilon.mantissa), epsilon.exponent);
      for (const int64_t value : x) variance += std::pow(from_q24(value) - mean, 2) / n;
      for (size_t i = 0; i < x.size(); ++i) {
        const double w = from_q24(weight[i]);
        const double from_mean = centre ? std::abs(w) / kOne / 2 / std::sqrt(variance) : 0;  // rounded to Q24
        REQUIRE(std::abs(from_q24(got[i]) - w * (from_q24(x[i]) - mean) / std::sqrt(variance)) <=
                1.0 / kOne + std::ldexp(std::abs(w), -26) + from_mean);
      }
    });
  }
}

TEST_CASE("the coarse GELU is within 5e-4 of the exact one, and equals ReLU from 4 on") {
  Values x{kLargestActivation, -kLargestActivation, 0};
  for (int64_t value = -5 * kOne; value < 5 * kOne; value += 100003) x.push_back(value);
  const Values got = agreed(x, [&](const Kernels& k, int64_t* v) {
    (k.coarse_gelu != nullptr ? k.coarse_gelu : simd::Elementwise<Scalar>::coarse_gelu)(v, x.size());
  });
  for (size_t i = 0; i < x.size(); ++i) {
    const double real = from_q24(x[i]);
    REQUIRE(std::abs(from_q24(got[i]) - real * std::erfc(-real / std::sqrt(2)) / 2) <=
            (std::abs(real) < 4 ? 5e-4 : 1.3e-4));
    if (std::abs(real) >= 4) REQUIRE(got[i] == max(x[i], 0));
  }
}

TEST_CASE("add_bias changes only its own part of each vector, and misses no magnitude") {
  constexpr size_t kStride = 23, kSize = 19, kCount = 3;
  std::mt19937_64 random(1);
  const Values bias = random_values(random, kSize, 20);
  for (size_t huge = 0; huge < kCount * kStride; ++huge) {
    Values x = random_values(random, kCount * kStride, 20);
    x[huge] = -3 * kLargestActivation / 2;
    Values wanted = x;
    for (size_t i = 0; i < kCount; ++i) kPortableKernels.add(&wanted[i * kStride], bias.data(), kSize);
    for_each_kernel_set([&](const Kernels& kernels) {
      if (kernels.add_bias == nullptr) return;
      Values got = x;
      for (const int64_t* addend : {bias.data(), static_cast<const int64_t*>(nullptr)}) {
        REQUIRE((kernels.add_bias(got.data(), kStride, kCount, addend, kSize) >> kActivationBits != 0) ==
                (huge % kStride < kSize));
        REQUIRE(got == wanted);
      }
    });
  }
}

TEST_CASE("the longest vector of the largest values has a norm of 1") {
  const Values ones(kMaxColumns, kOne);
  const Values x(kMaxColumns, kLargestActivation);
  CHECK(agreed(x, [&](const Kernels& k, int64_t* v) { k.normalise(v, ones.data(), {}, false, v, x.size()); }) == ones);
}

TEST_CASE("the longest norm does not wrap in its mean, in a value's distance from that, or under the largest weight") {
  constexpr int64_t kWeight = (int64_t{1} << kWeightBits) - 1;
  const Values weight(kMaxColumns, kWeight);
  for (const int64_t edge : {kLargestActivation, -kLargestActivation}) {
    Values x(kMaxColumns, edge);
    x[9] = -edge;
    const Values got =
        agreed(x, [&](const Kernels& k, int64_t* v) { k.normalise(v, weight.data(), {}, true, v, x.size()); });
    const double unit = from_q24(edge < 0 ? -kWeight : kWeight);
    const double lone = std::sqrt(kMaxColumns - 1.0);
    CHECK(std::abs(from_q24(got[9]) / unit + lone) <= 1e-6);
    CHECK(std::abs(from_q24(got[0]) / unit - 1 / lone) <= 1e-8);
  }
}

TEST_CASE("element-wise products are exact on both sides of 32 bits, and saturate") {
  Values edges;
  for (const int64_t edge :
       {int64_t{INT32_MAX}, int64_t{1} << 31, (int64_t{1} << 31) + 1, int64_t{1} << 43, kLargestActivation}) {
    edges.insert(edges.end(), {edge, -edge});
  }
  for (const int64_t a : edges) {
    for (const int64_t b : edges) {
      const Values factor(9, b);
      CHECK(agreed(Values(9, a), [&](const Kernels& k, int64_t* v) { k.multiply_each(v, factor.data(), 24, 9); }) ==
            Values(9, round_shift_saturating(multiply(a, b), 24)));
    }
  }
}

TEST_CASE("element-wise products, sums and scalings are exact until one rounding") {
  for_vectors([](std::mt19937_64& random, const Values& x) {
    const size_t n = x.size();
    const Values other = random_values(random, n, static_cast<int>(random() % 47));
    const Dyadic factor = to_factor({static_cast<int64_t>(random() >> 34) + 1, -22 - static_cast<int>(random() % 60)});
    const Values products = agreed(x, [&](const Kernels& k, int64_t* v) { k.multiply_each(v, other.data(), 24, n); });
    const Values sums = agreed(x, [&](const Kernels& k, int64_t* v) { k.add(v, other.data(), n); });
    const Values scaled = agreed(x, [&](const Kernels& k, int64_t* v) { k.scale(v, factor, n); });
    for (size_t i = 0; i < n; ++i) {
      REQUIRE(products[i] == multiply_saturating(x[i], other[i], 24));
      REQUIRE(sums[i] == x[i] + other[i]);
      REQUIRE(scaled[i] == multiply_saturating(x[i], factor.mantissa, -factor.exponent));
    }
  });
}

TEST_CASE("rotation is within 0.51 of a unit, and activations agree on every set") {
  for_vectors([](std::mt19937_64& random, const Values& x) {
    const size_t n = x.size();
    const Values partner(x.rbegin(), x.rend());
    const Values cosine = random_values(random, n, 30);
    const Values sine = random_values(random, n, 30);
    const Values got =
        agreed(x, [&](const Kernels& k, int64_t* v) { k.rotate(v, partner.data(), cosine.data(), sine.data(), n); });
    for (size_t i = 0; i < n; ++i) {
      REQUIRE(abs(got[i] * 256 -
                  round_shift_saturating(multiply(x[i], cosine[i]) + multiply(partner[i], sine[i]), 22)) <= 130);
    }
    for (const Activation kind : {Activation::kSilu, Activation::kGeluTanh, Activation::kGeluErf}) {
      const Values active = agreed(x, [&](const Kernels& k, int64_t* v) { k.activate(tail_of(kind), v, n); });
      for (size_t i = 0; i < n; ++i) REQUIRE(active[i] == activate<Scalar>(tail_of(kind), x[i]));
    }
  });
}

TEST_CASE("floats of every exponent decode as they do one at a time") {
  std::mt19937_64 random(2);
  std::vector<uint8_t> bytes(1);  // so that they are misaligned
  for (uint32_t exponent = 0; exponent < 127 + 28; ++exponent) {
    for (const uint32_t rest :
         {0U, 0x80000000U, 0x80400000U, 0x7FFFFFU, static_cast<uint32_t>(random()) & 0x807FFFFFU}) {
      bytes.resize(bytes.size() + 4);
      store_le(&bytes[bytes.size() - 4], exponent << 23 | rest);
    }
  }
  Values wanted(bytes.size() / 4);
  decode_weights(TensorType::kF32, &bytes[1], wanted);
  CHECK(agreed(Values(wanted.size()),
               [&](const Kernels& k, int64_t* v) { k.decode_floats(&bytes[1], v, wanted.size()); }) == wanted);
}

TEST_CASE("the largest logit is found at its first place, and the largest magnitude at any") {
  for_each_kernel_set([](const Kernels& kernels) {
    for (size_t at = 0; at < 70; ++at) {
      Values wide(71, INT32_MIN + 1);
      wide[at] = wide[70] = -5;
      std::vector<int32_t> logits(wide.size());
      kernels.narrow(wide.data(), logits.data(), wide.size());
      REQUIRE(kernels.largest(logits.data(), logits.size()) == -5);
      REQUIRE(kernels.find(logits.data(), -5, logits.size()) == at);
      REQUIRE(kernels.find(logits.data(), -4, logits.size()) == logits.size());
      wide[at] = -kLargestActivation - 1;
      REQUIRE(bit_width(kernels.magnitudes(wide.data(), wide.size())) == kActivationBits + 1);
    }
  });
}

}  // namespace
}  // namespace nf::testing
