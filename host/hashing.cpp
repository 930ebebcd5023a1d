// host/hashing.cpp: the compression function of SHA-256 in x86's SHA extensions, and what is hashed with it.
#include "host/hashing.h"

#if defined(__x86_64__)
#include <cpuid.h>
#include <immintrin.h>
#endif

namespace nf {
namespace {

#if defined(__x86_64__)
__m128i load(const void* words) { return _mm_loadu_si128(static_cast<const __m128i*>(words)); }

// The instructions keep the state as two vectors, named here from the highest lane down.
[[gnu::target("sha,ssse3")]] void compress_x86(uint32_t* state, const uint32_t* constants, Bytes blocks) {
  constexpr size_t kLanes[] = {5, 4, 1, 0, 7, 6, 3, 2};
  uint32_t words[8];
  for (size_t i = 0; i < 8; ++i) words[i] = state[kLanes[i]];
  __m128i abef = load(words);
  __m128i cdgh = load(words + 4);
  const __m128i big_endian = _mm_set_epi8(12, 13, 14, 15, 8, 9, 10, 11, 4, 5, 6, 7, 0, 1, 2, 3);
  for (size_t at = 0; at < blocks.size(); at += Sha256::kBlockBytes) {
    const __m128i before[] = {abef, cdgh};
    __m128i schedule[4];  // the last 16 words
#pragma GCC unroll 16
    for (size_t i = 0; i < 16; ++i) {
      __m128i& next = schedule[i % 4];
      if (i < 4) {
        next = _mm_shuffle_epi8(load(&blocks[at + 16 * i]), big_endian);
      } else {
        const __m128i newest = schedule[(i + 3) % 4];
        const __m128i seven_back = _mm_alignr_epi8(newest, schedule[(i + 2) % 4], 4);
        next =
            _mm_sha256msg2_epu32(_mm_add_epi32(_mm_sha256msg1_epu32(next, schedule[(i + 1) % 4]), seven_back), newest);
      }
      const __m128i sums = _mm_add_epi32(next, load(constants + 4 * i));
      cdgh = _mm_sha256rnds2_epu32(cdgh, abef, sums);
      abef = _mm_sha256rnds2_epu32(abef, cdgh, _mm_srli_si128(sums, 8));
    }
    abef = _mm_add_epi32(abef, before[0]);
    cdgh = _mm_add_epi32(cdgh, before[1]);
  }
  _mm_storeu_si128(reinterpret_cast<__m128i*>(words), abef);
  _mm_storeu_si128(reinterpret_cast<__m128i*>(words + 4), cdgh);
  for (size_t i = 0; i < 8; ++i) state[kLanes[i]] = words[i];
}

Sha256::Compress find_compress() {
  unsigned a = 0, b = 0, c = 0, d = 0;
  return __get_cpuid_count(7, 0, &a, &b, &c, &d) != 0 && (b & bit_SHA) != 0 ? compress_x86 : nullptr;
}
#else
Sha256::Compress find_compress() { return nullptr; }
#endif

}  // namespace

Sha256 fast_sha256() {
  static const Sha256::Compress kCompress = find_compress();
  return Sha256(kCompress);
}

Digest hash_row(Span<const int32_t> logits) {
  Sha256 hash = fast_sha256();
  hash.add_numbers(logits);
  return hash.finish();
}

Digest hash_model(const ModelFiles& files) {
  Sha256 hash = fast_sha256();
  for (const MappedFile& part : files.mappings()) hash.add(part.bytes());
  return hash.finish();
}

std::string to_hex(Bytes bytes) {
  std::string text;
  for (const uint8_t byte : bytes) text += {"0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]};
  return text;
}

}  // namespace nf
