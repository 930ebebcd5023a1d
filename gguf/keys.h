// gguf/keys.h: typed look-ups in a file's metadata.
#pragma once

#include "gguf/reader.h"

namespace nf::gguf {

// Finds "<prefix>.<key>". The first fault is kept and later look-ups go on with harmless values, so that a caller reads
// all its keys and then checks `status` once. A look-up without a fallback requires its key.
class Keys {
 public:
  // Each look-up polls, and being cancelled is a fault like any other.
  Keys(const File& file, Text prefix, Poll poll = {}) : file_(file), prefix_(prefix), poll_(poll) {}

  Entry find(Text key);
  bool has(Text key) { return find(key).found(); }
  // An integer of any type from 0 to 2^32 - 1. An array of equal ones, as some files have per layer, counts as one.
  uint32_t count(Text key) { return require(key) ? count(key, 0) : 0; }
  uint32_t count(Text key, uint32_t fallback);
  Dyadic real(Text key) { return require(key) ? real(key, {}) : Dyadic{}; }
  Dyadic real(Text key, Dyadic fallback);
  Text text(Text key) { return require(key) ? text(key, {}) : Text{}; }
  Text text(Text key, Text fallback);
  bool flag(Text key, bool fallback);

  bool require(Text key);
  void fail(const Status& status);
  const Status& status() const { return status_; }

 private:
  bool expect(const Entry& entry, bool is_right, const char* kind);

  const File& file_;
  Text prefix_;
  Poll poll_;
  Status status_;
};

}  // namespace nf::gguf
