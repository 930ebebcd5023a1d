// host/api_guard.h: turns exceptions into the codes of the C API.
#pragma once

#include <cstdio>

#include "host/session.h"

namespace nf {

// No exception may cross into C. One with no code of its own is NF_SYSTEM.
template <class Body>
nf_code guard(nf_error* error, Body body) {
  nf_error failure{.code = NF_SYSTEM, .layer = -1, .number = 0, .message = ""};
  try {
    return report(body(), error);
  } catch (const std::exception& thrown) {
    if (const auto* ours = dynamic_cast<const Error*>(&thrown); ours != nullptr && ours->code() != Code::kOk) {
      failure.code = static_cast<nf_code>(ours->code());
    }
    if (const auto* known = dynamic_cast<const ApiError*>(&thrown)) failure = known->error();
    std::snprintf(failure.message, sizeof failure.message, "%s", thrown.what());
  }
  if (error != nullptr) *error = failure;
  return failure.code;
}

// Faults of JSON and of settings have no code. Those that `body` throws become NF_BAD_ARGUMENT.
template <class Body>
auto blaming_caller(Body body) try {
  return body();
} catch (const OutOfMemory&) {
  throw;
} catch (const Error& error) {
  if (error.code() != Code::kOk) throw;
  throw Error(error.what(), Code::kBadArgument);
}

}  // namespace nf
