// host/nofloat_hosted.cpp: the hosted helpers of the C API.
#include <cstring>

#include "host/api_guard.h"
#include "host/chat/chat.h"
#include "host/constraint.h"
#include "host/embed/framer.h"
#include "host/embed/vector_format.h"
#include "host/os/deferred_failure.h"
#include "host/schema/schema.h"
#include "runtime/embed/handle.h"
#include "runtime/grammar/constraint.h"

namespace nf {
namespace {

// A handle's `owner` is one of these. A context keeps its model alive, so the two may be freed in either order.
struct OwnedModel : std::enable_shared_from_this<OwnedModel> {
  OwnedModel(const char* path, const nf_model_options& options) : model(path, options) {}

  LoadedModel model;
  std::shared_ptr<OwnedModel> callers_share;
};
struct HeapSequence {
  std::shared_ptr<OwnedModel> model;
  std::unique_ptr<ThreadPool> pool;
  Session session;
};
struct OwnedEmbedder {
  std::shared_ptr<OwnedModel> model;
  std::unique_ptr<ThreadPool> pool;
  Memory memory;
  nf_embedder handle;
};
struct OwnedGrammar {
  std::shared_ptr<OwnedModel> model;
  OwnedConstraint constraint;
};

std::shared_ptr<OwnedModel> share_of(const nf_model& model) {
  return model.owner != nullptr ? static_cast<OwnedModel*>(model.owner)->shared_from_this() : nullptr;
}

Status lend_threads(uint32_t threads, nf_platform& platform, std::unique_ptr<ThreadPool>& pool) {
  if (threads > ThreadPool::kMaxThreads) {
    return {.code = Code::kBadArgument,
            .what = "`threads` is {a}, above its limit of {b}",
            .a = threads,
            .b = ThreadPool::kMaxThreads};
  }
  if (platform.parallel_for != nullptr) return {};
  pool = std::make_unique<ThreadPool>(threads != 0 ? threads : default_thread_count());
  const Executor executor = pool->executor();
  platform = {executor.parallel_for, executor.user, executor.workers, platform.poll, platform.user};
  return {};
}

// Frames each text, or with a query each pair, and calls run(texts, count) on those before the first that fails.
template <class Run>
Status run_framed(const nf_embedder& embedder, std::optional<std::string_view> query, Span<const nf_string> texts,
                  uint32_t flags, Run run) {
  if ((flags & ~uint32_t{NF_SPECIAL | NF_TRUNCATE}) != 0)
    return {Code::kBadArgument, "`flags` may hold only NF_SPECIAL and NF_TRUNCATE"};
  NF_TRY(require(texts.data() != nullptr || texts.empty(), "texts"));
  const Framer framer(*embedder.model, embedder.embedder.options().capacity);
  std::vector<FramedText> framed;
  DeferredFailure failure;
  failure.attempt([&] {
    for (const auto& [text, size] : texts) {
      check_api(require(text != nullptr || size == 0, "text"));
      framed.push_back(query ? framer.pair(*query, {text, size}, flags) : framer.text({text, size}, flags));
    }
  });
  std::vector<nf_text> views;
  views.reserve(framed.size());
  for (const FramedText& text : framed) views.push_back({text.ids.data(), text.ids.size(), text.second});
  run(views.data(), views.size());
  failure.rethrow();
  return {};
}

}  // namespace
}  // namespace nf

using namespace nf;  // NOLINT(google-build-using-namespace): the functions below are its C interface

nf_code nf_model_load(const char* path, const nf_model_options* options, uint32_t threads, nf_model** model,
                      nf_error* error) {
  return guard(error, [&]() -> Status {
    NF_TRY(require(model != nullptr, "model"));
    *model = nullptr;
    NF_TRY(require(path != nullptr, "path"));
    nf_model_options chosen = or_defaults(options);
    std::unique_ptr<ThreadPool> pool;
    NF_TRY(lend_threads(threads, chosen.platform, pool));
    const auto owned = std::make_shared<OwnedModel>(path, chosen);
    owned->callers_share = owned;
    *model = &owned->model.handle();
    (*model)->owner = owned.get();
    return {};
  });
}

nf_code nf_context_create(const nf_model* model, const nf_context_options* options, uint32_t threads,
                          nf_context** context, nf_error* error) {
  return guard(error, [&]() -> Status {
    NF_TRY(require(context != nullptr, "context"));
    *context = nullptr;
    NF_TRY(check_handle(model));
    nf_context_options chosen = or_defaults(options);
    std::unique_ptr<ThreadPool> pool;
    NF_TRY(lend_threads(threads, chosen.platform, pool));
    auto* const owned = new HeapSequence{share_of(*model), std::move(pool), Session(*model, chosen)};
    *context = owned->session.handle();
    (*context)->owner = owned;
    return {};
  });
}

nf_code nf_embedder_create(const nf_model* model, const nf_context_options* options, uint32_t threads,
                           nf_embedder** embedder, nf_error* error) {
  return guard(error, [&]() -> Status {
    NF_TRY(require(embedder != nullptr, "embedder"));
    *embedder = nullptr;
    NF_TRY(check_handle(model));
    nf_context_options chosen = or_defaults(options);
    auto owned = std::make_unique<OwnedEmbedder>();
    NF_TRY(lend_threads(threads, chosen.platform, owned->pool));
    owned->model = share_of(*model);
    owned->memory = allocate_and_plan([&](Arena& arena) { return owned->handle.plan(model, chosen, arena); });
    *embedder = &owned->handle;
    (*embedder)->owner = owned.release();
    return {};
  });
}

nf_code nf_constraint_create(const nf_model* model, const nf_constraint_options* options, nf_constraint** constraint,
                             nf_error* error) {
  return guard(error, [&]() -> Status {
    NF_TRY(require(constraint != nullptr, "constraint"));
    *constraint = nullptr;
    NF_TRY(check_handle(model));
    auto* const owned = new OwnedGrammar{share_of(*model), OwnedConstraint(*model, or_defaults(options))};
    *constraint = owned->constraint.get();
    (*constraint)->owner = owned;
    return {};
  });
}

nf_code nf_schema_grammar(const char* schema, size_t schema_size, char* grammar, size_t capacity, size_t* size,
                          nf_error* error) {
  return guard(error, [&]() -> Status {
    NF_TRY(require(size != nullptr, "size"));
    *size = 0;
    NF_TRY(require(schema != nullptr, "schema"));
    NF_TRY(require(grammar != nullptr || capacity == 0, "grammar"));
    const std::string text = blaming_caller([&] { return schema_grammar({schema, schema_size}, "schema"); });
    *size = text.size();
    if (*size > capacity) {
      return {.code = Code::kArenaTooSmall,
              .what = "the grammar needs {a} bytes, and has room for {b}",
              .a = *size,
              .b = capacity};
    }
    text.copy(grammar, capacity);
    return {};
  });
}

nf_code nf_prompt(nf_context* context, const char* text, size_t size, uint32_t flags, nf_error* error) {
  return guard(error, [&]() -> Status {
    NF_TRY(check_handle(context));
    NF_TRY(require(text != nullptr || size == 0, "text"));
    const nf_model& model = *context->model;
    if (const Span<const Token> earlier = context->sequence.tokens(); !earlier.empty() && model.tokenizer_status.ok()) {
      flags |= model.tokenizer.adds_space_after(earlier.back()) ? NF_NO_BOS : NF_CONTINUE;
    }
    const std::vector<Token> tokens = tokenize(model, {text, size}, flags);
    call_api(nf_evaluate, context, tokens.data(), tokens.size(), NF_PROMPT, nullptr, size_t{0});
    return {};
  });
}

nf_code nf_prompt_chat(nf_context* context, const nf_message* messages, size_t count, const char* format,
                       nf_error* error) {
  static_assert(NF_ROLE_USER == static_cast<int>(Role::kUser) &&
                NF_ROLE_ASSISTANT == static_cast<int>(Role::kAssistant));
  return guard(error, [&]() -> Status {
    NF_TRY(check_handle(context));
    NF_TRY(require(messages != nullptr || count == 0, "messages"));
    Messages given;
    for (const auto& [role, text, size] : Span(messages, count)) {
      NF_TRY(require(text != nullptr || size == 0, "text"));
      if (role < NF_ROLE_SYSTEM || role > NF_ROLE_ASSISTANT) {
        return {Code::kBadArgument, "`role` must be NF_ROLE_SYSTEM, NF_ROLE_USER or NF_ROLE_ASSISTANT"};
      }
      given.list.push_back(Message::of(static_cast<Role>(role), {text, size}));
    }
    Chat(*context->model, {.format = format != nullptr ? format : ""}).prompt(context, given);
    return {};
  });
}

nf_code nf_embed_texts(nf_embedder* embedder, const nf_string* texts, size_t count, uint32_t flags,
                       const nf_embedding_options* options, int32_t* values, size_t capacity, uint8_t* digests,
                       size_t* done, nf_error* error) {
  return guard(error, [&]() -> Status {
    const auto run = [&](const nf_text* framed, size_t size) {
      call_api(nf_embed, embedder, framed, size, options, values, capacity, digests, done);
    };
    run(nullptr, 0);  // only checks
    return run_framed(*embedder, {}, {texts, count}, flags, run);
  });
}

nf_code nf_rerank_texts(nf_embedder* embedder, const char* query, size_t query_size, const nf_string* documents,
                        size_t count, uint32_t flags, int32_t* scores, uint8_t* digests, size_t* done,
                        nf_error* error) {
  return guard(error, [&]() -> Status {
    const auto run = [&](const nf_text* framed, size_t size) {
      call_api(nf_rerank, embedder, framed, size, scores, digests, done);
    };
    run(nullptr, 0);  // only checks
    NF_TRY(require(query != nullptr || query_size == 0, "query"));
    return run_framed(*embedder, std::string_view(query, query_size), {documents, count}, flags, run);
  });
}

void nf_to_float32(const int32_t* values, size_t count, uint8_t fraction_bits, void* floats) {
  for (size_t i = 0; i < count; ++i) {
    const uint32_t bits = float32_bits(values[i], fraction_bits);
    std::memcpy(static_cast<char*>(floats) + i * sizeof bits, &bits, sizeof bits);
  }
}

void nf_to_int8(const int32_t* values, size_t dimensions, int8_t* bytes) { to_int8({values, dimensions}, bytes); }

void nf_constraint_free(nf_constraint* constraint) {
  if (constraint != nullptr) delete static_cast<OwnedGrammar*>(constraint->owner);
}

void nf_context_free(nf_context* context) {
  if (context != nullptr) delete static_cast<HeapSequence*>(context->owner);
}

void nf_embedder_free(nf_embedder* embedder) {
  if (embedder != nullptr) delete static_cast<OwnedEmbedder*>(embedder->owner);
}

void nf_model_free(nf_model* model) {
  if (model != nullptr && model->owner != nullptr) static_cast<OwnedModel*>(model->owner)->callers_share = nullptr;
}
