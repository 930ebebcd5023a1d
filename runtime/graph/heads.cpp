// runtime/graph/heads.cpp: takes a layer's heads into the cache, and its queries to the attention kernel.
#include "fixedpoint/wide.h"
#include "runtime/graph/forward.h"

namespace nf {

void Forward::cache_heads(uint32_t index) {
  pass_.begin(Stage::kCache);
  const Config& c = config();
  const Norm query_norm = pass_.decode_norm(model_->layers[index].query_norm, 0);
  const Norm key_norm = pass_.decode_norm(model_->layers[index].key_norm, 1);
  pass_.for_tokens([&](uint32_t token, Worker& worker) {
    const bool in_range = normalise_heads(query_norm, Step::kQueryNorm, token, query_, worker) &&
                          rotate_heads(Step::kQueryRotation, index, token, query_, worker) &&
                          normalise_heads(key_norm, Step::kKeyNorm, token, key_, worker) &&
                          rotate_heads(Step::kKeyRotation, index, token, key_, worker);
    for (uint32_t head = 0; in_range && head < c.kv_heads; ++head) {
      store(token, index, head, key_[token] + size_t{head} * c.key_size, value_[token] + size_t{head} * c.value_size);
    }
  });
}

void Forward::cache_latent(uint32_t index) {
  pass_.begin(Stage::kCache);
  const Norm norm = pass_.decode_norm(model_->layers[index].latent_norm);
  const Vectors latent = latent_.part(0, norm.size);
  const Vectors key = latent_.part(norm.size, config().rotated_size);
  pass_.for_tokens([&](uint32_t token, Worker& worker) {
    const bool in_range = rotate_heads(Step::kQueryRotation, index, token, query_, worker) &&
                          normalise_heads(norm, Step::kLatentNorm, token, latent, worker) &&
                          rotate_heads(Step::kKeyRotation, index, token, key, worker);
    if (!in_range) return;
    store(token, index, 0, latent[token]);
    store(token, index, 1, key[token]);
  });
}

void Forward::cache_state(uint32_t index) {
  pass_.begin(Stage::kCache);
  pass_.for_tokens([&](uint32_t token, Worker& worker) {
    Wide squares;
    for (const int64_t value : Span(state_[token], state_.width)) squares += multiply(value, value);
    const int64_t minus_half = -round_shift_saturating(squares, kFractionBits + 1);
    if (magnitude(minus_half) >> kActivationBits != 0) {
      worker.fail(token, Step::kState);
      return;
    }
    store(token, index, config().kv_heads, state_[token]);
    store(token, index, config().kv_heads + 1, &minus_half);
  });
}

void Forward::store(uint32_t token, uint32_t layer, uint32_t head, const int64_t* key, const int64_t* value) const {
  const Pass::Row& row = pass_.row(token);
  pass_.kernels().store[static_cast<size_t>(cache_codes_)](row.cache->layer(layer)[head], row.position, key, value);
}

// These two do nothing in an architecture that has no such step.
bool Forward::normalise_heads(const Norm& norm, Step step, uint32_t token, Vectors heads, Worker& worker) const {
  if (norm.weight == nullptr) return true;
  for (uint32_t at = 0; at < heads.width; at += norm.size) pass_.normalise(norm, heads[token] + at, heads[token] + at);
  return pass_.check(worker, step, heads, token);
}

bool Forward::rotate_heads(Step step, uint32_t layer, uint32_t token, Vectors heads, Worker& worker) const {
  const Config& c = config();
  if (c.rotated_size == 0) return true;
  const int64_t* cosine = angles_[c.has_window(layer) ? 1 : 0][token];
  const size_t half = c.rotated_size / 2;
  const uint32_t size = min(c.key_size, heads.width);
  auto* partner = reinterpret_cast<int64_t*>(worker.scratch);
  for (uint32_t at = c.has_latent() ? size - c.rotated_size : 0; at < heads.width; at += size) {
    int64_t* head = heads[token] + at;
    if (c.architecture->positions == Positions::kSplitHalves) {
      copy(head + half, half, partner);
      copy(head, half, partner + half);
    } else {
      for (size_t i = 0; i < 2 * half; i += 2) partner[i] = head[i + 1], partner[i + 1] = head[i];
    }
    pass_.kernels().rotate(head, partner, cosine, cosine + c.rotated_size, c.rotated_size);
  }
  return pass_.check(worker, step, heads, token);
}

// Once the last layer has cached a token, the rest of its work would only feed the head.
void Forward::keep_outputs(uint32_t index) {
  if (index + 1 != config().layers || pass_.observed()) return;
  pass_.keep_outputs([this](uint32_t from, uint32_t to) {
    const Vectors live[] = {residual_, query_, state_};
    for (const Vectors& vectors : live) copy(vectors[from], vectors.width, vectors[to]);
  });
}

Span<const Forward::QueryRun> Forward::cut_queries() {
  const uint32_t group = config().heads / config().kv_heads;
  const uint32_t queries = pass_.tokens() * group;
  const uint32_t most = min(most_queries_, divide_up(queries, divide_up(pass_.worker_count(), config().kv_heads)));
  size_t count = 0;
  for (uint32_t first = 0, end = 0; first < queries; first = end) {
    const KvCache* cache = pass_.row(first / group).cache;
    while (end < min(first + most, queries) && pass_.row(end / group).cache == cache) ++end;
    query_runs_[count++] = {first, end - first};
  }
  return query_runs_.first(count);
}

void Forward::attend(uint32_t layer, const Pattern& pattern) {
  pass_.begin(Stage::kAttention);
  const Config& c = config();
  const uint32_t group = c.heads / c.kv_heads;
  const uint32_t window = c.has_window(layer) ? c.window : UINT32_MAX;
  const bool in_two_parts = kHasTwoPartKeys && pattern.second.queries.data != nullptr;
  const bool to_be_blended = c.has_states() && !in_two_parts;  // then it is a mean of values, and needs no check
  const Span<const QueryRun> runs = cut_queries();
  pass_.for_tasks(static_cast<uint32_t>(runs.size()) * c.kv_heads, [&](uint32_t task, Worker& worker) {
    const auto kv_head = static_cast<uint32_t>(task / runs.size());
    const QueryRun run = runs[task % runs.size()];
    const auto token_of = [&](uint32_t i) { return (run.first + i) / group; };
    const auto head_of = [&](uint32_t i) { return kv_head * group + (run.first + i) % group; };
    const KvHead* cached = pass_.row(token_of(0)).cache->layer(layer);
    KvHead head = cached[kv_head];
    if (kCosmosBuilt && pattern.first.keys != Pattern::kOwnKeys) head.borrow_keys(cached[pattern.first.keys]);

    Query list[Attention::kMaxQueries];
    for (uint32_t i = 0; i < run.count; ++i) {
      const auto query = [&](const Pattern::Part& part) {
        return part.queries[token_of(i)] + size_t{head_of(i)} * part.step;
      };
      const uint32_t end = pass_.row(token_of(i)).position + 1;
      list[i] = {query(pattern.first), pattern.out[token_of(i)] + size_t{head_of(i)} * head.value_size,
                 end - min(end, window), end};
      if (in_two_parts) list[i].second = query(pattern.second);
      if (pass_.observed()) list[i].weights = watched_weights_[i];
    }
    pass_.kernels().attend[static_cast<size_t>(cache_codes_)](
        {&head, list, run.count, pattern.scale, worker.scratch, in_two_parts ? &cached[pattern.second.keys] : nullptr});
    for (uint32_t i = 0; i < run.count; ++i) {
      pass_.observe(pattern.weights_step, token_of(i), list[i].weights, {head_of(i) * list[i].end, list[i].end});
      if (to_be_blended) continue;
      pass_.check(worker, pattern.step, pattern.out, token_of(i), {head_of(i) * head.value_size, head.value_size});
    }
  });
}

}  // namespace nf
