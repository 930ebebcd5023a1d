// host/hub/download.cpp: resumes, retries and checks a transfer.
#include "host/hub/download.h"

#include <filesystem>
#include <optional>
#include <utility>

#include "host/hashing.h"
#include "host/os/descriptor.h"
#include "host/os/files.h"
#include "host/os/progress.h"
#include "host/os/streams.h"
#include "host/text/utf8.h"

namespace nf {
namespace {

namespace fs = std::filesystem;

constexpr int kCurlCannotReadFile = 37;  // its answer for a file:// address that leads nowhere

uint64_t size_of(const std::string& path) {
  std::error_code error;
  const uint64_t size = fs::file_size(path, error);
  return error ? 0 : size;
}

void discard(const std::string& path) {
  std::error_code ignored;
  fs::remove(path, ignored);
}

// One run of curl, which adds to the download's file or starts it again.
class Attempt {
 public:
  Attempt(Download& download, const std::string& token) : download_(download), have_(size_of(download.path)) {
    ProgressLine progress("fetching " + download.label, download.hub.show_progress);
    bool opened = false;
    result = run_curl(settings(token), download.path, [&](const Response& answer, std::string_view bytes) {
      if (!std::exchange(opened, true)) open(answer);
      if (!stream_) return;
      if (std::fwrite(bytes.data(), 1, bytes.size(), stream_.get()) != bytes.size()) fail();
      progress.update(have_ += bytes.size(), answer.length == 0 ? 0 : answer.first_byte + answer.length);
    });
    download.response = result.response;
    if (!opened && result.exit_status == 0) open(download.response);
    if (stream_ && std::fclose(stream_.release()) != 0) fail();
  }

  CurlResult result;

 private:
  std::string settings(const std::string& token) const {
    const std::string& endpoint = download_.hub.endpoint;
    // curl keeps an Authorization header from other hosts unless told otherwise, and --disable skips any ~/.curlrc that
    // would tell it so. A transfer that stalls for a minute fails.
    std::string text = "location\nspeed-limit 1\nspeed-time 60\n";
    text += curl_setting("url", endpoint.substr(0, endpoint.find_last_not_of('/') + 1) + "/" + download_.address);
    text += curl_setting("proto", "=https,http,file");
    text += curl_setting("proto-redir", endpoint.starts_with("http:") ? "=https,http" : "=https");
    if (have_ != 0 && !lower_case(endpoint).starts_with("file:"))
      text += curl_setting("range", std::to_string(have_) + "-");
    if (!token.empty()) text += curl_setting("header", "Authorization: Bearer " + token);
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
      if (const std::optional<Outcome> outcome = judge(attempt.result)) return *outcome;
    }
  }

 private:
  const std::string& sha256() const { return download_.sha256.empty() ? said_sha256_ : download_.sha256; }

  std::optional<Outcome> judge(const CurlResult& attempt) {
    const auto status = static_cast<int>(download_.response.status);
    if (!download_.response.sha256.empty()) said_sha256_ = download_.response.sha256;
    if (status == 404 || attempt.exit_status == kCurlCannotReadFile)
      return fail(Outcome::kAbsent, "the server has no such file");
    if (status == 401 && !token_.empty()) {  // it may have expired, and a public model needs none
      token_.clear();
      return {};
    }
    if (status == 401 || status == 403) {
      return fail(Outcome::kRefused, "the server refused (" + attempt.reason() +
                                         "); check the name, and for a private or gated model run `hf auth login`, or "
                                         "set HF_TOKEN to a token that has access");
    }
    // 416 says that nothing follows the bytes that are here.
    if (attempt.exit_status == 0 && (status == 0 || status == 200 || status == 206 || status == 416))
      return verify(status > 200);

    if (sha256().empty() && status / 100 == 2) discard(download_.path);  // nothing could check it once resumed
    const std::string reason = attempt.reason();
    if (attempt.is_transient(answered_) && waits_to_retry(reason)) return {};
    return fail(answered_ ? Outcome::kFailed : Outcome::kUnreachable,
                reason + (status == 429 ? ", too many requests; try again later, or with a token"
                                        : "; try again when online, or name a local file with -m"));
  }

  bool waits_to_retry(const std::string& reason) {
    if (const uint64_t size = size_of(download_.path); size > furthest_) {
      furthest_ = size;
      retries_ = 0;
    }
    const uint32_t seconds = retry_delay(download_.response, retries_++);
    if (seconds == 0) return false;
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

Download::Outcome Download::run() {
  if (!sha256.empty() && size != 0 && size_of(path) == size && has_sha256(path, sha256)) return Outcome::kSaved;
  if (size != 0 && (sha256.empty() || size_of(path) >= size)) discard(path);
  const Outcome outcome = Transfer(*this).run();
  if (outcome == Outcome::kAbsent) discard(path);
  return outcome;
}

bool has_sha256(const std::string& path, const std::string& sha256) {
  const Descriptor file(open_input(path));
  Sha256 hash = fast_sha256();
  for (std::string chunk; !(chunk = read_chunk(file.get(), path)).empty();) hash.add(bytes_of(chunk));
  return to_hex(hash.finish().bytes) == sha256;
}

}  // namespace nf
