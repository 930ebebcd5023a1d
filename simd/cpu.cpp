// simd/cpu.cpp: asks the CPU what it has, and which registers the operating system saves.
#include "simd/cpu.h"

namespace nf {

#if defined(NF_X86)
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
  enum { kSsse3 = 9, kSse41 = 19, kOsXsave = 27, kAvx = 28 };                  // leaf 1, ECX
  enum { kAvx2 = 5, kBmi2 = 8, kF = 16, kDq = 17, kBw = 30, kVl = 31 };        // leaf 7, EBX
  enum { kAvx512Vnni = 11, kAvxVnni = 4 };                                     // leaf 7, ECX; its subleaf 1, EAX
  enum { kXmm = 1, kYmm = 2, kMasks = 5, kZmmHighHalves = 6, kZmmUpper = 7 };  // XCR0
  const uint32_t basic = cpuid(1).c;
  CpuFeatures features = has<kSsse3, kSse41>(basic) ? kCpuSse41 : 0;
  if (cpuid(0).a < 7 || !has<kOsXsave, kAvx>(basic)) return features;
  const uint32_t saved = saved_registers();
  const Registers extended = cpuid(7);
  if (!has<kXmm, kYmm>(saved) || !has<kAvx2, kBmi2>(extended.b)) return features;
  features |= kCpuAvx2;
  if (cpuid(0).b == 0x68747541) features |= kCpuZen;  // the "Auth" of "AuthenticAMD"
  if (extended.a >= 1 && has<kAvxVnni>(cpuid(7, 1).a)) features |= kCpuAvxVnni;
  if (has<kMasks, kZmmHighHalves, kZmmUpper>(saved) && has<kF, kDq, kBw, kVl>(extended.b) &&
      has<kAvx512Vnni>(extended.c)) {
    features |= kCpuAvx512Vnni;
  }
  return features;
}
#elif defined(NF_NEON_64)
namespace {

#ifdef NF_LINUX_PROCESS
// Reading an ID register from a process traps. From version 4.11, Linux answers with what it supports on every core.
bool linux_answers_id_registers() {
  struct {
    char system[65], node[65], release[65], rest[3][65];
  } names{};
  register auto result asm("x0") = reinterpret_cast<uint64_t>(&names);
  register uint64_t call asm("x8") = 160;  // uname
  asm volatile("svc 0" : "+r"(result) : "r"(call) : "memory");
  uint32_t version[2]{};  // 0.0 if the call failed
  const char* text = names.release;
  for (uint32_t& number : version) {
    for (; *text >= '0' && *text <= '9'; ++text) number = 10 * number + static_cast<uint32_t>(*text - '0');
    if (*text == '.') ++text;
  }
  return version[0] > 4 || (version[0] == 4 && version[1] >= 11);
}

CpuFeatures ask_linux() {
  enum { kDotProductField = 44, kI8mmField = 52 };  // in the first register, and in the second
  if (!linux_answers_id_registers()) return 0;
  uint64_t first = 0;
  uint64_t second = 0;
  asm volatile("mrs %0, ID_AA64ISAR0_EL1\n mrs %1, ID_AA64ISAR1_EL1" : "=r"(first), "=r"(second));
  return ((first >> kDotProductField & 15) != 0 ? kCpuNeonDot : 0) |
         ((second >> kI8mmField & 15) != 0 ? kCpuNeonI8mm : 0);
}
#else
// With no known operating system, reading the ID registers might trap.
CpuFeatures ask_linux() { return 0; }
#endif

}  // namespace

CpuFeatures detect_cpu() {
  CpuFeatures features = kCpuNeon | ask_linux();
#ifdef __ARM_FEATURE_DOTPROD
  features |= kCpuNeonDot;
#endif
#ifdef __ARM_FEATURE_MATMUL_INT8
  features |= kCpuNeonI8mm;
#endif
  return features;
}
#elif defined(NF_NEON) && !defined(__ARM_NEON)
namespace {

// The call's number goes in r7, which Thumb code may hold its frame in.
int32_t system_call(uint32_t number, uintptr_t first, uintptr_t second = 0, uintptr_t third = 0) {
  register uintptr_t r0 asm("r0") = first;
  register uintptr_t r1 asm("r1") = second;
  register uintptr_t r2 asm("r2") = third;
  asm volatile("mov ip, r7\n mov r7, %3\n svc 0\n mov r7, ip"
               : "+r"(r0)
               : "r"(r1), "r"(r2), "r"(number)
               : "ip", "memory");
  return static_cast<int32_t>(r0);
}

}  // namespace

// A process cannot read the ID registers. Linux lists what they say in its auxiliary vector.
CpuFeatures detect_cpu() {
  enum { kRead = 3, kOpen = 5, kClose = 6, kCloseOnExec = 0x80000, kHardwareKey = 16, kNeonBit = 12 };
  const int32_t file = system_call(kOpen, reinterpret_cast<uintptr_t>("/proc/self/auxv"), kCloseOnExec);
  if (file < 0) return 0;
  struct {
    uint32_t key, value;
  } entries[32]{};
  system_call(kRead, static_cast<uintptr_t>(file), reinterpret_cast<uintptr_t>(entries), sizeof entries);
  system_call(kClose, static_cast<uintptr_t>(file));
  for (const auto& entry : entries) {
    if (entry.key == kHardwareKey && (entry.value >> kNeonBit & 1) != 0) return kCpuNeon;
  }
  return 0;
}
#elif defined(NF_NEON)
CpuFeatures detect_cpu() { return kCpuNeon; }
#else
CpuFeatures detect_cpu() { return 0; }
#endif

}  // namespace nf
