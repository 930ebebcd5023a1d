// runtime/selftest/selftest_digests.h: each case's seed and digest. `nofloat selftest --renew` adds new cases.
#pragma once

#include "runtime/selftest/selftest.h"

namespace nf {

// clang-format off
inline constexpr PinnedCase kPinnedCases[] = {
    {"llama", 0, 0xb9865c0ad065a6cd},
    {"qwen2", 1, 0x43cc78eef7cc26f9},
    {"qwen3", 2, 0x5a1afe299484f0e3},
    {"gemma3", 3, 0x6f38455f54b4ff24},
    {"gpt2", 4, 0xa2aa92a6b5a8926c},
    {"cosmos", 5, 0x3b568665d526387a},
    {"qwen3moe", 6, 0xd97edcc299884452},
    {"deepseek2", 7, 0x9da0018151ecdce4},
    {"smollm3", 2210121147, 0x3edadee47d3a90c0},
    {"granite", 280284994, 0x461d85edbea9c9ea},
    {"mistral3", 3089345075, 0xc98df02a7516401d},
    {"phi3", 3439842, 0xc652eac4be3741c1},
    {"qwen3vl", 712175226, 0x3bd76bbf628739e5},
    {"lfm2", 3318879, 0xdbde0905c6d096dd},
    {"lfm2moe", 88584772, 0x8f2118e80284e0f2},
    {"qwen35", 3348109297, 0x408e4bdf4e3e84e2},
    {"qwen35moe", 1498660210, 0x6e62d5bb7d0fa706},
    {"gemma4", 3045433201, 0xeefe3c424467eff6},
    {"gpt-oss", 238642925, 0x6e162c1b6cca8889},
    {"llama-experts", 8, 0x4b1193a130323b61},
    {"deepseek2-lite", 9, 0x76f6671508e638b5},
    {"F32", 10, 0x20b44861ff05c5a4},
    {"F16", 11, 0x8085081a3749fbcc},
    {"BF16", 12, 0xb682d80c136c9480},
    {"Q8_0", 13, 0x34f5648e92fffa7b},
    {"Q4_0", 14, 0x60a2033ed2135b4f},
    {"Q4_1", 15, 0xfb351a805bfaee9b},
    {"Q5_0", 16, 0x642fc2a3b14cf081},
    {"Q5_1", 17, 0x5b1f64e6dbc22e1e},
    {"Q2_K", 18, 0xa9af8db71ee2afa8},
    {"Q3_K", 19, 0x08186ac2f998e68d},
    {"Q4_K", 20, 0xc12a3a1fb026c486},
    {"Q5_K", 21, 0x872a2574864e93a7},
    {"Q6_K", 22, 0x5d0f51bf0d05a0ec},
    {"IQ4_NL", 23, 0x41c579bc041217ae},
    {"IQ4_XS", 24, 0xde85a9fbff6ed5f2},
    {"MXFP4", 25, 0x68e57a83140d42ec},
    {"TQ1_0", 26, 0x3e269e6d50833de5},
    {"TQ2_0", 27, 0x3ca1bc568154fd7b},
    {"IQ1_S", 69880221, 0xa17438924e19ba9d},
    {"IQ1_M", 69880215, 0xabf5ea163c050c37},
    {"IQ2_XXS", 2731314078, 0xd5fe9e83ee3c088b},
    {"IQ2_XS", 2166316880, 0x02206970f651a264},
    {"IQ2_S", 69881182, 0x230d0c2f41e21454},
    {"IQ3_XXS", 2732237599, 0x194141518db73595},
    {"IQ3_S", 69882143, 0x835bde98ded320ac},
    {"Q1_0", 2463153, 0x380a01287711e2b4},
    {"Q2_0", 2464114, 0xa8151336aa827796},
    {"bert", 3020229, 0x10cf2ff5741f507b},
    {"nomic-bert", 3659604556, 0x4e0727a20426c71e},
    {"gemma-embedding", 533880621, 0x904ed50b89c0a232},
    {"bert-rank", 355543860, 0x16d16209c46e4759},
    {"qwen3-rank", 3501541269, 0x17f6d5d64a63b74e},
};
// clang-format on

}  // namespace nf
