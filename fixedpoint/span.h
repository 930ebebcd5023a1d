// fixedpoint/span.h: views of memory that someone else owns, for a core that has no <span> or <string_view>.
#pragma once

#include <stddef.h>
#include <stdint.h>

// The address sanitizer sees an arena as one block, so the builds that use it also check each span's bounds.
#ifdef NF_CHECK_SPANS
#define NF_IF_INSIDE(inside, ...) ((inside) ? void() : __builtin_trap(), __VA_ARGS__)
#else
#define NF_IF_INSIDE(inside, ...) __VA_ARGS__
#endif

namespace nf {

template <class T>
class Span {
 public:
  constexpr Span() = default;
  constexpr Span(T* data, size_t size) : data_(data), size_(size) {}
  template <size_t N>
  constexpr Span(T (&array)[N]) : data_(array), size_(N) {}
  // Any contiguous container, such as a std::vector or a span of non-const values.
  template <class Container>
  requires requires(Container& c, T* p) { p = c.data(); }
  constexpr Span(Container&& container) : data_(container.data()), size_(container.size()) {}

  constexpr T* data() const { return data_; }
  constexpr size_t size() const { return size_; }
  constexpr bool empty() const { return size_ == 0; }
  constexpr T* begin() const { return data_; }
  constexpr T* end() const { return data_ + size_; }
  constexpr T& operator[](size_t i) const { return data_[NF_IF_INSIDE(i < size_, i)]; }
  constexpr T& back() const { return data_[NF_IF_INSIDE(size_ != 0, size_ - 1)]; }
  constexpr Span first(size_t count) const { return {data_, NF_IF_INSIDE(count <= size_, count)}; }
  constexpr Span from(size_t offset) const { return {data_ + offset, NF_IF_INSIDE(offset <= size_, size_ - offset)}; }
  constexpr Span slice(size_t offset, size_t count) const {
    return {data_ + offset, NF_IF_INSIDE(offset <= size_ && count <= size_ - offset, count)};
  }

 private:
  T* data_ = nullptr;
  size_t size_ = 0;
};

using Bytes = Span<const uint8_t>;

// Bytes that are meant as text. They need no terminator, and need not be valid UTF-8.
class Text : public Span<const char> {
 public:
  constexpr Text() = default;
  constexpr Text(const char* data, size_t size) : Span(data, size) {}
  // A literal's length is then a constant, even in a build for size.
  [[gnu::always_inline]] constexpr Text(const char* terminated)
      : Span(terminated, __builtin_constant_p(__builtin_strlen(terminated)) ? __builtin_strlen(terminated)
                                                                            : length_of(terminated)) {}
  template <class Container>
  requires requires(const Container& c, const char* p) { p = c.data(); }
  constexpr Text(const Container& text) : Span(text.data(), text.size()) {}

  constexpr Text first(size_t count) const { return Span::first(count); }
  constexpr Text from(size_t offset) const { return Span::from(offset); }
  constexpr Text slice(size_t offset, size_t count) const { return Span::slice(offset, count); }
  constexpr bool starts_with(Text prefix) const { return size() >= prefix.size() && first(prefix.size()) == prefix; }
  constexpr bool ends_with(Text suffix) const {
    return size() >= suffix.size() && from(size() - suffix.size()) == suffix;
  }
  constexpr bool contains(Text part) const {
    for (size_t at = 0; at + part.size() <= size(); ++at) {
      if (slice(at, part.size()) == part) return true;
    }
    return false;
  }
  friend constexpr bool operator==(Text a, Text b) {
    if (a.size() != b.size()) return false;
    for (size_t i = 0; i < a.size(); ++i) {
      if (a[i] != b[i]) return false;
    }
    return true;
  }

 private:
  static constexpr size_t length_of(const char* terminated) {
    size_t length = 0;
    while (terminated[length] != '\0') ++length;
    return length;
  }
};

}  // namespace nf
