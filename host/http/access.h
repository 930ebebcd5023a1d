// host/http/access.h: who may use a server, going by a request's Host, Origin and API key.
#pragma once

#include <vector>

#include "host/http/connection.h"

namespace nf::http {

// Each check throws a Refusal.
struct Access {
  // A web page can make its own name lead to loopback, so there only known names are answered. Elsewhere the key
  // guards the server, and any name is answered unless `hosts` lists some.
  bool on_loopback = true;
  std::vector<std::string> hosts{};    // besides localhost and loopback addresses
  std::vector<std::string> origins{};  // of the web pages that may call, such as http://localhost:3000
  std::vector<std::string> keys{};     // with none, none is needed

  void check_host(const Head& head) const;
  void check_origin(const Head& head) const;
  void check_key(const Head& head) const;

  // Checks Host and Origin, and adds the headers of CORS. False if that has answered the request, as a preflight.
  bool admit(Connection& connection) const;
};

}  // namespace nf::http
