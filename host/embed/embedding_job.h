// host/embed/embedding_job.h: embeds or ranks the texts that settings name, a batch at a time, in flat memory.
#pragma once

#include "host/embed/embedding_settings.h"
#include "host/timing.h"

namespace nf {

enum class EmbeddingTask : uint8_t { kEmbed, kRerank };

struct TextResult {
  SourceText source;  // if it has an error, the rest is empty
  size_t tokens = 0;
  Embedding embedding{};  // one of these two, by the task
  Relevance relevance{};
  Code failure = Code::kOk;  // of an error in running it

  // Throws the source's error, if it has one.
  void check() const;
};

class EmbeddingJob {
 public:
  // Loads the model. The settings, which must outlive this, have embed_flags or rerank_flags.
  EmbeddingJob(const Settings& settings, EmbeddingTask task);

  const TextEmbedder& embedder() const { return embedder_; }
  const EmbedOptions& options() const { return options_; }

  // Reads and frames every text without running any, so that a bad one is an Error before the work. It returns their
  // number, or nothing if they come from a pipe.
  std::optional<uint64_t> check_texts();
  // Calls `take` with each batch, in order, until it returns false. From a pipe, a batch is what has come.
  void run(const std::function<bool(Span<const TextResult>)>& take, bool shows_progress);
  // Counts and speed, in one line.
  std::string summary() const;

 private:
  const TextFlags& text_flags() const { return ranks_ ? kRankedTexts : kEmbeddedTexts; }
  std::vector<TextResult> read_batch(TextSource& source, bool& more) const;
  std::vector<FramedText> frame(std::vector<TextResult>& batch) const;
  void evaluate(std::vector<TextResult>& batch);

  const Settings& settings_;
  bool ranks_;
  EmbedOptions options_;
  Framing framing_;
  TextSource source_;
  ConfiguredModel loaded_;
  TextEmbedder embedder_;
  std::optional<uint64_t> checked_count_;
  uint64_t count_ = 0;
  uint64_t failed_ = 0;
  uint64_t truncated_ = 0;
  Timing timing_;  // not of waits for input or output
};

}  // namespace nf
