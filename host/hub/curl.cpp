// host/hub/curl.cpp: curl's configuration, its exit statuses, and the headers that it saw.
#include "host/hub/curl.h"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <optional>
#include <sstream>

#include "fixedpoint/basics.h"
#include "host/os/files.h"
#include "host/os/process.h"
#include "host/text/utf8.h"

namespace nf {
namespace {

constexpr uint32_t kMaxRetries = 4;
constexpr uint32_t kLongestWait = 600;  // in seconds; the Hub counts requests over five minutes

bool is_among(int value, std::initializer_list<int> list) { return std::count(list.begin(), list.end(), value) != 0; }

// A file that curl writes its headers or its complaint to.
class CurlFile {
 public:
  explicit CurlFile(std::string path) : path_(std::move(path)) { remove(); }
  CurlFile(const CurlFile&) = delete;
  CurlFile& operator=(const CurlFile&) = delete;
  ~CurlFile() { remove(); }

  const std::string& path() const { return path_; }
  std::string text() const { return std::filesystem::exists(path_) ? read_file(path_) : ""; }

 private:
  void remove() const {
    std::error_code ignored;
    std::filesystem::remove(path_, ignored);
  }

  std::string path_;
};

}  // namespace

Response::Response(const std::string& headers) {
  std::istringstream lines(lower_case(headers));
  for (std::string line; std::getline(lines, line);) {
    const auto read_after = [&line](std::string_view mark, auto& number) {
      const size_t at = line.find(mark);
      if (at == std::string::npos) return;
      const size_t start = min(line.find_first_not_of(' ', at + mark.size()), line.size());
      std::from_chars(line.data() + start, line.data() + line.size(), number);
    };
    const std::string name = line.substr(0, line.find(':'));
    std::string value = line.substr(min(name.size() + 1, line.size()));
    std::erase_if(value, [](char c) { return c == ' ' || c == '"' || c == '\r'; });
    if (line.starts_with("http/")) {
      read_after(" ", status);
      length = first_byte = retry_after = 0;
    }
    if (name == "content-length") read_after(":", length);
    if (name == "content-range" && status == 206) read_after("bytes", first_byte);
    if (name == "retry-after") read_after(":", retry_after);
    if (name == "ratelimit" && status == 429) read_after("t=", retry_after);
    if (name == "x-repo-commit" && is_hex(value, 40)) commit = value;
    // A plain ETag of 64 digits may be another hash, which the storage behind the Hub uses.
    if (name == "x-linked-etag" && is_hex(value, 64)) sha256 = value;
    if (name == "x-error-code") error_code = value;
  }
}

std::string curl_setting(std::string_view name, std::string_view value) {
  std::string line = std::string(name) + " = \"";
  for (const char c : value) {
    if (static_cast<unsigned char>(c) < ' ')
      throw Error("an address, a token or a path for curl holds a control character");
    if (c == '"' || c == '\\') line += '\\';
    line += c;
  }
  return line + "\"\n";
}

bool CurlResult::is_transient(bool answered) const {
  if (response.status >= 400) return is_among(static_cast<int>(response.status), {408, 429, 500, 502, 503, 504});
  const bool is_cut = is_among(exit_status, {16, 18, 52, 55, 56, 92});
  return is_cut || (answered && is_among(exit_status, {6, 7, 28, 35}));
}

std::string CurlResult::reason() const {
  return response.status >= 400 || complaint.empty() ? std::string("HTTP ").append(std::to_string(response.status))
                                                     : complaint;
}

CurlResult run_curl(const std::string& settings, const std::string& scratch,
                    const std::function<void(const Response&, std::string_view)>& take_body) {
  const CurlFile headers(with_ending(scratch, ".headers"));
  const CurlFile errors(with_ending(scratch, ".errors"));
  std::string all = "silent\nshow-error\ngloboff\nconnect-timeout 20\n";
  all.append(curl_setting("dump-header", headers.path()))
      .append(curl_setting("stderr", errors.path()))
      .append(settings);
  std::optional<Response> answer;
  const int exit_status = run_program({"curl", "--disable", "--config", "-"}, all, [&](std::string_view bytes) {
    take_body(answer ? *answer : answer.emplace(headers.text()), bytes);
  });
  const std::string complaint = errors.text();
  return {exit_status, Response(headers.text()), printable(complaint.substr(0, complaint.find_first_of("\r\n")))};
}

uint32_t retry_delay(const Response& response, uint32_t retries) {
  if (retries >= kMaxRetries || response.retry_after > kLongestWait) return 0;
  return max(response.retry_after, uint32_t{1} << retries);
}

bool is_hex(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

}  // namespace nf
