// host/hub/curl.h: runs the curl program. Every setting reaches it on its standard input, so that other users cannot
// see a secret.
#pragma once

#include <cstdint>
#include <functional>
#include <string>

namespace nf {

// What the headers said, over all redirects. A field is 0 or empty where they did not.
struct Response {
  uint32_t status = 0;
  uint64_t length = 0;
  uint64_t first_byte = 0;   // of a range
  uint32_t retry_after = 0;  // in seconds
  std::string commit{};
  std::string sha256{};
  std::string error_code{};  // the Hub's own, such as "revisionnotfound"

  Response() = default;
  explicit Response(const std::string& headers);
};

// A line of curl's configuration.
std::string curl_setting(std::string_view name, std::string_view value);

struct CurlResult {
  int exit_status = 0;
  Response response{};
  std::string complaint{};

  // Whether the same request may do better later. A server that cannot be reached is gone, unless it has `answered`.
  bool is_transient(bool answered) const;
  // "HTTP 503", or curl's complaint.
  std::string reason() const;
};

// Hands on the body as it comes, with its headers. While it runs, curl keeps two files whose paths start as `scratch`.
CurlResult run_curl(const std::string& settings, const std::string& scratch,
                    const std::function<void(const Response& headers, std::string_view bytes)>& take_body);

// How long to wait after that many retries in a row, in seconds; or 0, to give up.
uint32_t retry_delay(const Response& response, uint32_t retries);

// Whether the text is that many lower-case hexadecimal digits.
bool is_hex(std::string_view text, size_t digits);

}  // namespace nf
