// host/http/message.h: the head of a request, the limits that it must keep, and the refusal that it gets otherwise.
#pragma once

#include <map>

#include "fixedpoint/basics.h"
#include "host/http/socket.h"
#include "host/os/error.h"

namespace nf::http {

struct Limits {
  size_t head_bytes = size_t{16} << 10;  // the request line and the headers
  size_t body_bytes = size_t{8} << 20;
  size_t connections = 256;
  // For each of these: the start of a request, the rest of its head, its body, and each write of the response.
  Milliseconds timeout{30000};
};

struct Head {
  std::string method{};
  std::string path{};  // less any query
  bool is_http_1_0 = false;
  std::map<std::string, std::string, std::less<>> headers{};  // by lower-case name; repeats are joined by commas
  uint64_t content_length = 0;
  bool chunked = false;

  bool has(std::string_view name) const { return headers.contains(name); }
  std::string_view operator[](std::string_view name) const {
    const auto found = headers.find(name);
    return found != headers.end() ? found->second : std::string_view();
  }
  bool has_body() const { return chunked || content_length != 0; }
  bool operator==(const Head&) const = default;
};

// A request that is answered with an error status.
class Refusal : public Error {
 public:
  // `name` is for programs, such as "invalid_api_key". `field` is the part of the body that is at fault.
  Refusal(int status, const std::string& message, const char* name = nullptr, std::string field = {})
      : Error(message), status_(status), name_(name), field_(std::move(field)) {}

  int status() const { return status_; }
  const char* name() const { return name_; }
  const std::string& field() const { return field_; }

 private:
  int status_;
  const char* name_;
  std::string field_;
};

// Thrown once there is nobody to answer.
class ClientGone : public Error {
 public:
  ClientGone() : Error("the client has gone") {}
};

// Without the spaces and tabs at its ends.
constexpr std::string_view trimmed(std::string_view text) {
  text.remove_prefix(min(text.find_first_not_of(" \t"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t") + 1);
}

}  // namespace nf::http
