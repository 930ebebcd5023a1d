// simd/kernels.cpp: the list of kernel sets, and the choice among them.
#include "simd/kernels.h"

#include "simd/arm/dsp.h"
#include "simd/kernel_check.h"

namespace nf {
namespace simd {

extern const Kernels kSse41Kernels;
extern const Kernels kAvx2Kernels;
extern const Kernels kAvxVnniKernels;
extern const Kernels kAvx512VnniKernels;
extern const Kernels kNeonKernels;
extern const Kernels kNeonDotKernels;
extern const Kernels kNeonI8mmKernels;
extern const Kernels kWasmSimdKernels;

}  // namespace simd
namespace {

constexpr const Kernels* kSets[] = {
#if defined(NF_X86)
    &simd::kAvx512VnniKernels, &simd::kAvxVnniKernels, &simd::kAvx2Kernels, &simd::kSse41Kernels,
#elif defined(NF_NEON_64)
    &simd::kNeonI8mmKernels, &simd::kNeonDotKernels, &simd::kNeonKernels,
#elif defined(NF_NEON)
    &simd::kNeonKernels,
#elif defined(NF_WASM_SIMD)
    &simd::kWasmSimdKernels,
#elif defined(NF_DSP)
    &simd::kDspKernels,
#endif
    &kPortableKernels};

bool is_named(const Kernels& kernels, Text name) {
  const Text own = kernels.name;
  if (own.size() != name.size()) return false;
  for (size_t i = 0; i < own.size(); ++i) {
    if (own[i] != (name[i] >= 'A' && name[i] <= 'Z' ? name[i] - 'A' + 'a' : name[i])) return false;
  }
  return true;
}

}  // namespace

Span<const Kernels* const> all_kernels() { return kSets; }

const Kernels& best_kernels(CpuFeatures cpu) {
  if constexpr (!kHasVectorKernels) return *kSets[0];  // the check needs more stack than a microcontroller can spare
  return first_correct_kernels(kSets, cpu);
}

Status find_kernels(Text name, CpuFeatures cpu, const Kernels*& found) {
  for (const Kernels* kernels : kSets) {
    if (!is_named(*kernels, name)) continue;
    if (!runs_on(*kernels, cpu)) return {Code::kUnsupported, "this CPU cannot run the {name} kernels", kernels->name};
    found = kernels;
    return {};
  }
  return {Code::kBadArgument, "this build has no kernels named '{name}'; the best for this CPU are {detail}", name,
          best_kernels(cpu).name};
}

}  // namespace nf
