// host/embed/text_embedder.cpp: sizes the core's scratch to the texts, and shares them among the threads.
#include "host/embed/text_embedder.h"

#include <algorithm>
#include <atomic>
#include <utility>

namespace nf {
namespace {

// The index of each pass's first text, and then the number of texts.
std::vector<size_t> pass_bounds(Span<const FramedText> texts, size_t batch) {
  std::vector<size_t> bounds{0};
  size_t tokens = 0;
  for (size_t i = 0; i < texts.size(); tokens += texts[i++].ids.size()) {
    if (tokens == 0 || tokens + texts[i].ids.size() <= batch) continue;
    bounds.push_back(i);
    tokens = 0;
  }
  bounds.push_back(texts.size());
  return bounds;
}

}  // namespace

std::vector<TokenText> token_texts(Span<const FramedText> texts) {
  std::vector<TokenText> views;
  for (const FramedText& text : texts) views.push_back({text.ids, text.second});
  return views;
}

TextEmbedder::TextEmbedder(const nf_model& model, const nf_context_options& options)
    : Framer(model, options.capacity), weights_(model.weights) {
  check_api(read_options(model, options, options_));
}

Embedder& TextEmbedder::prepare(std::unique_ptr<Worker>& worker, ContextOptions options) const {
  if (worker && options.capacity <= worker->embedder.options().capacity) return worker->embedder;
  if (worker) options.capacity = max(options.capacity, min(2 * worker->embedder.options().capacity, max_tokens()));
  worker = nullptr;
  auto planned = std::make_unique<Worker>();
  planned->memory = allocate_and_plan([&](Arena& arena) { return planned->embedder.plan(weights_, options, arena); });
  worker = std::move(planned);
  return worker->embedder;
}

// Threads that each run whole passes never wait for one another, but each needs scratch and a few passes. Callbacks
// belong on the caller's thread.
bool TextEmbedder::suits_own_passes(size_t passes, ContextOptions options) const {
  constexpr size_t kLeastPassesPerThread = 4;
  constexpr uint64_t kMaxBytesPerThread = uint64_t{64} << 20;
  const Executor executor = std::exchange(options.executor, {});
  if (executor.workers < 2 || passes < kLeastPassesPerThread * executor.workers) return false;
  if (executor.poll.callback != nullptr || listener_.callback != nullptr || options.observed()) return false;
  Arena measured;
  return Embedder().plan(weights_, options, measured).ok() && measured.needed() <= kMaxBytesPerThread;
}

void TextEmbedder::run(Span<const FramedText> texts, const Run& run_some) {
  ContextOptions options = options_;
  size_t longest = options.batch;
  for (const FramedText& text : texts) longest = max(longest, text.ids.size());
  options.capacity = static_cast<uint32_t>(min<size_t>(longest, max_tokens()));

  std::vector<size_t> bounds = pass_bounds(texts, options.batch);
  const bool own_passes = suits_own_passes(bounds.size() - 1, options);
  if (!own_passes) bounds = {0, texts.size()};
  const Executor executor = own_passes ? std::exchange(options.executor, {}) : Executor{};
  if (workers_.size() != executor.workers) workers_ = std::vector<std::unique_ptr<Worker>>(executor.workers);
  for (std::unique_ptr<Worker>& worker : workers_) prepare(worker, options).listen(listener_);

  struct Outcome {
    Status status{};
    size_t failed_text = SIZE_MAX;
    uint64_t eight_bit_products = 0;
  };
  std::vector<Outcome> outcomes(workers_.size());
  const std::vector<TokenText> views = token_texts(texts);
  std::atomic<size_t> next = 0;  // parts are taken in order, so all those before a failure finish
  check(executor.for_each(executor.workers, [&](uint32_t index, uint32_t /*worker*/) {
    Embedder& embedder = workers_[index]->embedder;
    Outcome& outcome = outcomes[index];
    const uint64_t before = embedder.eight_bit_products();
    for (size_t part = next++; part + 1 < bounds.size(); part = next++) {
      const size_t first = bounds[part];
      outcome.status = run_some(embedder, {views.data() + first, bounds[part + 1] - first}, first);
      if (outcome.status.ok()) continue;
      outcome.failed_text = first + embedder.done();
      next = bounds.size();
    }
    outcome.eight_bit_products = embedder.eight_bit_products() - before;
  }));
  for (const Outcome& outcome : outcomes) eight_bit_products_ += outcome.eight_bit_products;
  const Outcome& earliest = *std::ranges::min_element(outcomes, {}, &Outcome::failed_text);
  try {
    check_api(earliest.status);
  } catch (const Error& error) {
    if (earliest.status.code == Code::kCancelled) throw;
    throw InputError(error, earliest.failed_text);
  }
}

std::vector<Embedding> TextEmbedder::embed(Span<const FramedText> texts, const EmbedOptions& options) {
  check_embed(options);
  const size_t width = dimensions(options);
  std::vector<int32_t> values(texts.size() * width);
  std::vector<Digest> digests(texts.size());
  run(texts, [&](Embedder& embedder, Span<const TokenText> some, size_t first) {
    return embedder.embed(some, options, {values.data() + first * width, some.size() * width},
                          {digests.data() + first, some.size()});
  });
  std::vector<Embedding> vectors;
  for (const int32_t* row = values.data(); vectors.size() < texts.size(); row += width)
    vectors.push_back({{row, row + width}, options.fraction_bits(), digests[vectors.size()]});
  return vectors;
}

std::vector<Relevance> TextEmbedder::rank(Span<const FramedText> pairs) {
  check_rank();
  std::vector<int32_t> scores(pairs.size());
  std::vector<Digest> digests(pairs.size());
  run(pairs, [&](Embedder& embedder, Span<const TokenText> some, size_t first) {
    return embedder.rerank(some, {scores.data() + first, some.size()}, {digests.data() + first, some.size()});
  });
  std::vector<Relevance> results;
  for (size_t i = 0; i < pairs.size(); ++i) results.push_back({scores[i], digests[i]});
  return results;
}

}  // namespace nf
