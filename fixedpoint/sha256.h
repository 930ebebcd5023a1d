// fixedpoint/sha256.h: SHA-256, as FIPS 180-4 defines it.
#pragma once

#include "fixedpoint/basics.h"
#include "fixedpoint/span.h"

namespace nf {

struct Digest {
  uint8_t bytes[32];

  friend bool operator==(const Digest& a, const Digest& b) { return __builtin_memcmp(&a, &b, sizeof a) == 0; }
};

class Sha256 {
 public:
  static constexpr size_t kBlockBytes = 64;
  // Takes whole blocks into the state's 8 words, given the 64 round constants. A host may have a faster one.
  using Compress = void (*)(uint32_t* state, const uint32_t* constants, Bytes blocks);

  explicit Sha256(Compress compress = nullptr);
  void add(Bytes bytes);
  // Integers, each in little-endian order.
  template <class T>
  void add_numbers(Span<const T> numbers) {
    if constexpr (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__) {
      add({reinterpret_cast<const uint8_t*>(numbers.data()), numbers.size() * sizeof(T)});
    } else {
      for (const T number : numbers) add_number(number);
    }
  }
  template <class T>
  void add_number(T number) {
    uint8_t bytes[sizeof(T)];
    store_le(bytes, number);
    add(bytes);
  }
  Digest finish();

 private:
  Compress compress_;
  uint32_t state_[8];
  uint8_t pending_[kBlockBytes];
  uint64_t size_ = 0;
};

}  // namespace nf
