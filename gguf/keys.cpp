// gguf/keys.cpp: typed look-ups in a file's metadata.
#include "gguf/keys.h"

namespace nf::gguf {

Text Keys::after_prefix(const Entry& entry) const {
  const size_t dot = prefix_.size();
  const bool has_prefix = entry.key.size() > dot && entry.key[dot] == '.' && entry.key.starts_with(prefix_);
  return has_prefix ? entry.key.from(dot + 1) : Text{};
}

Entry Keys::find(Text key) {
  if (poll_.cancelled()) fail({Code::kCancelled, "cancelled"});
  Entry found;
  uint32_t next = 0;
  for (const Entry& entry : file_.entries()) {
    const Text name = after_prefix(entry);
    if (name.empty()) continue;
    const uint32_t index = next++;
    if (name != key) continue;
    if (index < kMaxTracked) read_[index / 32] |= uint32_t{1} << index % 32;
    if (found.found()) fail({Code::kMalformed, "the key {name} appears twice", entry.key});
    found = entry;
  }
  return found;
}

Status Keys::check_unread(Status (*check)(const Entry& entry, Text key)) const {
  uint32_t next = 0;
  for (const Entry& entry : file_.entries()) {
    const Text name = after_prefix(entry);
    const uint32_t index = name.empty() ? kMaxTracked : next++;
    if (index >= kMaxTracked || (read_[index / 32] >> index % 32 & 1) == 0) NF_TRY(check(entry, name));
  }
  return {};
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
