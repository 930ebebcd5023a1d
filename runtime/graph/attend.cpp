// runtime/graph/attend.cpp: takes a layer's heads into the cache, and its queries to the attention kernel.
#include "runtime/graph/attend.h"

#include "fixedpoint/elementary.h"
#include "simd/attention/text_attention.h"

namespace nf {
namespace {

// The position that comes first in the layer's cached heads.
uint32_t first_position(const Past& past, const LayerSpec& spec) {
  return kWindowsBuilt && spec.window != 0 ? past.window_start : 0;
}

// The share of a softmax that a sink leaves to the positions.
Dyadic share_beside(int64_t sink, const Denominator& denominator) {
  constexpr int kHugeBits = 34;  // beyond any sink
  constexpr int64_t kFar = int64_t{64} << kDistanceBits;
  Dyadic top = denominator.top;
  if (top.mantissa != 0 && top.integer_bits() > kHugeBits) top = {top.mantissa < 0 ? -1 : 1, kHugeBits};
  const int64_t lead = times_unit(sink << (kDistanceBits - kFractionBits), kLog2E) - top.to_fixed(kDistanceBits);
  const Dyadic positions{denominator.sum, -kCurveBits};
  const Dyadic all = positions + exp2(min(max(lead, -kFar), kFar) << (kLogBits - kDistanceBits));
  const Dyadic inverse = reciprocal(all.mantissa);
  return to_factor(positions * Dyadic{inverse.mantissa, inverse.exponent - all.exponent});
}

}  // namespace

static_assert(kHasTwoPartKeys || !(kMlaBuilt || kCosmosBuilt),
              "NF_WITHOUT_TWO_PART_KEYS leaves out code that a built architecture needs");

bool TokenHeads::normalise(const Norm& norm, Vectors heads, Step step) const {
  if (norm.weight == nullptr) return true;
  for (uint32_t at = 0; at < heads.width; at += norm.size) pass.normalise(norm, heads[token] + at, heads[token] + at);
  return pass.check(worker, step, heads, token);
}

bool TokenHeads::rope(Vectors heads, uint32_t size, uint32_t first, Step step) const {
  const LayerSpec& spec = layer.spec;
  if (spec.rope == LayerSpec::kNoRope) return true;
  const int64_t* cosine = pass.angles[spec.rope][token];
  const size_t half = spec.rope_size / 2;
  auto* partner = reinterpret_cast<int64_t*>(worker.scratch);  // for each value, the other of its pair
  for (uint32_t at = first; at < heads.width; at += size) {
    int64_t* x = heads[token] + at;
    if (pass.config().architecture->positions == Positions::kSplitHalves) {
      copy(x + half, half, partner);
      copy(x, half, partner + half);
    } else {
      for (size_t i = 0; i < 2 * half; i += 2) partner[i] = x[i + 1], partner[i + 1] = x[i];
    }
    pass.kernels().rotate(x, partner, cosine, cosine + spec.rope_size, spec.rope_size);
  }
  return pass.check(worker, step, heads, token);
}

void TokenHeads::store(uint32_t head, const int64_t* key, const int64_t* value) const {
  const Pass::Row& row = pass.row(token);
  const auto codes = static_cast<size_t>(pass.options().cache_codes());
  pass.kernels().store[codes](row.past->heads[layer.first_cache_head + head],
                              row.position - first_position(*row.past, layer.spec), key, value);
}

// The more queries in a block, the fewer readings of the cache; but each needs room for its scores.
Attender::Attender(const LayerSpec& spec, const ContextOptions& options, Buffers& buffers) {
  const uint64_t queries = uint64_t{buffers.batch()} * (spec.heads / spec.kv_heads);
  max_block_ = static_cast<uint32_t>(min<uint64_t>(queries, options.kernels->max_queries));
  blocks_ = buffers.take_array<QueryBlock>(queries);
  const uint32_t positions = options.observed() ? options.capacity : 0;
  observed_weights_ = {buffers.take_array<int64_t>(uint64_t{max_block_} * positions), positions, positions};
}

uint64_t Attender::scratch_bytes(const ContextOptions& options, uint32_t size, bool two_part_keys) const {
  return max_block_ * Attention::scratch_bytes_per_query(options.cache_codes(), options.capacity, size) +
         (kHasTwoPartKeys && two_part_keys ? Attention::second_scratch_bytes(max_block_, options.capacity, size) : 0);
}

Span<const Attender::QueryBlock> Attender::cut_into_blocks(const Pass& pass, uint32_t group, uint32_t longest) const {
  const uint32_t queries = pass.tokens() * group;
  size_t count = 0;
  for (uint32_t first = 0, end = 0; first < queries; first = end) {
    const Past* past = pass.row(first / group).past;
    while (end < min(first + longest, queries) && pass.row(end / group).past == past) ++end;
    blocks_[count++] = {first, end - first};
  }
  return {blocks_, count};
}

void Attender::run(Pass& pass, const Layer& layer, const AttentionSum& softmax) const {
  pass.mark_stage(Stage::kAttention);
  const LayerSpec& spec = layer.spec;
  const uint32_t group = spec.heads / spec.kv_heads;  // query heads for each KV head, as in GQA
  const uint32_t window = spec.window != 0 ? spec.window : UINT32_MAX;
  const bool two_parts = kHasTwoPartKeys && softmax.second.queries.data != nullptr;
  // Blocks are short enough for every worker to have one.
  const uint32_t even_share = divide_up(pass.tokens() * group, divide_up(pass.worker_count(), spec.kv_heads));
  const Span<const QueryBlock> blocks = cut_into_blocks(pass, group, min(max_block_, even_share));
  pass.for_tasks(static_cast<uint32_t>(blocks.size()) * spec.kv_heads, [&](uint32_t task, Pass::Worker& worker) {
    const auto kv_head = static_cast<uint32_t>(task / blocks.size());
    const QueryBlock block = blocks[task % blocks.size()];
    const auto token_of = [&](uint32_t i) { return (block.first + i) / group; };
    const auto head_of = [&](uint32_t i) { return kv_head * group + (block.first + i) % group; };
    const Past& past = *pass.row(token_of(0)).past;
    const uint32_t first = first_position(past, spec);
    const KvHead* cached = past.heads + layer.first_cache_head;
    KvHead head = cached[kv_head];
    if (two_parts && softmax.first.keys != AttentionSum::kOwnKeys) head.borrow_keys(cached[softmax.first.keys]);

    Query queries[Attention::kMaxQueries];
    Denominator denominators[Attention::kMaxQueries];
    for (uint32_t i = 0; i < block.count; ++i) {
      const auto query = [&](const AttentionSum::Part& part) {
        return part.queries[token_of(i)] + size_t{head_of(i)} * part.head_stride;
      };
      const uint32_t end = pass.row(token_of(i)).position + 1 - first;
      queries[i] = {query(softmax.first), softmax.out[token_of(i)] + size_t{head_of(i)} * head.value_size,
                    end - min(end, window), end};
      if (pass.config().is_encoder()) {
        queries[i].begin = end - min(end, window / 2 + 1);
        queries[i].end = min(end + window / 2, static_cast<const TextPast&>(past).size);
      }
      if (two_parts) queries[i].second = query(softmax.second);
      if (pass.config().has(kSinks)) queries[i].denominator = &denominators[i];
      if (!pass.observed()) continue;
      fill(observed_weights_[i], first, 0);
      queries[i].weights = observed_weights_[i] + first;
    }
    pass.kernels().attend[static_cast<size_t>(pass.options().cache_codes())](
        {&head, queries, block.count, softmax.scale, worker.scratch,
         two_parts ? &cached[softmax.second.keys] : nullptr});
    for (uint32_t i = 0; i < block.count; ++i) {
      const uint32_t seen = first + queries[i].end;
      if (pass.config().has(kSinks)) {
        const Dyadic share = share_beside(softmax.sinks[head_of(i)], denominators[i]);
        pass.kernels().scale(queries[i].out, share, head.value_size);
        if (pass.observed()) pass.kernels().scale(observed_weights_[i], share, seen);
      }
      if (pass.observed())
        pass.observe(softmax.weights_step, token_of(i), observed_weights_[i], {head_of(i) * seen, seen});
      if (!softmax.checked) continue;
      pass.check(worker, softmax.step, softmax.out, token_of(i), {head_of(i) * head.value_size, head.value_size});
    }
  });
}

// Each task makes the codes of a whole text's keys and values, so a text is cut only to give each worker a few tasks.
void Attender::run_on_texts(Pass& pass, const LayerSpec& spec, const AttentionSum& softmax, Vectors keys,
                            Vectors values) const {
  pass.mark_stage(Stage::kAttention);
  const uint32_t even_share = divide_up(pass.tokens(), divide_up(3 * pass.worker_count(), spec.heads));
  const Span<const QueryBlock> blocks = cut_into_blocks(pass, 1, round_up(even_share, 64U));
  const auto attend =
      pass.kernels().attend_text != nullptr ? pass.kernels().attend_text : simd::TextAttention<Scalar>::attend;
  pass.for_tasks(static_cast<uint32_t>(blocks.size()) * spec.heads, [&](uint32_t task, Pass::Worker& worker) {
    const QueryBlock block = blocks[task / spec.heads];
    const uint32_t head = task % spec.heads;
    const uint32_t kv_head = head / (spec.heads / spec.kv_heads);
    const auto& text = static_cast<const TextPast&>(*pass.row(block.first).past);
    const auto rows = [](Vectors vectors, uint32_t token, size_t index, uint32_t size) {
      return HeadRows{vectors[token] + index * size, vectors.stride, size};
    };
    attend({.queries = rows(softmax.first.queries, block.first, head, spec.key_size),
            .out = rows(softmax.out, block.first, head, spec.value_size),
            .keys = rows(keys, text.first_token, kv_head, spec.key_size),
            .values = rows(values, text.first_token, kv_head, spec.value_size),
            .first = pass.row(block.first).position,
            .count = block.count,
            .positions = text.size,
            .reach = spec.window != 0 ? min(spec.window / 2, text.size) : text.size,
            .scale = softmax.scale,
            .scratch = worker.scratch});
    for (uint32_t i = 0; pass.observed() && i < block.count; ++i)
      pass.check(worker, softmax.step, softmax.out, block.first + i, {head * spec.value_size, spec.value_size});
  });
}

}  // namespace nf
