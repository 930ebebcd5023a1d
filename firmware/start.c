/* firmware/start.c: from reset to the program, on Cortex-M and RV32. */
#include "firmware/board.h"

extern uint32_t stack_bottom[], stack_top[], data_start[], data_end[], data_image[], bss_end[]; /* from board.ld */

static const uint32_t kPaint = 0xC5ACCE55;

size_t stack_used(void) {
  const uint32_t* word = stack_bottom;
  while (*word == kPaint) ++word;
  return (uintptr_t)stack_top - (uintptr_t)word;
}

void reset(void) {
  const uintptr_t in_use = (uintptr_t)__builtin_frame_address(0) - 64;
  for (volatile uint32_t* word = stack_bottom; (uintptr_t)word < in_use; ++word) *word = kPaint;
  const uint32_t* image = data_image;
  for (uint32_t* word = data_start; word != bss_end; ++word)
    *word = (uintptr_t)word < (uintptr_t)data_end ? *image++ : 0;
  board_start();
  board_exit(program());
}

__attribute__((aligned(4))) void fault(void) { require(0, "a fault, or the watchdog"); }

#ifdef __riscv
__asm__(
    ".pushsection .boot, \"ax\"\n.option push\n.option arch, +zicsr\n"
    "la sp, stack_top\nla t0, fault\ncsrw mtvec, t0\nj reset\n"
    ".option pop\n.popsection");
#else
__asm__(".pushsection .boot, \"a\"\n.word stack_top, reset, fault, fault\n.popsection");

/* Semihosting, which a debugger or an emulator answers. */
void board_exit(int status) {
  register uint32_t operation __asm__("r0") = 0x18;
  register uint32_t reason __asm__("r1") = status == 0 ? 0x20026 : 0x20023;
  for (;;) __asm__ volatile("bkpt 0xAB" : : "r"(operation), "r"(reason));
}
#endif
