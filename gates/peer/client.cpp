// gates/peer/client.cpp: a request's body reaches curl in a file, and all else on its standard input.
#include "gates/peer/client.h"

#include <filesystem>
#include <thread>

#include "gates/report/about.h"
#include "host/hub/curl.h"
#include "host/json/json.h"
#include "host/os/console.h"
#include "host/os/files.h"
#include "host/text/utf8.h"

namespace nf {
namespace {

namespace fs = std::filesystem;

std::string api_base(std::string url) {
  if (url.find("://") == std::string::npos) url.insert(0, "http://");
  if (const std::string lower = lower_case(url); !lower.starts_with("http://") && !lower.starts_with("https://"))
    throw Error("--url takes an address that starts with http:// or https://");
  url.erase(url.find_last_not_of('/') + 1);
  for (const std::string_view endpoint : {"/chat/completions", "/completions"}) {
    if (url.ends_with(endpoint)) url.erase(url.size() - endpoint.size());
  }
  return url.find('/', url.find("://") + 3) == std::string::npos ? url + "/v1" : url;
}

}  // namespace

ApiClient::ApiClient(std::string_view url, std::string key, uint32_t timeout_seconds)
    : base_(api_base(std::string(url.substr(0, url.find('?'))))),
      query_(url.substr(min(url.find('?'), url.size()))),
      key_(std::move(key)),
      timeout_(timeout_seconds),
      folder_((fs::temp_directory_path() / "nofloat").string() + random_ending(".peer")) {
  if (!fs::create_directory(folder_)) throw Error(printable(folder_) + " exists: try again");
  fs::permissions(folder_, fs::perms::owner_all);
}

ApiClient::~ApiClient() {
  std::error_code ignored;
  fs::remove_all(folder_, ignored);
}

std::optional<std::string> ApiClient::ask(std::string_view endpoint, std::string_view body) {
  const std::string address = std::string(base_).append("/").append(endpoint);
  const std::string scratch = (fs::path(folder_) / std::to_string(++requests_)).string();
  std::string settings = curl_setting("url", address + query_) + curl_setting("max-time", std::to_string(timeout_));
  if (!key_.empty()) settings += curl_setting("header", std::string("Authorization: Bearer ").append(key_));
  if (!body.empty()) {
    write_file(scratch, body);
    settings += curl_setting("header", "Content-Type: application/json") +
                curl_setting("data-binary", std::string("@").append(scratch));
  }
  for (uint32_t retries = 0;; ++retries) {
    std::string answer;
    const CurlResult result = run_curl(settings, scratch, [&answer](const Response&, std::string_view bytes) {
      if (answer.append(bytes).size() > JsonDocument::kMaxBytes) throw Error("the server's answer is over 256 MiB");
    });
    const uint32_t status = result.response.status;
    if (status != 0) answered_ = true;
    if (status == 200 && result.exit_status == 0) return answer;
    if (status == 405 || status == 501 || (status == 404 && answer.find("model") == std::string::npos)) return {};

    std::string reason = public_address(address) + ": " + result.reason() + complaint_in(answer);
    const uint32_t seconds = result.is_transient(answered_) ? retry_delay(result.response, retries) : 0;
    if (status == 401 || status == 403) reason += "; give its key in NOFLOAT_PEER_KEY, or with --api-key-file";
    if (seconds == 0) throw Error(reason);
    note(
        std::string("note: ").append(reason).append("; trying again in ").append(std::to_string(seconds)).append(" s"));
    std::this_thread::sleep_for(std::chrono::seconds(seconds));
  }
}

// Some servers repeat a key that they refuse.
std::string ApiClient::complaint_in(const std::string& body) const try {
  const JsonDocument document(body, "answer");
  const Json error = document.root()["error"];
  std::string message((error.is_string() ? error : (error.found() ? error : document.root())["message"]).string());
  for (size_t at = 0; !key_.empty() && (at = message.find(key_, at)) != std::string::npos; at += 3)
    message.replace(at, key_.size(), "***");
  return std::string(" (").append(printable(message)).append(")");
} catch (const Error&) {
  return {};
}

}  // namespace nf
