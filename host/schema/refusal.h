// host/schema/refusal.h: how the compiler refuses a schema, and the bound on its work.
#pragma once

#include "host/json/json.h"

namespace nf::schema {

// As Json::fail, for what is well formed but cannot be enforced.
[[noreturn]] inline void refuse(const Json& keyword, std::string_view why) {
  try {
    keyword.fail(why);
  } catch (const Error& error) {
    throw Error(error.what(), Code::kUnsupported);
  }
}

// Counts steps, each of some tens of nanoseconds, so that a refusal is quick and the same on every machine.
class Budget {
 public:
  // The keyword that is named if the steps run out.
  void blame(const Json& keyword) { blamed_ = keyword; }
  void spend(uint64_t steps) {
    spent_ += steps;
    if (spent_ > kSteps) refuse(blamed_, "makes the grammar too large");
  }

 private:
  static constexpr uint64_t kSteps = 8'000'000;

  Json blamed_;
  uint64_t spent_ = 0;
};

}  // namespace nf::schema
