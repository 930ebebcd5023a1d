/* firmware/boards/microbit.c: the nRF51, a Cortex-M0, as QEMU has it with enlarged memories. */
#include "firmware/board.h"

#define UART_START_RECEIVING REGISTER(0x40002000)
#define UART_START_SENDING REGISTER(0x40002008)
#define UART_RECEIVED REGISTER(0x40002108)
#define UART_SENT REGISTER(0x4000211C)
#define UART_ENABLE REGISTER(0x40002500)
#define UART_IN REGISTER(0x40002518)
#define UART_OUT REGISTER(0x4000251C)
#define WATCHDOG_RELOAD REGISTER(0x40010600)

void board_start(void) {
  UART_ENABLE = 4;
  UART_START_RECEIVING = 1;
  UART_START_SENDING = 1;
}

void board_put(char byte) {
  UART_SENT = 0;
  UART_OUT = (uint8_t)byte;
  while (!UART_SENT) continue;
}

int board_get(void) {
  if (!UART_RECEIVED) return -1;
  UART_RECEIVED = 0;
  return (int)(UART_IN & 255);
}

/* QEMU does not model this watchdog, so it is not started. */
void board_feed_watchdog(void) { WATCHDOG_RELOAD = 0x6E524635; }
