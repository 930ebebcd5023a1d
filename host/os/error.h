// host/os/error.h: the exception that hosted code throws.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

#include "fixedpoint/status.h"

namespace nf {

// Its message is one line, with no full stop, that a user can act on.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, Code code = Code::kOk) : std::runtime_error(message), code_(code) {}

  // Of the status behind it, or kOk if there was none.
  Code code() const { return code_; }

 private:
  Code code_;
};

// Throws an Error that describes the status, unless it is ok. With a subject, such as a path, the message starts with
// "<subject>: ".
void check(const Status& status, std::string_view subject = {});

// Text from a user or a file, made safe for a one-line message: control characters and invalid UTF-8 become \xHH, and
// a long text is cut short.
std::string printable(std::string_view text);
// "1 token", or "2 tokens".
std::string count_text(uint64_t count, std::string_view noun);

inline std::string_view view(Text text) { return {text.data(), text.size()}; }
inline std::string_view view(Bytes bytes) { return {reinterpret_cast<const char*>(bytes.data()), bytes.size()}; }
inline Bytes bytes_of(std::string_view text) { return {reinterpret_cast<const uint8_t*>(text.data()), text.size()}; }

}  // namespace nf
