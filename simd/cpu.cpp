// simd/cpu.cpp: asks the CPU what it has, and which registers the operating system saves.
#include "simd/cpu.h"

namespace nf {

#if defined(__x86_64__)
namespace {

struct Registers {
  uint32_t a, b, c, d;
};

Registers cpuid(uint32_t leaf, uint32_t subleaf = 0) {
  Registers r{};
  asm("cpuid" : "=a"(r.a), "=b"(r.b), "=c"(r.c), "=d"(r.d) : "a"(leaf), "c"(subleaf));
  return r;
}

uint32_t saved_registers() {
  Registers r{};
  asm volatile("xgetbv" : "=a"(r.a), "=d"(r.d) : "c"(0));
  return r.a;
}

template <int... Bits>
bool has(uint32_t word) {
  return (((word >> Bits & 1) != 0) && ...);
}

}  // namespace

CpuFeatures detect_cpu() {
  enum { kOsXsave = 27, kAvx = 28 };                                           // leaf 1, ECX
  enum { kAvx2 = 5, kBmi2 = 8, kF = 16, kDq = 17, kBw = 30, kVl = 31 };        // leaf 7, EBX
  enum { kAvx512Vnni = 11, kAvxVnni = 4 };                                     // leaf 7, ECX; its subleaf 1, EAX
  enum { kXmm = 1, kYmm = 2, kMasks = 5, kZmmHighHalves = 6, kZmmUpper = 7 };  // XCR0
  if (cpuid(0).a < 7 || !has<kOsXsave, kAvx>(cpuid(1).c)) return 0;
  const uint32_t saved = saved_registers();
  const Registers extended = cpuid(7);
  if (!has<kXmm, kYmm>(saved) || !has<kAvx2, kBmi2>(extended.b)) return 0;
  CpuFeatures features = kCpuAvx2;
  if (extended.a >= 1 && has<kAvxVnni>(cpuid(7, 1).a)) features |= kCpuAvxVnni;
  if (has<kMasks, kZmmHighHalves, kZmmUpper>(saved) && has<kF, kDq, kBw, kVl>(extended.b) &&
      has<kAvx512Vnni>(extended.c)) {
    features |= kCpuAvx512Vnni;
  }
  return features;
}
#else
CpuFeatures detect_cpu() { return 0; }
#endif

}  // namespace nf
