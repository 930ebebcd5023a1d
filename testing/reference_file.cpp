// testing/reference_file.cpp: products and norms by the names of their tensors.
#include "testing/reference_file.h"

#include <cmath>
#include <numeric>
#include <utility>

#include "host/os/error.h"

namespace nf::reference {

ModelFile::ModelFile(const gguf::File& file)
    : family_(view(gguf::Keys(file, "general").text("architecture"))), keys_(file, family_) {
  for (const gguf::Tensor& tensor : file.tensors()) tensors_[std::string(view(tensor.name))] = tensor;
}

double ModelFile::number(Text key, double fallback) {
  if (!keys_.has(key)) return fallback;
  const Dyadic value = keys_.real(key);
  return std::ldexp(static_cast<double>(value.mantissa), value.exponent);
}

Activations ModelFile::biased(const std::string& name, Activations x, size_t index) const {
  if (!has(name + ".bias")) return x;
  const Vector bias = row_of(tensors_.at(name + ".bias"), index);
  for (Vector& row : x) add(row, bias);
  return x;
}

Activations ModelFile::linear(const std::string& name, const Activations& x, size_t index) const {
  return biased(name, multiply(tensors_.at(name + ".weight"), x, index), index);
}

Activations ModelFile::normalised(Activations x, const Vector& weights, double epsilon) const {
  const size_t n = weights.size();
  for (Vector& row : x) {
    for (double* at = row.data(); at != row.data() + row.size(); at += n) {
      const double mean = layer_norms_ ? std::accumulate(at, at + n, 0.0) / static_cast<double>(n) : 0;
      for (size_t i = 0; i < n; ++i) at[i] -= mean;
      const double rms = std::sqrt(std::inner_product(at, at + n, at, 0.0) / static_cast<double>(n) + epsilon);
      for (size_t i = 0; i < n; ++i) at[i] *= weights[i] / rms;
    }
  }
  return x;
}

Activations ModelFile::norm(const std::string& name, Activations x) const {
  return biased(name, normalised(std::move(x), vector(name + ".weight"), epsilon_));
}

}  // namespace nf::reference
