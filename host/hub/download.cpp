// host/hub/download.cpp: every setting reaches curl on its standard input, so that other users cannot see a secret.
#include "host/hub/download.h"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <optional>
#include <sstream>
#include <utility>

#include "host/hashing.h"
#include "host/os/descriptor.h"
#include "host/os/files.h"
#include "host/os/process.h"
#include "host/os/progress.h"
#include "host/os/streams.h"
#include "host/text/utf8.h"

namespace nf {
namespace {

namespace fs = std::filesystem;

constexpr int kCurlCannotReadFile = 37;  // its answer for a file:// address that leads nowhere
constexpr uint32_t kMaxRetries = 4;      // in a row that bring no new byte
constexpr uint32_t kLongestWait = 600;   // in seconds; the Hub counts requests over five minutes

bool is_among(int value, std::initializer_list<int> list) { return std::count(list.begin(), list.end(), value) != 0; }

// A line of curl's configuration.
std::string setting(std::string_view name, std::string_view value) {
  std::string line = std::string(name) + " = \"";
  for (const char c : value) {
    if (static_cast<unsigned char>(c) < ' ')
      throw Error("HF_ENDPOINT, the token or the cache's path holds a control character");
    if (c == '"' || c == '\\') line += '\\';
    line += c;
  }
  return line + "\"\n";
}

uint64_t size_of(const std::string& path) {
  std::error_code error;
  const uint64_t size = fs::file_size(path, error);
  return error ? 0 : size;
}

void discard(const std::string& path) {
  std::error_code ignored;
  fs::remove(path, ignored);
}

// A file that curl writes its headers or its complaint to.
class Report {
 public:
  explicit Report(std::string path) : path_(std::move(path)) { discard(path_); }
  Report(const Report&) = delete;
  Report& operator=(const Report&) = delete;
  ~Report() { discard(path_); }

  const std::string& path() const { return path_; }
  std::string text() const { return size_of(path_) != 0 ? read_file(path_) : ""; }

 private:
  std::string path_;
};

// One run of curl, which adds to the download's file or starts it again.
class Attempt {
 public:
  Attempt(Download& download, const std::string& token) : download_(download), have_(size_of(download.path)) {
    const Report headers(with_ending(download.path, ".headers"));
    const Report errors(with_ending(download.path, ".errors"));
    const std::string request = setting("dump-header", headers.path()) + setting("stderr", errors.path());
    ProgressLine progress("fetching " + download.label, download.hub.show_progress);
    std::optional<Response> answer;
    exit_status = run_program({"curl", "--disable", "--config", "-"}, request + settings(token), [&](auto bytes) {
      if (!answer) open(answer.emplace(headers.text()));
      if (!stream_) return;
      if (std::fwrite(bytes.data(), 1, bytes.size(), stream_.get()) != bytes.size()) fail();
      progress.update(have_ += bytes.size(), answer->length == 0 ? 0 : answer->first_byte + answer->length);
    });
    download.response = Response(headers.text());
    if (!answer && exit_status == 0) open(download.response);
    if (stream_ && std::fclose(stream_.release()) != 0) fail();
    complaint = errors.text();
    complaint = printable(complaint.substr(0, complaint.find_first_of("\r\n")));
  }

  int exit_status = 0;
  std::string complaint;

 private:
  std::string settings(const std::string& token) const {
    const std::string& endpoint = download_.hub.endpoint;
    // curl keeps an Authorization header from other hosts unless told otherwise, and --disable skips any ~/.curlrc that
    // would tell it so. A transfer that stalls for a minute fails.
    std::string text = "silent\nshow-error\nlocation\ngloboff\nconnect-timeout 20\nspeed-limit 1\nspeed-time 60\n";
    text += setting("url", endpoint.substr(0, endpoint.find_last_not_of('/') + 1) + "/" + download_.address);
    text += setting("proto", "=https,http,file");
    text += setting("proto-redir", endpoint.starts_with("http:") ? "=https,http" : "=https");
    if (have_ != 0 && !lower_case(endpoint).starts_with("file:")) text += setting("range", std::to_string(have_) + "-");
    if (!token.empty()) text += setting("header", "Authorization: Bearer " + token);
    return text;
  }

  // The body of any other answer is no part of the file.
  void open(const Response& answer) {
    if (answer.status != 0 && answer.status != 200 && answer.status != 206) return;
    if (answer.first_byte != have_) have_ = 0;
    stream_.reset(std::fopen(download_.path.c_str(), have_ != 0 ? "ab" : "wb"));
    if (!stream_) fail();
  }

  [[noreturn]] void fail() const { fail_on_file("write", download_.path); }

  Download& download_;
  uint64_t have_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> stream_{nullptr, std::fclose};
};

// Attempts, until one settles the matter.
class Transfer {
 public:
  using Outcome = Download::Outcome;

  explicit Transfer(Download& download) : download_(download), token_(download.hub.token) {}

  Outcome run() {
    for (;;) {
      const Attempt attempt(download_, token_);
      answered_ = answered_ || download_.response.status != 0;
      if (const std::optional<Outcome> outcome = judge(attempt)) return *outcome;
    }
  }

 private:
  const std::string& sha256() const { return download_.sha256.empty() ? said_sha256_ : download_.sha256; }

  std::optional<Outcome> judge(const Attempt& attempt) {
    const auto status = static_cast<int>(download_.response.status);
    if (!download_.response.sha256.empty()) said_sha256_ = download_.response.sha256;
    const std::string http = std::string("HTTP ").append(std::to_string(status));
    if (status == 404 || attempt.exit_status == kCurlCannotReadFile)
      return fail(Outcome::kAbsent, "the server has no such file");
    if (status == 401 && !token_.empty()) {  // it may have expired, and a public model needs none
      token_.clear();
      return {};
    }
    if (status == 401 || status == 403) {
      return fail(Outcome::kRefused, "the server refused (" + http +
                                         "); check the name, and for a private or gated model run `hf auth login`, or "
                                         "set HF_TOKEN to a token that has access");
    }
    // 416 says that nothing follows the bytes that are here.
    if (attempt.exit_status == 0 && is_among(status, {0, 200, 206, 416})) return verify(status > 200);

    if (sha256().empty() && status / 100 == 2) discard(download_.path);  // nothing could check it once resumed
    const bool is_cut = is_among(attempt.exit_status, {16, 18, 52, 55, 56, 92});
    const bool is_lost = is_among(attempt.exit_status, {6, 7, 28, 35});  // for good, if no server has answered yet
    const std::string reason = status >= 400 || attempt.complaint.empty() ? http : attempt.complaint;
    if (status >= 400 ? is_among(status, {408, 429, 500, 502, 503, 504}) : is_cut || (is_lost && answered_)) {
      if (waits_to_retry(reason)) return {};
    }
    return fail(answered_ ? Outcome::kFailed : Outcome::kUnreachable,
                reason + (status == 429 ? ", too many requests; try again later, or with a token"
                                        : "; try again when online, or name a local file with -m"));
  }

  bool waits_to_retry(const std::string& reason) {
    if (const uint64_t size = size_of(download_.path); size > furthest_) {
      furthest_ = size;
      retries_ = 0;
    }
    const uint32_t seconds = max(download_.response.retry_after, uint32_t{1} << retries_);
    if (retries_++ == kMaxRetries || seconds > kLongestWait) return false;
    download_.hub.tell("note: " + printable(download_.label) + ": " + reason + "; trying again in " +
                       std::to_string(seconds) + " s");
    download_.hub.wait(seconds);
    return true;
  }

  std::optional<Outcome> verify(bool was_resumed) {
    const bool has_size = download_.size == 0 || download_.size == size_of(download_.path);
    if (has_size && (sha256().empty() ? !was_resumed : has_sha256(download_.path, sha256()))) return Outcome::kSaved;
    discard(download_.path);
    if (!std::exchange(started_again_, true)) return {};
    return fail(Outcome::kFailed, std::string("it came twice without the ") + (has_size ? "SHA-256" : "size") +
                                      " that the server gives for it; check the disk, and any proxy or mirror");
  }

  Outcome fail(Outcome outcome, const std::string& reason) {
    download_.failure = "cannot fetch " + printable(download_.label) + ": " + reason;
    return outcome;
  }

  Download& download_;
  std::string token_;
  std::string said_sha256_;
  uint64_t furthest_ = 0;
  uint32_t retries_ = 0;
  bool answered_ = false;
  bool started_again_ = false;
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

Download::Outcome Download::run() {
  if (!sha256.empty() && size != 0 && size_of(path) == size && has_sha256(path, sha256)) return Outcome::kSaved;
  if (size != 0 && (sha256.empty() || size_of(path) >= size)) discard(path);
  const Outcome outcome = Transfer(*this).run();
  if (outcome == Outcome::kAbsent) discard(path);
  return outcome;
}

bool is_hex(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

bool has_sha256(const std::string& path, const std::string& sha256) {
  const Descriptor file(open_input(path));
  Sha256 hash = fast_sha256();
  for (std::string chunk; !(chunk = read_chunk(file.get(), path)).empty();) hash.add(bytes_of(chunk));
  return to_hex(hash.finish().bytes) == sha256;
}

}  // namespace nf
