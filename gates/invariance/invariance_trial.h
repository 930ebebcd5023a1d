// gates/invariance/invariance_trial.h: one way of running the invariance gate's tokens, and the means to compare it.
#pragma once

#include <deque>

#include "gates/invariance/invariance.h"
#include "host/session.h"

namespace nf::invariance {

// The tokens, and what the baseline made of them.
struct Script {
  static constexpr uint32_t kLongestDraft = 8;

  explicit Script(Span<const Token> all);

  Span<const Token> tokens;
  uint32_t last_reply;  // where it begins
  std::vector<Origin> origins;
  std::vector<Digest> rows;     // the hash of the logits after each token
  std::vector<Digest> digests;  // the sequence's, after each token
  Digest state{};               // the hash of the saved state at the end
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
void vary_company(Variants& variants);
void vary_head(Variants& variants);

// Lends a variant its contexts, and checks each row and digest that they give. The first to play a position records it.
class Trial {
 public:
  Trial(const Model& model, Script& script, const Variant& variant, TrialReport& report);

  const Model& model() const { return model_.weights; }
  const Script& script() const { return script_; }
  const ContextOptions& options() const { return variant_.options; }
  uint32_t size() const { return variant_.tokens; }
  Span<const Token> tokens() const { return script_.tokens; }
  Origin origin(uint32_t position) const { return script_.origins[position]; }
  // One that is not the script's.
  Token other_token(uint32_t position) const;

  // An empty context, which lasts as long as the trial.
  Sequence& open() { return open(options()); }
  Sequence& open(const ContextOptions& options) { return open_handle(options).sequence; }
  // The same for the C API. Its model has no tokenizer, and no token ends its generation.
  nf_context& open_handle(ContextOptions options);

  // Each of these three takes the context on to `end` tokens. In whole batches, with a row for every position:
  void prefill(Sequence& context, uint32_t end);
  // As a prompt runs, with no row until its end, which lets the last layer leave out work:
  void skim(Sequence& context, uint32_t end);
  // As generation runs:
  void step(Sequence& context, uint32_t end);
  // Adds the script's next token, and runs nothing of it.
  void append(Sequence& context) const;
  // Runs other tokens than the script's, up to `end`, and so fills the cache with what must not be seen again.
  void stray(Sequence& context, uint32_t end) const;

  void compare_last(Sequence& context);
  // At the end of the script.
  void compare_cache(Sequence& context);
  // For two contexts that have left the script in the same way: their digests, last rows and caches.
  void compare_both(Sequence& one, Sequence& other);
  // `what` is such as "the digest differs".
  void differ(uint32_t position, const std::string& what);

  // The path under test did not run, so the trial cannot pass.
  void idle(const std::string& why) { why_idle_ = why; }
  // The same, but the gate still can: this model and these kernels do not take that path.
  void excuse(const std::string& why);
  // Empty if the path under test ran.
  std::string why_idle() const;

 private:
  struct Owned {
    nf_context handle;
    Memory memory;
  };

  static void parallel_for(void* self, uint32_t count, Executor::Task task, void* argument);
  Span<const Token> next_tokens(uint32_t at, uint32_t end) const;
  void compare(const Sequence& context, uint32_t position, Span<const int32_t> row);

  nf_model model_;
  Script& script_;
  const Variant& variant_;
  TrialReport& report_;
  ThreadPool pool_;
  uint64_t shared_loops_ = 0;
  std::string why_idle_;
  std::deque<Owned> contexts_;
};

std::vector<uint8_t> state_of(Sequence& context);
Digest hash_state(Sequence& context);
Span<const int32_t> last_row(Sequence& context);

}  // namespace nf::invariance
