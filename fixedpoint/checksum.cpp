// fixedpoint/checksum.cpp: XXH64, and a checksum made of the hashes of pieces.
#include "fixedpoint/checksum.h"

#include "fixedpoint/basics.h"

namespace nf {
namespace {

constexpr uint64_t kPrime1 = 0x9E3779B185EBCA87;
constexpr uint64_t kPrime2 = 0xC2B2AE3D27D4EB4F;
constexpr uint64_t kPrime3 = 0x165667B19E3779F9;
constexpr uint64_t kPrime4 = 0x85EBCA77C2B2AE63;
constexpr uint64_t kPrime5 = 0x27D4EB2F165667C5;

constexpr uint64_t rotate(uint64_t x, int bits) { return x << bits | x >> (64 - bits); }
constexpr uint64_t absorb(uint64_t lane, uint64_t word) { return rotate(lane + word * kPrime2, 31) * kPrime1; }

}  // namespace

uint64_t xxh64(Bytes bytes, uint64_t seed) {
  const uint8_t* at = bytes.begin();
  const uint8_t* const end = bytes.end();
  uint64_t hash = seed + kPrime5;
  if (bytes.size() >= 32) {
    uint64_t lanes[] = {seed + kPrime1 + kPrime2, seed + kPrime2, seed, seed - kPrime1};
    for (; end - at >= 32; at += 32) {
      for (size_t i = 0; i < 4; ++i) lanes[i] = absorb(lanes[i], load_le<uint64_t>(at + 8 * i));
    }
    hash = rotate(lanes[0], 1) + rotate(lanes[1], 7) + rotate(lanes[2], 12) + rotate(lanes[3], 18);
    for (const uint64_t lane : lanes) hash = (hash ^ absorb(0, lane)) * kPrime1 + kPrime4;
  }
  hash += bytes.size();
  for (; end - at >= 8; at += 8) hash = rotate(hash ^ absorb(0, load_le<uint64_t>(at)), 27) * kPrime1 + kPrime4;
  for (; end - at >= 4; at += 4) hash = rotate(hash ^ load_le<uint32_t>(at) * kPrime1, 23) * kPrime2 + kPrime3;
  for (; at != end; ++at) hash = rotate(hash ^ *at * kPrime5, 11) * kPrime1;
  hash = (hash ^ hash >> 33) * kPrime2;
  hash = (hash ^ hash >> 29) * kPrime3;
  return hash ^ hash >> 32;
}

Status add_to_checksum(Bytes bytes, const Executor& executor, uint64_t& sum) {
  constexpr size_t kPiece = size_t{1} << 16;
  constexpr size_t kPieces = 32;  // at a time
  while (!bytes.empty()) {
    const Bytes run = bytes.first(min(bytes.size(), kPieces * kPiece));
    const auto count = static_cast<uint32_t>(divide_up(run.size(), kPiece));
    uint8_t hashes[kPieces][8];
    NF_TRY(executor.for_each(count, [&](uint32_t piece, uint32_t /*worker*/) {
      const Bytes rest = run.from(piece * kPiece);
      store_le(hashes[piece], xxh64(rest.first(min(rest.size(), kPiece)), 0));
    }));
    for (uint32_t piece = 0; piece < count; ++piece) sum = xxh64(hashes[piece], sum);
    bytes = bytes.from(run.size());
  }
  return {};
}

}  // namespace nf
