// runtime/handles.cpp: sets up the C API's handles from its options.
#include "runtime/handles.h"

#include "gguf/keys.h"
#include "runtime/generate/draft_vocabulary.h"
#include "runtime/sequence/saved_state.h"

namespace nf {
namespace {

Executor executor_of(const nf_platform& platform) {
  const uint32_t workers = platform.parallel_for != nullptr ? platform.workers : 1;
  return {platform.parallel_for, platform.pool, workers, {platform.poll, platform.user}};
}

Status check_platform(const nf_platform& platform) {
  if (executor_of(platform).workers != 0) return {};
  return {Code::kBadArgument, "a platform with a parallel_for needs at least one worker"};
}

}  // namespace

Status check_handle(const nf_model* model) {
  if (model != nullptr && model->tag == nf_model::kOpen) return {};
  return {Code::kBadArgument, "the model is not open"};
}

Status check_handle(const nf_context* context) {
  if (context != nullptr && context->tag == nf_context::kOpen) return check_handle(context->model);
  return {Code::kBadArgument, "the context is not open"};
}

Status check_drafter(const nf_model& target, const nf_model& drafter) {
  NF_TRY(drafter.weights_status);
  return check_draft_vocabulary(target.files[0], drafter.files[0]);
}

Status check_drafter(const nf_context& target, const nf_context& drafter) {
  if (&drafter == &target) return {Code::kBadArgument, "a context cannot be its own drafter"};
  if (drafter.busy) return {Code::kBadArgument, "the drafter is in the middle of another call"};
  if (drafter.drafts_for != nullptr && drafter.drafts_for != &target)
    return {Code::kBadArgument, "the drafter already serves another context: open one for each"};
  return check_drafter(*target.model, *drafter.model);
}

Status read_options(const nf_model& model, const nf_context_options& options, ContextOptions& chosen) {
  constexpr uint32_t kDefaultCapacity = 4096;
  NF_TRY(model.weights_status);
  NF_TRY(check_platform(options.platform));
  static_assert(NF_W8A8 == static_cast<int>(Mode::kW8a8) && NF_HYBRID == static_cast<int>(Mode::kHybrid));
  if (options.mode < NF_LOSSLESS || options.mode > NF_HYBRID) {
    return {Code::kBadArgument, "`mode` must be NF_LOSSLESS, NF_W8A8 or NF_HYBRID"};
  }
  chosen = {.mode = static_cast<Mode>(options.mode),
            .capacity = min(model.weights.config.context_length, kDefaultCapacity),
            .executor = executor_of(options.platform)};
  if (options.capacity != 0) chosen.capacity = options.capacity;
  if (options.batch != 0) chosen.batch = options.batch;
  const CpuFeatures cpu = detect_cpu();
  chosen.kernels = &best_kernels(cpu);
  if (options.kernel != nullptr) NF_TRY(find_kernels(options.kernel, cpu, chosen.kernels));
  return {};
}

Status require(bool given, const char* argument) {
  return given ? Status{} : Status{Code::kBadArgument, "the argument `{name}` is NULL", argument};
}

Status check_id(const nf_model& model, Token token, const char* role) {
  if (static_cast<uint32_t>(token) < model.vocabulary()) return {};
  return {.code = Code::kBadArgument,
          .what = token < 0 ? "the {name} id -{a} is outside the vocabulary of {b}"
                            : "the {name} id {a} is outside the vocabulary of {b}",
          .name = role,
          .a = magnitude(token),
          .b = model.vocabulary()};
}

Status hold(Span<nf_context* const> contexts, size_t& held) {
  NF_TRY(require(contexts.data() != nullptr || contexts.empty(), "contexts"));
  for (; held < contexts.size(); ++held) {
    NF_TRY(check_handle(contexts[held]));
    if (contexts[held]->busy)
      return {Code::kBadArgument, "the context is in the middle of another call, or is listed twice"};
    contexts[held]->busy = true;
  }
  return {};
}

nf_code report(const Status& status, nf_error* error) {
  static_assert(NF_BAD_ARGUMENT == static_cast<int>(Code::kBadArgument) &&
                NF_CANCELLED == static_cast<int>(Code::kCancelled));
  const auto code = static_cast<nf_code>(status.code);
  if (error != nullptr && !status.ok()) {
    error->code = code;
    error->layer = status.blamed_layer();
    error->number = status.a;
    describe(status, error->message);
  }
  return code;
}

}  // namespace nf

using nf::Code;
using nf::Status;

Status nf_model::plan(nf::Span<const nf::gguf::File> parts, const nf_model_options& options, nf::Arena& arena) {
  if (options.skip >= (NF_SKIP_WEIGHTS | NF_SKIP_TOKENIZER)) {
    return {Code::kBadArgument, "`skip` must be 0, NF_SKIP_WEIGHTS or NF_SKIP_TOKENIZER"};
  }
  NF_TRY(nf::check_platform(options.platform));
  poll = {options.platform.poll, options.platform.user};

  if (options.skip == NF_SKIP_WEIGHTS) {
    weights_status = {Code::kBadArgument, "the model was opened without its weights"};
  } else if (parts.size() == 1 && parts[0].tensor_count() == 0) {
    weights_status = {Code::kUnsupported, "the file holds no tensors, so it can tokenize but not run"};
  } else {
    weights_status = {};
    NF_TRY(weights.plan(parts, arena, poll, options.long_rope != 0));
  }
  tokenizer_status =
      options.skip == NF_SKIP_TOKENIZER
          ? Status{Code::kBadArgument, "the model was opened without its tokenizer"}
          : tokenizer.plan(parts[0], arena, poll, options.pre_tokenizer != nullptr ? options.pre_tokenizer : "");
  if (tokenizer_status.code == Code::kCancelled) return tokenizer_status;
  return weights_status.ok() ? Status{} : tokenizer_status;
}

Status nf_model::load_weights(nf::Span<const nf::gguf::File> parts, const nf_platform& platform) {
  return weights_status.ok() ? weights.load(parts, nf::executor_of(platform)) : Status{};
}

void nf_model::load_tokenizer() {
  if (tokenizer_status.ok()) tokenizer_status = tokenizer.load({.poll = poll});
}

Status nf_model::finish(nf::Span<const nf::gguf::File> parts) {
  if (!weights_status.ok() || tokenizer_status.code == Code::kCancelled) NF_TRY(tokenizer_status);
  nf::gguf::Keys keys(parts[0], "tokenizer.ggml");
  const nf::gguf::Entry ids = keys.find("suppress_tokens");
  if (ids.count != 0 && (!ids.is_integer() || nf::gguf::size_of(ids.type) != 4 || ids.count > nf::kMaxSuppressed)) {
    return {.code = Code::kUnsupported,
            .what = "the key {name} should list at most {a} 32-bit ids",
            .name = ids.key,
            .a = nf::kMaxSuppressed};
  }
  suppressed = ids.values;
  if (!tokenizer_status.ok()) {
    const auto id = [&keys](nf::Text key) { return static_cast<nf::Token>(keys.count(key, UINT32_MAX)); };
    const nf::Token ends[] = {id("eos_token_id"), id("eot_token_id"), id("eom_token_id")};
    nf::copy(ends, 3, declared_ends);
  }
  files = parts;
  tag = kOpen;
  return {};
}

bool nf_model::ends_generation(nf::Token token) const {
  if (tokenizer_status.ok()) return tokenizer.ends_generation(token);
  return token == declared_ends[0] || token == declared_ends[1] || token == declared_ends[2];
}

nf::EncodeOptions nf_model::encode_options(uint32_t flags) const {
  nf::EncodeOptions options{(flags & NF_NO_BOS) == 0, (flags & NF_SPECIAL) != 0, poll};
  options.continues = (flags & NF_CONTINUE) != 0;
  return options;
}

Status nf_context::plan(const nf_model& opened, const nf::ContextOptions& options, nf::Arena& arena) {
  NF_TRY(forward.plan(opened.weights, options, arena));
  plan(opened, forward, options.capacity, arena);
  return {};
}

void nf_context::plan(const nf_model& opened, nf::Forward& shared, uint32_t capacity, nf::Arena& arena) {
  model = &opened;
  sampler = arena.take<nf::Sampler>(1);
  sequence.plan(shared, capacity, arena);
  if constexpr (nf::kHasVectorKernels) {
    model_drafter = arena.take<nf::ModelDrafter>(1).data();
    if (arena.fits()) *model_drafter = {};
  }
  if (arena.fits()) tag = kOpen;
}

void nf_context::set_drafter(nf_context* other) {
  if (!nf::kHasVectorKernels) return;
  if (drafter != nullptr && drafter->drafts_for == this) drafter->drafts_for = nullptr;
  drafter = other;
  if (other == nullptr) return;
  other->drafts_for = this;
  *model_drafter = {other->model->weights, model->weights};
}

Status nf_context::find_fingerprint() {
  uint64_t found = fingerprint;
  if (found == 0) NF_TRY(nf::fingerprint_of(model->files, model->weights.config, sequence.options().executor, found));
  fingerprint = found;
  return {};
}
