// host/serve/prompt_pacer_test.cpp: the pacer on a made-up machine, with no clock.
#include "host/serve/prompt_pacer.h"

#include <doctest/doctest.h>

namespace nf {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;

TEST_CASE("paced steps stay near the pause while tokens grow dearer, and use most of it") {
  PromptPacer pacer(milliseconds(100));
  int64_t steps = 0;
  microseconds whole{};
  for (uint32_t position = 0; position < 4000; ++steps) {
    const uint32_t tokens = min(pacer.tokens(true, position), 256U);
    const microseconds elapsed(20000 + int64_t{tokens} * (500 + position / 2));
    CHECK(elapsed.count() < 110000);
    pacer.record(tokens, position, elapsed);
    whole += elapsed;
    position += tokens;
  }
  CHECK(whole.count() / steps > 90000);
}

TEST_CASE("the pacer slows at once after a slow step, but never stops, and learns nothing from a short one") {
  PromptPacer pacer(milliseconds(100));
  pacer.record(200, 0, milliseconds(50));
  pacer.record(3, 0, milliseconds(20));
  pacer.record(0, 0, milliseconds(900));
  CHECK(pacer.tokens(true, 0) == 400);
  pacer.record(256, 0, milliseconds(800));
  CHECK(pacer.tokens(true, 0) == 32);
  pacer.record(32, 0, milliseconds(8000));
  CHECK(pacer.tokens(true, 0) == 16);
  CHECK(pacer.tokens(false, 0) == 64);
}

TEST_CASE("a step takes fewer tokens of a deeper prompt, or after other work, but no more of a shallower one") {
  PromptPacer pacer(milliseconds(100));
  pacer.record(200, 1024, milliseconds(100));
  CHECK(pacer.tokens(true, 0) == 200);
  CHECK(pacer.tokens(true, 3072) == 100);
  CHECK(pacer.tokens(true, 1024, milliseconds(75)) == 50);
  CHECK(pacer.tokens(true, 1024, milliseconds(300)) == PromptPacer::kMinTokens);
}

}  // namespace
}  // namespace nf
