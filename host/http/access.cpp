// host/http/access.cpp: compares names, origins and keys.
#include "host/http/access.h"

#include <algorithm>

#include "fixedpoint/sha256.h"
#include "host/text/utf8.h"

namespace nf::http {
namespace {

// Of "name", "name:80", "[::1]" or "[::1]:80". Anything else comes back whole.
std::string name_of(std::string_view host) {
  if (const size_t last = host.find_last_not_of("0123456789"); last != std::string_view::npos && host[last] == ':')
    host = host.substr(0, last);
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
  return lower_case(host);
}

std::string origin_of(std::string_view url) {
  return lower_case(url.substr(0, url.size() - (url.ends_with('/') ? 1 : 0)));
}

// The time that comparing two of these takes says nothing of the keys.
Digest hash_key(std::string_view key) {
  Sha256 hash;
  hash.add(bytes_of(key));
  return hash.finish();
}

}  // namespace

void Access::check_host(const Head& head) const {
  if (!head.has("host") || (!on_loopback && hosts.empty())) return;
  const std::string name = name_of(head["host"]);
  if (name == "localhost" || is_loopback_address(name)) return;
  if (std::ranges::any_of(hosts, [&](const std::string& host) { return name_of(host) == name; })) return;
  throw Refusal(403, "the Host \"" + printable(name) + "\" is not this server's: see --allow-host", "host_not_allowed");
}

void Access::check_origin(const Head& head) const {
  if (!head.has("origin")) return;
  const std::string origin = origin_of(head["origin"]);
  if (std::ranges::any_of(origins, [&](const std::string& known) { return origin_of(known) == origin; })) return;
  throw Refusal(403, "pages of the Origin \"" + printable(origin) + "\" may not call this server: see --allow-origin",
                "origin_not_allowed");
}

void Access::check_key(const Head& head) const {
  if (keys.empty()) return;
  constexpr std::string_view kScheme = "bearer ";
  const std::string_view given = head["authorization"];
  if (lower_case(given.substr(0, kScheme.size())) != kScheme)
    throw Refusal(401, "an API key is needed, as the header Authorization: Bearer KEY", "invalid_api_key");
  const Digest hash = hash_key(trimmed(given.substr(kScheme.size())));
  if (std::ranges::none_of(keys, [&](const std::string& key) { return hash_key(key) == hash; }))
    throw Refusal(401, "the API key is wrong", "invalid_api_key");
}

bool Access::admit(Connection& connection) const {
  const Head& head = connection.head();
  check_host(head);
  check_origin(head);
  if (!head.has("origin")) return true;
  connection.add_header("Access-Control-Allow-Origin", head["origin"]);
  connection.add_header("Vary", "Origin");
  if (head.method != "OPTIONS") return true;
  connection.add_header("Access-Control-Allow-Methods", "GET, POST");
  connection.add_header("Access-Control-Allow-Headers", head["access-control-request-headers"]);
  connection.respond(204, "", "");
  return false;
}

}  // namespace nf::http
