// host/http/request_reader.cpp: the message syntax of RFC 9112.
#include "host/http/request_reader.h"

#include <algorithm>
#include <charconv>

#include "host/text/utf8.h"

namespace nf::http {
namespace {

[[noreturn]] void refuse_syntax(const std::string& message) { throw Refusal(400, message, "malformed_request"); }

[[noreturn]] void refuse_size(size_t limit) {
  throw Refusal(413, "a request's body may have " + std::to_string(limit) + " bytes", "request_too_large");
}

bool is_token(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](char c) {
    return c > ' ' && c < '\x7F' && std::string_view("\"(),/:;<=>?@[\\]{}").find(c) == std::string_view::npos;
  });
}

// Saturates, so that a huge number is too large and not malformed.
uint64_t parse_length(std::string_view digits, int base, const char* what) {
  uint64_t value = 0;
  const char* const end = digits.data() + digits.size();
  const auto [stop, error] = std::from_chars(digits.data(), end, value, base);
  if (stop != end || error == std::errc::invalid_argument) refuse_syntax(std::string(what) + " is not a number");
  return error == std::errc{} ? value : UINT64_MAX;
}

void parse_request_line(std::string_view line, Head& head) {
  const size_t first = line.find(' ');
  const size_t last = line.rfind(' ');
  const std::string_view version = line.substr(last + 1);
  if (first == last || !is_token(line.substr(0, first)) || !version.starts_with("HTTP/"))
    refuse_syntax("the first line should be like POST /path HTTP/1.1");
  if (version != "HTTP/1.1" && version != "HTTP/1.0") throw Refusal(505, "only HTTP/1.1 and HTTP/1.0 are spoken");
  const std::string_view target = line.substr(first + 1, last - first - 1);
  if (!target.starts_with('/') || target.find_first_of(" \t") != std::string_view::npos)
    refuse_syntax("the target should be a path, with no spaces");
  head.method = line.substr(0, first);
  head.path = target.substr(0, target.find('?'));
  head.is_http_1_0 = version == "HTTP/1.0";
}

void parse_header(std::string_view line, Head& head) {
  const size_t colon = line.find(':');
  if (colon == std::string_view::npos || !is_token(line.substr(0, colon)))
    refuse_syntax("a header should be like Name: value");
  const auto [entry, is_new] = head.headers.try_emplace(lower_case(line.substr(0, colon)));
  if (!is_new && entry->first == "host") refuse_syntax("Host is given twice");
  entry->second.append(is_new ? "" : ", ").append(trimmed(line.substr(colon + 1)));
}

void parse_framing(Head& head) {
  if (head.has("content-length")) head.content_length = parse_length(head["content-length"], 10, "Content-Length");
  head.chunked = head.has("transfer-encoding");
  if (!head.chunked) return;
  if (head.has("content-length") || head.is_http_1_0)
    refuse_syntax("Transfer-Encoding needs HTTP/1.1, and no Content-Length");
  if (lower_case(head["transfer-encoding"]) != "chunked") throw Refusal(501, "Transfer-Encoding may only be chunked");
}

}  // namespace

void RequestReader::fill() {
  buffer_.erase(0, std::exchange(taken_, 0));
  source_(buffer_);
}

// Without its ending. Nothing if it has more bytes than the budget, from which they are taken.
std::optional<std::string> RequestReader::read_line(size_t& budget) {
  for (size_t size = 0; size < budget; ++size) {
    if (size == unread()) fill();
    const auto byte = static_cast<unsigned char>(buffer_[taken_ + size]);
    const bool after_return = size != 0 && buffer_[taken_ + size - 1] == '\r';
    if (byte == '\n' && after_return) {
      budget -= size + 1;
      return buffer_.substr(std::exchange(taken_, taken_ + size + 1), size - 1);
    }
    if (byte == '\n' || after_return) refuse_syntax("a line should end with CR LF");
    if ((byte < ' ' && byte != '\t' && byte != '\r') || byte == 0x7F)
      refuse_syntax("this is not plain HTTP; for https, put a proxy in front");
  }
  return {};
}

Head RequestReader::read_head() {
  size_t budget = limits_.head_bytes;
  const auto next_line = [&] {
    if (std::optional<std::string> line = read_line(budget)) return std::move(*line);
    throw Refusal(431, "a request's headers may have " + std::to_string(limits_.head_bytes) + " bytes",
                  "request_too_large");
  };
  std::string line;
  while (line.empty()) line = next_line();
  Head head;
  parse_request_line(line, head);
  while (!(line = next_line()).empty()) parse_header(line, head);
  if (!head.is_http_1_0 && !head.has("host")) refuse_syntax("Host is missing");
  parse_framing(head);
  if (head.content_length > limits_.body_bytes) refuse_size(limits_.body_bytes);
  return head;
}

void RequestReader::read_bytes(uint64_t count, std::string& body) {
  if (count > limits_.body_bytes - body.size()) refuse_size(limits_.body_bytes);
  for (auto left = static_cast<size_t>(count); left != 0;) {
    if (unread() == 0) fill();
    const size_t size = min(left, unread());
    body.append(buffer_, taken_, size);
    taken_ += size;
    left -= size;
  }
}

std::string RequestReader::read_chunks() {
  size_t budget = limits_.body_bytes;  // for the framing and the trailers
  const auto next_line = [&] {
    if (std::optional<std::string> line = read_line(budget)) return std::move(*line);
    refuse_size(limits_.body_bytes);
  };
  for (std::string body;;) {
    const std::string line = next_line();
    const uint64_t size = parse_length(std::string_view(line).substr(0, line.find(';')), 16, "a chunk's size");
    if (size == 0) {
      while (!next_line().empty()) continue;
      return body;
    }
    read_bytes(size, body);
    if (!next_line().empty()) refuse_syntax("a chunk is longer than its size");
  }
}

std::string RequestReader::read_body(const Head& head) {
  if (head.has("content-encoding") && lower_case(head["content-encoding"]) != "identity")
    throw Refusal(415, "a request's body may not be compressed");
  if (head.chunked) return read_chunks();
  std::string body;
  read_bytes(head.content_length, body);
  return body;
}

}  // namespace nf::http
