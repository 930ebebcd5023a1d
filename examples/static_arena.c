/* examples/static_arena.c: generation with no heap and no threads, as firmware does it.
 *
 *   static_arena MODEL.gguf PROMPT
 *
 * The arrays suit a model of about a megabyte; `nofloat info -c 128 -b 1 -t 1` states the arena sizes for any other.
 */
#include <nofloat.h>
#include <stdio.h>
#include <string.h>

enum { kContextTokens = 128 };

static unsigned char flash[2 << 20]; /* on a board, the model file is already in read-only memory */
static unsigned char model_arena[32 << 10];
static unsigned char context_arena[384 << 10];
static unsigned char scratch[8 << 10];

static int show(void* stream, const char* text, size_t size) { return fwrite(text, 1, size, stream) != size; }

static int generate(size_t file_size, const char* prompt, nf_error* error) {
  const nf_context_options options = {.capacity = kContextTokens, .batch = 1};
  const nf_generation generation = {.max_tokens = 32, .on_text = show, .user = stdout};
  nf_model* model;
  nf_context* context;
  nf_token tokens[kContextTokens];
  size_t count;
  return nf_model_open(flash, file_size, NULL, model_arena, sizeof model_arena, &model, error) ||
         nf_context_open(model, &options, context_arena, sizeof context_arena, &context, error) ||
         nf_tokenize(model, prompt, strlen(prompt), 0, scratch, sizeof scratch, tokens, kContextTokens, &count,
                     error) ||
         nf_evaluate(context, tokens, count, NF_PROMPT, NULL, 0, error) ||
         nf_generate(context, &generation, NULL, error);
}

int main(int argc, char** argv) {
  nf_error error = {.message = "usage: static_arena MODEL.gguf PROMPT, with a model file under 2 MiB"};
  FILE* const file = argc == 3 ? fopen(argv[1], "rb") : NULL;
  const size_t size = file != NULL ? fread(flash, 1, sizeof flash, file) : 0;
  if (file != NULL) fclose(file);
  if (size == 0 || size == sizeof flash || generate(size, argv[2], &error)) {
    fprintf(stderr, "%s\n", error.message);
    return 1;
  }
  puts("");
  return 0;
}
