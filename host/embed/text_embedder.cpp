// host/embed/text_embedder.cpp: sizes the core's scratch to the texts, and runs them.
#include "host/embed/text_embedder.h"

namespace nf {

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

void TextEmbedder::run(Span<const FramedText> texts, const Run& run_some) {
  ContextOptions options = options_;
  size_t longest = options.batch;
  for (const FramedText& text : texts) longest = max(longest, text.ids.size());
  options.capacity = static_cast<uint32_t>(min<size_t>(longest, max_tokens()));

  Embedder& embedder = prepare(shared_, options);
  embedder.listen(listener_);
  const uint64_t before = embedder.eight_bit_products();
  const Status status = run_some(embedder, token_texts(texts), 0);
  eight_bit_products_ += embedder.eight_bit_products() - before;
  try {
    check_api(status);
  } catch (const Error& error) {
    if (status.code == Code::kCancelled) throw;
    throw InputError(error, embedder.done());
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
