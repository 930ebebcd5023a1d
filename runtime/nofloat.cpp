// runtime/nofloat.cpp: the freestanding part of the C API, which checks its arguments and calls the core.
#include "runtime/nofloat.h"

#include "runtime/generate/softmax.h"
#include "runtime/placement.h"
#include "runtime/sequence/saved_state.h"

namespace nf {
namespace {

static_assert(NF_LOGIT_FRACTION_BITS == kLogitFractionBits && NF_DIGEST_BYTES == sizeof(Digest));

auto model_plan(const void* file, size_t size, const nf_model_options& options) {
  return [file, size, &options](nf_model& model, Arena& arena) {
    NF_TRY(require(file != nullptr, "file"));
    NF_TRY(model.file.open({static_cast<const uint8_t*>(file), size}, {options.platform.poll, options.platform.user}));
    NF_TRY(gguf::check_parts({&model.file, 1}));
    return model.plan({&model.file, 1}, options, arena);
  };
}

auto context_plan(const nf_model* model, const nf_context_options* options) {
  return [model, options](nf_context& context, Arena& arena) {
    NF_TRY(check_handle(model));
    ContextOptions chosen;
    NF_TRY(read_options(*model, or_defaults(options), chosen));
    return context.plan(*model, chosen, arena);
  };
}

Status check_text_call(const nf_model* model, uint32_t flags) {
  NF_TRY(check_handle(model));
  if (flags > (NF_NO_BOS | NF_SPECIAL | NF_CONTINUE))
    return {Code::kBadArgument, "`flags` may hold only NF_NO_BOS, NF_SPECIAL and NF_CONTINUE"};
  return model->tokenizer_status;
}

Status check_origin(int32_t origin) {
  static_assert(NF_GENERATED == static_cast<int>(Origin::kGenerated));
  if (origin == NF_PROMPT || origin == NF_GENERATED) return {};
  return {Code::kBadArgument, "`origin` must be NF_PROMPT or NF_GENERATED"};
}

}  // namespace
}  // namespace nf

using namespace nf;  // NOLINT(google-build-using-namespace): the functions below are that namespace's face to C

const char* nf_version() { return NF_VERSION; }

uint32_t nf_arithmetic_version() { return kArithmeticVersion; }

nf_code nf_model_size(const void* file, size_t file_size, const nf_model_options* options, size_t* arena_size,
                      nf_error* error) {
  return report(measure<nf_model>(arena_size, model_plan(file, file_size, or_defaults(options))), error);
}

nf_code nf_model_open(const void* file, size_t file_size, const nf_model_options* options, void* arena,
                      size_t arena_size, nf_model** model, nf_error* error) {
  return call(error, [&]() -> Status {
    NF_TRY(require(model != nullptr, "model"));
    *model = nullptr;
    const nf_model_options chosen = or_defaults(options);
    nf_model* made = nullptr;
    NF_TRY(carve(arena, arena_size, made, model_plan(file, file_size, chosen)));
    NF_TRY(made->load_weights({&made->file, 1}, chosen.platform));
    made->load_tokenizer();
    NF_TRY(made->finish({&made->file, 1}));
    *model = made;
    return {};
  });
}

nf_code nf_model_describe(const nf_model* model, nf_model_info* info, nf_error* error) {
  return call(error, [&]() -> Status {
    NF_TRY(check_handle(model));
    NF_TRY(require(info != nullptr, "info"));
    const bool has_weights = model->weights_status.ok();
    const bool has_tokenizer = model->tokenizer_status.ok();
    *info = {.vocabulary = model->vocabulary(),
             .context_length = model->weights.config.context_length,
             .bos = has_tokenizer ? model->tokenizer.bos() : kNoToken,
             .has_weights = has_weights,
             .has_tokenizer = has_tokenizer,
             .quantised = model->weights.quantised_matrices != 0};
    return {};
  });
}

size_t nf_tokenize_scratch(size_t word_size) {
  return static_cast<size_t>(min<uint64_t>(Tokenizer::scratch_bytes(word_size), SIZE_MAX));
}

nf_code nf_tokenize(const nf_model* model, const char* text, size_t text_size, uint32_t flags, void* scratch,
                    size_t scratch_size, nf_token* tokens, size_t capacity, size_t* count, nf_error* error) {
  return call(error, [&]() -> Status {
    NF_TRY(check_text_call(model, flags));
    NF_TRY(require(text != nullptr || text_size == 0, "text"));
    NF_TRY(require(scratch != nullptr || scratch_size == 0, "scratch"));
    NF_TRY(require(tokens != nullptr || capacity == 0, "tokens"));
    NF_TRY(require(count != nullptr, "count"));
    const EncodeOptions options = model->encode_options(flags);
    const Status status = model->tokenizer.encode(
        {text, text_size}, options, {static_cast<uint8_t*>(scratch), scratch_size}, {tokens, capacity}, *count);
    if (status.code != Code::kContextFull) return status;
    return {.code = Code::kArenaTooSmall,
            .what = "the text has {a} tokens, and there is room for {b}",
            .a = *count,
            .b = capacity};
  });
}

nf_code nf_detokenize(const nf_model* model, const nf_token* tokens, size_t count, uint32_t flags, char* text,
                      size_t capacity, size_t* size, nf_error* error) {
  return call(error, [&]() -> Status {
    NF_TRY(check_text_call(model, flags));
    NF_TRY(require(tokens != nullptr || count == 0, "tokens"));
    NF_TRY(require(text != nullptr || capacity == 0, "text"));
    NF_TRY(require(size != nullptr, "size"));
    const DecodeOptions options{.show_special = (flags & NF_SPECIAL) != 0,
                                .whole_text = (flags & (NF_NO_BOS | NF_CONTINUE)) == 0};
    return model->tokenizer.decode({tokens, count}, options, {text, capacity}, *size);
  });
}

nf_code nf_frame(const nf_model* model, const char* text, size_t text_size, const char* second, size_t second_size,
                 uint32_t flags, void* scratch, size_t scratch_size, nf_token* tokens, size_t limit, nf_framed* framed,
                 nf_error* error) {
  return call(error, [&]() -> Status {
    NF_TRY(check_text_call(model, 0));
    if ((flags & ~uint32_t{NF_SPECIAL | NF_TRUNCATE}) != 0) {
      return {Code::kBadArgument, "`flags` may hold only NF_SPECIAL and NF_TRUNCATE"};
    }
    NF_TRY(require(text != nullptr || text_size == 0, "text"));
    NF_TRY(require(second != nullptr || second_size == 0, "second"));
    NF_TRY(require(scratch != nullptr || scratch_size == 0, "scratch"));
    NF_TRY(require(tokens != nullptr || limit == 0, "tokens"));
    NF_TRY(require(framed != nullptr, "framed"));
    const Text texts[] = {{text, text_size}, {second, second_size}};
    const FrameOptions options{(flags & NF_TRUNCATE) != 0, (flags & NF_SPECIAL) != 0, model->poll};
    Framed result;
    const Status status =
        model->tokenizer.frame({texts, second != nullptr ? 2U : 1U}, options,
                               {static_cast<uint8_t*>(scratch), scratch_size}, {tokens, limit}, result);
    *framed = {result.count, result.second_start, result.full_count};
    return status;
  });
}

nf_code nf_context_size(const nf_model* model, const nf_context_options* options, size_t* arena_size, nf_error* error) {
  return report(measure<nf_context>(arena_size, context_plan(model, options)), error);
}

nf_code nf_context_open(const nf_model* model, const nf_context_options* options, void* arena, size_t arena_size,
                        nf_context** context, nf_error* error) {
  return call(error, [&]() -> Status {
    NF_TRY(require(context != nullptr, "context"));
    *context = nullptr;
    nf_context* made = nullptr;
    NF_TRY(carve(arena, arena_size, made, context_plan(model, options)));
    *context = made;
    return {};
  });
}

nf_code nf_context_describe(const nf_context* context, nf_context_info* info, nf_error* error) {
  return call(error, [&]() -> Status {
    NF_TRY(check_handle(context));
    NF_TRY(require(info != nullptr, "info"));
    const Sequence& sequence = context->sequence;
    *info = {sequence.tokens().data(), sequence.size(), sequence.capacity(), sequence.options().kernels->name, {}};
    copy(sequence.digest().bytes, NF_DIGEST_BYTES, info->digest);
    return {};
  });
}

nf_code nf_evaluate(nf_context* context, const nf_token* tokens, size_t count, int32_t origin, int32_t* logits,
                    size_t logit_count, nf_error* error) {
  return change(context, error, [&] {
    NF_TRY(require(tokens != nullptr || count == 0, "tokens"));
    NF_TRY(require(logits != nullptr || logit_count == 0, "logits"));
    NF_TRY(check_origin(origin));
    return context->sequence.evaluate({tokens, count}, static_cast<Origin>(origin), {logits, logit_count});
  });
}

nf_code nf_append(nf_context* context, nf_token token, int32_t origin, nf_error* error) {
  return change(context, error, [&] {
    NF_TRY(check_origin(origin));
    return context->sequence.append(token, static_cast<Origin>(origin));
  });
}

nf_code nf_logits(nf_context* context, const int32_t** row, nf_error* error) {
  return change(context, error, [&] {
    NF_TRY(require(row != nullptr, "row"));
    Span<const int32_t> logits;
    const Status status = context->sequence.logits(logits);
    *row = status.ok() ? logits.data() : nullptr;
    return status;
  });
}

nf_code nf_rewind(nf_context* context, uint32_t size, nf_error* error) {
  return change(context, error, [&] { return context->sequence.rewind(size); });
}

nf_code nf_save(nf_context* context, void* state, size_t capacity, size_t* size, nf_error* error) {
  return change(context, error, [&]() -> Status {
    NF_TRY(require(size != nullptr, "size"));
    const uint64_t needed = SavedState::size(context->sequence);
    *size = static_cast<size_t>(min<uint64_t>(needed, SIZE_MAX));
    if (state == nullptr && capacity == 0) return {};
    NF_TRY(require(state != nullptr, "state"));
    if (needed > capacity) {
      return {.code = Code::kArenaTooSmall,
              .what = "the saved state has {a} bytes, and there is room for {b}",
              .a = needed,
              .b = capacity};
    }
    NF_TRY(context->find_fingerprint());
    return SavedState(context->sequence, context->fingerprint).save({static_cast<uint8_t*>(state), *size});
  });
}

nf_code nf_restore(nf_context* context, const void* state, size_t size, uint32_t max_tokens, nf_error* error) {
  return change(context, error, [&] {
    NF_TRY(require(state != nullptr || size == 0, "state"));
    NF_TRY(context->find_fingerprint());
    return SavedState(context->sequence, context->fingerprint)
        .restore({static_cast<const uint8_t*>(state), size}, max_tokens != 0 ? max_tokens : UINT32_MAX);
  });
}

nf_code nf_sample(nf_context* context, const nf_sampling* sampling, nf_token* token, nf_error* error) {
  return change(context, error, [&] {
    NF_TRY(require(token != nullptr, "token"));
    Picker picker;
    NF_TRY(picker.prepare(*context->model, or_defaults(sampling)));
    Span<const int32_t> row;
    return picker.pick(*context, row, *token);
  });
}

nf_code nf_generate(nf_context* context, const nf_generation* generation, int32_t* stop_reason, nf_error* error) {
  return change(context, error, [&] {
    Generator& generator = context->generator;
    NF_TRY(generator.start(*context, or_defaults(generation)));
    while (generator.going()) {
      if (const Status status = step({&context, 1}); !status.ok()) generator.finish(status);
    }
    if (generator.status().ok() && stop_reason != nullptr) *stop_reason = generator.reason();
    return generator.status();
  });
}

nf_code nf_limit_draft(nf_context* context, uint32_t tokens, nf_error* error) {
  return change(context, error, [&] {
    context->generator.max_draft = tokens;
    return Status{};
  });
}

nf_code nf_set_drafter(nf_context* context, nf_context* drafter, nf_error* error) {
  return change(context, error, [&]() -> Status {
    if (drafter != nullptr) {
      NF_TRY(check_handle(drafter));
      NF_TRY(check_drafter(*context, *drafter));
    }
    context->set_drafter(drafter);
    return {};
  });
}

nf_code nf_logprobs(const nf_context* context, const int32_t* row, nf_logprob* chosen, size_t chosen_count,
                    nf_logprob* top, size_t top_count, nf_error* error) {
  return call(error, [&]() -> Status {
    NF_TRY(check_handle(context));
    NF_TRY(require(row != nullptr, "row"));
    NF_TRY(require(chosen != nullptr || chosen_count == 0, "chosen"));
    NF_TRY(require(top != nullptr || top_count == 0, "top"));
    const uint32_t vocabulary = context->model->vocabulary();
    for (const nf_logprob& entry : Span(chosen, chosen_count)) NF_TRY(check_id(*context->model, entry.token, "chosen"));
    if (top_count > vocabulary) {
      return {.code = Code::kBadArgument,
              .what = "cannot give the {a} likeliest tokens of a vocabulary of {b}",
              .a = top_count,
              .b = vocabulary};
    }
    const ContextOptions& options = context->sequence.options();
    const Softmax softmax(*options.kernels, {row, vocabulary}, options.executor.poll);
    if (softmax.cancelled()) return {Code::kCancelled, "cancelled"};
    for (nf_logprob& entry : Span(chosen, chosen_count)) entry.logprob = softmax.logprob(entry.token);
    softmax.find_likeliest(*options.kernels, {top, top_count});
    return {};
  });
}

uint32_t nf_probability(int64_t logprob) { return millionths_of(logprob); }

nf_code nf_evaluate_together(nf_context* const* contexts, size_t count, nf_error* error) {
  return change({contexts, count}, error, [&] {
    SharedPass pass;
    for (nf_context* context : Span(contexts, count)) pass.add(context->sequence, {}, UINT32_MAX);
    return pass.run();
  });
}

nf_code nf_start(nf_context* context, const nf_generation* generation, nf_error* error) {
  return change(context, error, [&] { return context->generator.start(*context, or_defaults(generation)); });
}

nf_code nf_step(nf_context* const* contexts, size_t count, nf_error* error) {
  return change({contexts, count}, error, [&] { return step({contexts, count}); });
}

nf_code nf_outcome(const nf_context* context, int32_t* stop_reason, nf_error* error) {
  return call(error, [&]() -> Status {
    NF_TRY(check_handle(context));
    NF_TRY(require(stop_reason != nullptr, "stop_reason"));
    if (!context->generator.started()) return {Code::kBadArgument, "no generation has been started in this context"};
    NF_TRY(context->generator.status());
    *stop_reason = context->generator.reason();
    return {};
  });
}
