// testing/reference_algebra.cpp: vector and matrix operations in double; only the matrix product is tuned.
#include "testing/reference_algebra.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <numeric>

namespace nf::reference {

Vector row_of(const gguf::Tensor& tensor, size_t row) {
  Vector values(static_cast<size_t>(tensor.shape[0]));
  const uint8_t* at = tensor.data.data() + row * type_info(tensor.type).bytes(values.size());
  if (tensor.type == TensorType::kF32) {
    for (size_t i = 0; i < values.size(); ++i) values[i] = std::bit_cast<float>(load_le<uint32_t>(at + 4 * i));
  } else if (tensor.type == TensorType::kBF16) {
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = std::bit_cast<float>(uint32_t{load_le<uint16_t>(at + 2 * i)} << 16);
    }
  } else {
    const int extra_bits = extra_weight_bits(tensor.type);
    std::vector<int64_t> exact(values.size());
    decode_exact_weights(tensor.type, at, exact);
    for (size_t i = 0; i < values.size(); ++i)
      values[i] = static_cast<double>(exact[i]) / static_cast<double>(kOne << extra_bits);
  }
  return values;
}

// Sixteen rows at a time, two to a register, which lets a real model take seconds instead of minutes.
Activations multiply(const gguf::Tensor& matrix, const Activations& inputs, size_t index) {
  using Pair [[gnu::vector_size(16)]] = double;
  constexpr size_t kRows = 16;
  struct Column {
    Pair pairs[kRows / 2];
  };
  const auto rows = static_cast<size_t>(matrix.shape[1]);
  Activations outputs(inputs.size(), Vector(rows));
  std::vector<Column> panel(static_cast<size_t>(matrix.shape[0]));
  for (size_t first = 0; first < rows; first += kRows) {
    const size_t count = std::min(kRows, rows - first);
    for (size_t r = 0; r < count; ++r) {
      const Vector row = row_of(matrix, index * rows + first + r);
      for (size_t i = 0; i < row.size(); ++i) panel[i].pairs[r / 2][r % 2] = row[i];
    }
    for (size_t p = 0; p < inputs.size(); ++p) {
      Column sums{};
      for (size_t i = 0; i < panel.size(); ++i) {
#pragma GCC unroll 8
        for (size_t k = 0; k < kRows / 2; ++k) sums.pairs[k] += panel[i].pairs[k] * inputs[p][i];
      }
      const Column totals = sums;  // a copy to index, so that the sums can stay in registers
      for (size_t r = 0; r < count; ++r) outputs[p][first + r] = totals.pairs[r / 2][r % 2];
    }
  }
  return outputs;
}

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }
double silu(double x) { return x * sigmoid(x); }
double gelu(double x) { return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))); }
double exact_gelu(double x) { return x / 2 * (1 + std::erf(x / std::numbers::sqrt2)); }

Activations mapped(Activations x, double (*function)(double)) {
  for (Vector& row : x) std::transform(row.begin(), row.end(), row.begin(), function);
  return x;
}

Activations scaled(Activations x, double factor) {
  for (Vector& row : x) {
    for (double& value : row) value *= factor;
  }
  return x;
}

Activations times(Activations x, const Activations& factors) {
  for (size_t p = 0; p < x.size(); ++p) {
    for (size_t i = 0; i < x[p].size(); ++i) x[p][i] *= factors[p][i];
  }
  return x;
}

Activations plus(Activations x, const Activations& addends, double weight) {
  for (size_t p = 0; p < x.size(); ++p) add(x[p], addends[p], weight);
  return x;
}

void add(Vector& x, const Vector& addend, double weight) {
  for (size_t i = 0; i < x.size(); ++i) x[i] += weight * addend.at(i);
}

Activations part(const Activations& x, size_t first, size_t count) {
  Activations parts;
  for (const Vector& row : x) parts.emplace_back(&row.at(first), &row.at(first + count - 1) + 1);
  return parts;
}

void append(Activations& x, const Activations& more) {
  x.resize(more.size());
  for (size_t p = 0; p < x.size(); ++p) x[p].insert(x[p].end(), more[p].begin(), more[p].end());
}

void log_softmax(Vector& x) {
  const double top = *std::max_element(x.begin(), x.end());
  double sum = 0;
  for (const double value : x) sum += std::exp(value - top);
  const double log_sum = std::log(sum);
  for (double& value : x) value = value - top - log_sum;
}

Vector softmax(Vector x) {
  log_softmax(x);
  for (double& value : x) value = std::exp(value);
  return x;
}

std::vector<size_t> largest(const Vector& x, size_t count) {
  std::vector<size_t> order(x.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), [&x](size_t a, size_t b) { return x[a] > x[b]; });
  order.resize(count);
  return order;
}

}  // namespace nf::reference
