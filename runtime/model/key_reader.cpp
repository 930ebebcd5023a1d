// runtime/model/key_reader.cpp: refuses a value outside its range, by the name of its key.
#include "runtime/model/key_reader.h"

#include "fixedpoint/elementary.h"

namespace nf {

// Only some sizes may be listed for each layer. Any other list, such as one of windows, has another meaning.
uint32_t KeyReader::count(Text key, uint32_t fallback) {
  const bool by_layer =
      key.ends_with("feed_forward_length") || key.starts_with("attention.head_count") || key == "expert_used_count";
  if (!by_layer && find(key).is_array) fail({Code::kUnsupported, "{name} is a list, which is not supported", key});
  return Keys::count(key, fallback);
}

uint32_t KeyReader::size(Text key, uint32_t limit, uint32_t fallback) {
  if (fallback == 0) require(key);
  const uint32_t value = count(key, fallback);
  if (value >= 1 && value <= limit) return value;
  fail({.code = Code::kUnsupported,
        .what = "{name} is {a}, and must be from 1 to {b}",
        .name = key,
        .a = value,
        .b = limit});
  return 1;
}

uint32_t KeyReader::sizes(Text key, uint32_t layers, uint32_t least, uint32_t limit, uint32_t fallback,
                          gguf::Entry& list) {
  const gguf::Entry entry = find(key);
  if (!entry.is_array) return size(key, limit, fallback);
  bool valid = entry.is_integer() && entry.count == layers;
  uint32_t largest = 1;
  for (uint32_t i = 0; valid && i < layers; ++i) {
    valid = entry.integer(i) >= least && entry.integer(i) <= limit;
    if (valid) largest = max(largest, static_cast<uint32_t>(entry.integer(i)));
  }
  if (valid) {
    list = entry;
  } else {
    fail({.code = Code::kMalformed,
          .what = "{name} should list a size from {a} to {b} for each layer",
          .name = key,
          .a = least,
          .b = limit});
  }
  return largest;
}

Dyadic KeyReader::positive(Text key, Dyadic fallback, int min_bits, int max_bits) {
  const Dyadic value = real(key, fallback);
  if (value.mantissa > 0 && value.integer_bits() > min_bits && value.integer_bits() <= max_bits) return value;
  fail({Code::kUnsupported, "{name} is outside the range that makes sense for it", key});
  return fallback;
}

Dyadic KeyReader::positive_or_zero(Text key, Dyadic fallback, int min_bits, int max_bits) {
  return real(key, {}).mantissa == 0 ? fallback : positive(key, fallback, min_bits, max_bits);
}

gguf::Entry KeyReader::flags(Text key, uint32_t layers) {
  const gguf::Entry list = find(key);
  if (!list.found() || (list.count == layers && (list.is_integer() || list.type == gguf::ValueType::kBool)))
    return list;
  fail({Code::kMalformed, "{name} should be a list with a Boolean for each layer", key});
  return {};
}

void KeyReader::expect_near(Text key, Dyadic value) {
  const Dyadic stated = real(key, value);
  if (stated.mantissa > 0 && abs(log2(stated) - log2(value)) >> (kLogBits - 20) == 0) return;
  fail({Code::kUnsupported, "{name} has a value that is not supported", key});
}

}  // namespace nf
