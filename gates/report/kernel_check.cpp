// gates/report/kernel_check.cpp: the self-test as a verdict.
#include "gates/report/kernel_check.h"

#include <map>
#include <mutex>

#include "host/settings/configured_model.h"
#include "runtime/handles.h"
#include "runtime/selftest/selftest.h"

namespace nf {

Verdict check_kernels(const Settings& settings) {
  const Kernels* kernels = &best_kernels(detect_cpu());
  if (const auto name = settings.text(kKernel)) check(find_kernels(*name, detect_cpu(), kernels));

  static std::mutex mutex;
  static std::map<const Kernels*, Status> results;
  const std::lock_guard lock(mutex);
  if (!results.contains(kernels)) {
    std::vector<uint8_t> arena(NF_SELFTEST_BYTES);
    results[kernels] = selftest({}, {&kernels, 1}, arena.data(), arena.size());
  }
  if (results[kernels].ok()) return {Verdict::kPass, {}};
  nf_error error{};
  report(results[kernels], &error);
  return {Verdict::kFail, {std::string("this build of nofloat is broken: ").append(error.message)}};
}

}  // namespace nf
