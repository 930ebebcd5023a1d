// fixedpoint/sha256.cpp: the SHA-256 compression function and padding.
#include "fixedpoint/sha256.h"

#include "fixedpoint/wide.h"

namespace nf {
namespace {

// The standard's constants are the first 32 bits after the point of the square or cube roots of the first primes.
template <size_t Count>
struct Roots {
  uint32_t words[Count]{};

  constexpr explicit Roots(int degree) {
    uint64_t prime = 1;
    for (uint32_t& word : words) {
      for (bool composite = true; composite;) {
        ++prime;
        composite = false;
        for (uint64_t divisor = 2; divisor * divisor <= prime; ++divisor) composite = composite || prime % divisor == 0;
      }
      uint64_t root = 0;
      for (int bit = 34; bit >= 0; --bit) {
        const uint64_t trial = root | uint64_t{1} << bit;
        Wide power = multiply_unsigned(trial, trial);
        if (degree == 3) power = multiply_unsigned(power.low, trial) + Wide{0, power.high * trial};
        if (power < Wide{prime, 0} << (32 * degree)) root = trial;
      }
      word = static_cast<uint32_t>(root);
    }
  }
};
constexpr Roots<8> kInitialState(2);
constexpr Roots<64> kRoundConstants(3);

constexpr uint32_t rotate(uint32_t x, int bits) { return x >> bits | x << (32 - bits); }

void compress_block(uint32_t* state, const uint32_t* constants, const uint8_t* block) {
  uint32_t schedule[64];
  for (size_t i = 0; i < 16; ++i, block += 4) {
    schedule[i] = uint32_t{block[0]} << 24 | uint32_t{block[1]} << 16 | uint32_t{block[2]} << 8 | block[3];
  }
  for (size_t i = 16; i < 64; ++i) {
    const uint32_t older = schedule[i - 15];
    const uint32_t newer = schedule[i - 2];
    schedule[i] = schedule[i - 16] + (rotate(older, 7) ^ rotate(older, 18) ^ older >> 3) + schedule[i - 7] +
                  (rotate(newer, 17) ^ rotate(newer, 19) ^ newer >> 10);
  }
  uint32_t before[8];
  copy(state, 8, before);
  auto [a, b, c, d, e, f, g, h] = before;
#ifndef NF_SMALL_CODE
#pragma GCC unroll 8  // which brings each variable back to its own register
#endif
  for (size_t i = 0; i < 64; ++i) {
    const uint32_t first =
        h + (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) + (g ^ (e & (f ^ g))) + constants[i] + schedule[i];
    const uint32_t second = (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + ((a & b) | (c & (a | b)));
    h = g, g = f, f = e, e = d + first;
    d = c, c = b, b = a, a = first + second;
  }
  const uint32_t result[] = {a, b, c, d, e, f, g, h};
  for (size_t i = 0; i < 8; ++i) state[i] += result[i];
}

void compress_blocks(uint32_t* state, const uint32_t* constants, Bytes blocks) {
  for (size_t at = 0; at < blocks.size(); at += Sha256::kBlockBytes) compress_block(state, constants, &blocks[at]);
}

}  // namespace

Sha256::Sha256(Compress compress) : compress_(compress != nullptr ? compress : compress_blocks) {
  copy(kInitialState.words, 8, state_);
}

void Sha256::add(Bytes bytes) {
  while (!bytes.empty()) {
    const auto used = static_cast<size_t>(size_ % kBlockBytes);
    size_t taken = min(bytes.size(), kBlockBytes - used);
    if (taken == kBlockBytes) {
      taken = bytes.size() - bytes.size() % kBlockBytes;
      compress_(state_, kRoundConstants.words, bytes.first(taken));
    } else {
      copy(bytes.data(), taken, pending_ + used);
      if (used + taken == kBlockBytes) compress_(state_, kRoundConstants.words, {pending_, kBlockBytes});
    }
    size_ += taken;
    bytes = bytes.from(taken);
  }
}

Digest Sha256::finish() {
  const uint64_t bits = size_ * 8;
  add_number(uint8_t{0x80});
  while (size_ % kBlockBytes != kBlockBytes - 8) add_number(uint8_t{0});
  for (int shift = 56; shift >= 0; shift -= 8) add_number(static_cast<uint8_t>(bits >> shift));
  Digest digest;
  for (size_t i = 0; i < 32; ++i) digest.bytes[i] = static_cast<uint8_t>(state_[i / 4] >> (24 - i % 4 * 8));
  return digest;
}

}  // namespace nf
