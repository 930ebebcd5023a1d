// host/http/connection.h: one client's requests, and the response to each.
#pragma once

#include <atomic>

#include "host/http/request_reader.h"

namespace nf::http {

// How often a thread that waits looks at whether to go on.
inline constexpr Milliseconds kWaitSlice{50};

// Whatever reads or writes throws ClientGone if the client has left, or takes nothing in time.
class Connection {
 public:
  // Once `stopping` is set, no further request is awaited.
  Connection(Socket socket, const Limits& limits, const std::atomic<bool>& stopping);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  // Reads the next head. False if the connection is over.
  bool next_request();
  const Head& head() const { return head_; }
  std::string read_body();
  // For a handler that waits, so that it does no work for nobody.
  void check_client();

  // These come before the response. The value must have no line break.
  void add_header(std::string_view name, std::string_view value);
  void respond(int status, std::string_view type, std::string_view body);
  // A response of status 200, whose head goes out with its first part.
  void stream(std::string_view type, std::string_view part);
  void end_stream();
  // 0 until a response has started.
  int status() const { return status_; }

  // Reads on for a moment, since closing on unread bytes can destroy the response on its way.
  void linger();

 private:
  bool await_request();
  void receive(std::string& buffer);
  std::string response_head(int status, std::string_view type);
  void send(std::string_view bytes);

  Socket socket_;
  Limits limits_;
  const std::atomic<bool>& stopping_;
  RequestReader reader_;
  Clock::time_point deadline_;
  Head head_;
  std::string added_headers_;
  int status_ = 0;
  bool read_whole_ = false;  // nothing of the request is left to read
  bool closing_ = false;
};

}  // namespace nf::http
