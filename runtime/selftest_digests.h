// runtime/selftest_digests.h: the first 64 bits of each case's digest. Written by `nofloat selftest --renew`.
#pragma once

#include <stdint.h>

namespace nf {

inline constexpr uint64_t kSelftestDigests[] = {
    0xb9865c0ad065a6cd,  // llama
    0x43cc78eef7cc26f9,  // qwen2
    0x5a1afe299484f0e3,  // qwen3
    0x6f38455f54b4ff24,  // gemma3
    0xa2aa92a6b5a8926c,  // gpt2
    0x3b568665d526387a,  // cosmos
    0xd97edcc299884452,  // qwen3moe
    0x9da0018151ecdce4,  // deepseek2
    0x4b1193a130323b61,  // llama-experts
    0x76f6671508e638b5,  // deepseek2-lite
    0x20b44861ff05c5a4,  // F32
    0x8085081a3749fbcc,  // F16
    0xb682d80c136c9480,  // BF16
    0x34f5648e92fffa7b,  // Q8_0
    0x60a2033ed2135b4f,  // Q4_0
    0xfb351a805bfaee9b,  // Q4_1
    0x642fc2a3b14cf081,  // Q5_0
    0x5b1f64e6dbc22e1e,  // Q5_1
    0xa9af8db71ee2afa8,  // Q2_K
    0x08186ac2f998e68d,  // Q3_K
    0xc12a3a1fb026c486,  // Q4_K
    0x872a2574864e93a7,  // Q5_K
    0x5d0f51bf0d05a0ec,  // Q6_K
    0x41c579bc041217ae,  // IQ4_NL
    0xde85a9fbff6ed5f2,  // IQ4_XS
    0x68e57a83140d42ec,  // MXFP4
    0x3e269e6d50833de5,  // TQ1_0
    0x3ca1bc568154fd7b,  // TQ2_0
};

}  // namespace nf
