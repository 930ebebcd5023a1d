// fixedpoint/sha256_test.cpp: the examples of FIPS 180.
#include "fixedpoint/sha256.h"

#include <doctest/doctest.h>

#include <string>

namespace nf {
namespace {

std::string hash_of(const std::string& text, size_t piece) {
  Sha256 hash;
  for (size_t at = 0; at < text.size(); at += piece) {
    hash.add({reinterpret_cast<const uint8_t*>(text.data()) + at, min(piece, text.size() - at)});
  }
  std::string hex;
  for (const uint8_t byte : hash.finish().bytes) hex += {"0123456789abcdef"[byte >> 4], "0123456789abcdef"[byte & 15]};
  return hex;
}

TEST_CASE("SHA-256 gives the standard's digests, in pieces of any size") {
  for (const size_t piece : {1U, 63U, 64U, 1000U}) {
    CHECK(hash_of("", piece) == "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855");
    CHECK(hash_of("abc", piece) == "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
    CHECK(hash_of("abcdbcdecdefdefgefghfghighijhijkijkljklmklmnlmnomnopnopq", piece) ==
          "248d6a61d20638b8e5c026930c3e6039a33ce45964ff2167f6ecedd419db06c1");
    CHECK(hash_of(std::string(1000000, 'a'), piece) ==
          "cdc76e5c9914fb9281a1c7e284d73e67f1809a48a497200e046d39ccc7112cd0");
  }
}

}  // namespace
}  // namespace nf
