/* firmware/boards/virt.c: QEMU's generic RISC-V board, which has a 16550 serial port and no watchdog. */
#include "firmware/board.h"

#define UART_DATA (*(volatile uint8_t*)0x10000000)
#define UART_STATUS (*(volatile uint8_t*)0x10000005)
#define FINISHER REGISTER(0x100000)

void board_start(void) {}

void board_put(char byte) {
  while (!(UART_STATUS & 0x20)) continue;
  UART_DATA = (uint8_t)byte;
}

int board_get(void) { return UART_STATUS & 1 ? UART_DATA : -1; }

void board_feed_watchdog(void) {}

void board_exit(int status) {
  for (;;) FINISHER = status == 0 ? 0x5555 : 0x13333;
}
