/* firmware/story.c: reads a line from the serial port, and continues it with a model that stays in flash. */
#include "firmware/board.h"
#include "story_model.h"

static uint8_t model_arena[STORY_MODEL_ARENA_BYTES];
static uint8_t context_arena[STORY_CONTEXT_ARENA_BYTES];
static char line[256];
static nf_token prompt[STORY_CONTEXT];
static nf_error error;

int program(void) {
  static const nf_model_options model_options = {.platform.poll = feed_watchdog};
  static const nf_context_options context_options = STORY_CONTEXT_OPTIONS(feed_watchdog, NULL);
  static const nf_generation generation = {.sampling = NF_SAMPLING(800000, 0), .on_text = print_text};

  nf_model* model;
  require_ok(
      nf_model_open(story_file, STORY_FILE_BYTES, &model_options, model_arena, sizeof model_arena, &model, &error),
      &error);
  print("> ");
  const size_t size = read_line(line, sizeof line);
  size_t count; /* the context's arena is still free, so it serves as scratch */
  require_ok(
      nf_tokenize(model, line, size, 0, context_arena, sizeof context_arena, prompt, STORY_CONTEXT, &count, &error),
      &error);

  nf_context* context;
  require_ok(nf_context_open(model, &context_options, context_arena, sizeof context_arena, &context, &error), &error);
  require_ok(nf_evaluate(context, prompt, count, NF_PROMPT, NULL, 0, &error), &error);
  require_ok(nf_generate(context, &generation, NULL, &error), &error);

  nf_context_info info;
  require_ok(nf_context_describe(context, &info, &error), &error);
  print("\ndigest: ");
  print_digest(info.digest);
  print("\n");
  print_figure("tokens", info.size);
  print_figure("stack", stack_used());
  return 0;
}
