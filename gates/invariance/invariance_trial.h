// gates/invariance/invariance_trial.h: one way of running the invariance gate's tokens, and the means to compare it.
#pragma once

#include <deque>

#include "gates/invariance/invariance.h"
#include "host/session.h"

namespace nf::invariance {

// The tokens to run, and the baseline's results for them.
struct Script {
  static constexpr uint32_t kMaxDraft = 8;

  explicit Script(Span<const Token> all);

  Span<const Token> tokens;
  uint32_t last_reply;  // its first position
  std::vector<Origin> origins;
  std::vector<Digest> rows;                     // the hash of the logits after each token
  std::vector<std::vector<int64_t>> likeliest;  // of each row: a few ids, each with its log-probability
  std::vector<Digest> digests;                  // the sequence's, after each token
  Digest state{};                               // the hash of the saved state at the end
};

class Trial;

struct Variant {
  std::string name;
  ContextOptions options;
  uint32_t threads;
  uint32_t tokens;  // how much of the script it plays
  std::function<void(Trial&)> play;
};

// Gathers an axis's variants, each of which starts as a copy of the baseline.
struct Variants {
  const Model& model;
  const InvarianceOptions& options;
  const Script& script;
  const Variant& baseline;
  std::vector<Variant> list{};

  Variant& add(std::string name);
};

// The axes of invariance_sharing.cpp.
void vary_drafts(Variants& variants);
void vary_batching(Variants& variants);
void vary_head(Variants& variants);

// Owns a variant's sequences, and checks each row of logits and digest against the script. The baseline, which runs
// first, records them.
class Trial {
 public:
  Trial(const Model& model, Script& script, const Variant& variant, TrialReport& report);

  const Model& model() const { return model_.weights; }
  const Script& script() const { return script_; }
  const ContextOptions& options() const { return variant_.options; }
  uint32_t size() const { return variant_.tokens; }
  Span<const Token> tokens() const { return script_.tokens; }
  Origin origin(uint32_t position) const { return script_.origins[position]; }
  // A token that differs from the script's at that position.
  Token other_token(uint32_t position) const;

  // An empty sequence, which lasts as long as the trial.
  Sequence& open() { return open(options()); }
  Sequence& open(const ContextOptions& options) { return open_handle(options).sequence; }
  // The same for the C API. Its model has no tokenizer, and no token ends its generation.
  nf_context& open_handle(const ContextOptions& options) { return open_handle(model_, options); }
  // A context of a tiny seeded model, whose picks have nothing to do with those of the model under test. Once a trial.
  nf_context& open_seeded(const ContextOptions& options);

  // These three run the script up to `end` tokens. In whole batches, with logits for every position:
  void prefill(Sequence& sequence, uint32_t end);
  // As a prompt runs, with logits only at its end, which lets the last layer skip work:
  void run_prompt(Sequence& sequence, uint32_t end);
  // One token at a time, as generation runs:
  void step(Sequence& sequence, uint32_t end);
  // Adds the script's next token, and runs nothing of it.
  void append(Sequence& sequence) const;
  // Runs tokens that are not the script's, up to `end`, to fill the KV cache with entries that must never be read
  // again.
  void run_other_tokens(Sequence& sequence, uint32_t end) const;

  void compare_last(Sequence& sequence);
  // At the end of the script.
  void compare_cache(Sequence& sequence);
  // For two sequences that left the script in the same way: compares their digests, last logits and caches.
  void compare_both(Sequence& one, Sequence& other);
  // Records a failure. `what` is a phrase such as "the digest differs".
  void differ(uint32_t position, const std::string& what);

  // The path under test did not run, so the trial cannot pass.
  void idle(const std::string& why) { why_idle_ = why; }
  // The same, but the gate can still pass, because this model and these kernels lack that path.
  void excuse(const std::string& why);
  // Empty if the path under test ran.
  std::string why_idle() const;

 private:
  struct Owned {
    nf_context handle;
    Memory memory;
  };

  nf_context& open_handle(const nf_model& model, ContextOptions options);
  static void parallel_for(void* self, uint32_t count, Executor::Task task, void* argument);
  Span<const Token> next_tokens(uint32_t at, uint32_t end) const;
  void compare(const Sequence& sequence, uint32_t position, Span<const int32_t> row);

  nf_model model_;
  std::vector<uint8_t> seeded_file_;
  Memory seeded_memory_;
  Script& script_;
  const Variant& variant_;
  TrialReport& report_;
  ThreadPool pool_;
  uint64_t shared_loops_ = 0;
  std::string why_idle_;
  std::deque<Owned> contexts_;
};

std::vector<uint8_t> state_of(Sequence& sequence);
Digest hash_state(Sequence& sequence);
Span<const int32_t> last_row(Sequence& sequence);

}  // namespace nf::invariance
