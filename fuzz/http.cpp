// fuzz/http.cpp: HTTP requests. They must read the same however the stream is cut, and keep within the limits.
#include "fuzz/targets.h"
#include "host/http/access.h"

namespace nf::fuzz {
namespace {

constexpr http::Limits kSmallLimits{.head_bytes = 256, .body_bytes = 64};

struct Reading {
  std::vector<std::pair<http::Head, std::string>> requests{};
  std::string failure{};

  bool operator==(const Reading&) const = default;
};

Reading read_in_pieces(std::string_view rest, size_t piece) {
  http::RequestReader reader(kSmallLimits, [&](std::string& buffer) {
    if (rest.empty()) throw http::ClientGone();
    buffer += rest.substr(0, piece);
    rest.remove_prefix(min(piece, rest.size()));
  });
  Reading reading;
  try {
    while (!rest.empty() || reader.unread() != 0) {
      const http::Head head = reader.read_head();
      reading.requests.emplace_back(head, reader.read_body(head));
    }
  } catch (const Error& error) {
    reading.failure = error.what();
  }
  return reading;
}

Inputs seeds() {
  return {
      "POST /v1/x?y HTTP/1.1\r\nHost: [::1]:80\r\nAuthorization: Bearer k\r\nContent-Length: 2\r\n\r\n{}"
      "GET / HTTP/1.0\r\nOrigin: http://a.test\r\nAuthorization: Bearer k\r\n\r\n",
      "POST / HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer k\r\nTransfer-Encoding: chunked\r\n\r\n"
      "a;b=c\r\n0123456789\r\n1\r\nx\r\n0\r\nA: b\r\n\r\n"};
}

void run(const std::string& input) {
  const Reading whole = read_in_pieces(input, input.size());
  for (const size_t piece : {1U, 7U}) expect(read_in_pieces(input, piece) == whole, "cuts change nothing");
  const http::Access access{.origins = {"http://a.test"}, .keys = {"k"}};
  for (const auto& [head, body] : whole.requests) {
    expect(body.size() <= kSmallLimits.body_bytes, "a body keeps its limit");
    expect(head.chunked || body.size() == head.content_length, "a body has its stated length");
    for (const auto& [name, value] : head.headers)
      expect(value.find_first_of("\r\n") == std::string::npos, "a header is safe to send back");
    access.check_host(head);
    access.check_origin(head);
    access.check_key(head);
  }
  if (!whole.failure.empty()) throw Error(whole.failure);
}

}  // namespace

const Target kHttp{"http", seeds, run};

}  // namespace nf::fuzz
