// runtime/embed/handle.cpp: the calls of the C API that embed and rank, which check their arguments.
#include "runtime/embed/handle.h"

#include "runtime/placement.h"

namespace nf {
namespace {

static_assert(NF_UNIT_FRACTION_BITS == kUnitFractionBits && NF_POOL_MEAN == static_cast<int>(Pooling::kMean) &&
              NF_POOL_RANK == static_cast<int>(Pooling::kRank));

// Firmware that lists no architecture which pools holds none of the code.
template <class Body>
nf_code if_built(nf_error* error, Body body) {
  if constexpr (kPoolingBuilt) {
    return report(body(), error);
  } else {
    return report({Code::kUnsupported, "this build leaves out every architecture that embeds"}, error);
  }
}

auto embedder_plan(const nf_model* model, const nf_context_options* options) {
  return [model, options](nf_embedder& embedder, Arena& arena) {
    return embedder.plan(model, or_defaults(options), arena);
  };
}

// The arguments that nf_embed and nf_rerank share.
struct TextCall {
  nf_embedder* handle;
  Span<const nf_text> texts;
  uint8_t* digests;
  size_t* done;

  Status check_arguments(const int32_t* values, const char* name) const {
    if (done != nullptr) *done = 0;
    if (handle == nullptr || handle->tag != nf_embedder::kOpen) return {Code::kBadArgument, "the embedder is not open"};
    NF_TRY(check_handle(handle->model));
    if (handle->busy) return {Code::kBadArgument, "the embedder is in the middle of another call"};
    NF_TRY(require(texts.data() != nullptr || texts.empty(), "texts"));
    for (const nf_text& text : texts) NF_TRY(require(text.tokens != nullptr || text.count == 0, "tokens"));
    return require(values != nullptr || texts.empty(), name);
  }

  // Calls body(some texts, the index of the first, their digests), on as many as the stack can hold at a time.
  template <class Body>
  Status for_groups(Body body) const {
    constexpr size_t kGroup = kHasVectorKernels ? 128 : 4;
    Status status;
    handle->busy = true;
    for (size_t first = 0; first < texts.size() && status.ok(); first += kGroup) {
      TokenText group[kGroup];
      Digest made[kGroup];
      const size_t count = min(kGroup, texts.size() - first);
      for (size_t i = 0; i < count; ++i)
        group[i] = {{texts[first + i].tokens, texts[first + i].count}, texts[first + i].second};
      status = body(Span<const TokenText>(group, count), first, Span<Digest>(made, digests != nullptr ? count : 0));
      const size_t finished = handle->embedder.done();
      if (digests != nullptr) __builtin_memcpy(digests + first * sizeof(Digest), made, finished * sizeof(Digest));
      if (done != nullptr) *done = first + finished;
    }
    handle->busy = false;
    return status;
  }
};

Status embed_texts(const TextCall& call, const nf_embedding_options& options, Span<int32_t> values) {
  NF_TRY(call.check_arguments(values.data(), "values"));
  if (options.pooling < NF_POOL_NONE || options.pooling >= NF_POOL_RANK)
    return {Code::kBadArgument, "`pooling` must be 0, NF_POOL_MEAN, NF_POOL_FIRST or NF_POOL_LAST"};
  Embedder& embedder = call.handle->embedder;
  const EmbedOptions chosen{static_cast<Pooling>(options.pooling), options.dimensions, options.unscaled == 0};
  NF_TRY(Embedder::check_embed(embedder.model(), chosen));
  const uint32_t dimensions = options.dimensions != 0 ? options.dimensions : embedder.model().dimensions();
  NF_TRY(Embedder::check_room(call.texts.size(), dimensions, values.size()));
  return call.for_groups([&](Span<const TokenText> texts, size_t first, Span<Digest> digests) {
    return embedder.embed(texts, chosen, values.from(first * dimensions), digests);
  });
}

Status rerank_texts(const TextCall& call, int32_t* scores) {
  NF_TRY(call.check_arguments(scores, "scores"));
  Embedder& embedder = call.handle->embedder;
  NF_TRY(Embedder::check_rerank(embedder.model()));
  return call.for_groups([&](Span<const TokenText> texts, size_t first, Span<Digest> digests) {
    return embedder.rerank(texts, {scores + first, texts.size()}, digests);
  });
}

Status describe_embedding(const nf_model* model, nf_embedding_info* info) {
  NF_TRY(check_handle(model));
  NF_TRY(require(info != nullptr, "info"));
  NF_TRY(model->weights_status);
  const Model& weights = model->weights;
  *info = {.pooling = static_cast<int32_t>(weights.pooling()),
           .dimensions = weights.dimensions(),
           .max_tokens = min(weights.config.context_length, Embedder::kMaxTokens),
           .is_encoder = weights.config.is_encoder()};
  return {};
}

Status open_embedder(const nf_model* model, const nf_context_options* options, void* arena, size_t arena_size,
                     nf_embedder** embedder) {
  NF_TRY(require(embedder != nullptr, "embedder"));
  *embedder = nullptr;
  nf_embedder* made = nullptr;
  NF_TRY(carve(arena, arena_size, made, embedder_plan(model, options)));
  *embedder = made;
  return {};
}

}  // namespace
}  // namespace nf

nf::Status nf_embedder::plan(const nf_model* opened, const nf_context_options& options, nf::Arena& arena) {
  if (!nf::kPoolingBuilt) return {};
  constexpr uint32_t kDefaultCapacity = 8192;
  NF_TRY(nf::check_handle(opened));
  nf::ContextOptions chosen;
  NF_TRY(nf::read_options(*opened, options, chosen));
  if (options.capacity == 0) chosen.capacity = nf::min(opened->weights.config.context_length, kDefaultCapacity);
  NF_TRY(embedder.plan(opened->weights, chosen, arena));
  model = opened;
  if (arena.fits()) tag = kOpen;
  return {};
}

nf_code nf_model_describe_embedding(const nf_model* model, nf_embedding_info* info, nf_error* error) {
  return nf::if_built(error, [&] { return nf::describe_embedding(model, info); });
}

nf_code nf_embedder_size(const nf_model* model, const nf_context_options* options, size_t* arena_size,
                         nf_error* error) {
  return nf::if_built(error, [&] { return nf::measure<nf_embedder>(arena_size, nf::embedder_plan(model, options)); });
}

nf_code nf_embedder_open(const nf_model* model, const nf_context_options* options, void* arena, size_t arena_size,
                         nf_embedder** embedder, nf_error* error) {
  return nf::if_built(error, [&] { return nf::open_embedder(model, options, arena, arena_size, embedder); });
}

nf_code nf_embed(nf_embedder* embedder, const nf_text* texts, size_t count, const nf_embedding_options* options,
                 int32_t* values, size_t capacity, uint8_t* digests, size_t* done, nf_error* error) {
  return nf::if_built(error, [&] {
    return nf::embed_texts({embedder, {texts, count}, digests, done}, nf::or_defaults(options), {values, capacity});
  });
}

nf_code nf_rerank(nf_embedder* embedder, const nf_text* pairs, size_t count, int32_t* scores, uint8_t* digests,
                  size_t* done, nf_error* error) {
  return nf::if_built(error, [&] { return nf::rerank_texts({embedder, {pairs, count}, digests, done}, scores); });
}
