/* firmware/board.h: what the programs here need of a board. A port is one file in boards/. */
#ifndef FIRMWARE_BOARD_H
#define FIRMWARE_BOARD_H

#include <nofloat.h>

#ifdef __cplusplus
extern "C" {
#endif

#define REGISTER(address) (*(volatile uint32_t*)(address))

void board_start(void); /* turns on the serial port and the watchdog */
void board_put(char byte);
int board_get(void); /* a byte from the serial port, or -1 if none has come */
void board_feed_watchdog(void);
__attribute__((noreturn)) void board_exit(int status);

/* console.c */
void print(const char* text);
void print_figure(const char* name, uint64_t value);
void print_digest(const uint8_t* digest);
int print_text(void* user, const char* text, size_t size); /* an on_text callback */
size_t read_line(char* line, size_t capacity);             /* echoes it, and returns its size */
int feed_watchdog(void* user);                             /* a poll callback */
/* These end the program, with a message, on failure. */
void require(int holds, const char* claim);
void require_ok(nf_code code, const nf_error* error);

/* start.c */
int program(void); /* each program's own */
size_t stack_used(void);

#ifdef __cplusplus
}
#endif

#endif
