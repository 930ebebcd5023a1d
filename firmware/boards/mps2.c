/* firmware/boards/mps2.c: Arm's MPS2 with the AN385 or AN386 image, a Cortex-M3 or M4F at 25 MHz. */
#include "firmware/board.h"

#define UART_DATA REGISTER(0x40004000)
#define UART_STATE REGISTER(0x40004004)
#define UART_CONTROL REGISTER(0x40004008)
#define UART_DIVIDER REGISTER(0x40004010)
#define WATCHDOG_LOAD REGISTER(0x40008000)
#define WATCHDOG_CONTROL REGISTER(0x40008008)
#define WATCHDOG_CLEAR REGISTER(0x4000800C)

void board_start(void) {
  UART_DIVIDER = 25000000 / 115200;
  UART_CONTROL = 3;         /* send and receive */
  WATCHDOG_LOAD = 25000000; /* a second */
  WATCHDOG_CONTROL = 1;     /* raise the NMI */
}

void board_put(char byte) {
  while (UART_STATE & 1) continue;
  UART_DATA = (uint8_t)byte;
}

int board_get(void) { return UART_STATE & 2 ? (int)(UART_DATA & 255) : -1; }

void board_feed_watchdog(void) { WATCHDOG_CLEAR = 1; }
