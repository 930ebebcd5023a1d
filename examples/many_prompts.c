/* examples/many_prompts.c: continues several prompts together, each as it would go alone.
 *
 *   many_prompts MODEL.gguf PROMPT...
 */
#include <nofloat.h>
#include <stdio.h>
#include <string.h>

enum { kMostPrompts = 8, kContextTokens = 256, kReplyTokens = 32 };

/* Appending runs nothing, so the prompts will share passes too. */
static int start(const nf_model* model, nf_context* context, const char* prompt, nf_error* error) {
  static unsigned char scratch[8 << 10];
  const nf_generation generation = {.max_tokens = kReplyTokens};
  nf_token tokens[kContextTokens];
  size_t count = 0;
  int failed =
      nf_tokenize(model, prompt, strlen(prompt), 0, scratch, sizeof scratch, tokens, kContextTokens, &count, error);
  for (size_t i = 0; !failed && i < count; ++i) failed = nf_append(context, tokens[i], NF_PROMPT, error);
  return failed || nf_start(context, &generation, error);
}

static int finish(nf_context* const* contexts, size_t count, nf_error* error) {
  for (size_t i = 0; i < count;) {
    int32_t reason = NF_GOING;
    if (nf_outcome(contexts[i], &reason, error)) return 1;
    if (reason != NF_GOING) {
      ++i;
    } else if (nf_step(contexts, count, error)) {
      return 1;
    }
  }
  return 0;
}

static int show(const nf_model* model, const nf_context* context, nf_error* error) {
  static char text[16 << 10];
  nf_context_info info;
  size_t size = 0;
  if (nf_context_describe(context, &info, error) ||
      nf_detokenize(model, info.tokens, info.size, 0, text, sizeof text, &size, error)) {
    return 1;
  }
  fwrite(text, 1, size, stdout);
  puts("");
  return 0;
}

int main(int argc, char** argv) {
  nf_error error = {.message = "usage: many_prompts MODEL.gguf PROMPT..., with up to 8 prompts"};
  nf_model* model = NULL;
  nf_context* contexts[kMostPrompts] = {NULL};
  const size_t count = argc > 2 ? (size_t)argc - 2 : 0;
  int failed = count == 0 || count > kMostPrompts || nf_model_load(argv[1], NULL, 0, &model, &error);
  for (size_t i = 0; !failed && i < count; ++i) {
    /* The first lends the passes its large batch and its threads. */
    const nf_context_options options = {.capacity = kContextTokens, .batch = i == 0 ? 256 : 16};
    failed = nf_context_create(model, &options, i == 0 ? 0 : 1, &contexts[i], &error) ||
             start(model, contexts[i], argv[i + 2], &error);
  }
  failed = failed || finish(contexts, count, &error);
  for (size_t i = 0; !failed && i < count; ++i) failed = show(model, contexts[i], &error);
  if (failed) fprintf(stderr, "%s\n", error.message);
  for (size_t i = 0; i < kMostPrompts; ++i) nf_context_free(contexts[i]);
  nf_model_free(model);
  return failed;
}
