/* .ci/consumer/main.c: continues a prompt by 16 tokens, given a model and the prompt. */
#include <nofloat.h>
#include <stdio.h>
#include <string.h>

static int print(void* file, const char* text, size_t size) { return fwrite(text, 1, size, file) != size; }

int main(int argc, char** argv) {
  const nf_generation generation = {.max_tokens = 16, .on_text = print, .user = stdout};
  nf_error error = {.message = "give a model and a prompt"};
  nf_model* model = NULL;
  nf_context* context = NULL;
  const int failed = argc != 3 || nf_model_load(argv[1], NULL, 0, &model, &error) ||
                     nf_context_create(model, NULL, 0, &context, &error) ||
                     nf_prompt(context, argv[2], strlen(argv[2]), 0, &error) ||
                     nf_generate(context, &generation, NULL, &error);
  if (failed) fprintf(stderr, "%s\n", error.message);
  nf_context_free(context);
  nf_model_free(model);
  return failed;
}
