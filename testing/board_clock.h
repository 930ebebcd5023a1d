/* testing/board_clock.h: counts instructions on the emulated Cortex-M3 and M4. Elsewhere the count stays 0. */
#pragma once

#include "firmware/board.h"

/* Under `-icount shift=0`, a tick of SysTick is 40 instructions. It must be read at least every 2^24 ticks. */
static inline uint64_t instructions(void) {
  static uint64_t ticks;
#if defined(__ARM_ARCH_7M__) || defined(__ARM_ARCH_7EM__)
  static uint32_t last;
  if (!(REGISTER(0xE000E010) & 1)) {
    REGISTER(0xE000E014) = 0xFFFFFF; /* the reload value */
    REGISTER(0xE000E018) = 0;
    REGISTER(0xE000E010) = 5; /* on, with the core's clock */
  }
  const uint32_t now = REGISTER(0xE000E018);
  ticks += (last - now) & 0xFFFFFF;
  last = now;
#endif
  return 40 * ticks;
}
