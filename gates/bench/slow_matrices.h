// gates/bench/slow_matrices.h: finds the matrices whose weights are too large for the vector kernels.
#pragma once

#include <string>
#include <vector>

#include "runtime/graph/options.h"
#include "runtime/model/model.h"

namespace nf {

struct SlowMatrix {
  std::string name;
  uint64_t slow_rows = 0;  // which the portable kernel computes again, whatever the input
  uint64_t rows = 0;

  std::string describe() const;
};

// Those that take at least twice their kernel's time.
std::vector<SlowMatrix> slow_matrices(const Model& model, const ContextOptions& options);

}  // namespace nf
