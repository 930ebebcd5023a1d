// runtime/graph/forward_memory.cpp: the room that a pass takes.
#include "runtime/graph/forward.h"
#include "runtime/graph/router.h"

namespace nf {

void Forward::plan(const Setup& setup, Arena& arena) {
  const Config& c = setup.model.config;
  const ExpertConfig& experts = c.experts;
  const uint64_t batch = setup.batch;
  model_ = &setup.model;
  cache_codes_ = setup.cache_codes;

  // Many queries in a task share each pass over the cache, but each needs room for its scores.
  const uint64_t queries = batch * (c.heads / c.kv_heads);
  most_queries_ =
      static_cast<uint32_t>(min<uint64_t>(queries, setup.kernels.row_tile > 1 ? Attention::kMaxQueries : 1));
  query_runs_ = arena.take<QueryRun>(queries);
  const uint32_t size = max(max(c.key_size, c.value_size), max(c.latent.size, c.state_size));
  uint64_t scratch = most_queries_ * Attention::scratch_bytes_per_query(cache_codes_, setup.capacity, size);
  if (c.has_latent() || c.has_states()) scratch += Attention::second_scratch_bytes(most_queries_, setup.capacity, size);
  scratch = max(scratch, route_scratch(experts) * sizeof(int64_t));

  const uint32_t hidden = max(c.hidden_in(0), c.hidden_in(c.layers - 1));
  const uint64_t latent_heads = c.has_latent() ? c.heads : 0;
  const Extent inputs[] = {{batch, c.width},
                           {batch, max(max(hidden, c.latent.query_size), c.heads * c.value_size)},
                           {batch * latent_heads, c.has_latent() ? size : 0},
                           {batch * experts.used, experts.hidden}};
  pass_.plan({c, setup.kernels, setup.executor, setup.observer, setup.eight_bit, setup.batch, inputs, scratch}, arena);

  // An odd number of cache lines apart, so that a product's results for many tokens do not crowd into one set.
  const auto take = [&](uint32_t width, uint32_t per_token = 1, bool packed = false) {
    const uint32_t stride = batch > 1 && width != 0 && !packed ? round_up(width, 8U) | 8 : width;
    return Vectors{arena.take<int64_t>(batch * per_token * stride).data(), width, stride, per_token};
  };
  residual_ = take(c.width);
  normed_ = take(c.width);
  branch_ = take(c.width);
  angles_[0] = take(2 * c.rotated_size);
  angles_[1] = take(c.window != 0 ? 2 * c.rotated_size : 0);
  query_ = take(c.heads * c.key_size, 1, c.has_latent());
  attended_ = take(c.heads * c.value_size, 1, c.has_latent());
  if (pass_.observed()) {
    watched_weights_ = {arena.take<int64_t>(uint64_t{most_queries_} * setup.capacity).data(), setup.capacity,
                        setup.capacity};
  }
  if (c.has_latent()) {
    query_latent_ = take(c.latent.query_size);
    latent_ = take(c.latent.size + c.rotated_size);
    absorbed_ = take(c.heads * c.latent.size, 1, true);
    mixed_latent_ = take(c.heads * c.latent.size, 1, true);
  } else {
    key_ = take(c.kv_heads * c.key_size);
    value_ = take(c.kv_heads * c.value_size);
  }
  if (c.has_states()) {
    state_ = take(c.state_size);
    state_attended_ = take(attended_.width);
  }
  gate_ = take(c.architecture->gated ? hidden : 0);
  up_ = take(hidden);
  if (c.has_experts()) {
    router_ = take(experts.count);
    preferences_ = arena.take<int64_t>(experts.count);
    experts_ = arena.take<uint32_t>(batch * experts.used);
    expert_weights_ = arena.take<Dyadic>(batch * experts.used);
    expert_gate_ = take(experts.hidden, experts.used);
    expert_up_ = take(experts.hidden, experts.used);
    expert_down_ = take(c.width, experts.used);
  }
}

}  // namespace nf
