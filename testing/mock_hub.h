// testing/mock_hub.h: a server on the loopback interface that answers as the Hugging Face Hub does, for one repository.
#pragma once

#include <doctest/doctest.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <thread>

#include "host/hashing.h"
#include "host/hub/model_name.h"
#include "host/json/json_writer.h"

namespace nf {

inline std::string http_response(const std::string& status_and_headers, const std::string& body = "") {
  return "HTTP/1.1 " + status_and_headers + "\r\nConnection: close\r\nContent-Length: " + std::to_string(body.size()) +
         "\r\n\r\n" + body;
}

inline std::string sha256_of(const std::string& bytes) {
  Sha256 hash;
  hash.add(bytes_of(bytes));
  return to_hex(hash.finish().bytes);
}

// Serves "o/n". As on the Hub, a file of weights is a redirect that gives its hash, to storage that takes ranges.
class MockHub {
 public:
  using Files = std::map<std::string, std::string>;
  using Fault = std::function<std::string(std::string right_answer)>;

  explicit MockHub(bool has_listing = true) : has_listing_(has_listing) {
    setenv("no_proxy", "*", 1);
    address_.sin_family = AF_INET;
    address_.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    socklen_t size = sizeof(address_);
    REQUIRE((bind(listener_, address(), size) == 0 && listen(listener_, 8) == 0 &&
             getsockname(listener_, address(), &size) == 0));
    thread_ = std::thread([this] { serve(); });
  }
  MockHub(const MockHub&) = delete;
  MockHub& operator=(const MockHub&) = delete;
  ~MockHub() {
    stopping_ = true;
    const int waker = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(connect(waker, address(), sizeof(address_)) == 0);
    close(waker);
    thread_.join();
    close(listener_);
  }

  std::string url(const std::string& host = "127.0.0.1") const {
    return "http://" + host + ":" + std::to_string(ntohs(address_.sin_port));
  }

  // Returns the new commit, which has only these files.
  std::string push(const Files& files, const std::string& branch = "main") {
    const std::lock_guard lock(mutex_);
    std::string commit = sha256_of(std::to_string(commits_.size())).substr(0, 40);
    commits_[commit] = files;
    return revisions_[branch] = revisions_[commit] = commit;
  }

  // Changes the answers to the next requests whose line holds `part`. A fault may push.
  void fail(const std::string& part, const Fault& fault, size_t times = 1) {
    const std::lock_guard lock(mutex_);
    faults_[part].insert(faults_[part].end(), times, fault);
  }
  void answer(const std::string& part, const std::string& raw, size_t times = 1) {
    const Fault replace = [raw](const std::string&) { return raw; };
    fail(part, replace, times);
  }
  void mend() {
    const std::lock_guard lock(mutex_);
    faults_.clear();
  }

  // Of the requests so far whose line or headers hold `part`.
  size_t count(const std::string& part = "") {
    const std::lock_guard lock(mutex_);
    size_t found = 0;
    for (const std::string& request : requests_) found += request.find(part) != std::string::npos ? 1U : 0U;
    return found;
  }

  static bool is_large(const std::string& file) { return file.ends_with(".gguf") || file.ends_with(".safetensors"); }

 private:
  sockaddr* address() { return reinterpret_cast<sockaddr*>(&address_); }

  void serve() {
    while (!stopping_) {
      const int client = accept(listener_, nullptr, nullptr);
      std::string request;
      for (char c = 0; !request.ends_with("\r\n\r\n") && read(client, &c, 1) == 1;) request += c;
      if (!request.empty()) {
        const std::lock_guard lock(mutex_);
        requests_.push_back(request);
        const std::string target = request.substr(4, request.find(' ', 4) - 4);
        std::string raw = right_answer(target, request);
        for (auto& [part, faults] : faults_) {
          if (faults.empty() || target.find(part) == std::string::npos) continue;
          raw = faults.front()(raw);
          faults.pop_front();
        }
        send(client, raw.data(), raw.size(), MSG_NOSIGNAL);
      }
      close(client);
    }
  }

  std::string right_answer(const std::string& target, const std::string& request) {
    for (const std::string route : {"/api/models/o/n/revision/", "/o/n/resolve/", "/storage/"}) {
      if (!target.starts_with(route) || (route[1] == 'a' && !has_listing_)) continue;
      const size_t end = target.find_first_of("/?", route.size());
      const auto found = revisions_.find(target.substr(route.size(), end - route.size()));
      if (found == revisions_.end()) return http_response("404 Not Found\r\nX-Error-Code: RevisionNotFound");
      const std::string& commit = found->second;
      if (route[1] == 'a') return listing(commit, target.ends_with("?blobs=true"));
      const std::string header = "\r\nX-Repo-Commit: " + commit;
      for (const auto& [name, bytes] : commits_[commit]) {
        if (url_path(name) != target.substr(end + 1)) continue;
        if (route[1] == 's') return stored(bytes, request);
        return is_large(name) ? redirect(commit, name, bytes) : http_response("200 OK" + header, bytes);
      }
      return http_response("404 Not Found\r\nX-Error-Code: EntryNotFound" + header, "Entry not found");
    }
    return http_response("404 Not Found");
  }

  std::string listing(const std::string& commit, bool with_blobs) {
    JsonWriter json;
    json.begin_object().member("sha", commit).key("siblings").begin_array();
    for (const auto& [name, bytes] : commits_[commit]) {
      json.begin_object().member("rfilename", name);
      if (with_blobs) json.member("size", bytes.size());
      if (with_blobs && is_large(name)) json.key("lfs").begin_object().member("sha256", sha256_of(bytes)).end_object();
      json.end_object();
    }
    return http_response("200 OK", json.end_array().end_object().text());
  }

  std::string redirect(const std::string& commit, const std::string& name, const std::string& bytes) const {
    return http_response("302 Found\r\nX-Repo-Commit: " + commit + "\r\nX-Linked-ETag: \"" + sha256_of(bytes) +
                             "\"\r\nLocation: " + url("localhost") + "/storage/" + commit + "/" + url_path(name),
                         "Found");
  }

  static std::string stored(const std::string& bytes, const std::string& request) {
    const std::string tag = "\r\nETag: \"" + sha256_of("another hash") + "\"";
    const size_t range = request.find("Range: bytes=");
    if (range == std::string::npos) return http_response("200 OK" + tag, bytes);
    const size_t first = std::stoul(request.substr(range + 13));
    if (first >= bytes.size()) return http_response("416 Range Not Satisfiable", "no such range");
    return http_response("206 Partial Content" + tag + "\r\nContent-Range: bytes " + std::to_string(first) + "-" +
                             std::to_string(bytes.size() - 1) + "/" + std::to_string(bytes.size()),
                         bytes.substr(first));
  }

  bool has_listing_;
  int listener_ = socket(AF_INET, SOCK_STREAM, 0);
  sockaddr_in address_{};
  std::atomic<bool> stopping_ = false;
  std::recursive_mutex mutex_;
  std::map<std::string, Files> commits_;
  std::map<std::string, std::string> revisions_;
  std::map<std::string, std::deque<Fault>> faults_;
  std::vector<std::string> requests_;
  std::thread thread_;
};

}  // namespace nf
