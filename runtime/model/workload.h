// runtime/model/workload.h: what one token asks of the machine, leaving out attention.
#pragma once

#include "runtime/model/model.h"

namespace nf {

struct Workload {
  uint64_t bytes = 0;       // of the layers' matrices and the head
  uint64_t multiplies = 0;  // in the layers' matrices
};

Workload workload_of(const Model& model);

}  // namespace nf
