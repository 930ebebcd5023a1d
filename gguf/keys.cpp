// gguf/keys.cpp: typed look-ups in a file's metadata.
#include "gguf/keys.h"

namespace nf::gguf {

Entry Keys::find(Text key) {
  if (poll_.cancelled()) fail({Code::kCancelled, "cancelled"});
  Entry found;
  for (const Entry& entry : file_.entries()) {
    if (entry.key.size() != prefix_.size() + 1 + key.size() || entry.key[prefix_.size()] != '.') continue;
    if (!entry.key.ends_with(key) || !entry.key.starts_with(prefix_)) continue;
    if (found.found()) fail({Code::kMalformed, "the key {name} appears twice", entry.key});
    found = entry;
  }
  return found;
}

uint32_t Keys::count(Text key, uint32_t fallback) {
  const Entry entry = find(key);
  const bool is_count = entry.is_integer() && entry.count > 0 && static_cast<uint64_t>(entry.integer()) <= UINT32_MAX;
  if (!expect(entry, is_count, "a whole number below 2^32")) return fallback;
  for (uint32_t i = 1; i < entry.count; ++i) {
    if (entry.bits(i) != entry.bits()) {
      fail({Code::kUnsupported, "the key {name} varies by layer, which is not supported", entry.key});
    }
  }
  return static_cast<uint32_t>(entry.integer());
}

Dyadic Keys::real(Text key, Dyadic fallback) {
  const Entry entry = find(key);
  const bool is_real = entry.is_float() && !entry.is_array && entry.float_format().is_finite(entry.bits());
  return expect(entry, is_real, "a finite real number") ? entry.float_format().decode(entry.bits()) : fallback;
}

Text Keys::text(Text key, Text fallback) {
  const Entry entry = find(key);
  const uint8_t* at = entry.values.data();
  return expect(entry, entry.type == ValueType::kString && !entry.is_array, "a string") ? next_string(at) : fallback;
}

bool Keys::flag(Text key, bool fallback) {
  const Entry entry = find(key);
  return expect(entry, entry.type == ValueType::kBool && !entry.is_array, "a bool") ? entry.bits() != 0 : fallback;
}

bool Keys::require(Text key) {
  const bool found = has(key);
  if (!found) fail({Code::kMalformed, "the key {detail}.{name} is missing", key, prefix_});
  return found;
}

void Keys::fail(const Status& status) {
  if (status_.ok()) status_ = status;
}

bool Keys::expect(const Entry& entry, bool is_right, const char* kind) {
  if (entry.found() && !is_right) fail({Code::kMalformed, "the key {name} should be {detail}", entry.key, kind});
  return entry.found() && is_right;
}

}  // namespace nf::gguf
