// runtime/selftest_digests.h: the first 64 bits of each case's digest. Written by `nofloat selftest --renew`.
#pragma once

#include <stdint.h>

namespace nf {

inline constexpr uint64_t kSelftestDigests[] = {
    0x1f772a5f44fbd810,  // llama
    0x9a4c7d15e4078e2b,  // qwen2
    0x50cb218ca7ede003,  // qwen3
    0x5ae9ce53c8ad9929,  // gemma3
    0xc31659eab30b3d38,  // gpt2
    0x89fa6b12e193e7ce,  // F32
    0x0ba55096cf309fe1,  // F16
    0x8ba23a36524c3bd3,  // BF16
    0x586c3c70008052a4,  // Q8_0
    0x881e3524fc9de259,  // Q4_0
    0x603b27f46a8c6933,  // Q4_1
    0x58e7867f0dd26846,  // Q5_0
    0x3e3219a49385aec6,  // Q5_1
    0xec712ee4e0efd344,  // Q2_K
    0x20b4a311de9fc4de,  // Q3_K
    0x4dad42a94a2ec97f,  // Q4_K
    0x297b8bcfdcdf8e2a,  // Q5_K
    0x5109aeab155542b2,  // Q6_K
    0xd082548a97bcc023,  // IQ4_NL
    0x1f386f77d35289a5,  // IQ4_XS
    0xb61bb7ca5b1af992,  // MXFP4
    0x51e1f6d0efc1c3f0,  // TQ1_0
    0x69f381b277a828ea,  // TQ2_0
};

}  // namespace nf
