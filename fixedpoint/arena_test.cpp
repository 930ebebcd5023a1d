// fixedpoint/arena_test.cpp: measuring and carving agree.
#include "fixedpoint/arena.h"

#include <doctest/doctest.h>

namespace nf {
namespace {

TEST_CASE("the measured size works at every alignment, and one byte less does not") {
  Arena measure;
  CHECK(measure.take<uint8_t>(3).empty());
  CHECK(measure.take<int64_t>(16).empty());
  const auto size = static_cast<size_t>(measure.needed());
  uint8_t memory[512];
  for (size_t offset = 0; offset < 64; ++offset) {
    for (size_t given = size - 1; given <= size; ++given) {
      Arena arena(memory + offset, given);
      static_cast<void>(arena.take<uint8_t>(3));
      const Span<int64_t> last = arena.take<int64_t>(16);
      REQUIRE(arena.check().ok() == (given == size));
      REQUIRE(last.empty() == (given != size));
      if (last.empty()) continue;
      REQUIRE(reinterpret_cast<uintptr_t>(last.data()) % Arena::kAlignment == 0);
      REQUIRE(reinterpret_cast<uint8_t*>(last.end()) <= memory + offset + given);
    }
  }
}

TEST_CASE("a size that overflows stays too large") {
  uint8_t memory[256];
  Arena arena(memory, sizeof memory);
  for (int i = 0; i < 40; ++i) CHECK(arena.take<int64_t>(uint64_t{1} << 61).empty());
  CHECK(arena.check().code == Code::kArenaTooSmall);
}

}  // namespace
}  // namespace nf
