// host/http/socket.h: TCP sockets on POSIX and Windows, with a limit on every wait.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace nf::http {

using Clock = std::chrono::steady_clock;
using Milliseconds = std::chrono::milliseconds;

// Whether the text is an address of this machine's loopback, such as 127.0.0.1 or ::1. No name is looked up.
bool is_loopback_address(const std::string& text);

// A failure to resolve, bind, listen or connect is an Error.
class Socket {
 public:
  enum class Received : uint8_t { kBytes, kNothing, kClosed };

  Socket(Socket&& other) noexcept : handle_(std::exchange(other.handle_, kNone)) {}
  Socket& operator=(Socket&&) = delete;
  ~Socket();

  // The numeric form of a name or an address, IPv4 if it has both.
  static std::string resolve(const std::string& host);
  // Both take a numeric address. Port 0 binds a free one.
  static Socket bind(const std::string& address, uint16_t port);
  static Socket connect(const std::string& address, uint16_t port);

  uint16_t port() const;
  void listen() const;
  std::optional<Socket> accept(Milliseconds wait) const;

  // Appends what has arrived.
  Received receive(std::string& buffer, Milliseconds wait) const;
  // False if the peer has gone, or has not taken it all in time.
  bool send(std::string_view bytes, Milliseconds wait) const;
  void end_sending() const;

 private:
  static constexpr intptr_t kNone = -1;

  explicit Socket(intptr_t handle) : handle_(handle) {}
  void prepare() const;
  bool wait_for(short event, Milliseconds wait) const;

  intptr_t handle_;
};

}  // namespace nf::http
