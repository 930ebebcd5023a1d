/* .ci/consumer/embedded.c: continues a prompt by 16 tokens, with a model and arenas that are part of the program. */
#include <stdio.h>
#include <string.h>

#include "story_model.h"

static uint8_t model_arena[STORY_MODEL_ARENA_BYTES];
static uint8_t context_arena[STORY_CONTEXT_ARENA_BYTES];

static int print(void* file, const char* text, size_t size) { return fwrite(text, 1, size, file) != size; }

int main(int argc, char** argv) {
  const nf_context_options options = STORY_CONTEXT_OPTIONS(NULL, NULL);
  const nf_generation generation = {.max_tokens = 16, .on_text = print, .user = stdout};
  nf_error error = {.message = "give a prompt"};
  nf_model* model = NULL;
  nf_context* context = NULL;
  const int failed =
      argc != 2 || nf_model_open(story_file, STORY_FILE_BYTES, NULL, model_arena, sizeof model_arena, &model, &error) ||
      nf_context_open(model, &options, context_arena, sizeof context_arena, &context, &error) ||
      nf_prompt(context, argv[1], strlen(argv[1]), 0, &error) || nf_generate(context, &generation, NULL, &error);
  if (failed) fprintf(stderr, "%s\n", error.message);
  return failed;
}
