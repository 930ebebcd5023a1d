// host/http/server.cpp: the loop of the listener, and that of each connection.
#include "host/http/server.h"

#include <algorithm>
#include <list>
#include <thread>

namespace nf::http {
namespace {

// Connections past the limit that are being told so. Any more are closed unanswered.
constexpr size_t kMaxTurnedAway = 64;

void answer_requests(Connection& connection, Handler& handler) {
  for (;;) {
    try {
      if (!connection.next_request()) return;
      handler.handle(connection);
    } catch (const ClientGone&) {
      throw;
    } catch (const Refusal& refusal) {
      handler.refuse(connection, refusal);
    } catch (const std::bad_alloc&) {
      handler.refuse(connection, {503, "out of memory", "out_of_memory"});
    } catch (const std::exception& error) {
      handler.refuse(connection, {500, error.what()});
    }
  }
}

class Client {
 public:
  Client(Socket socket, bool admitted, const Limits& limits, Handler& handler, const std::atomic<bool>& stopping)
      : admitted_(admitted),
        thread_([&, this, own = std::move(socket)]() mutable { run(std::move(own), limits, handler, stopping); }) {}
  ~Client() { thread_.join(); }

  bool admitted() const { return admitted_; }
  bool done() const { return done_; }

 private:
  void run(Socket socket, const Limits& limits, Handler& handler, const std::atomic<bool>& stopping) {
    Connection connection(std::move(socket), limits, stopping);
    try {
      if (admitted_) {
        answer_requests(connection, handler);
      } else {
        handler.refuse(connection,
                       {503, "the server has its limit of " + std::to_string(limits.connections) + " connections",
                        "server_is_overloaded"});
      }
      connection.linger();
    } catch (const std::exception&) {
      // There is nobody left to tell.
    }
    done_ = true;
  }

  bool admitted_;
  std::atomic<bool> done_ = false;
  std::thread thread_;
};

}  // namespace

void serve(Socket listener, const Limits& limits, Handler& handler, const std::atomic<bool>& stopping) {
  std::list<Client> clients;
  const Socket closed_first = std::move(listener);
  while (!stopping) {
    std::optional<Socket> socket = closed_first.accept(kWaitSlice);
    clients.remove_if([](const Client& client) { return client.done(); });
    if (!socket) continue;
    const auto admitted = static_cast<size_t>(std::ranges::count_if(clients, &Client::admitted));
    const bool has_room = admitted < limits.connections;
    if (!has_room && clients.size() - admitted >= kMaxTurnedAway) continue;
    try {
      clients.emplace_back(std::move(*socket), has_room, limits, handler, stopping);
    } catch (const std::exception&) {
      continue;  // the system has no thread for it, so it is closed
    }
  }
}

}  // namespace nf::http
