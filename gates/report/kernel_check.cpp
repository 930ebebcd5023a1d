// gates/report/kernel_check.cpp: the self-test as a verdict.
#include "gates/report/kernel_check.h"

#include "runtime/nofloat.h"

namespace nf {

const Verdict& check_kernels() {
  static const Verdict kVerdict = []() -> Verdict {
    std::vector<uint8_t> arena(NF_SELFTEST_BYTES);
    nf_error error{};
    if (nf_selftest(nullptr, arena.data(), arena.size(), &error) == NF_OK) return {Verdict::kPass, {}};
    return {Verdict::kFail, {std::string("this build of nofloat is broken: ") + error.message}};
  }();
  return kVerdict;
}

}  // namespace nf
