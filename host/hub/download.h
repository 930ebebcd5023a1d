// host/hub/download.h: one file from one address, through the curl program.
#pragma once

#include <string>

namespace nf {

struct Download {
  std::string url;
  std::string token{};  // sent as a bearer token to the address's own host, and to no host that it redirects to
  std::string label{};  // for progress and messages, which never show the address: it may hold a password
  bool show_progress = false;

  // Writes `path` whole or not at all, with scratch files beside it. False if the server has no such file.
  bool save_as(const std::string& path) const;
};

// Escapes all but letters, digits and "/-._~".
std::string url_path(std::string_view path);

}  // namespace nf
