// runtime/forward.cpp: the transformer, for every architecture and mode.
#include "runtime/forward.h"

namespace nf {

Status Forward::run(const Batch& batch) {
  const Config& config = model_->config;
  const auto count = static_cast<uint32_t>(batch.tokens.size());
  const uint32_t unwanted = pass_.observed() ? 0 : count - batch.outputs;
  outputs_from_ = batch.position + unwanted;
  pass_.start(batch.position, count, batch.precision);

  embed(batch.tokens);
  for (uint32_t index = 0; index < config.layers && pass_.tokens() != 0; ++index) {
    const Layer& layer = model_->layers[index];
    pass_.enter_layer(static_cast<int32_t>(index));

    normalise(layer.attention_norm, Step::kAttentionNorm);
    const Projection heads[] = {
        {layer.query, query_, Step::kQuery}, {layer.key, key_, Step::kKey}, {layer.value, value_, Step::kValue}};
    pass_.project(Stage::kHeadProducts, normed_, heads);
    cache_keys_and_values(index);
    if (index + 1 == config.layers) drop_first(unwanted);  // from here on, their work would only feed the head
    attend(index);
    const Projection joined[] = {{layer.attention_output, branch_, Step::kAttentionOutput}};
    pass_.project(Stage::kOutputProduct, attended_, joined);
    add_branch(layer.attention_output_norm, Step::kAttentionOutputNorm, Step::kAttentionResidual);

    normalise(layer.feed_forward_norm, Step::kFeedForwardNorm);
    feed_forward(layer);
    add_branch(layer.feed_forward_output_norm, Step::kFeedForwardOutputNorm, Step::kFeedForwardResidual);
  }
  pass_.enter_layer(-1);
  normalise(model_->output_norm, Step::kOutputNorm);
  pass_.begin(Stage::kOutside);
  return pass_.status();
}

Status Forward::logits(const int64_t* head_inputs, uint32_t position, uint32_t count, int32_t* rows) {
  pass_.start(position, count, Precision::kLossless);
  pass_.project_logits(head_vectors(head_inputs), model_->head, rows);
  return pass_.status();
}

Status Forward::top_logits(const int64_t* head_input, uint32_t position, uint32_t count, int32_t* row, bool& exact) {
  pass_.start(position, 1, Precision::kLossless);
  exact = !pass_.project_top_logits(head_vectors(head_input), *model_, count, row);
  return exact ? logits(head_input, position, 1, row) : pass_.status();
}

Status Forward::logit(const int64_t* head_input, uint32_t position, Token token, int32_t& value) {
  const Weights& head = model_->head;
  const auto row = static_cast<uint32_t>(token);
  pass_.start(position, 1, Precision::kLossless);
  pass_.project_logits(head_vectors(head_input),
                       {head.weight.slice(row, 1), head.bias ? head.bias.slice(row, 1) : Matrix{}}, &value);
  return pass_.status();
}

void Forward::embed(Span<const Token> tokens) {
  pass_.begin(Stage::kEmbedding);
  const Config& config = model_->config;
  const Positions positions = config.architecture->positions;
  const RowRange whole{0, config.width};
  pass_.for_tokens([&](uint32_t token, Worker& worker) {
    int64_t* x = residual_[token];
    const uint32_t position = pass_.position() + token;
    pass_.decode(model_->embedding.weight, {static_cast<uint32_t>(tokens[token]), 1}, x);
    if (config.architecture->scaled_embedding && pass_.kernels().magnitudes(x, config.width) >> kActivationBits == 0) {
      pass_.kernels().scale(x, config.embedding_scale, config.width);
    }
    if (positions == Positions::kLearned) {
      pass_.decode(model_->position_embedding.weight, {position, 1}, branch_[token]);
      pass_.kernels().add(x, branch_[token], config.width);
    }
    pass_.check(worker, Step::kEmbedding, token, x, whole);
    model_->rotation.factors(position, positions, angles_[0][token], angles_[0][token] + config.rotated_size);
    if (config.window == 0) return;
    model_->window_rotation.factors(position, positions, angles_[1][token], angles_[1][token] + config.rotated_size);
  });
}

void Forward::normalise(const Weights& weights, Step step) {
  pass_.begin(Stage::kNorms);
  const Norm norm = pass_.decode_norm(weights);
  pass_.for_tokens([&](uint32_t token, Worker& worker) {
    pass_.normalise(norm, residual_[token], normed_[token]);
    pass_.check(worker, step, token, normed_[token], {0, norm.size});
  });
}

void Forward::cache_keys_and_values(uint32_t layer) {
  pass_.begin(Stage::kCache);
  const Config& config = model_->config;
  const Norm query_norm = pass_.decode_norm(model_->layers[layer].query_norm, 0);
  const Norm key_norm = pass_.decode_norm(model_->layers[layer].key_norm, 1);
  const bool windowed = config.has_window(layer);
  const auto store = pass_.kernels().store[static_cast<size_t>(cache_codes_)];
  pass_.for_tokens([&](uint32_t token, Worker& worker) {
    if (!position_heads(query_norm, Step::kQueryNorm, Step::kQueryRotation, windowed, token, query_, worker)) return;
    if (!position_heads(key_norm, Step::kKeyNorm, Step::kKeyRotation, windowed, token, key_, worker)) return;
    for (size_t head = 0; head < config.kv_heads; ++head) {
      store(cache_[size_t{layer} * config.kv_heads + head], pass_.position() + token,
            key_[token] + head * config.key_size, value_[token] + head * config.value_size);
    }
  });
}

// Normalises and rotates each head of one token's queries or keys, if the architecture does.
bool Forward::position_heads(const Norm& norm, Step norm_step, Step step, bool windowed, uint32_t token, Vectors heads,
                             Worker& worker) const {
  const Config& config = model_->config;
  int64_t* const first = heads[token];
  int64_t* const end = first + heads.width;
  if (norm.weight != nullptr) {
    for (int64_t* head = first; head != end; head += config.key_size) pass_.normalise(norm, head, head);
    if (!pass_.check(worker, norm_step, token, first, {0, heads.width})) return false;
  }
  if (config.rotated_size == 0) return true;
  const int64_t* cosine = angles_[windowed ? 1 : 0][token];
  const size_t half = config.rotated_size / 2;
  auto* partner = reinterpret_cast<int64_t*>(worker.scratch);
  for (int64_t* head = first; head != end; head += config.key_size) {
    if (config.architecture->positions == Positions::kSplitHalves) {
      copy(head + half, half, partner);
      copy(head, half, partner + half);
    } else {
      for (size_t i = 0; i < 2 * half; i += 2) partner[i] = head[i + 1], partner[i + 1] = head[i];
    }
    pass_.kernels().rotate(head, partner, cosine, cosine + config.rotated_size, config.rotated_size);
  }
  return pass_.check(worker, step, token, first, {0, heads.width});
}

void Forward::drop_first(uint32_t tokens) {
  pass_.drop_first(tokens);
  if (tokens == 0) return;
  copy(residual_[tokens], size_t{pass_.tokens()} * residual_.stride, residual_[0]);
  copy(query_[tokens], size_t{pass_.tokens()} * query_.stride, query_[0]);
}

// The queries that share a KV head are numbered token by token, and a task takes a run of them.
void Forward::attend(uint32_t layer) {
  pass_.begin(Stage::kAttention);
  const Config& config = model_->config;
  const uint32_t group = config.heads / config.kv_heads;
  const uint32_t queries = pass_.tokens() * group;
  if (queries == 0) return;
  const uint32_t run = min(most_queries_, divide_up(queries, divide_up(pass_.worker_count(), config.kv_heads)));
  const uint32_t runs = divide_up(queries, run);
  const uint32_t window = config.has_window(layer) ? config.window : UINT32_MAX;
  pass_.for_tasks(runs * config.kv_heads, [&](uint32_t task, Worker& worker) {
    const uint32_t kv_head = task / runs;
    const uint32_t first = task % runs * run;
    const uint32_t count = min(run, queries - first);
    const auto token_of = [&](uint32_t i) { return (first + i) / group; };
    const auto head_of = [&](uint32_t i) { return kv_head * group + (first + i) % group; };
    Query list[Attention::kMostQueries];
    for (uint32_t i = 0; i < count; ++i) {
      const uint32_t end = pass_.position() + token_of(i) + 1;
      list[i] = {query_[token_of(i)] + size_t{head_of(i)} * config.key_size,
                 attended_[token_of(i)] + size_t{head_of(i)} * config.value_size, end - min(end, window), end};
    }
    const KvHead& head = cache_[size_t{layer} * config.kv_heads + kv_head];
    pass_.kernels().attend[static_cast<size_t>(cache_codes_)]({&head, list, count, config.score_scale, worker.scratch});
    for (uint32_t i = 0; i < count; ++i) {
      pass_.check(worker, Step::kAttention, token_of(i), list[i].out,
                  {head_of(i) * config.value_size, config.value_size});
    }
  });
}

void Forward::feed_forward(const Layer& layer) {
  const Architecture& architecture = *model_->config.architecture;
  const Kernels& kernels = pass_.kernels();
  const Curve tail = tail_of(architecture);
  const Vectors hidden = architecture.gated ? gate_ : up_;
  const Projection widen[] = {{layer.gate, gate_, Step::kGate}, {layer.up, up_, Step::kUp}};
  pass_.project_then(Stage::kWidening, normed_, Span(widen).from(architecture.gated ? 0 : 1),
                     [&](uint32_t token, RowRange rows, Worker& worker) {
                       int64_t* x = hidden[token] + rows.first;
                       kernels.activate(tail, x, rows.count);
                       if (architecture.gated)
                         kernels.multiply_each(x, up_[token] + rows.first, kFractionBits, rows.count);
                       pass_.check(worker, Step::kActivation, token, x, rows);
                     });
  const Projection narrow[] = {{layer.down, branch_, Step::kDown}};
  pass_.project(Stage::kNarrowing, hidden, narrow);
}

void Forward::add_branch(const Weights& output_norm, Step norm_step, Step step) {
  pass_.begin(Stage::kResidual);
  const Norm norm = pass_.decode_norm(output_norm);
  const RowRange whole{0, residual_.width};
  pass_.for_tokens([&](uint32_t token, Worker& worker) {
    if (norm.weight != nullptr) {
      pass_.normalise(norm, branch_[token], branch_[token]);
      if (!pass_.check(worker, norm_step, token, branch_[token], whole)) return;
    }
    pass_.kernels().add(residual_[token], branch_[token], whole.count);
    pass_.check(worker, step, token, residual_[token], whole);
  });
}

void Forward::plan(const Setup& setup, Arena& arena) {
  const Config& config = setup.model.config;
  model_ = &setup.model;
  cache_codes_ = setup.cache_codes;

  // Many queries in a task share each pass over the cache, but each needs room for its scores.
  const uint64_t queries = uint64_t{setup.batch} * (config.heads / config.kv_heads);
  most_queries_ =
      static_cast<uint32_t>(min<uint64_t>(queries, setup.kernels.row_tile > 1 ? Attention::kMostQueries : 1));
  const uint64_t scratch = most_queries_ * Attention::scratch_bytes_per_query(cache_codes_, setup.capacity,
                                                                              max(config.key_size, config.value_size));
  pass_.plan({config, setup.kernels, setup.executor, setup.observer, setup.eight_bit, setup.batch, scratch}, arena);

  const auto take = [&](uint32_t width) {
    // An odd number of cache lines apart, so that a product's results for many tokens do not crowd into one set.
    const uint32_t stride = setup.batch > 1 && width != 0 ? round_up(width, 8U) | 8 : width;
    return Vectors{arena.take<int64_t>(uint64_t{setup.batch} * stride).data(), width, stride};
  };
  residual_ = take(config.width);
  normed_ = take(config.width);
  branch_ = take(config.width);
  query_ = take(config.heads * config.key_size);
  key_ = take(config.kv_heads * config.key_size);
  value_ = take(config.kv_heads * config.value_size);
  attended_ = take(config.heads * config.value_size);
  gate_ = take(config.architecture->gated ? config.hidden : 0);
  up_ = take(config.hidden);
  angles_[0] = take(2 * config.rotated_size);
  angles_[1] = take(config.window != 0 ? 2 * config.rotated_size : 0);

  const uint64_t before = arena.needed();
  const uint32_t heads = config.layers * config.kv_heads;
  cache_ = arena.take<KvHead>(heads);
  for (uint32_t i = 0; i < heads; ++i) {
    const KvHead head = KvHead::plan(cache_codes_, setup.capacity, config.key_size, config.value_size, arena);
    if (!cache_.empty()) cache_[i] = head;
  }
  cache_bytes_ = arena.needed() - before;
}

}  // namespace nf
