// gates/accuracy/distribution_gate.h: runs a reference and its candidates over the same text in lockstep, and compares
// each row.
#pragma once

#include <string_view>
#include <vector>

#include "gates/accuracy/row_statistics.h"
#include "gates/accuracy/scoring.h"
#include "host/session.h"
#include "host/timing.h"

namespace nf {

// Tokens from `offset`, run from an empty context. The `rows` tokens after the first `prefix` are the targets.
struct Window {
  uint32_t offset = 0;
  uint32_t prefix = 0;
  uint32_t rows = 0;
  uint32_t split = 0;  // the tokens from this position on count as generated

  uint64_t inputs() const { return uint64_t{prefix} + rows - 1; }
  std::string name() const;  // "offset:prefix:rows"
};

// Names between commas, or "long" for the long-context preset. The last token of a prefix counts as generated.
std::vector<Window> parse_windows(std::string_view list);
// The rows that llama-perplexity scores, if `split` is half a chunk. Text that fills no chunk is an Error.
std::vector<Window> chunk_windows(size_t tokens, uint32_t chunk, uint32_t split, uint32_t max_chunks);

// Refuses a model whose token ids do not mean what the reference's do.
void check_same_vocabulary(const nf_model& reference, const nf_model& model);

// The sides of a comparison, which run the same tokens one batch at a time.
struct Lockstep {
  struct Candidate {
    const Session* session = nullptr;   // or else the peer
    const Session* lossless = nullptr;  // the same file, lossless, to tell the file's loss from the mode's
    // Fills in another engine's row at a position of the text, on any thread.
    std::function<void(uint64_t position, const Distribution& reference, Span<int32_t> logits)> peer{};
    std::string logits_prefix{};  // if given, rows are saved as "<this><window>-candidate.npy"
  };

  const Session* reference = nullptr;  // lossless
  std::vector<Candidate> candidates{};

  Span<const Token> tokens{};
  Token bos = kNoToken;  // replaces each window's first token
  nf_sampling sampling{};
  bool hash_rows = false;
  std::string logits_prefix{};  // likewise, for "<this><window>-reference.npy"
  std::function<void(uint64_t tokens)> advanced{};

  Timing forward{};
  Timing statistics{};
  Memory memory{};  // for a batch of rows from each side

  // One window as a JSON record for each candidate, for DistributionReport. Its inputs are inside the text, and a row
  // past the last target has none.
  std::vector<std::string> measure(size_t index, const Window& window);
};

}  // namespace nf
