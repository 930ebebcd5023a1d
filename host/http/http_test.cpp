// host/http/http_test.cpp: requests as bytes, who is admitted, and a server on loopback.
#include "testing/http.h"

#include "host/http/access.h"

namespace nf::http {
namespace {

template <class Work>
int refusal_status(Work work) try {
  work();
  return 0;
} catch (const Refusal& refusal) {
  return refusal.status();
}

// It is given one byte at a time.
RequestReader reader_of(std::string bytes, const Limits& limits = {}) {
  return {limits, [bytes = std::move(bytes), at = size_t{0}](std::string& buffer) mutable {
            if (at == bytes.size()) throw ClientGone();
            buffer += bytes[at++];
          }};
}

Head head_with(const std::string& headers) {
  return reader_of("GET / HTTP/1.0\r\n" + headers + "\r\n\r\n").read_head();
}

TEST_CASE("HTTP requests are read one after another, with a length or in chunks") {
  RequestReader reader = reader_of(
      "\r\nPOST /a?b=c HTTP/1.1\r\nHOST: \t x \r\ncontent-length:3\r\nA: 1\r\na: 2\r\n\r\nabc"
      "POST /d HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: Chunked\r\n\r\n"
      "2;e=f\r\n\r\n\r\nA\r\n0123456789\r\n0\r\nTrailer: g\r\n\r\nGET / HTTP/1.0\r\n\r\n");
  const Head first = reader.read_head();
  CHECK(first == Head{"POST", "/a", false, {{"host", "x"}, {"content-length", "3"}, {"a", "1, 2"}}, 3});
  CHECK(reader.read_body(first) == "abc");
  CHECK(reader.read_body(reader.read_head()) == "\r\n0123456789");
  CHECK(reader.read_head() == Head{"GET", "/", true});
}

TEST_CASE("an HTTP request that is malformed, ambiguous or too large is refused with its own status") {
  const std::string start = "POST / HTTP/1.1\r\nHost: x\r\n";
  const std::string chunked = start + "Transfer-Encoding: chunked\r\n\r\n";
  const std::pair<std::string, int> cases[] = {{"\x16", 400},
                                               {"GET /\r\n", 400},
                                               {"GET  / HTTP/1.1\r\n", 400},
                                               {"GET / HTTP/1.1\n", 400},
                                               {"PRI * HTTP/2.0\r\n", 505},
                                               {"GET / HTTP/1.1\r\n\r\n", 400},
                                               {start + "Host: x\r\n", 400},
                                               {start + "A : b\r\n", 400},
                                               {start + " folded: b\r\n", 400},
                                               {start + "A: b\rc", 400},
                                               {start + "Content-Length: +1\r\n\r\n", 400},
                                               {start + "Content-Length:\r\n\r\n", 400},
                                               {start + "Content-Length: 1\r\nContent-Length: 1\r\n\r\n", 400},
                                               {start + "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", 400},
                                               {start + "Transfer-Encoding: gzip, chunked\r\n\r\n", 501},
                                               {start + "Content-Encoding: gzip\r\n\r\n", 415},
                                               {start + "Content-Length: 16\r\n\r\n0123456789abcdef", 0},
                                               {start + "Content-Length: 17\r\n\r\n", 413},
                                               {start + "Content-Length: 18446744073709551617\r\n\r\n", 413},
                                               {start + "A: " + std::string(94, 'a') + "\r\n\r\n", 0},
                                               {start + "A: " + std::string(95, 'a') + "\r\n\r\n", 431},
                                               {chunked + "0x1\r\n", 400},
                                               {chunked + "1\r\nab\r\n", 400},
                                               {chunked + "9\r\n123456789\r\n8\r\n", 413},
                                               {chunked + "1;" + std::string(16, 'a'), 413}};
  for (const auto& [bytes, status] : cases) {
    const std::string context = bytes;
    INFO(context);
    RequestReader reader = reader_of(bytes, {.head_bytes = 127, .body_bytes = 16});
    CHECK(refusal_status([&] { reader.read_body(reader.read_head()); }) == status);
  }
}

TEST_CASE("on loopback only its own names and the allowed ones are a server's Host") {
  const auto status = [](const Access& access, const std::string& host) {
    return refusal_status([&] { access.check_host(head_with("Host: " + host)); });
  };
  const Access loopback{.hosts = {"Proxy.test"}};
  for (const char* host : {"localhost", "LOCALHOST:80", "127.0.0.1:8080", "[::1]", "[::1]:1", "proxy.test:443"})
    CHECK_MESSAGE(status(loopback, host) == 0, std::string(host));
  for (const char* host : {"", "a.test", "localhost.a.test", "127.0.0.1.a.test", "0.0.0.0:80", "localhost:1@a.test"})
    CHECK_MESSAGE(status(loopback, host) == 403, std::string(host));
  CHECK(status({.on_loopback = false}, "a.test") == 0);
  CHECK(status({.on_loopback = false, .hosts = {"b.test"}}, "a.test") == 403);
}

TEST_CASE("a server with API keys takes any one of them, whole, as a bearer token") {
  const Access access{.keys = {"one", "two"}};
  const auto status = [&](const char* header) { return refusal_status([&] { access.check_key(head_with(header)); }); };
  CHECK(status("Authorization: Bearer one") == 0);
  CHECK(status("authorization: bearer  two") == 0);
  for (const char* header : {"A: one", "Authorization: one", "Authorization: Bearer", "Authorization: Bearer on",
                             "Authorization: Bearer ONE", "Authorization: Bearer one1"})
    CHECK_MESSAGE(status(header) == 401, std::string(header));
}

struct EchoHandler : Handler {
  void handle(Connection& connection) override {
    if (!Access{.origins = {"http://page.test/"}}.admit(connection)) return;
    const std::string body = connection.read_body();
    const std::string& path = connection.head().path;
    if (path == "/") return connection.respond(200, "text/plain", body);
    if (path == "/throw") throw std::logic_error("thrown");
    connection.stream("text/plain", "first");
    try {
      while (path == "/flood") connection.stream("text/plain", std::string(1 << 16, 'a'));
      for (; path == "/wait" && !released; std::this_thread::yield()) connection.check_client();
    } catch (const ClientGone&) {
      ++gone;
      gone.notify_all();
      throw;
    }
    connection.stream("text/plain", "second");
    connection.end_stream();
  }
  void refuse(Connection& connection, const Refusal& refusal) override {
    connection.respond(refusal.status(), "text/plain", refusal.what());
  }

  std::atomic<bool> released = false;
  std::atomic<int> gone = 0;
};

TEST_CASE("a connection serves requests in turn, until one is left unread or asks to close") {
  EchoHandler handler;
  const TestServer server(handler);
  TestClient client(server);
  CHECK(client.ask(post_text("/", "one") + post_text("/throw", "") + get_text("/stream")).body == "one");
  CHECK(client.read().status == 500);
  CHECK(client.read().body == "firstsecond");
  CHECK(client.ask("POST / HTTP/1.1\r\nHost: localhost\r\nExpect: 100-continue\r\nContent-Length: 3\r\n\r\n").status ==
        100);
  CHECK(client.ask("two").body == "two");
  CHECK(client.ask(post_text("/", "", "Connection: Close\r\n")).has("Connection: close"));
  CHECK(client.read().status == 0);

  CHECK(TestClient(server).ask("GET /stream HTTP/1.0\r\n\r\n").body == "firstsecond");

  TestClient page(server);  // the body of its refused request must not pass for another request
  CHECK(page.ask(post_text("/", get_text("/"), "Origin: http://other.test\r\n")).status == 403);
  CHECK(page.read().status == 0);

  TestClient allowed(server);
  const TestResponse preflight = allowed.ask(
      "OPTIONS / HTTP/1.1\r\nHost: localhost\r\nOrigin: http://page.test\r\n"
      "Access-Control-Request-Headers: authorization\r\n\r\n");
  CHECK(preflight.status == 204);
  CHECK(preflight.has("Access-Control-Allow-Headers: authorization"));
  CHECK(
      allowed.ask(post_text("/", "", "Origin: http://page.test\r\n")).has("Access-Control-Allow-Origin: http://page"));
}

TEST_CASE("a client past a limit is answered, even while it goes on sending") {
  EchoHandler handler;
  const TestServer server(handler, {.body_bytes = 16, .connections = 2});
  TestClient first(server);
  CHECK(first.ask(get_text("/")).status == 200);
  TestClient second(server);
  CHECK(second.ask(post_text("/", std::string(1 << 20, 'a'))).status == 413);
  CHECK(TestClient(server).ask(get_text("/")).status == 503);
  CHECK(first.ask(get_text("/")).status == 200);
}

TEST_CASE("a client that is idle, stalls or leaves loses its connection") {
  EchoHandler handler;
  const TestServer server(handler, {.timeout = Milliseconds(200)});
  TestClient idle(server);
  TestClient in_head(server);
  TestClient in_body(server);
  TestClient deaf(server);
  in_head.send("GET / HT");
  in_body.send("POST / HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n\r\na");
  deaf.send(get_text("/flood"));
  {
    TestClient leaving(server);
    leaving.send(get_text("/wait"));
    leaving.read_through("first");
  }
  CHECK(idle.read().status == 0);
  CHECK(in_head.read().status == 408);
  CHECK(in_body.read().status == 408);
  for (int seen = 0; (seen = handler.gone) < 2;) handler.gone.wait(seen);
}

TEST_CASE("a server that is stopping closes idle connections, and finishes its responses") {
  EchoHandler handler;
  TestServer server(handler);
  TestClient idle(server);
  TestClient busy(server);
  busy.send(get_text("/wait"));
  busy.read_through("first");
  server.stop();
  CHECK(idle.read().status == 0);
  handler.released = true;
  CHECK(busy.read_through("never") == "\r\n6\r\nsecond\r\n0\r\n\r\n");
}

}  // namespace
}  // namespace nf::http
