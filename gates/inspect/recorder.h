// gates/inspect/recorder.h: records the output of each step of the forward pass, a few tokens at a time.
#pragma once

#include <map>
#include <optional>
#include <set>

#include "host/json/json_writer.h"
#include "host/os/deferred_failure.h"
#include "host/session.h"

namespace nf {

// A step in a layer. Sites sort in the order of the forward pass.
struct Site {
  int32_t layer;  // -1 outside the layers
  Step step;

  const char* step_name() const { return kStepNames[static_cast<size_t>(step)]; }
  // For a table: "-" outside the layers.
  std::string layer_name() const { return layer < 0 ? "-" : std::to_string(layer); }
  // For a sentence: "q in layer 3", or "logits".
  std::string name() const { return step_name() + (layer < 0 ? "" : " in layer " + layer_name()); }
  // The members `layer`, which is null outside the layers, and `step`.
  JsonWriter& write(JsonWriter& json) const;

  int fraction_bits() const { return step == Step::kLogits ? kLogitFractionBits : kFractionBits; }
  // A raw value's magnitude is below 2^this.
  int range_bits() const { return step == Step::kLogits ? 31 : kActivationBits; }
  // Whether each head gives a value for every position so far, so that the rows grow.
  bool spans_positions() const { return step == Step::kAttentionWeights || step == Step::kStateWeights; }

  friend bool operator==(Site, Site) = default;
  friend bool operator<(Site a, Site b) { return std::pair(a.depth(), a.step) < std::pair(b.depth(), b.step); }

 private:
  int32_t depth() const { return layer < 0 && step != Step::kEmbedding ? INT32_MAX : layer; }
};

struct StepFrame;

// What a user asked to see. An empty set stands for everything.
struct Selection {
  std::set<uint32_t> layers{};
  std::set<Step> steps{};
  std::set<uint32_t> positions{};

  // A choice of layers leaves out the steps outside them, unless those are named.
  bool has(Site site) const;
  bool has(uint32_t position) const { return positions.empty() || positions.contains(position); }
  // A named step that the frame has in none of the chosen layers is an Error.
  void check_steps(const StepFrame& frame) const;
  // How many of the tokens must run.
  uint32_t end(size_t tokens) const {
    return positions.empty() ? static_cast<uint32_t>(tokens) : *positions.rbegin() + 1;
  }
};

using Row = std::vector<int64_t>;  // one step's output for one token: Q24, or Q20 for logits

// The outputs of every step for positions [begin, end).
struct StepFrame {
  uint32_t begin = 0;
  uint32_t end = 0;
  std::map<Site, std::vector<Row>> rows;  // one for each position, and empty where nothing is known

  // Empties the rows, and keeps their memory.
  void reset(uint32_t new_begin, uint32_t new_end);
  Row& row(Site site, uint32_t position);
  Span<const int64_t> find(Site site, uint32_t position) const;
};

// A value left its range, which ends a run.
struct Overflow {
  Site site;
  uint32_t position;
  std::string message;
};

// A model and a way to run it. The tokens from `split` on count as generated.
struct Runner {
  const Model& model;
  ContextOptions options;
  uint32_t split = UINT32_MAX;

  Origin origin(uint32_t position) const { return position < split ? Origin::kPrompt : Origin::kGenerated; }
};

// A Sequence with its own Forward and arena.
class OwnedSequence : public Sequence {
 public:
  OwnedSequence(const Model& model, const ContextOptions& options);

 private:
  Forward own_forward_;
  Memory memory_;
};

class Recorder {
 public:
  // It keeps only the sites that `kept` has, at every position. The tokens must outlive it.
  Recorder(const Runner& runner, Span<const Token> tokens, Selection kept = {});
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;

  bool done() const { return frame_.end == tokens_.size() || overflow_.has_value(); }
  // Where the next frame should end, so that memory does not grow with the text.
  uint32_t next_end() const;
  // Runs the positions up to `end`. A step's output is recorded, and then replaced by its row in `inputs`, if there is
  // one, for the next step to read. After an overflow the frame holds only what came before it.
  const StepFrame& run(uint32_t end, const StepFrame* inputs = nullptr);

  const std::optional<Overflow>& overflow() const { return overflow_; }
  uint64_t eight_bit_products() const { return sequence_.eight_bit_products(); }

 private:
  ContextOptions observed(ContextOptions options);
  void record(const Observation& observation);
  void evaluate(uint32_t end);
  void stop_at(const Status& status);

  Runner runner_;
  Span<const Token> tokens_;
  Selection kept_;
  OwnedSequence sequence_;
  StepFrame frame_;
  const StepFrame* inputs_ = nullptr;
  DeferredFailure failure_;
  std::vector<int32_t> logits_;
  std::optional<Overflow> overflow_;
};

}  // namespace nf
