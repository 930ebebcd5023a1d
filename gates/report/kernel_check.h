// gates/report/kernel_check.h: the proof, before any gate, that this build has the frozen arithmetic.
#pragma once

#include "gates/report/verdict.h"

namespace nf {

// Runs the self-test on every kernel set of this CPU, the first time that it is called. A gate's limits leave room for
// rounding, and so for a subtle defect; the committed digests leave none.
const Verdict& check_kernels();

}  // namespace nf
