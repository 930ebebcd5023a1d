// host/embed/embedding_job.cpp: reads a batch, tokenizes it on all the threads, and runs it.
#include "host/embed/embedding_job.h"

#include "host/os/deferred_failure.h"
#include "host/os/progress.h"

namespace nf {

void TextResult::check() const {
  if (!source.error.empty()) throw Error(source.error, failure);
}

EmbeddingJob::EmbeddingJob(const Settings& settings, EmbeddingTask task)
    : settings_(settings),
      ranks_(task == EmbeddingTask::kRerank),
      options_(read_embed_options(settings)),
      framing_(settings, ranks_),
      source_(settings, text_flags()),
      loaded_(settings, Encoders::kAllowed),
      embedder_(make_embedder(settings, loaded_)) {
  ranks_ ? embedder_.check_rank() : embedder_.check_embed(options_);
}

std::vector<TextResult> EmbeddingJob::read_batch(TextSource& source, bool& more) const {
  // Enough passes for each thread that the last ones leave little idle time.
  constexpr uint64_t kPassesPerThread = 32;
  constexpr uint64_t kBytesPerToken = 4;
  constexpr uint64_t kLeastBytes = 16;  // of a text, with its markers
  const uint64_t wanted = kPassesPerThread * kBytesPerToken * ContextOptions::kDefaultBatch * loaded_.threads();
  std::vector<TextResult> batch;
  for (uint64_t bytes = 0; more && bytes < wanted && (batch.empty() || source.ready());) {
    SourceText text;
    more = source.next(text);
    if (!more || text.skipped) continue;
    bytes += kLeastBytes + text.text.size() + text.id.size() + (text.ids ? text.ids->size() * kBytesPerToken : 0);
    batch.push_back({std::move(text)});
  }
  return batch;
}

std::vector<FramedText> EmbeddingJob::frame(std::vector<TextResult>& batch) const {
  const Executor& executor = embedder_.options().executor;
  std::vector<FramedText> framed(batch.size());
  std::vector<DeferredFailure> failures(executor.workers);
  check(executor.for_each(static_cast<uint32_t>(batch.size()), [&](uint32_t index, uint32_t worker) {
    failures[worker].attempt([&] { framed[index] = framing_.frame(embedder_, batch[index].source); });
  }));
  for (const DeferredFailure& failure : failures) failure.rethrow();
  return framed;
}

std::optional<uint64_t> EmbeddingJob::check_texts() {
  if (!source_.can_reread()) return {};
  TextSource source(settings_, text_flags());
  ProgressLine progress("checking");
  uint64_t count = 0;
  for (bool more = true; more;) {
    std::vector<TextResult> batch = read_batch(source, more);
    frame(batch);
    for (const TextResult& result : batch) result.check();
    count += batch.size();
    if (more) progress.update(source.done(), source.total());
  }
  return checked_count_ = count;
}

// A text that fails is emptied, and the rest run again without it.
void EmbeddingJob::evaluate(std::vector<TextResult>& batch) {
  std::vector<FramedText> framed = frame(batch);
  std::vector<Embedding> vectors;
  std::vector<Relevance> scores;
  while (vectors.size() + scores.size() != batch.size()) {
    try {
      if (ranks_) {
        scores = embedder_.rank(framed);
      } else {
        vectors = embedder_.embed(framed, options_);
      }
    } catch (const InputError& error) {
      if (framed[error.index()].ids.empty()) throw;
      framed[error.index()] = {};
      TextResult& result = batch[error.index()];
      result.source.error = result.source.place + ": " + error.what();
      result.failure = error.code();
    }
  }
  for (size_t i = 0; i < batch.size(); ++i) {
    if (!batch[i].source.error.empty()) {
      ++failed_;
      continue;
    }
    if (ranks_) {
      batch[i].relevance = scores[i];
    } else {
      batch[i].embedding = std::move(vectors[i]);
    }
    batch[i].tokens = framed[i].ids.size();
    timing_.tokens += batch[i].tokens;
    if (framed[i].truncated) ++truncated_;
  }
  count_ += batch.size();
}

void EmbeddingJob::run(const std::function<bool(Span<const TextResult>)>& take, bool shows_progress) {
  loaded_.note_caveats();
  ProgressLine progress(ranks_ ? "rerank" : "embed", shows_progress && standard_error_is_terminal());
  for (bool more = true; more;) {
    std::vector<TextResult> batch = read_batch(source_, more);
    timing_.add(0, [&] { evaluate(batch); });
    if (!take(batch)) return;
    if (more) progress.update(source_.done(), source_.total());
  }
  if (checked_count_.value_or(count_) != count_) throw Error("the file of texts changed while it was read");
}

std::string EmbeddingJob::summary() const {
  std::string text = count_text(count_, text_flags().noun);
  if (failed_ != 0) text.append(", ").append(std::to_string(failed_)).append(" failed");
  if (truncated_ != 0) text.append(", ").append(std::to_string(truncated_)).append(" truncated");
  return text + ", in " + timing_.seconds().places(3) + " s: " + std::to_string(timing_.tokens) + " tokens at " +
         timing_.tokens_per_second().places(0) + "/s (" + loaded_.label(embedder_.options()) + ")";
}

}  // namespace nf
