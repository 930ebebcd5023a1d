// host/http/request_reader.h: cuts a stream of bytes into the requests of HTTP/1.0 and 1.1.
#pragma once

#include <functional>

#include "host/http/message.h"

namespace nf::http {

// Whatever a proxy could frame in another way is a Refusal, after which the stream cannot be read on.
class RequestReader {
 public:
  // Appends at least one byte, or throws.
  using Source = std::function<void(std::string& buffer)>;

  RequestReader(const Limits& limits, Source source) : limits_(limits), source_(std::move(source)) {}

  Head read_head();
  std::string read_body(const Head& head);

  // For bytes that arrive between reads.
  void add(std::string_view bytes) { buffer_ += bytes; }
  size_t unread() const { return buffer_.size() - taken_; }

 private:
  void fill();
  std::optional<std::string> read_line(size_t& budget);
  void read_bytes(uint64_t count, std::string& body);
  std::string read_chunks();

  Limits limits_;
  Source source_;
  std::string buffer_;
  size_t taken_ = 0;
};

}  // namespace nf::http
