// host/hashing_test.cpp: the CPU's SHA-256 against the portable one.
#include "host/hashing.h"

#include <doctest/doctest.h>

#include <random>

namespace nf {
namespace {

TEST_CASE("the fast SHA-256 equals the portable one at every length and alignment") {
  std::vector<uint8_t> bytes(400);
  std::mt19937 random(1);
  for (uint8_t& byte : bytes) byte = static_cast<uint8_t>(random());
  for (size_t size = 0; size < 300; ++size) {
    Sha256 hashes[] = {Sha256(), fast_sha256()};
    for (Sha256& hash : hashes) {
      hash.add(Bytes(bytes).first(size % 70));
      hash.add(Bytes(bytes).slice(size % 17, size));
    }
    CHECK(hashes[0].finish() == hashes[1].finish());
  }
}

}  // namespace
}  // namespace nf
