/* firmware/memory.c: the four functions of the C library that the core imports. */
#include <stddef.h>
#include <stdint.h>

typedef uint32_t __attribute__((may_alias)) Word;

void* memmove(void* to, const void* from, size_t size) {
  uint8_t* out = to;
  const uint8_t* in = from;
  if ((uintptr_t)out - (uintptr_t)in < size) {
    while (size-- != 0) out[size] = in[size];
  } else if (((uintptr_t)out | (uintptr_t)in | size) % 4 == 0) {
    for (const uint8_t* end = in + size; in != end; in += 4, out += 4) *(Word*)out = *(const Word*)in;
  } else {
    for (size_t i = 0; i < size; ++i) out[i] = in[i];
  }
  return to;
}

void* memcpy(void* to, const void* from, size_t size) { return memmove(to, from, size); }

void* memset(void* to, int value, size_t size) {
  uint8_t* out = to;
  uint8_t* const end = out + size;
  if ((uintptr_t)out % 4 == 0) {
    for (const uint8_t* words_end = end - size % 4; out != words_end; out += 4)
      *(Word*)out = (uint8_t)value * 0x01010101U;
  }
  while (out != end) *out++ = (uint8_t)value;
  return to;
}

int memcmp(const void* left, const void* right, size_t size) {
  const uint8_t* a = left;
  const uint8_t* b = right;
  for (size_t i = 0; i < size; ++i) {
    if (a[i] != b[i]) return a[i] - b[i];
  }
  return 0;
}
