/* runtime/nofloat.h: the C API of nofloat, which runs GGUF language models with integers alone.
 *
 * A model is opened once and never changes, so contexts on any number of threads may share it. A context holds one
 * sequence of tokens and serves one thread at a time. Each lives in an arena: memory of the caller's, of a size that is
 * stated first, at any alignment, not cleared. To be rid of either, reuse its arena.
 *
 * A call that can fail returns NF_OK or a code, and on failure fills `error` unless that is NULL. A zeroed options
 * struct, or NULL in its place, asks for the defaults. Text is bytes with a size, and needs no terminator.
 */
#ifndef NOFLOAT_H
#define NOFLOAT_H

#include <stddef.h>
#include <stdint.h>

#if defined(__GNUC__) && !defined(_WIN32)
#pragma GCC visibility push(default)
#endif
#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(modernize-*,readability-identifier-naming,performance-enum-size): this is C */

#define NF_VERSION "0.2.0"
#define NF_LOGIT_FRACTION_BITS 20 /* a logit is its int32_t divided by 2^20 */
#define NF_DIGEST_BYTES 32

const char* nf_version(void);
/* Builds with equal arithmetic versions give equal logits and digests. */
uint32_t nf_arithmetic_version(void);

typedef int32_t nf_token;
typedef struct nf_model nf_model;
typedef struct nf_context nf_context;
typedef struct nf_constraint nf_constraint;

/* ---- Errors ---- */

typedef int32_t nf_code;
enum {
  NF_OK,
  NF_TRUNCATED,    /* the file ends too soon */
  NF_MALFORMED,    /* the file breaks its format */
  NF_UNSUPPORTED,  /* the file is valid, but needs what is not implemented or passes a limit */
  NF_BAD_ARGUMENT, /* the caller's mistake */
  NF_TOO_SMALL,    /* an arena or a buffer; `number` is the size needed */
  NF_CONTEXT_FULL,
  NF_OUT_OF_RANGE, /* a value left its fixed-point range; `number` is the position */
  NF_CANCELLED,    /* by the poll callback */
  NF_SYSTEM,       /* a hosted helper could not get a file, memory or a thread */
  NF_MISMATCH      /* the self-test got a wrong digest */
};

typedef struct nf_error {
  nf_code code;
  int32_t layer; /* -1 if none is to blame */
  uint64_t number;
  char message[240]; /* one line that says what and where */
} nf_error;

/* ---- What the caller may lend in place of an operating system ---- */

typedef void (*nf_task)(void* argument, uint32_t index, uint32_t worker);

typedef struct nf_platform {
  /* Runs task(argument, index, worker) for each index below `count`, and returns when all are done. Tasks that overlap
   * in time have different values of `worker`, below `workers`. */
  void (*parallel_for)(void* pool, uint32_t count, nf_task task, void* argument);
  void* pool;
  uint32_t workers;
  /* Called often during long work, on the caller's thread. A result other than 0 cancels the call. */
  int (*poll)(void* user);
  void* user;
} nf_platform;

/* ---- Models ---- */

enum { NF_SKIP_WEIGHTS = 1, NF_SKIP_TOKENIZER = 2 };

typedef struct nf_model_options {
  uint32_t skip;             /* a half that is not needed costs no time or memory */
  nf_platform platform;      /* for opening; its poll also serves nf_tokenize */
  const char* pre_tokenizer; /* if not NULL, it stands in for the file's tokenizer.ggml.pre */
  /* A model with two sets of RoPE factors, such as Phi-4-mini, takes the short ones and is limited to their context,
   * unless this is set. It changes every logit of such a model, and nothing in any other. */
  uint32_t long_rope;
} nf_model_options;

/* `file` is a whole GGUF file. It is read in place, and must outlive the model. A file with no tensors opens, and so
 * does one whose tokenizer is absent or unusable: calls that need the missing half say why it is missing. */
nf_code nf_model_size(const void* file, size_t file_size, const nf_model_options* options, size_t* arena_size,
                      nf_error* error);
nf_code nf_model_open(const void* file, size_t file_size, const nf_model_options* options, void* arena,
                      size_t arena_size, nf_model** model, nf_error* error);

typedef struct nf_model_info {
  uint32_t vocabulary;     /* the length of a row of logits */
  uint32_t context_length; /* 0 without weights */
  nf_token bos;            /* -1 if there is none */
  uint8_t has_weights;
  uint8_t has_tokenizer;
  uint8_t quantised; /* if not, every mode multiplies losslessly */
} nf_model_info;

nf_code nf_model_describe(const nf_model* model, nf_model_info* info, nf_error* error);

/* ---- Text ---- */

enum {
  NF_NO_BOS = 1,   /* no BOS is added; in decoding, no leading space is dropped */
  NF_SPECIAL = 2,  /* control tokens are read from their text, and written as it */
  NF_CONTINUE = 4, /* the text goes on from earlier text: as NF_NO_BOS, and SentencePiece adds no leading space */
  NF_TRUNCATE = 8  /* for an encoder: texts are cut to fit, the longer one first */
};

/* Enough scratch for any text whose longest word has this many bytes, and so for any text of this size. */
size_t nf_tokenize_scratch(size_t word_size);
/* These two set `count` or `size` even when the output is too small for it. Text is not terminated. */
nf_code nf_tokenize(const nf_model* model, const char* text, size_t text_size, uint32_t flags, void* scratch,
                    size_t scratch_size, nf_token* tokens, size_t capacity, size_t* count, nf_error* error);
nf_code nf_detokenize(const nf_model* model, const nf_token* tokens, size_t count, uint32_t flags, char* text,
                      size_t capacity, size_t* size, nf_error* error);

typedef struct nf_framed {
  size_t count;        /* of the tokens written */
  size_t second_start; /* tokens from here on have type 1; it is `count` if none has */
  size_t full_count;   /* before truncation */
} nf_framed;

/* An encoder's input, with its special tokens: one text, or a pair if `second` is not NULL. `flags` may hold NF_SPECIAL
 * and NF_TRUNCATE. Without that, more tokens than `limit` are NF_CONTEXT_FULL, and `full_count` is still set. */
nf_code nf_frame(const nf_model* model, const char* text, size_t text_size, const char* second, size_t second_size,
                 uint32_t flags, void* scratch, size_t scratch_size, nf_token* tokens, size_t limit, nf_framed* framed,
                 nf_error* error);

/* ---- Constraints: a reply is one of a list of choices, or matches a grammar ----
 *
 * A constraint follows one reply at a time, on one thread. The model must outlive it. */

/* Makes masks quick for a large vocabulary. It never changes, so all of a model's constraints may share one. */
typedef struct nf_token_index nf_token_index;
nf_code nf_token_index_size(const nf_model* model, size_t* arena_size, nf_error* error);
nf_code nf_token_index_open(const nf_model* model, void* arena, size_t arena_size, nf_token_index** index,
                            nf_error* error);

/* Give a grammar or choices. Of all this, only the index must outlive the call that opens the constraint. */
typedef struct nf_constraint_options {
  const char* grammar; /* GBNF */
  size_t grammar_size;
  const char* const* choices; /* terminated UTF-8 */
  size_t choice_count;
  /* A lazy start. The two markers are terminated, and one that spells a control token stands for that token. */
  const char* start_after; /* the reply is free text up to and with the first of these, such as "</think>" */
  const char* opening;     /* if given, there is free text only in a reply that begins with this, such as "<think>" */
  uint32_t start_gap;      /* up to this many spaces, tabs and line ends may follow `start_after` */
  uint32_t start_optional; /* the reply may end within its free text */
  const nf_token_index* index; /* without one, each mask tries every token */
  size_t memory;               /* for the matcher's states: by default 2 MB, or 8 KB on a microcontroller */
} nf_constraint_options;

/* An error in a grammar has its line in `number`. Measuring finds errors of syntax, and opening finds the rest. */
nf_code nf_constraint_size(const nf_model* model, const nf_constraint_options* options, size_t* arena_size,
                           nf_error* error);
nf_code nf_constraint_open(const nf_model* model, const nf_constraint_options* options, void* arena, size_t arena_size,
                           nf_constraint** constraint, nf_error* error);
/* A bare list of choices, which takes far less code and memory. The list and its texts must outlive it. */
nf_code nf_choices_size(const nf_model* model, size_t* arena_size, nf_error* error);
nf_code nf_choices_open(const nf_model* model, const char* const* choices, size_t count, void* arena, size_t arena_size,
                        nf_constraint** constraint, nf_error* error);

/* Begins a new reply. */
nf_code nf_constraint_reset(nf_constraint* constraint, nf_error* error);
/* These two serve a sampler of the caller's own. Token t is allowed next if bit t % 32 of mask[t / 32] is set. The
 * mask covers a row of logits, and is valid until the next one. `may_end` may be NULL. */
nf_code nf_constraint_mask(nf_constraint* constraint, const uint32_t** mask, int32_t* may_end, nf_error* error);
nf_code nf_constraint_advance(nf_constraint* constraint, nf_token token, nf_error* error);

/* ---- Contexts ---- */

enum { NF_LOSSLESS, NF_W8A8, NF_HYBRID };
/* A token's origin enters the digest, and in hybrid mode it picks the precision. */
enum { NF_PROMPT, NF_GENERATED };

/* Of these, only the mode changes a bit of any result. */
typedef struct nf_context_options {
  int32_t mode;
  uint32_t capacity;  /* in tokens; by default the model's context length, up to 4096 */
  uint32_t batch;     /* the most tokens in one pass, by default 256; 1 needs the least memory */
  const char* kernel; /* "portable", "avx2", ...; by default the fastest that this CPU runs */
  nf_platform platform;
} nf_context_options;

/* The model must outlive the context. */
nf_code nf_context_size(const nf_model* model, const nf_context_options* options, size_t* arena_size, nf_error* error);
nf_code nf_context_open(const nf_model* model, const nf_context_options* options, void* arena, size_t arena_size,
                        nf_context** context, nf_error* error);

typedef struct nf_context_info {
  const nf_token* tokens; /* the sequence so far */
  uint32_t size;
  uint32_t capacity;
  const char* kernel;
  uint8_t digest[NF_DIGEST_BYTES]; /* of the sequence, and of the arithmetic behind each generated token */
} nf_context_info;

nf_code nf_context_describe(const nf_context* context, nf_context_info* info, nf_error* error);

/* If one of these four fails, the context is as it was. */

/* Adds tokens and runs them. `logits` has room for `logit_count` values, a whole number of rows or none, and receives
 * the rows of the last positions. */
nf_code nf_evaluate(nf_context* context, const nf_token* tokens, size_t count, int32_t origin, int32_t* logits,
                    size_t logit_count, nf_error* error);
/* Adds one token, and runs it only when a later call needs that. */
nf_code nf_append(nf_context* context, nf_token token, int32_t origin, nf_error* error);
/* The row of logits after the last token. It is valid until the sequence changes. */
nf_code nf_logits(nf_context* context, const int32_t** row, nf_error* error);
/* Keeps the first `size` tokens. */
nf_code nf_rewind(nf_context* context, uint32_t size, nf_error* error);

/* ---- Saved state: the same bytes on every machine, bound to the model file, mode and arithmetic version ---- */

/* Sets `size`, and writes that many bytes unless `state` is NULL and `capacity` is 0. */
nf_code nf_save(nf_context* context, void* state, size_t capacity, size_t* size, nf_error* error);
/* Replaces the sequence with the state's first `max_tokens`, or all of them for 0. A damaged state is NF_MALFORMED or
 * NF_TRUNCATED, and a foreign one NF_UNSUPPORTED. On any failure the context is as it was. */
nf_code nf_restore(nf_context* context, const void* state, size_t size, uint32_t max_tokens, nf_error* error);

/* ---- Sampling and generation ---- */

#define NF_MILLION 1000000 /* fractions are in millionths, so that 0.95 is exactly 950000 */

#define NF_BAN INT32_MIN
#define NF_MAX_LOGIT_BIAS 4096
#define NF_WHOLE_CONTEXT (-1)

typedef struct nf_logit_bias {
  nf_token token;
  int32_t bias; /* added to its logit, in millionths; or NF_BAN */
} nf_logit_bias;

/* The constraint and bans apply first, then the bias, the penalties, and the filters in their order here. 0 turns each
 * off. With no temperature the pick is greedy. If no token is left, that is NF_BAD_ARGUMENT. */
typedef struct nf_sampling {
  uint32_t ignore_eos;     /* never pick a token that ends generation */
  uint32_t repeat_penalty; /* on the tokens in `repeat_window` */
  uint32_t top_k;
  uint32_t top_p;
  uint32_t min_p;
  uint32_t temperature;
  uint64_t seed;         /* the draw depends on this and on the position, and on nothing else */
  int32_t repeat_window; /* how many of the last tokens, by default 64; or NF_WHOLE_CONTEXT */
  /* These are taken from the logit of a token of the reply, once and for each time that it occurs. The reply is the
   * generated tokens after the last prompt token. */
  int32_t presence_penalty;
  int32_t frequency_penalty;
  const nf_logit_bias* logit_bias; /* in any order; those of one token add up */
  size_t logit_bias_count;
  /* It begins at the end of the sequence, or goes on with a reply of its own that was cut off there. */
  nf_constraint* constraint;
} nf_sampling;

/* An initialiser with the usual filters: top-k 40, top-p 0.95 and min-p 0.05. */
#define NF_SAMPLING(temperature, seed) \
  { 0, 0, 40, 950000, 50000, (temperature), (seed), 0, 0, 0, NULL, 0, NULL }

/* Picks the next token, and does not add it. */
nf_code nf_sample(nf_context* context, const nf_sampling* sampling, nf_token* token, nf_error* error);

typedef struct nf_generation {
  uint32_t max_tokens; /* 0 for no limit */
  nf_sampling sampling;
  /* Terminated UTF-8. The text ends before the first one to be completed. One may spell a control token. */
  const char* const* stop_strings;
  size_t stop_string_count;
  const nf_token* stop_tokens; /* these end generation as the model's own end tokens do */
  size_t stop_token_count;
  /* Either may be NULL, and a result other than 0 stops. Text comes in whole characters, and is held back while it may
   * be the start of a stop string. Control tokens have no text. A callback may describe the context, but not change it.
   */
  int (*on_token)(void* user, nf_token token);
  int (*on_text)(void* user, const char* text, size_t size);
  void* user;
  /* Likewise, just before on_token, with the model's own row of logits that the token was picked from. */
  int (*on_logits)(void* user, nf_token token, const int32_t* row);
} nf_generation;

enum { NF_GOING = -1, NF_STOP_EOS, NF_STOP_LENGTH, NF_STOP_STRING, NF_STOP_CONTEXT_FULL, NF_STOP_CALLER };

/* Continues the sequence. Every token that it picks is added, the one that stops it included, and those before a
 * failure stay. If it was cut off, the next call goes on with its text. `stop_reason` may be NULL.
 * A reply meets its constraint if the reason is NF_STOP_EOS. It gets no end token where nothing else could follow. */
nf_code nf_generate(nf_context* context, const nf_generation* generation, int32_t* stop_reason, nf_error* error);

/* Generation guesses ahead from the text so far, and checks a draft of several tokens in one pass. That changes no bit.
 * This caps the draft, and 0 turns it off. It is never longer than 15 tokens, or than the batch less one. */
nf_code nf_limit_draft(nf_context* context, uint32_t tokens, nf_error* error);
/* Lets `drafter`, a context of a smaller model with the same vocabulary, draft too; NULL ends that. Its mode is its
 * own, and NF_W8A8 is the quickest. Generation replaces its sequence, and goes on without it while it is busy, too
 * short, cancelled or out of range. It serves one context, on that one's thread. nf_context_free parts the two, but
 * before reusing the arena of either, part them with NULL. */
nf_code nf_set_drafter(nf_context* context, nf_context* drafter, nf_error* error);

/* ---- Log-probabilities: in nats, of the model's own distribution, before any sampler step or constraint ---- */

#define NF_LOGPROB_FRACTION_BITS 32 /* a log-probability is its int64_t divided by 2^32 */

typedef struct nf_logprob {
  nf_token token;
  int64_t logprob;
} nf_logprob;

/* For a `row` from nf_logits, nf_evaluate or on_logits, sets the logprob of each `chosen` token, and fills `top` with
 * the likeliest tokens, from the first down. Either count may be 0. A callback may call it. */
nf_code nf_logprobs(const nf_context* context, const int32_t* row, nf_logprob* chosen, size_t chosen_count,
                    nf_logprob* top, size_t top_count, nf_error* error);
/* In millionths. */
uint32_t nf_probability(int64_t logprob);

/* ---- Many sequences in one step ----
 *
 * Contexts that have the same model, mode and kernels read the weights once between them. The pass runs in the memory
 * and on the threads of the one with the largest batch. Each gets the bits that it would get alone. */

/* Runs the tokens that nf_append left waiting in each context, so that nf_logits and nf_sample find their rows ready.
 * A sequence that is out of range does not disturb the others, and its own next call reports it. */
nf_code nf_evaluate_together(nf_context* const* contexts, size_t count, nf_error* error);

/* Begins what nf_generate would do, for nf_step to carry on. What the options point to must last until it stops. */
nf_code nf_start(nf_context* context, const nf_generation* generation, nf_error* error);
/* Adds at least one token to each context that is going, after any prompt that nf_append left waiting. Between steps,
 * contexts may join and leave. It fails only for a bad argument, or if the shared pass is cancelled. */
nf_code nf_step(nf_context* const* contexts, size_t count, nf_error* error);
/* Sets `stop_reason`, which is NF_GOING until it stops, or returns the failure that ended this generation. */
nf_code nf_outcome(const nf_context* context, int32_t* stop_reason, nf_error* error);

/* ---- Embeddings and reranking ----
 *
 * An embedder turns whole texts into vectors or scores, and keeps nothing between calls. Like a context, it lives in an
 * arena and serves one thread at a time. A text gets the same bits alone or in any batch. */

#define NF_UNIT_FRACTION_BITS 30 /* a value of a unit vector is its int32_t divided by 2^30 */

typedef struct nf_embedder nf_embedder;
enum { NF_POOL_NONE, NF_POOL_MEAN, NF_POOL_FIRST, NF_POOL_LAST, NF_POOL_RANK };

typedef struct nf_embedding_info {
  int32_t pooling;     /* the file's: NF_POOL_RANK in a reranker, and NF_POOL_NONE if it names none */
  uint32_t dimensions; /* of a whole vector */
  uint32_t max_tokens; /* in one text, with its markers */
  uint8_t is_encoder;  /* if so, it cannot generate */
} nf_embedding_info;

nf_code nf_model_describe_embedding(const nf_model* model, nf_embedding_info* info, nf_error* error);

/* `capacity` is the longest text, by default the model's limit up to 8192. `batch` is how many tokens may share a pass,
 * and a longer text has one to itself. The model must outlive the embedder. */
nf_code nf_embedder_size(const nf_model* model, const nf_context_options* options, size_t* arena_size, nf_error* error);
nf_code nf_embedder_open(const nf_model* model, const nf_context_options* options, void* arena, size_t arena_size,
                         nf_embedder** embedder, nf_error* error);

typedef struct nf_text {
  const nf_token* tokens; /* with the model's markers, such as [CLS] and [SEP] */
  size_t count;
  size_t second; /* of a pair: the index from which tokens have type 1; 0 for none */
} nf_text;

typedef struct nf_embedding_options {
  int32_t pooling;     /* by default the file's */
  uint32_t dimensions; /* keeps the first so many, before any scaling; by default all */
  uint32_t unscaled;   /* not scaled to unit length, and with NF_LOGIT_FRACTION_BITS */
} nf_embedding_options;

/* `values` has room for `capacity`, and receives a vector for each text. `digests` is NULL, or has NF_DIGEST_BYTES for
 * each. `done` may be NULL, and counts the texts that are finished: after a failure, it is the index of the one to
 * blame. A text that is too long is NF_CONTEXT_FULL. One with no tokens gives zeros. */
nf_code nf_embed(nf_embedder* embedder, const nf_text* texts, size_t count, const nf_embedding_options* options,
                 int32_t* values, size_t capacity, uint8_t* digests, size_t* done, nf_error* error);
/* Likewise a score for each pair: the log-odds that it is relevant, with NF_LOGIT_FRACTION_BITS. */
nf_code nf_rerank(nf_embedder* embedder, const nf_text* pairs, size_t count, int32_t* scores, uint8_t* digests,
                  size_t* done, nf_error* error);

/* ---- Scoring ---- */

typedef struct nf_continuation {
  const nf_token* tokens;
  size_t count;    /* at least 1 */
  int64_t logprob; /* receives the sum of its tokens' log-probabilities */
  uint32_t greedy; /* receives whether each was the likeliest */
} nf_continuation;

/* Scores each continuation of the first context's sequence, which runs once and is left as it was. The others, of which
 * there may be none, are scratch: they take copies of it, and the continuations run in them in shared passes. All have
 * one model, mode and kernel set, and room for the sequence and any continuation. */
nf_code nf_score(nf_context* const* contexts, size_t context_count, nf_continuation* continuations, size_t count,
                 nf_error* error);

/* ---- The self-test: seeded models, run in every mode on every kernel set that the CPU has ---- */

enum {
  NF_POWER_ON = 1, /* only the first case that this build holds */
  NF_CANARY = 2    /* flips one bit of each model, so every case must fail */
};
/* A microcontroller is a 32-bit CPU outside the families that have vector kernels. Its arenas are smaller. */
#if UINTPTR_MAX == UINT32_MAX && !defined(__x86_64__) && !defined(__i386__) && !defined(__aarch64__) && \
    !defined(__wasm__) && !(defined(__ARM_ARCH_PROFILE) && __ARM_ARCH_PROFILE == 'A')
#define NF_MICROCONTROLLER
#define NF_SELFTEST_BYTES 196608U
#define NF_POWER_ON_BYTES 73728U
#else
#define NF_SELFTEST_BYTES 524288U
#define NF_POWER_ON_BYTES 131072U
#endif

typedef struct nf_selftest_case {
  const char* name; /* an architecture or a tensor type */
  const char* kernel;
  uint8_t digest[NF_DIGEST_BYTES];
  uint8_t passed;
} nf_selftest_case;

typedef struct nf_selftest_options {
  uint32_t flags;
  int (*poll)(void* user);                                     /* as in nf_platform, but not while a model is drawn */
  void (*on_case)(void* user, const nf_selftest_case* result); /* either may be NULL */
  void* user;
} nf_selftest_options;

/* NF_MISMATCH if a digest is not the committed one. Cases that need what the build leaves out are not run. */
nf_code nf_selftest(const nf_selftest_options* options, void* arena, size_t arena_size, nf_error* error);

/* ---- Hosted helpers, which use files, the heap and threads. Firmware builds leave them out. ---- */

/* `path` is a GGUF file or any part of a split one. `threads` counts the caller's; 0 means one for each core. They are
 * not started if the options bring a `parallel_for`. */
nf_code nf_model_load(const char* path, const nf_model_options* options, uint32_t threads, nf_model** model,
                      nf_error* error);
nf_code nf_context_create(const nf_model* model, const nf_context_options* options, uint32_t threads,
                          nf_context** context, nf_error* error);
nf_code nf_embedder_create(const nf_model* model, const nf_context_options* options, uint32_t threads,
                           nf_embedder** embedder, nf_error* error);
/* A model from nf_model_load builds its token index when it is first needed, unless the options bring one. */
nf_code nf_constraint_create(const nf_model* model, const nf_constraint_options* options, nf_constraint** constraint,
                             nf_error* error);
/* The GBNF of a JSON schema, for nf_constraint_options. It sets `size` even when `capacity` is too small. */
nf_code nf_schema_grammar(const char* schema, size_t schema_size, char* grammar, size_t capacity, size_t* size,
                          nf_error* error);
/* Tokenizes the text and evaluates it as a prompt. After earlier tokens, it goes on from their text. */
nf_code nf_prompt(nf_context* context, const char* text, size_t size, uint32_t flags, nf_error* error);

enum { NF_ROLE_SYSTEM, NF_ROLE_USER, NF_ROLE_ASSISTANT };
typedef struct nf_message {
  int32_t role;
  const char* text; /* it never becomes a control token */
  size_t size;
} nf_message;

/* Evaluates the messages as the model's chat template lays them out, or as `format` does if it is not NULL. It opens
 * the assistant's turn for nf_generate, but a last message of the assistant's goes on. After a reply, give only the new
 * messages: the reply's end token is dropped, and the template closes the turn. On failure the context is as it was. */
nf_code nf_prompt_chat(nf_context* context, const nf_message* messages, size_t count, const char* format,
                       nf_error* error);

typedef struct nf_string {
  const char* text;
  size_t size;
} nf_string;

/* nf_embed and nf_rerank on text, to which they add the model's markers. `flags` may hold NF_SPECIAL, and NF_TRUNCATE,
 * which cuts a text to the embedder's capacity. */
nf_code nf_embed_texts(nf_embedder* embedder, const nf_string* texts, size_t count, uint32_t flags,
                       const nf_embedding_options* options, int32_t* values, size_t capacity, uint8_t* digests,
                       size_t* done, nf_error* error);
nf_code nf_rerank_texts(nf_embedder* embedder, const char* query, size_t query_size, const nf_string* documents,
                        size_t count, uint32_t flags, int32_t* scores, uint8_t* digests, size_t* done, nf_error* error);
/* Writes the nearest float32 of each value / 2^fraction_bits. `floats` is an array of float, or `values` itself. */
void nf_to_float32(const int32_t* values, size_t count, uint8_t fraction_bits, void* floats);
/* Scales one vector so that its largest magnitude is 127. Compare such vectors by cosine, since their lengths differ.
 */
void nf_to_int8(const int32_t* values, size_t dimensions, int8_t* bytes);

/* In any order. They ignore NULL, and a handle that lives in an arena of the caller's. */
void nf_constraint_free(nf_constraint* constraint);
void nf_context_free(nf_context* context);
void nf_embedder_free(nf_embedder* embedder);
void nf_model_free(nf_model* model);

/* ---- The engine, which is hosted too: the program's commands as jobs, with JSON in and out ----
 *
 * Threads may share an engine, and each job serves one thread at a time. Jobs run together and reuse each other's
 * prefixes, and each gets the bits that it would get alone. docs/c-api.md has the JSON. */

typedef struct nf_engine nf_engine;
typedef struct nf_job nf_job;

enum { NF_JOB_STREAM = 1, NF_JOB_RECEIPT = 2 };
enum {
  NF_EVENT_NONE,      /* nothing came in time */
  NF_EVENT_TEXT,      /* with NF_JOB_STREAM: more of the text, or of a chat's content */
  NF_EVENT_REASONING, /* likewise */
  NF_EVENT_CALL,      /* likewise, the whole name of a new tool call */
  NF_EVENT_ARGUMENTS, /* likewise, more of that call's JSON */
  NF_EVENT_ROWS,      /* more whole rows of logits or vectors, little-endian */
  NF_EVENT_RESULT     /* a JSON object, which is the last event */
};

typedef struct nf_event {
  int32_t kind;
  uint32_t call;     /* the index of the tool call */
  const char* bytes; /* terminated, and valid until the job's next event */
  size_t size;
} nf_event;

/* `settings` is an object whose keys are long flags, such as {"model": "m.gguf", "mode": "w8a8"}. */
nf_code nf_engine_create(const char* settings, size_t size, nf_engine** engine, nf_error* error);
/* `command` is "run", "chat", "score", "logits", "embed", "rerank", "tokenize", "detokenize" or "info". */
nf_code nf_engine_submit(nf_engine* engine, const char* command, const char* request, size_t size, uint32_t flags,
                         nf_job** job, nf_error* error);
/* All of an engine's jobs advance within these calls, and only there. It returns with the job's next event, or with its
 * failure, or once `wait_ms` have passed and any step that this thread began is over. */
nf_code nf_job_next(nf_job* job, uint32_t wait_ms, nf_event* event, nf_error* error);
/* In any order, and they ignore NULL. Freeing a job cancels it. */
void nf_job_free(nf_job* job);
void nf_engine_free(nf_engine* engine);

/* NOLINTEND(modernize-*,readability-identifier-naming,performance-enum-size) */

#ifdef __cplusplus
}
#endif
#if defined(__GNUC__) && !defined(_WIN32)
#pragma GCC visibility pop
#endif

#endif
