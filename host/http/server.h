// host/http/server.h: accepts connections, and gives each a thread.
#pragma once

#include "host/http/connection.h"

namespace nf::http {

// It is called from many threads at once.
class Handler {
 public:
  virtual ~Handler() = default;

  // Responds, or throws a Refusal. Any other exception but ClientGone counts as a refusal of status 500.
  virtual void handle(Connection& connection) = 0;
  // Responds with the refusal, or ends with it a stream that has started.
  virtual void refuse(Connection& connection, const Refusal& refusal) = 0;
};

// Once `stopping` is set it closes the listener, and returns when the requests that have started are answered.
void serve(Socket listener, const Limits& limits, Handler& handler, const std::atomic<bool>& stopping);

}  // namespace nf::http
