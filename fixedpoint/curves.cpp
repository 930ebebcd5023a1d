// fixedpoint/curves.cpp: fits the tables, in integers, at compile time.
#include "fixedpoint/curves.h"

#include "fixedpoint/elementary.h"

namespace nf {
namespace {

// Functions from Q52 to Q52.
using Function = int64_t (*)(int64_t);
constexpr int64_t kLogOne = int64_t{1} << kLogBits;
constexpr int64_t kRootTwoOverPi = 0x19884533D436508D;  // Q61

constexpr int64_t times(int64_t a, int64_t b) { return multiply_saturating(a, b, kLogBits); }

// 1 / (1 + e^x)
constexpr int64_t falling_sigmoid(int64_t x) {
  const int64_t small = exp(-x).to_fixed(kLogBits);
  return static_cast<int64_t>(divide(Wide::of(small) << kLogBits, static_cast<uint64_t>(kLogOne + small)).low);
}

constexpr int64_t silu_tail(int64_t x) { return times(x, falling_sigmoid(x)); }

constexpr int64_t gelu_tanh_tail(int64_t x) {
  const int64_t cubic = x + times(x, times(x, x)) / 1000000 * 44715;
  return times(x, falling_sigmoid(2 * times_unit(cubic, kRootTwoOverPi)));
}

// x (1 - erf(x / sqrt 2)) / 2. The erf is sqrt(2 / pi) e^(-x^2 / 2) times the sum of x^(2n + 1) / (1 3 5 ... (2n + 1)).
constexpr int64_t gelu_erf_tail(int64_t x) {
  constexpr int kSeriesBits = 34;  // the sum reaches 2^27 at x = 6
  const int64_t square = times(x, x);
  int64_t series = 0;
  for (int64_t term = x >> (kLogBits - kSeriesBits), odd = 3; term != 0; odd += 2) {
    series += term;
    term = times(term, square / odd);
  }
  const Dyadic bell = exp(-square / 2);
  const int64_t erf =
      multiply_saturating(series, times_unit(bell.mantissa, kRootTwoOverPi), kSeriesBits - kLogBits - bell.exponent);
  return times(x, (kLogOne - erf) / 2);
}

constexpr int64_t tanh_tail(int64_t x) { return 2 * falling_sigmoid(2 * x); }

constexpr int64_t falling_exp2(int64_t x) { return exp2(-x).to_fixed(kLogBits); }

constexpr Cubic fit(Function function, int step_bits, int segment) {
  const int64_t quarter = kLogOne >> (step_bits + 2);
  const int64_t start = quarter * 4 * segment;
  const int64_t f[] = {function(start), function(start + quarter), function(start + 3 * quarter),
                       function(start + 4 * quarter)};
  const auto mix = [&f](int a, int b, int c, int d) { return (a * f[0] + b * f[1] + c * f[2] + d * f[3]) / 3; };
  const auto rounded = [](int64_t x) { return static_cast<int32_t>(round_shift(x, kLogBits - kCurveBits)); };
  constexpr int64_t kLost = int64_t{1} << (kLogBits - kCurveBits - 1);  // on average, by a product that rounds down
  return {{rounded(f[0]), rounded(mix(-19, 24, -8, 3) + kLost), rounded(mix(32, -56, 40, -16) + kLost),
           rounded(mix(-16, 32, -32, 16))}};
}

template <int Count>
struct Table {
  Cubic segments[static_cast<size_t>(Count)];
};

// Built by halves, each a constant of its own, because compilers limit the work that one constant may take.
template <Function F, int StepBits, int Count, int First = 0>
constexpr Table<Count> kTable = [] {
  Table<Count> table{};
  if constexpr (Count == 1) {
    table.segments[0] = fit(F, StepBits, First);
  } else {
    Cubic* next = table.segments;
    for (const Cubic& cubic : kTable<F, StepBits, Count / 2, First>.segments) *next++ = cubic;
    for (const Cubic& cubic : kTable<F, StepBits, Count - Count / 2, First + Count / 2>.segments) *next++ = cubic;
  }
  return table;
}();

template <Function F, int End, int StepBits>
struct Fitted {
  Table<(End << StepBits)> table = kTable<F, StepBits, End << StepBits>;

  constexpr Curve curve() const { return {table.segments, End << StepBits, StepBits}; }
};

// GCC gives each of these a section that a linker can drop, which it does not for templates and temporaries.
constexpr Fitted<falling_exp2, 1, kExp2StepBits> kExp2;
constexpr Fitted<silu_tail, 21, 4> kSilu;
constexpr Fitted<gelu_tanh_tail, 6, 4> kGeluTanh;
constexpr Fitted<gelu_erf_tail, 6, 4> kGeluErf;
constexpr Fitted<tanh_tail, 10, 4> kTanh;
constexpr Curve kSiluCurve = kSilu.curve();
constexpr Curve kGeluTanhCurve = kGeluTanh.curve();
constexpr Curve kGeluErfCurve = kGeluErf.curve();

}  // namespace

constexpr const Cubic* kExp2Segments = kExp2.curve().segments;
constexpr Cubic kCoarseExp2 = fit(falling_exp2, 0, 0);

Curve silu_tail_curve() { return kSiluCurve; }
Curve gelu_tanh_tail_curve() { return kGeluTanhCurve; }
Curve gelu_erf_tail_curve() { return kGeluErfCurve; }

int64_t tanh(int64_t x) {
  const int64_t size = kOne - evaluate_tail<Scalar>(kTanh.curve(), abs(x));
  return x < 0 ? -size : size;
}

}  // namespace nf
