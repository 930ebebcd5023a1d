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

  // Calls `check`, until it fails, with each entry of the file that no look-up has found. `key` is what follows the
  // prefix and its dot, and is empty for an entry with another prefix.
  Status check_unread(Status (*check)(const Entry& entry, Text key)) const;

  bool require(Text key);
  void fail(const Status& status);
  const Status& status() const { return status_; }

 private:
  static constexpr uint32_t kMaxTracked = 256;  // any further keys with the prefix count as unread

  Text after_prefix(const Entry& entry) const;
  bool expect(const Entry& entry, bool is_right, const char* kind);

  const File& file_;
  Text prefix_;
  Poll poll_;
  Status status_;
  uint32_t read_[kMaxTracked / 32]{};  // a bit for each entry with the prefix, in the file's order
};

}  // namespace nf::gguf
