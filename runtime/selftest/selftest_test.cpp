// runtime/selftest/selftest_test.cpp: the self-test passes, and can fail.
#include "runtime/selftest/selftest.h"

#include <doctest/doctest.h>

#include <set>
#include <string>
#include <vector>

#include "gguf/blocks.h"
#include "runtime/model/architecture.h"
#include "runtime/nofloat.h"

namespace nf {
namespace {

struct SelftestOutcome {
  std::set<std::string> passed, failed;
  nf_code code;

  SelftestOutcome(uint32_t flags, size_t bytes) {
    std::vector<uint8_t> arena(bytes + 1, 0xA5);
    const auto note = [](void* user, const nf_selftest_case* result) {
      auto& self = *static_cast<SelftestOutcome*>(user);
      (result->passed != 0 ? self.passed : self.failed).insert(result->name);
    };
    const nf_selftest_options options{flags, nullptr, note, this};
    code = nf_selftest(&options, arena.data() + 1, bytes, nullptr);
  }
};

constexpr size_t kVariants = 4;
constexpr size_t kCases =
    Span(kArchitectures).size() + Span(kEncoders).size() + kVariants + Span(blocks::Types::kIds).size();

TEST_CASE("the self-test passes for every architecture and tensor type") {
  const SelftestOutcome outcome(0, NF_SELFTEST_BYTES);
  INFO("after adding a case, run: nofloat selftest --renew runtime/selftest/selftest_digests.h");
  CHECK(outcome.code == NF_OK);
  CHECK(outcome.passed.size() == kCases);
}

TEST_CASE("a case's seed and digest follow from its name alone") {
  CHECK(pinned_case("Q4_K").seed == 20);
  CHECK(pinned_case("Q4_K").digest == 0xc12a3a1fb026c486);
  CHECK(pinned_case("ab").seed == 'a' * 31 + 'b');
  CHECK(pinned_case("ab").digest == 0);
}

TEST_CASE("one flipped bit fails every case of the self-test") {
  const SelftestOutcome outcome(NF_CANARY, NF_SELFTEST_BYTES);
  CHECK(outcome.code == NF_MISMATCH);
  CHECK(outcome.passed.empty());
  CHECK(outcome.failed.size() == kCases);
}

TEST_CASE("the power-on test runs one case in its smaller arena") {
  const SelftestOutcome outcome(NF_POWER_ON, NF_POWER_ON_BYTES);
  CHECK(outcome.code == NF_OK);
  CHECK(outcome.passed.size() == 1);
  CHECK(SelftestOutcome(NF_POWER_ON, NF_POWER_ON_BYTES - 1).code == NF_TOO_SMALL);
}

}  // namespace
}  // namespace nf
