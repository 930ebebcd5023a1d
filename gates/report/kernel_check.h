// gates/report/kernel_check.h: the proof, before any gate, that this build has the frozen arithmetic.
#pragma once

#include "gates/report/verdict.h"
#include "host/settings/settings.h"

namespace nf {

// Runs the self-test on the kernel set that these settings choose, the first time that it is asked about that set. A
// gate's limits leave room for rounding, and so for a subtle defect; the committed digests leave none.
Verdict check_kernels(const Settings& settings);

}  // namespace nf
