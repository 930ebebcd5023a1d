// host/http/connection.cpp: deadlines, keep-alive and the framing of responses.
#include "host/http/connection.h"

#include <charconv>

#include "host/text/utf8.h"

namespace nf::http {
namespace {

constexpr Milliseconds kLinger{2000};

constexpr std::pair<int, const char*> kReasons[] = {{200, "OK"},
                                                    {204, "No Content"},
                                                    {400, "Bad Request"},
                                                    {401, "Unauthorized"},
                                                    {403, "Forbidden"},
                                                    {404, "Not Found"},
                                                    {405, "Method Not Allowed"},
                                                    {408, "Request Timeout"},
                                                    {413, "Content Too Large"},
                                                    {415, "Unsupported Media Type"},
                                                    {431, "Request Header Fields Too Large"},
                                                    {500, "Internal Server Error"},
                                                    {501, "Not Implemented"},
                                                    {503, "Service Unavailable"},
                                                    {505, "HTTP Version Not Supported"}};

const char* reason_for(int status) {
  for (const auto& [known, reason] : kReasons) {
    if (known == status) return reason;
  }
  return "";
}

}  // namespace

Connection::Connection(Socket socket, const Limits& limits, const std::atomic<bool>& stopping)
    : socket_(std::move(socket)),
      limits_(limits),
      stopping_(stopping),
      reader_(limits, [this](std::string& buffer) { receive(buffer); }) {}

// ---- Reading ----

bool Connection::await_request() {
  const Clock::time_point deadline = Clock::now() + limits_.timeout;
  while (reader_.unread() == 0) {
    std::string bytes;
    if (socket_.receive(bytes, kWaitSlice) == Socket::Received::kClosed) return false;
    if (bytes.empty() && (stopping_ || Clock::now() >= deadline)) return false;
    reader_.add(bytes);
  }
  return true;
}

void Connection::receive(std::string& buffer) {
  while (Clock::now() < deadline_) {
    const Socket::Received received = socket_.receive(buffer, kWaitSlice);
    if (received == Socket::Received::kBytes) return;
    if (received == Socket::Received::kClosed) throw ClientGone();
  }
  throw Refusal(408, "the request did not arrive in time", "request_timeout");
}

bool Connection::next_request() {
  if (closing_ || !await_request()) return false;
  head_ = {};
  added_headers_.clear();
  status_ = 0;
  read_whole_ = false;
  deadline_ = Clock::now() + limits_.timeout;
  head_ = reader_.read_head();
  read_whole_ = !head_.has_body();
  return true;
}

std::string Connection::read_body() {
  if (lower_case(head_["expect"]) == "100-continue" && !head_.is_http_1_0) send("HTTP/1.1 100 Continue\r\n\r\n");
  deadline_ = Clock::now() + limits_.timeout;
  std::string body = reader_.read_body(head_);
  read_whole_ = true;
  return body;
}

// The end of the stream lies behind any further requests. If those are too many to keep, this one is the last.
void Connection::check_client() {
  std::string bytes;
  if (socket_.receive(bytes, {}) == Socket::Received::kClosed) throw ClientGone();
  if (reader_.unread() > limits_.body_bytes) closing_ = true;
  if (!closing_) reader_.add(bytes);
}

void Connection::linger() {
  if (status_ == 0 || (read_whole_ && reader_.unread() == 0)) return;
  socket_.end_sending();
  const Clock::time_point deadline = Clock::now() + min(kLinger, limits_.timeout);
  for (std::string bytes; Clock::now() < deadline; bytes.clear()) {
    if (socket_.receive(bytes, kWaitSlice) == Socket::Received::kClosed) return;
  }
}

// ---- Writing ----

void Connection::send(std::string_view bytes) {
  if (!socket_.send(bytes, limits_.timeout)) throw ClientGone();
}

void Connection::add_header(std::string_view name, std::string_view value) {
  added_headers_.append(name).append(": ").append(value).append("\r\n");
}

std::string Connection::response_head(int status, std::string_view type) {
  status_ = status;
  closing_ = closing_ || !read_whole_ || stopping_ || head_.is_http_1_0 ||
             lower_case(head_["connection"]).find("close") != std::string::npos;
  if (closing_) add_header("Connection", "close");
  if (!type.empty()) add_header("Content-Type", type);
  std::string text = "HTTP/1.1 ";
  text.append(std::to_string(status)).append(" ").append(reason_for(status)).append("\r\n");
  return text.append(added_headers_).append("\r\n");
}

void Connection::respond(int status, std::string_view type, std::string_view body) {
  if (status != 204) add_header("Content-Length", std::to_string(body.size()));
  send(response_head(status, type).append(head_.method == "HEAD" ? "" : body));
}

void Connection::stream(std::string_view type, std::string_view part) {
  if (part.empty()) return;
  std::string bytes;
  if (status_ == 0) {
    if (!head_.is_http_1_0) add_header("Transfer-Encoding", "chunked");
    add_header("Cache-Control", "no-cache");
    add_header("X-Accel-Buffering", "no");  // or nginx would hold the parts back
    bytes = response_head(200, type);
  }
  if (head_.is_http_1_0) return send(bytes.append(part));
  char digits[16];
  bytes.append(digits, std::to_chars(std::begin(digits), std::end(digits), part.size(), 16).ptr);
  send(bytes.append("\r\n").append(part).append("\r\n"));
}

void Connection::end_stream() {
  if (!head_.is_http_1_0) send("0\r\n\r\n");
}

}  // namespace nf::http
