// host/hub/download.h: one file from one address, through the curl program, with retries and a check of its hash.
#pragma once

#include <cstdint>
#include <string>

#include "host/hub/curl.h"
#include "host/hub/hub.h"

namespace nf {

struct Download {
  enum class Outcome : uint8_t { kSaved, kAbsent, kRefused, kFailed, kUnreachable };

  const Hub& hub;
  std::string address;  // below the endpoint, which no message shows: it may hold a password
  std::string label;
  std::string path;      // bytes that are there already are taken for the file's start
  std::string sha256{};  // if it is not known here, the server may give it
  uint64_t size = 0;     // 0 if it is not known

  Response response{};    // the last one
  std::string failure{};  // a message, unless the file was saved

  // After a failure, what has come stays at `path` for the next run, which keeps it only if a hash bears it out.
  Outcome run();
};

bool has_sha256(const std::string& path, const std::string& sha256);

}  // namespace nf
