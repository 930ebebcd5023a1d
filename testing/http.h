// testing/http.h: a server on a free port of loopback, and a client that says exactly what it is given.
#pragma once

#include <doctest/doctest.h>

#include <thread>

#include "host/http/server.h"

namespace nf::http {

inline constexpr Milliseconds kPatience{120000};  // only a fault makes a test wait for this long

class TestServer {
 public:
  explicit TestServer(Handler& handler, const Limits& limits = {}) {
    Socket listener = Socket::bind("127.0.0.1", 0);
    listener.listen();
    port_ = listener.port();
    thread_ = std::thread([&handler, limits, this, own = std::move(listener)]() mutable {
      serve(std::move(own), limits, handler, stopping_);
    });
  }
  ~TestServer() {
    stop();
    thread_.join();
  }

  uint16_t port() const { return port_; }
  void stop() { stopping_ = true; }

 private:
  uint16_t port_ = 0;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

struct TestResponse {
  int status = 0;  // 0 if the server closed the connection instead
  std::string head{};
  std::string body{};

  bool has(const std::string& header) const { return head.find("\r\n" + header) != std::string::npos; }
};

inline std::string post_text(const std::string& path, const std::string& body, const std::string& headers = "") {
  std::string text = "POST " + path + " HTTP/1.1\r\nHost: localhost\r\n" + headers;
  return text.append("Content-Length: ").append(std::to_string(body.size())).append("\r\n\r\n").append(body);
}

inline std::string get_text(const std::string& path) { return "GET " + path + " HTTP/1.1\r\nHost: localhost\r\n\r\n"; }

class TestClient {
 public:
  explicit TestClient(const TestServer& server) : socket_(Socket::connect("127.0.0.1", server.port())) {}

  void send(std::string_view bytes) const { REQUIRE(socket_.send(bytes, kPatience)); }
  TestResponse ask(std::string_view request) {
    send(request);
    return read();
  }

  // Up to and with `end`, or all that is left if the connection closes first.
  std::string read_through(std::string_view end) {
    while (buffer_.find(end) == std::string::npos && receive()) continue;
    const size_t at = buffer_.find(end);
    return take(at == std::string::npos ? buffer_.size() : at + end.size());
  }

  TestResponse read() {
    TestResponse response{.head = read_through("\r\n\r\n")};
    if (response.head.empty()) return response;
    response.status = std::stoi(response.head.substr(9));
    if (const size_t at = response.head.find("Content-Length: "); at != std::string::npos) {
      response.body = take(std::stoul(response.head.substr(at + 16)));
    } else if (response.has("Transfer-Encoding: chunked")) {
      for (size_t size = 1; size != 0; read_through("\r\n"))
        response.body += take(size = std::stoul(read_through("\r\n"), nullptr, 16));
    } else if (response.status == 200) {
      response.body = take(SIZE_MAX);
    }
    return response;
  }

 private:
  bool receive() {
    const Socket::Received received = socket_.receive(buffer_, kPatience);
    REQUIRE(received != Socket::Received::kNothing);
    return received == Socket::Received::kBytes;
  }
  std::string take(size_t size) {
    while (buffer_.size() < size && receive()) continue;
    std::string taken = buffer_.substr(0, size);
    buffer_.erase(0, size);
    return taken;
  }

  Socket socket_;
  std::string buffer_;
};

}  // namespace nf::http
