// testing/sanitizers/quick_checks.cpp: a fast path for the address sanitizer's check of a vector or misaligned access.
//
// Its own check is made for long ranges, and takes most of a kernel's time. An access whose shadow bytes are all zero
// is valid, and any other goes on to that check.
#include <sanitizer/asan_interface.h>

#include <cstdint>

void sanitizer_load(uintptr_t address, size_t size) asm("__real___asan_loadN");
void sanitizer_store(uintptr_t address, size_t size) asm("__real___asan_storeN");
void check_load(uintptr_t address, size_t size) asm("__wrap___asan_loadN");
void check_store(uintptr_t address, size_t size) asm("__wrap___asan_storeN");

namespace {

struct ShadowMapping {
  size_t scale = 0, offset = 0;
  ShadowMapping() { __asan_get_shadow_mapping(&scale, &offset); }
};

bool has_clear_shadow(uintptr_t address, size_t size) {
  static const ShadowMapping mapping;
  const auto* shadow = reinterpret_cast<const uint8_t*>(mapping.offset);  // NOLINT(performance-no-int-to-ptr)
  uint8_t marks = 0;
  for (uintptr_t at = address >> mapping.scale; at <= (address + size - 1) >> mapping.scale; ++at) marks |= shadow[at];
  return marks == 0;
}

}  // namespace

void check_load(uintptr_t address, size_t size) {
  if (!has_clear_shadow(address, size)) sanitizer_load(address, size);
}

void check_store(uintptr_t address, size_t size) {
  if (!has_clear_shadow(address, size)) sanitizer_store(address, size);
}
