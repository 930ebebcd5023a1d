// host/http/socket.cpp: the only file that calls the system's sockets. None of them blocks.
#include "host/http/socket.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <system_error>
#include <thread>

#include "host/os/error.h"

#ifdef _WIN32
#define NOMINMAX 1
#include <winsock2.h>
#include <ws2tcpip.h>
#else
#include <arpa/inet.h>
#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>
#endif

namespace nf::http {
namespace {

constexpr size_t kPieceBytes = 16384;

#ifdef _WIN32

using Native = SOCKET;
using Length = int;
constexpr int kNoSignal = 0;
constexpr int kOwnAddress = SO_EXCLUSIVEADDRUSE;  // SO_REUSEADDR would let another program share the port

void start_sockets() {
  static WSADATA data;
  static const int kFailure = WSAStartup(MAKEWORD(2, 2), &data);
  if (kFailure != 0) throw Error("cannot start Windows Sockets");
}
int last_error() { return WSAGetLastError(); }
bool may_retry() { return last_error() == WSAEWOULDBLOCK; }
void close_native(Native socket) { closesocket(socket); }
int poll_one(pollfd& watched, int milliseconds) { return WSAPoll(&watched, 1, milliseconds); }
void stop_blocking(Native socket) {
  u_long on = 1;
  ioctlsocket(socket, static_cast<long>(FIONBIO), &on);
}

#else

using Native = int;
using Length = size_t;
constexpr int kNoSignal = MSG_NOSIGNAL;
constexpr int kOwnAddress = SO_REUSEADDR;  // or a restart would have to wait for old connections

void start_sockets() {}
int last_error() { return errno; }
bool may_retry() { return errno == EAGAIN || errno == EINTR; }
void close_native(Native socket) { close(socket); }
int poll_one(pollfd& watched, int milliseconds) { return poll(&watched, 1, milliseconds); }
void stop_blocking(Native socket) {
  fcntl(socket, F_SETFL, fcntl(socket, F_GETFL) | O_NONBLOCK);
  fcntl(socket, F_SETFD, FD_CLOEXEC);
}

#endif

Native native(intptr_t handle) { return static_cast<Native>(handle); }

void turn_on(intptr_t handle, int level, int option) {
  const int on = 1;
  setsockopt(native(handle), level, option, reinterpret_cast<const char*>(&on), sizeof on);
}

[[noreturn]] void fail_to(const char* action, const std::string& address, uint16_t port) {
  const std::string reason = std::system_category().message(last_error());
  throw Error(std::string("cannot ") + action + " port " + std::to_string(port) + " of " + address + ": " + reason);
}

using Addresses = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

Addresses look_up(const std::string& host, uint16_t port, int flags) {
  start_sockets();
  addrinfo hints{};
  hints.ai_flags = flags;
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found) != 0)
    throw Error("cannot find the address of \"" + printable(host) + "\"");
  return {found, [](addrinfo* list) { freeaddrinfo(list); }};
}

}  // namespace

bool is_loopback_address(const std::string& text) {
  start_sockets();
  constexpr uint8_t kSixLoopback[16] = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1};
  uint8_t bytes[16] = {};
  if (inet_pton(AF_INET, text.c_str(), bytes) == 1) return bytes[0] == 127;
  return inet_pton(AF_INET6, text.c_str(), bytes) == 1 && std::ranges::equal(bytes, kSixLoopback);
}

Socket::~Socket() {
  if (handle_ != kNone) close_native(native(handle_));
}

std::string Socket::resolve(const std::string& host) {
  const Addresses all = look_up(host, 0, 0);
  const addrinfo* chosen = all.get();
  while (chosen != nullptr && chosen->ai_family != AF_INET) chosen = chosen->ai_next;
  if (chosen == nullptr) chosen = all.get();
  char text[128] = {};
  getnameinfo(chosen->ai_addr, static_cast<socklen_t>(chosen->ai_addrlen), text, sizeof text, nullptr, 0,
              NI_NUMERICHOST);
  return text;
}

Socket Socket::bind(const std::string& address, uint16_t port) {
  const Addresses found = look_up(address, port, AI_NUMERICHOST);
  Socket result(static_cast<intptr_t>(socket(found->ai_family, SOCK_STREAM, 0)));
  if (result.handle_ == kNone) fail_to("listen on", address, port);
  turn_on(result.handle_, SOL_SOCKET, kOwnAddress);
  if (::bind(native(result.handle_), found->ai_addr, static_cast<socklen_t>(found->ai_addrlen)) != 0)
    fail_to("listen on", address, port);
  result.prepare();
  return result;
}

Socket Socket::connect(const std::string& address, uint16_t port) {
  const Addresses found = look_up(address, port, AI_NUMERICHOST);
  Socket result(static_cast<intptr_t>(socket(found->ai_family, SOCK_STREAM, 0)));
  if (::connect(native(result.handle_), found->ai_addr, static_cast<socklen_t>(found->ai_addrlen)) != 0)
    fail_to("connect to", address, port);
  result.prepare();
  return result;
}

void Socket::prepare() const {
  stop_blocking(native(handle_));
  turn_on(handle_, IPPROTO_TCP, TCP_NODELAY);
}

uint16_t Socket::port() const {
  sockaddr_in6 address{};  // the port has the same place in both families
  socklen_t size = sizeof address;
  getsockname(native(handle_), reinterpret_cast<sockaddr*>(&address), &size);
  return ntohs(address.sin6_port);
}

void Socket::listen() const {
  if (::listen(native(handle_), SOMAXCONN) != 0) fail_to("listen on", "this machine", port());
}

bool Socket::wait_for(short event, Milliseconds wait) const {
  pollfd watched{native(handle_), event, 0};
  return poll_one(watched, static_cast<int>(std::clamp<int64_t>(wait.count(), 0, INT32_MAX))) > 0;
}

std::optional<Socket> Socket::accept(Milliseconds wait) const {
  if (!wait_for(POLLIN, wait)) return {};
  Socket client(static_cast<intptr_t>(::accept(native(handle_), nullptr, nullptr)));
  if (client.handle_ == kNone) {
    if (!may_retry()) std::this_thread::sleep_for(wait);  // out of descriptors, until a connection ends
    return {};
  }
  client.prepare();
  return client;
}

Socket::Received Socket::receive(std::string& buffer, Milliseconds wait) const {
  if (!wait_for(POLLIN, wait)) return Received::kNothing;
  char piece[kPieceBytes];
  const auto size = recv(native(handle_), piece, sizeof piece, 0);
  if (size <= 0) return size < 0 && may_retry() ? Received::kNothing : Received::kClosed;
  buffer.append(piece, static_cast<size_t>(size));
  return Received::kBytes;
}

bool Socket::send(std::string_view bytes, Milliseconds wait) const {
  const Clock::time_point deadline = Clock::now() + wait;
  while (!bytes.empty()) {
    const auto size =
        ::send(native(handle_), bytes.data(), static_cast<Length>(std::min<size_t>(bytes.size(), 1 << 20)), kNoSignal);
    if (size >= 0) {
      bytes.remove_prefix(static_cast<size_t>(size));
      continue;
    }
    if (!may_retry() || Clock::now() >= deadline) return false;
    wait_for(POLLOUT, std::chrono::ceil<Milliseconds>(deadline - Clock::now()));
  }
  return true;
}

void Socket::end_sending() const { shutdown(native(handle_), 1); }  // SHUT_WR and SD_SEND

}  // namespace nf::http
