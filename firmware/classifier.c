/* firmware/classifier.c: reads a line from the serial port, and answers with one of four commands and its probability.
 */
#include "classifier_model.h"
#include "firmware/board.h"

static const char* const commands[] = {" start", " stop", " left", " right"};
static const char question[] = " Command:";

static uint8_t model_arena[CLASSIFIER_MODEL_ARENA_BYTES];
static uint8_t context_arena[CLASSIFIER_CONTEXT_ARENA_BYTES];
static uint8_t choices_arena[1024]; /* 500 bytes and a bit for each token; nf_choices_size gives the exact size */
static char line[128 + sizeof question];
static nf_token prompt[CLASSIFIER_CONTEXT];
static nf_context* context;
static nf_error error;

/* The command's log-probability is the sum of its tokens'. */
static int add_logprob(void* sum, nf_token token, const int32_t* row) {
  nf_logprob chosen = {token, 0};
  require_ok(nf_logprobs(context, row, &chosen, 1, NULL, 0, &error), &error);
  *(int64_t*)sum += chosen.logprob;
  return 0;
}

int program(void) {
  static const nf_model_options model_options = {.platform.poll = feed_watchdog};
  static const nf_context_options context_options = CLASSIFIER_CONTEXT_OPTIONS(feed_watchdog, NULL);
  int64_t logprob = 0;
  nf_generation generation = {.on_text = print_text, .on_logits = add_logprob, .user = &logprob};

  nf_model* model;
  require_ok(nf_model_open(classifier_file, CLASSIFIER_FILE_BYTES, &model_options, model_arena, sizeof model_arena,
                           &model, &error),
             &error);
  require_ok(nf_choices_open(model, commands, sizeof commands / sizeof commands[0], choices_arena, sizeof choices_arena,
                             &generation.sampling.constraint, &error),
             &error);

  print("> ");
  size_t size = read_line(line, sizeof line - sizeof question);
  for (const char* next = question; *next != '\0'; ++next) line[size++] = *next;
  size_t count; /* the context's arena is still free, so it serves as scratch */
  require_ok(nf_tokenize(model, line, size, 0, context_arena, sizeof context_arena, prompt, CLASSIFIER_CONTEXT, &count,
                         &error),
             &error);
  require_ok(nf_context_open(model, &context_options, context_arena, sizeof context_arena, &context, &error), &error);
  require_ok(nf_evaluate(context, prompt, count, NF_PROMPT, NULL, 0, &error), &error);

  print("\ncommand:");
  int32_t reason;
  require_ok(nf_generate(context, &generation, &reason, &error), &error);
  require(reason == NF_STOP_EOS, "the command fits in the context");
  print("\n");
  print_figure("probability, in millionths", nf_probability(logprob));
  print_figure("surprise, in thousandths of a nat", (uint64_t)-logprob * 1000 >> NF_LOGPROB_FRACTION_BITS);

  nf_context_info info;
  require_ok(nf_context_describe(context, &info, &error), &error);
  print("digest: ");
  print_digest(info.digest);
  print("\n");
  print_figure("stack", stack_used());
  return 0;
}
