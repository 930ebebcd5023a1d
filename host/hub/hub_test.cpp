// host/hub/hub_test.cpp: fetching through the real curl, from servers that the tests run on the loopback interface.
#include "host/hub/hub.h"

#include <doctest/doctest.h>

#ifdef _WIN32

TEST_CASE("fetching works against a mock server, which needs POSIX sockets" * doctest::skip()) {}

#else

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <future>
#include <mutex>
#include <thread>

#include "host/model_files.h"
#include "host/os/process.h"
#include "testing/checkpoint.h"
#include "testing/gguf_writer.h"

namespace nf {
namespace {

using Names = std::vector<std::string>;

bool lacks_curl() {
  static const bool lacks = error_of([] {
                              run_program({"curl", "--version"}, "", [](std::string_view) {});
                            }) != "no error";
  return lacks;
}

std::string response(const std::string& status_and_headers, const std::string& body = "") {
  return "HTTP/1.1 " + status_and_headers + "\r\nContent-Length: " + std::to_string(body.size()) + "\r\n\r\n" + body;
}

// Serves the repository "o/n", and keeps every request.
class Server {
 public:
  Server() {
    setenv("no_proxy", "*", 1);
    address_.sin_family = AF_INET;
    address_.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    socklen_t size = sizeof(address_);
    REQUIRE((bind(listener_, address(), size) == 0 && listen(listener_, 8) == 0 &&
             getsockname(listener_, address(), &size) == 0));
    thread_ = std::thread([this] { serve(); });
  }
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server() {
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
  Hub hub(const ScratchFolder& cache) const { return {.endpoint = url() + "/", .cache = cache.path()}; }

  void answer(const std::string& name, const std::string& raw) {
    const std::lock_guard lock(mutex_);
    answers_["/o/n/resolve/main/" + name] = raw;
  }
  void offer(const std::string& name, const std::string& bytes) { answer(name, response("200 OK", bytes)); }
  Names requests() {
    const std::lock_guard lock(mutex_);
    return requests_;
  }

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
        const auto found = answers_.find(request.substr(4, request.find(' ', 4) - 4));
        const std::string raw = found == answers_.end() ? response("404 Not Found") : found->second;
        send(client, raw.data(), raw.size(), MSG_NOSIGNAL);
      }
      close(client);
    }
  }

  int listener_ = socket(AF_INET, SOCK_STREAM, 0);
  sockaddr_in address_{};
  std::atomic<bool> stopping_ = false;
  std::mutex mutex_;
  std::map<std::string, std::string> answers_;
  Names requests_;
  std::thread thread_;
};

const std::string kModel = gguf::written_part(0, 1, 1);

TEST_CASE("a checkpoint is fetched and converted once, and then needs no network" * doctest::skip(lacks_curl())) {
  for (const bool sharded : {false, true}) {
    Server server;
    const ScratchFolder cache;
    TinyCheckpoint checkpoint;
    checkpoint.sharded = sharded;
    checkpoint.other_files["chat_template.jinja"] = "template";
    for (const auto& [name, bytes] : checkpoint.files()) server.offer(name, bytes);
    Hub hub = server.hub(cache);
    const std::string path = hub.fetch("o/n");
    CHECK((read_file(path) == converted(checkpoint, TensorType::kQ8_0).bytes));
    CHECK(cache.files() == Names{"o/n/converted-2-q8_0.gguf", "o/n/lock"});

    const size_t requests = server.requests().size();
    CHECK(hub.fetch("O/N") == path);
    hub.offline = true;
    CHECK(hub.fetch("o/n") == path);
    CHECK_ERROR("not in the cache", hub.fetch("o/other"));
    CHECK(server.requests().size() == requests);
  }
}

TEST_CASE("a model from the older converter is made again, and the older file stays" * doctest::skip(lacks_curl())) {
  Server server;
  const ScratchFolder cache;
  const TinyCheckpoint checkpoint;
  for (const auto& [name, bytes] : checkpoint.files()) server.offer(name, bytes);
  Hub hub = server.hub(cache);
  std::filesystem::create_directories(hub.cache + "/o/n");
  const std::string older = cache.write("o/n/converted-q8_0.gguf", "older");
  hub.offline = true;
  CHECK_ERROR("older converter", hub.fetch("o/n"));
  hub.offline = false;
  CHECK((read_file(hub.fetch("o/n")) == converted(checkpoint, TensorType::kQ8_0).bytes));
  CHECK(read_file(older) == "older");
}

TEST_CASE("a split file is fetched in all its parts, once, by callers that race" * doctest::skip(lacks_curl())) {
  Server server;
  const ScratchFolder cache;
  server.offer("q/a%20%23-00001-of-00002.gguf", gguf::written_part(0, 2, 2));
  server.offer("q/a%20%23-00002-of-00002.gguf", gguf::written_part(1, 2, 2));
  const auto fetch = [&] {
    return ModelFiles(server.hub(cache).fetch("o/n", "q/a #-00002-of-00002.gguf")).parts().size();
  };
  std::future<size_t> other = std::async(std::launch::async, fetch);
  CHECK(fetch() == 2);
  CHECK(other.get() == 2);
  CHECK(server.requests().size() == 2);
}

TEST_CASE("a cut or wrong download never reaches the cache" * doctest::skip(lacks_curl())) {
  Server server;
  const ScratchFolder cache;
  cache.write("o/n/staging/files/m.gguf", "left by a killed process");
  const std::string whole = response("200 OK", kModel);
  const std::pair<std::string, std::string> faults[] = {
      {whole.substr(0, whole.size() - 40), "try again when online"},
      {"", "try again when online"},
      {"HTTP/1.0 200 OK\r\n\r\n" + kModel.substr(0, 50), "the file is incomplete"},
      {response("200 OK", "<html>"), "HTML page"},
      {response("404 Not Found"), "the server has no m.gguf in o/n"},
      {response("401 Unauthorized"), "set HF_TOKEN"},
      {response("503 Unavailable"), "503"},
      {response("302 Found\r\nLocation: file://" + cache / "o/n/lock"), "cannot fetch o/n/m.gguf"}};
  for (const auto& fault : faults) {
    server.answer("m.gguf", fault.first);
    CHECK_ERROR(fault.second, server.hub(cache).fetch("o/n", "m.gguf"));
    CHECK(cache.files() == Names{"o/n/lock"});
  }
  server.answer("m.gguf", whole);
  CHECK(read_file(server.hub(cache).fetch("o/n", "m.gguf")) == kModel);
}

TEST_CASE("a checkpoint that cannot convert is refused before its weights are fetched" * doctest::skip(lacks_curl())) {
  Server server;
  const ScratchFolder cache;
  CHECK_ERROR("-hff", server.hub(cache).fetch("o/n"));
  server.offer("config.json", R"({"model_type": "bert"})");
  CHECK_ERROR("is bert", server.hub(cache).fetch("o/n"));
  CHECK(server.requests().size() == 2);
}

TEST_CASE("the token goes to the endpoint, and not to a host that it redirects to" * doctest::skip(lacks_curl())) {
  Server server;
  Server mirror;
  const ScratchFolder cache;
  server.answer("m.gguf", response("302 Found\r\nLocation: " + mirror.url("localhost") + "/o/n/resolve/main/m.gguf"));
  mirror.offer("m.gguf", kModel);
  Hub hub = server.hub(cache);
  hub.token = "se\"cret";
  CHECK(read_file(hub.fetch("o/n", "m.gguf")) == kModel);
  CHECK(server.requests().at(0).find("Authorization: Bearer se\"cret\r\n") != std::string::npos);
  CHECK(mirror.requests().at(0).find("cret") == std::string::npos);
  hub.token = "secret\nverbose";
  CHECK_ERROR("holds a control character", hub.fetch("o/n", "other.gguf"));
}

TEST_CASE("no name leads outside the cache" * doctest::skip(lacks_curl())) {
  Server server;
  const ScratchFolder cache;
  for (const char* name : {"", "n", "../n", "o/..", "/n", "o/n/x", "o/n?x", "o\\..\\../n"}) {
    CHECK_ERROR("OWNER/NAME", server.hub(cache).fetch(name));
  }
  for (const char* name : {"../m.gguf", "/m.gguf", "a/../../m.gguf"}) {
    CHECK_ERROR("not a name inside a repository", server.hub(cache).fetch("o/n", name));
  }
  CHECK(server.requests().empty());
  server.offer("config.json", object_of(TinyCheckpoint().config));
  server.offer("model.safetensors.index.json", R"({"weight_map": {"w": "../../x"}})");
  CHECK_ERROR("outside the folder", server.hub(cache).fetch("o/n"));
  CHECK(cache.files() == Names{"o/n/lock"});
}

}  // namespace
}  // namespace nf

#endif
