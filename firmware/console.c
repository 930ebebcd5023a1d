/* firmware/console.c: text for the serial port, with no C library. */
#include "firmware/board.h"

void print(const char* text) {
  while (*text != '\0') board_put(*text++);
}

void print_figure(const char* name, uint64_t value) {
  char digits[21] = {0};
  char* first = &digits[20];
  do {
    *--first = (char)('0' + value % 10);
    value /= 10;
  } while (value != 0);
  print(name);
  print(": ");
  print(first);
  print("\n");
}

void print_digest(const uint8_t* digest) {
  for (int i = 0; i < 2 * NF_DIGEST_BYTES; ++i) board_put("0123456789abcdef"[digest[i / 2] >> (i % 2 ? 0 : 4) & 15]);
}

int print_text(void* user, const char* text, size_t size) {
  (void)user;
  for (size_t i = 0; i < size; ++i) board_put(text[i]);
  return 0;
}

size_t read_line(char* line, size_t capacity) {
  size_t size = 0;
  for (int byte; (byte = board_get()) != '\n' && byte != '\r'; board_feed_watchdog()) {
    if (byte < 0) continue;
    require(size < capacity, "the line is too long");
    board_put(line[size++] = (char)byte);
  }
  return size;
}

int feed_watchdog(void* user) {
  (void)user;
  board_feed_watchdog();
  return 0;
}

void require(int holds, const char* claim) {
  if (holds) return;
  print("\nfailed: ");
  print(claim);
  print("\n");
  board_exit(1);
}

void require_ok(nf_code code, const nf_error* error) { require(code == NF_OK, error->message); }
