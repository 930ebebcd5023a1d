// runtime/selftest_digests.h: the first 64 bits of each case's digest. Written by `nofloat selftest --renew`.
#pragma once

#include <stdint.h>

namespace nf {

inline constexpr uint64_t kSelftestDigests[] = {
    0xc002172e29f2bf20,  // llama
    0xd04f8329e7c69c87,  // qwen2
    0x29bd47a7a069cec4,  // qwen3
    0x6f3742a71009b974,  // gemma3
    0xe874ebef9652ba8f,  // gpt2
    0x0d38e45c3cf322fd,  // cosmos
    0xe75f7eab767d18ab,  // qwen3moe
    0x10631151a01e04c2,  // deepseek2
    0xd32697e52aabad7d,  // llama-experts
    0xd5c24e8567741228,  // deepseek2-lite
    0xbfe7a888b86842e7,  // F32
    0x86ad4fa4f0c12153,  // F16
    0x1f624568a8a1efe5,  // BF16
    0x3dab9e2ce43b0116,  // Q8_0
    0xbf8046be6641caca,  // Q4_0
    0x1825e5b7003b5185,  // Q4_1
    0xb4ec6e27069c113f,  // Q5_0
    0xeb151dbe894d5d4f,  // Q5_1
    0x21db4168a8430698,  // Q2_K
    0xc9bd28d7322c2d50,  // Q3_K
    0x91e8063cad05e20d,  // Q4_K
    0x2ff233515e4531d4,  // Q5_K
    0xed512dca81ee9515,  // Q6_K
    0xc2ad6e6bd0eca8a2,  // IQ4_NL
    0x679ac3f4603814f1,  // IQ4_XS
    0xea136817295c3ba8,  // MXFP4
    0xfaafbbc0473fa9a8,  // TQ1_0
    0x87d09e5165ad93fb,  // TQ2_0
};

}  // namespace nf
