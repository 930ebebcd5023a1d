// testing/reference_recurrences.cpp: each recurrence as its formula has it.
#include "testing/reference_recurrences.h"

namespace nf::reference {

Activations convolve(const gguf::Tensor& taps, const Activations& x) {
  Activations out(x.size(), Vector(x[0].size()));
  for (size_t channel = 0; channel < x[0].size(); ++channel) {
    const Vector own = row_of(taps, channel);
    for (size_t p = 0; p < x.size(); ++p) {
      for (size_t back = 0; back < own.size() && back <= p; ++back)
        out[p][channel] += own[own.size() - 1 - back] * x[p - back][channel];
    }
  }
  return out;
}

Activations delta_rule(const Activations& q, const Activations& k, const Activations& v, const Vector& decays,
                       const Vector& betas) {
  const size_t size = k[0].size();
  Activations state(size, Vector(size));  // [key dimension][value dimension]
  Activations out(q.size(), Vector(size));
  for (size_t p = 0; p < q.size(); ++p) {
    Vector error = v[p];
    for (size_t i = 0; i < size; ++i) {
      for (double& value : state[i]) value *= decays[p];
      add(error, state[i], -k[p][i]);
    }
    for (size_t i = 0; i < size; ++i) {
      add(state[i], error, betas[p] * k[p][i]);
      add(out[p], state[i], q[p][i]);
    }
  }
  return out;
}

}  // namespace nf::reference
