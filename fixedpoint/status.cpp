// fixedpoint/status.cpp: turns a Status into its message.
#include "fixedpoint/status.h"

#include "fixedpoint/basics.h"

namespace nf {
namespace {

constexpr size_t kLongestName = 96;  // a damaged file can make a name of any length

struct Message {
  Span<char> out;
  size_t size = 0;

  void put(char c) {
    if (size + 1 < out.size()) out[size++] = c;
  }
  void put_number(uint64_t number) {
    uint64_t unit = 1;
    while (number / unit >= 10) unit *= 10;
    for (; unit != 0; unit /= 10) put(static_cast<char>('0' + number / unit % 10));
  }
  void put_name(Text name) {
    for (const char c : name.first(min(name.size(), kLongestName))) {
      const auto byte = static_cast<uint8_t>(c);
      if (byte >= 0x20 && byte < 0x7F) {
        put(c);
        continue;
      }
      put('\\');
      put('x');
      put("0123456789abcdef"[byte >> 4]);
      put("0123456789abcdef"[byte & 15]);
    }
  }
};

}  // namespace

int32_t Status::blamed_layer() const { return !ok() && Text(what).contains("{layer}") ? layer : -1; }

Text describe(const Status& status, Span<char> out) {
  Message message{out};
  Text rest = status.ok() ? "" : status.what;
  const auto take = [&rest](Text field) {
    const bool found = rest.starts_with(field);
    if (found) rest = rest.from(field.size());
    return found;
  };
  while (!rest.empty()) {
    if (take("{name}")) {
      message.put_name(status.name);
    } else if (take("{detail}")) {
      message.put_name(status.detail);
    } else if (take("{layer}")) {
      message.put_number(static_cast<uint64_t>(status.layer));
    } else if (take("{a}")) {
      message.put_number(status.a);
    } else if (take("{b}")) {
      message.put_number(status.b);
    } else {
      message.put(rest[0]);
      rest = rest.from(1);
    }
  }
  if (!out.empty()) out[message.size] = '\0';
  return {out.data(), message.size};
}

}  // namespace nf
