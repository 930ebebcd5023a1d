/* firmware/selftest.c: prints the self-test's digests, to compare with those of `nofloat selftest`. */
#include "firmware/board.h"

static uint8_t arena[NF_SELFTEST_BYTES];
static nf_error error;

static void show(void* user, const nf_selftest_case* result) {
  (void)user;
  print(result->name);
  print(" ");
  print_digest(result->digest);
  print(result->passed ? "\n" : " wrong\n");
}

int program(void) {
  nf_selftest_options options = {NF_POWER_ON | NF_CANARY, feed_watchdog, NULL, NULL};
  require(nf_selftest(&options, arena, NF_POWER_ON_BYTES, &error) == NF_MISMATCH, "the canary is caught");
  options.flags = 0;
  options.on_case = show;
  require_ok(nf_selftest(&options, arena, sizeof arena, &error), &error);
  print("pass\n");
  return 0;
}
