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
    0xc6e6a222f007fd7f,  // cosmos
    0x45bad4abee38d2e3,  // qwen3moe
    0x5c8978dd99a443d6,  // deepseek2
    0xa4265f563a1bc690,  // llama-experts
    0x96d6137034050a5a,  // deepseek2-lite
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
