// fixedpoint/status.h: an error as a value that says what went wrong and where.
#pragma once

#include "fixedpoint/span.h"

namespace nf {

enum class Code : uint8_t {
  kOk,
  kTruncated,      // the input ends too soon
  kMalformed,      // the input breaks its own format
  kUnsupported,    // the input is valid, but needs something that is not implemented or passes a limit
  kBadArgument,    // the caller's mistake
  kArenaTooSmall,  // `a` is the size needed
  kContextFull,
  kOutOfRange,  // a value left its fixed-point range; `a` is the position
  kCancelled,
};

// Success is all zeros, which takes the least code to return.
struct [[nodiscard]] Status {
  Code code = Code::kOk;
  // One line with no full stop, in which {name}, {detail}, {layer}, {a} and {b} stand for the fields below.
  const char* what = nullptr;
  Text name{};  // these two may point into the model file, so describe the error before unmapping it
  Text detail{};
  int32_t layer = 0;
  uint64_t a = 0;
  uint64_t b = 0;

  constexpr bool ok() const { return code == Code::kOk; }
  // `layer` if the message names one, or else -1.
  int32_t blamed_layer() const;
};

// Writes the message, terminated, and cut short if `out` is full. A name shows unprintable bytes as \xHH.
Text describe(const Status& status, Span<char> out);

// Out of line, since a copy at each NF_TRY would add up to kilobytes of firmware.
[[gnu::noinline]] constexpr Status passed_on(const Status& status) { return status; }

}  // namespace nf

// Returns from the enclosing function if the status is an error.
#define NF_TRY(...)                                                                         \
  do {                                                                                      \
    if (const ::nf::Status tried = __VA_ARGS__; !tried.ok()) return ::nf::passed_on(tried); \
  } while (false)
