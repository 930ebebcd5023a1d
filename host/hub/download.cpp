// host/hub/download.cpp: every setting reaches curl on its standard input, so that other users cannot see a secret.
#include "host/hub/download.h"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <sstream>

#include "host/os/files.h"
#include "host/os/process.h"
#include "host/os/progress.h"
#include "host/text/utf8.h"

namespace nf {
namespace {

constexpr int kCurlCannotReadFile = 37;  // its answer for a file:// address that leads nowhere

// A line of curl's configuration.
std::string setting(std::string_view name, std::string_view value) {
  std::string line = std::string(name) + " = \"";
  for (const char c : value) {
    if (static_cast<unsigned char>(c) < ' ')
      throw Error("HF_ENDPOINT, HF_TOKEN or the cache's path holds a control character");
    if (c == '"' || c == '\\') line += '\\';
    line += c;
  }
  return line + "\"\n";
}

std::string read_if_written(const std::string& path) {
  std::error_code error;
  return std::filesystem::exists(path, error) ? read_file(path) : "";
}

// The last one, after any redirects. Both fields are 0 where unknown.
struct Response {
  uint32_t status = 0;
  uint64_t length = 0;

  explicit Response(const std::string& headers) {
    std::istringstream lines(lower_case(headers));
    for (std::string line; std::getline(lines, line);) {
      const char* end = line.data() + line.size();
      const char* number = line.data() + std::min(line.find(' '), line.size());
      if (number++ == end) continue;
      if (line.starts_with("http/")) {
        std::from_chars(number, end, status);
        length = 0;
      }
      if (line.starts_with("content-length: ")) std::from_chars(number, end, length);
    }
  }
};

}  // namespace

std::string url_path(std::string_view path) {
  std::string result;
  for (const char c : path) {
    if ((c >= '0' && c <= '9') || ((c | 32) >= 'a' && (c | 32) <= 'z') ||
        std::string_view("/-._~").find(c) != std::string_view::npos) {
      result += c;
    } else {
      result += {'%', "0123456789ABCDEF"[c >> 4 & 15], "0123456789ABCDEF"[c & 15]};
    }
  }
  return result;
}

bool Download::save_as(const std::string& path) const {
  const std::string headers_path = with_ending(path, ".headers");
  const std::string errors_path = with_ending(path, ".errors");
  // curl keeps an Authorization header from other hosts unless told otherwise, and --disable skips any ~/.curlrc that
  // would tell it so. A transfer that stalls for a minute fails.
  std::string request =
      "silent\nshow-error\nfail\nlocation\ngloboff\nconnect-timeout 20\nspeed-limit 1\nspeed-time 60\n";
  request += setting("url", url) + setting("dump-header", headers_path) + setting("stderr", errors_path);
  request += setting("proto", "=https,http,file") +
             setting("proto-redir", url.starts_with("http:") ? "=https,http" : "=https");
  if (!token.empty()) request += setting("header", "Authorization: Bearer " + token);

  OutputFile file(path);
  ProgressLine progress("fetching " + label, show_progress);
  uint64_t received = 0;
  uint64_t expected = 0;
  const int exit_status = run_program({"curl", "--disable", "--config", "-"}, request, [&](std::string_view bytes) {
    if (received == 0) expected = Response(read_if_written(headers_path)).length;
    file.write(bytes);
    progress.update(received += bytes.size(), expected);
  });

  const uint32_t status = Response(read_if_written(headers_path)).status;
  if (status == 404 || exit_status == kCurlCannotReadFile) return false;
  const std::string failure = "cannot fetch " + printable(label) + ": ";
  if (status == 401 || status == 403) {
    throw Error(failure + "the server refused (HTTP " + std::to_string(status) +
                "); check the name, and for a private or gated model set HF_TOKEN to a token that has access");
  }
  if (exit_status != 0 || (status != 0 && status != 200)) {
    const std::string errors = read_if_written(errors_path);
    const std::string reason = errors.substr(0, errors.find_first_of("\r\n"));
    const std::string statuses =
        "curl ended with " + std::to_string(exit_status) + " after HTTP " + std::to_string(status);
    throw Error(failure + (reason.empty() ? statuses : printable(reason)) +
                "; try again when online, or name a local file with -m");
  }
  file.commit();
  return true;
}

}  // namespace nf
