// gates/peer/client.h: asks a server that speaks OpenAI's API, through curl.
#pragma once

#include <atomic>
#include <optional>
#include <string>

namespace nf {

// Threads may share it. It follows no redirect, so the key goes to the one address.
class ApiClient {
 public:
  // `url` is the server's, or the base of its API, or one of its endpoints.
  ApiClient(std::string_view url, std::string key, uint32_t timeout_seconds);
  ApiClient(const ApiClient&) = delete;
  ApiClient& operator=(const ApiClient&) = delete;
  ~ApiClient();

  // The answer's body, or nothing if the server lacks the endpoint. With no `body` it is a GET. It waits and tries
  // again as the server asks; any other failure is an Error, whose message never holds the key.
  std::optional<std::string> ask(std::string_view endpoint, std::string_view body = {});

 private:
  std::string complaint_in(const std::string& body) const;

  std::string base_;
  std::string query_;
  std::string key_;
  uint32_t timeout_;
  std::string folder_;  // private, for curl's files
  std::atomic<uint32_t> requests_ = 0;
  std::atomic<bool> answered_ = false;
};

}  // namespace nf
