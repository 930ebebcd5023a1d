// runtime/graph/forward.cpp: the transformer, for every architecture and mode.
#include "runtime/graph/forward.h"

namespace nf {
namespace {

constexpr uint32_t kMaxBatch = 4096;  // a larger one is no faster

}  // namespace

Status Forward::run() {
  embed();
  for (uint32_t index = 0; index < model().layers.size() && pass_.tokens() != 0; ++index) {
    const Layer& layer = model().layers[index];
    pass_.enter_layer(static_cast<int32_t>(index));
    if (model().config.has(kNormedSums)) {
      run_normed_sums(layer);
      continue;
    }

    // x += mixer(norm(x)), where the mixer is attention, one of its relatives, or a recurrence
    pass_.normalise(layer.mixer_norm, pass_.residual, pass_.normed, Step::kAttentionNorm);
    layer.spec.mixer->branch.run(pass_, layer);
    pass_.add_branch(layer.mixer_post_norm, Step::kAttentionOutputNorm, Step::kAttentionResidual);

    // x += feed_forward(norm(x)), which is dense or a mixture of experts
    pass_.normalise(layer.ffn_norm, pass_.residual, pass_.normed, Step::kFeedForwardNorm);
    layer.spec.feed_forward->run(pass_, layer);
    pass_.add_branch(layer.ffn_post_norm, Step::kFeedForwardOutputNorm, Step::kFeedForwardResidual);

    if (model().config.has(kLayerEmbeddings)) layer.spec.epilogue->run(pass_, layer);
  }
  // The head takes it from here, for only those tokens whose logits are wanted.
  pass_.enter_layer(-1);
  if (!model().config.has(kNormedSums))
    pass_.normalise(model().output_norm, pass_.residual, pass_.normed, Step::kOutputNorm, model().config.output_scale);
  pass_.mark_stage(Stage::kOutside);
  return pass_.status();
}

// x = norm(x + branch(x)), for each branch. In such a model `normed` is the residual stream itself.
void Forward::run_normed_sums(const Layer& layer) {
  layer.spec.mixer->branch.run(pass_, layer);
  pass_.add_and_normalise(layer.mixer_norm, Step::kAttentionResidual, Step::kAttentionOutputNorm);
  layer.spec.feed_forward->run(pass_, layer);
  pass_.add_and_normalise(layer.ffn_norm, Step::kFeedForwardResidual, Step::kFeedForwardOutputNorm);
}

// Starts each token's residual stream, and finds RoPE's angles at its position.
void Forward::embed() {
  pass_.mark_stage(Stage::kEmbedding);
  const Config& config = model().config;
  const Kernels& kernels = pass_.kernels();
  pass_.for_tokens([&](uint32_t token, Pass::Worker& worker) {
    const Pass::Row& row = pass_.row(token);
    int64_t* x = pass_.residual[token];
    pass_.decode(model().embedding.weight, {static_cast<uint32_t>(row.id), 1}, x);
    pass_.scale(x, config.embedding_scale, config.width);
    if (model().position_embedding.weight) {
      pass_.decode(model().position_embedding.weight, {row.position, 1}, pass_.branch[token]);
      kernels.add(x, pass_.branch[token], config.width);
    }
    if (config.has(kTokenTypes) && config.token_types != 0) {
      const uint32_t type = row.position >= static_cast<const TextPast*>(row.past)->second ? 1 : 0;
      pass_.decode(model().text_tensors->token_types.weight, {type, 1}, pass_.branch[token]);
      kernels.add(x, pass_.branch[token], config.width);
    }
    pass_.check(worker, Step::kEmbedding, pass_.residual, token);
    if (config.has(kLayerEmbeddings)) copy(x, pass_.embedded.width, pass_.embedded[token]);
    for (size_t rope = 0; rope < Config::kRopes; ++rope) {
      model().ropes[rope].angles(row.position, config.architecture->positions, pass_.angles[rope][token]);
    }
  });
  if (config.has(kNormedSums))
    pass_.normalise(model().text_tensors->embedding_norm, pass_.residual, pass_.residual, Step::kAttentionNorm);
}

void Forward::add(const Chunk& chunk) {
  const auto first_output = static_cast<uint32_t>(chunk.tokens.size()) - chunk.outputs;
  first_output_ = pass_.observed() ? first_output : 0;
  for (uint32_t i = 0; i < chunk.tokens.size(); ++i) {
    const bool has_logits = i >= first_output && chunk.logits != nullptr;
    int32_t* logits = has_logits ? chunk.logits + size_t{i - first_output} * model().config.vocabulary : nullptr;
    pass_.add({chunk.position + i, chunk.tokens[i], i >= first_output, chunk.past, logits});
  }
}

Status Forward::plan(const Model& model, const ContextOptions& options, Arena& arena) {
  if (kEncodersBuilt && model.config.architecture != nullptr && model.config.is_encoder()) {
    return {Code::kBadArgument,
            "this {name} model is an encoder, and cannot generate or score text: use `nofloat embed` or `nofloat "
            "rerank` (nf_embed, nf_rerank)",
            model.config.architecture->name};
  }
  return plan_batch(model, options, min(min(options.batch, options.capacity), kMaxBatch), arena);
}

Status Forward::plan_for_texts(const Model& model, const ContextOptions& options, Arena& arena) {
  return plan_batch(model, options, max(min(options.batch, kMaxBatch), options.capacity), arena);
}

Status Forward::plan_batch(const Model& model, const ContextOptions& options, uint32_t batch, Arena& arena) {
  const Config& config = model.config;
  constexpr uint32_t kMaxWorkers = 1024;
  if (config.architecture == nullptr) return {Code::kBadArgument, "the model was not planned"};
  if (options.mode > Mode::kHybrid) return {Code::kBadArgument, "there is no such mode"};
  if (options.capacity == 0 || options.capacity > Config::kMaxContext) {
    return {.code = Code::kBadArgument,
            .what = "a context of {a} tokens is not from 1 to {b}",
            .a = options.capacity,
            .b = Config::kMaxContext};
  }
  if (config.architecture->positions == Positions::kLearned && options.capacity > config.context_length) {
    return {.code = Code::kBadArgument,
            .what = "a context of {a} tokens is too long: this model has embeddings for only {b} positions",
            .a = options.capacity,
            .b = config.context_length};
  }
  if (config.unapplied_window != 0 && options.capacity > config.unapplied_window) {
    return {.code = Code::kBadArgument,
            .what = "a context of {a} tokens is too long: this model's sliding window of {b} is not supported",
            .a = options.capacity,
            .b = config.unapplied_window};
  }
  if (config.has(kLongRope) && config.short_rope_limit != 0 && options.capacity > config.short_rope_limit) {
    return {.code = Code::kBadArgument,
            .what =
                "a context of {a} tokens is too long: this model's short RoPE factors end at {b}, so ask for the long "
                "ones (--long-rope)",
            .a = options.capacity,
            .b = config.short_rope_limit};
  }
  if (options.batch == 0) return {Code::kBadArgument, "a batch must hold at least one token"};
  if (options.executor.workers > kMaxWorkers)
    return {.code = Code::kBadArgument, .what = "there may be {a} threads at most", .a = kMaxWorkers};

  ContextOptions chosen = options;
  chosen.batch = batch;
  pass_.plan(model, chosen, arena);
  return {};
}

}  // namespace nf
