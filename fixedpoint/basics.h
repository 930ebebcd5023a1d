// fixedpoint/basics.h: the few pieces of <algorithm> and <bit> that the core needs.
#pragma once

#include <stddef.h>
#include <stdint.h>

// Microcontrollers: the 32-bit CPUs outside the families that have vector kernels. nofloat.h draws the same line.
#if __SIZEOF_POINTER__ == 4 && !defined(__x86_64__) && !defined(__i386__) && !defined(__aarch64__) && \
    !defined(__wasm__) && !(defined(__ARM_ARCH_PROFILE) && __ARM_ARCH_PROFILE == 'A')
#define NF_SMALL_CPU
#endif

// For code that is compiled once per instruction set: an out-of-line AVX2 copy must never reach a portable caller.
// A small CPU's code is all compiled alike, so at -Os its compiler may choose.
#if defined(NF_SMALL_CPU) && defined(__OPTIMIZE_SIZE__)
#define NF_SMALL_CODE
#define NF_INLINE inline
#else
#define NF_INLINE [[gnu::always_inline]] inline
#endif
#define NF_INLINE_LAMBDA __attribute__((always_inline))

namespace nf {

// A parameter that takes the type of another. Firmware compilers make int32_t a long, which no literal would match.
template <class T>
struct Same {
  using Type = T;
};

// These also work lane by lane on vectors.
template <class T>
NF_INLINE constexpr T min(T a, typename Same<T>::Type b) {
  return b < a ? b : a;
}
template <class T>
NF_INLINE constexpr T max(T a, typename Same<T>::Type b) {
  return a < b ? b : a;
}
template <class T>
NF_INLINE constexpr T abs(T a) {
  return a < 0 ? -a : a;
}

template <class T>
NF_INLINE constexpr T divide_up(T a, typename Same<T>::Type b) {
  return a / b + (a % b != 0 ? 1 : 0);
}
template <class T>
NF_INLINE constexpr T round_up(T a, typename Same<T>::Type multiple) {
  return divide_up(a, multiple) * multiple;
}

// The number of bits needed to write x: 0 for 0, and 64 from 2^63.
NF_INLINE constexpr int bit_width(uint64_t x) { return x == 0 ? 0 : 64 - __builtin_clzll(x); }

NF_INLINE constexpr uint64_t magnitude(int64_t x) {
  return x < 0 ? 0 - static_cast<uint64_t>(x) : static_cast<uint64_t>(x);
}

// 0 if x fits an int32_t, and only then.
[[gnu::always_inline]] constexpr int32_t excess(int64_t x) {
  return static_cast<int32_t>(x >> 32) ^ static_cast<int32_t>(x) >> 31;
}

template <class T>
NF_INLINE void copy(const T* from, size_t count, T* to) {
  if (count != 0) __builtin_memmove(to, from, count * sizeof(T));
}
template <class T>
NF_INLINE constexpr void fill(T* to, size_t count, typename Same<T>::Type value) {
  for (size_t i = 0; i < count; ++i) to[i] = value;
}

// An unsigned integer in little-endian order, at any alignment, on a host of either byte order.
template <class T>
NF_INLINE T load_le(const uint8_t* bytes) {
  T value = 0;
#if defined(NF_SMALL_CPU) && !defined(__ARM_FEATURE_UNALIGNED)
  constexpr bool kOneLoad = false;  // it would be a call to memcpy
#else
  constexpr bool kOneLoad = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__;
#endif
  if constexpr (kOneLoad) {
    __builtin_memcpy(&value, bytes, sizeof(T));
  } else {
#pragma GCC unroll 4
    for (size_t i = 0; i < sizeof(T); ++i) value |= static_cast<T>(T{bytes[i]} << (8 * i));
  }
  return value;
}
template <class T>
NF_INLINE constexpr void store_le(uint8_t* bytes, T value) {
  for (size_t i = 0; i < sizeof(T); ++i) bytes[i] = static_cast<uint8_t>(value >> (8 * i));
}

}  // namespace nf
