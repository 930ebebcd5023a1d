// testing/reference_algebra.h: the double-precision vectors and products that the reference is written in.
#pragma once

#include <vector>

#include "gguf/reader.h"

namespace nf::reference {

using Vector = std::vector<double>;
using Activations = std::vector<Vector>;  // [positions][size]

// Floats keep their full value here, so their rounding to Q24 counts as the product's error.
Vector row_of(const gguf::Tensor& tensor, size_t row);
// `index` picks one matrix from a stack of them.
Activations multiply(const gguf::Tensor& matrix, const Activations& inputs, size_t index = 0);

double sigmoid(double x);
double silu(double x);
double gelu(double x);  // the tanh form
double exact_gelu(double x);

// Element by element.
Activations mapped(Activations x, double (*function)(double));
Activations scaled(Activations x, double factor);
Activations times(Activations x, const Activations& factors);
Activations plus(Activations x, const Activations& addends, double weight = 1);

void add(Vector& x, const Vector& addend, double weight = 1);
// The same slice of every position's vector.
Activations part(const Activations& x, size_t first, size_t count);
// Concatenates `more` to `x`, position by position.
void append(Activations& x, const Activations& more);

// Log-softmax, in place.
void log_softmax(Vector& x);
Vector softmax(Vector x);
// The indices of the `count` largest values. Ties go to the lowest index.
std::vector<size_t> largest(const Vector& x, size_t count);

}  // namespace nf::reference
