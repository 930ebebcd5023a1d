/* firmware/limits_test.c: exact arenas, a misaligned model in flash, the longest wait for a poll, and cancelling. */
#include "story_model.h"
#include "testing/board_clock.h"

static uint8_t model_arena[STORY_MODEL_ARENA_BYTES + 1];
static uint8_t context_arena[STORY_CONTEXT_ARENA_BYTES + 1];
static nf_token prompt[STORY_CONTEXT];
static nf_error error;
static nf_model* model;
static nf_context* context;
static uint64_t last_poll, longest_wait;
static uint32_t polls_left; /* until one cancels; 0 for never */

static int poll(void* user) {
  const uint64_t now = instructions();
  if (now - last_poll > longest_wait) longest_wait = now - last_poll;
  last_poll = now;
  feed_watchdog(user);
  return polls_left != 0 && --polls_left == 0;
}

static void report(const char* phase) {
  poll(NULL);
  print_figure(phase, longest_wait);
  longest_wait = 0;
}

static const nf_model_options model_options = {.platform.poll = poll};
static const nf_context_options context_options = STORY_CONTEXT_OPTIONS(poll, NULL);
static const nf_generation generation = {.sampling = NF_SAMPLING(800000, 0)};

static nf_code open_model(size_t size) {
  return nf_model_open(story_file, STORY_FILE_BYTES, &model_options, model_arena + 1, size, &model, &error);
}

static nf_code open_context(size_t size) {
  return nf_context_open(model, &context_options, context_arena + 1, size, &context, &error);
}

static void check_arena(nf_code (*open)(size_t), size_t size, size_t constant) {
  require(size <= constant, "the compile-time size is enough");
  require(open(size - 1) == NF_TOO_SMALL && error.number == size, "one byte less is refused");
  require_ok(open(size), &error);
}

int program(void) {
  static const char text[] = "Once upon a time";
  require((uintptr_t)story_file % 2 == 1, "the model is misaligned");
  size_t size;
  last_poll = instructions();
  require_ok(nf_model_size(story_file, STORY_FILE_BYTES, &model_options, &size, &error), &error);
  for (uint32_t polls = 1; polls == 1 || polls_left == 0; polls += 7) {
    polls_left = polls;
    const nf_code code = open_model(size);
    require(code == (polls_left == 0 ? NF_CANCELLED : NF_OK), "opening stops if it is cancelled");
  }
  polls_left = 0;
  check_arena(open_model, size, STORY_MODEL_ARENA_BYTES);
  print_figure("model arena", size);
  report("wait while opening");

  static char long_text[2000]; /* one word, which is the most work */
  for (size_t i = 0; i < sizeof long_text; ++i) long_text[i] = "the"[i % 3];
  size_t count;
  poll(NULL);
  require(nf_tokenize(model, long_text, sizeof long_text, 0, context_arena, sizeof context_arena, NULL, 0, &count,
                      &error) == NF_TOO_SMALL &&
              count > 1,
          "a long text is counted");
  require_ok(nf_tokenize(model, text, sizeof text - 1, 0, context_arena, sizeof context_arena, prompt, STORY_CONTEXT,
                         &count, &error),
             &error);
  report("wait while tokenizing");

  require_ok(nf_context_size(model, &context_options, &size, &error), &error);
  check_arena(open_context, size, STORY_CONTEXT_ARENA_BYTES);
  print_figure("context arena", size);

  /* Each try is cancelled later than the one before, and the story goes on from where it was. */
  uint32_t cancelled = 0;
  nf_code code;
  do {
    polls_left = 1 + 97 * cancelled;
    code = nf_evaluate(context, prompt, count, NF_PROMPT, NULL, 0, &error);
  } while (code == NF_CANCELLED && ++cancelled);
  require_ok(code, &error);
  require(cancelled != 0, "a prompt can be cancelled");
  cancelled = 0;
  do {
    polls_left = 1 + 97 * cancelled;
    code = nf_generate(context, &generation, NULL, &error);
  } while (code == NF_CANCELLED && ++cancelled);
  require_ok(code, &error);
  require(cancelled != 0, "generation can be cancelled");
  report("wait while stepping");

  nf_context_info info;
  require_ok(nf_context_describe(context, &info, &error), &error);
  print("digest: ");
  print_digest(info.digest);
  print("\n");
  return 0;
}
