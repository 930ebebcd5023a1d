// runtime/generate/model_drafter.h: speculative decoding with a draft model, which runs in a context of its own.
//
// That context's sequence follows the target's: before each draft it goes back to where the two agree, and takes the
// tokens that it lacks. Whatever goes wrong there only ends the draft.
#pragma once

#include "runtime/generate/draft_policy.h"
#include "runtime/nofloat.h"
#include "runtime/sequence/shared_pass.h"

namespace nf {

class Picker;

// The tokens that are to follow a sequence's last one into the next pass.
struct Draft {
  Token tokens[Sequence::kMaxDraft]{};
  uint32_t size = 0;
  uint32_t room = 0;    // the most that it may hold
  uint32_t forced = 0;  // a bit for each token that a constraint's forced text gave
};

// A draft is made by `begin`, then by `join`, a pass and `take` for as long as it is running, and then by `end`. So the
// drafters of many sequences share their passes.
class ModelDrafter {
 public:
  struct Counts {
    uint64_t passes = 0;
    uint64_t drafted = 0;
    uint64_t accepted = 0;
  };
  // What a draft needs to know of its step.
  struct Step {
    uint32_t sequences;
    uint32_t tokens_left;
    uint32_t temperature;
    uint32_t& prompt_room;  // how many more tokens the step's drafters may run to catch up
  };

  // A lag of up to this many tokens is made up in a draft's own first pass.
  static constexpr uint32_t kShortLag = Sequence::kMaxDraft + 2;

  ModelDrafter() = default;
  ModelDrafter(const Model& drafter, const Model& target) : size_(relative_size(drafter, target)) {}

  // How many of the first `tokens` a draft model's sequence holds.
  static uint32_t shared_prefix(const Sequence& own, Span<const Token> tokens);

  // `draft` holds what `copier` offered. It keeps the part that is likelier than the model's own tokens would be, and
  // the model goes on from there. If the model cannot run, or would not pay, it stays whole.
  void begin(nf_context& target, const Drafter& copier, const Step& step);
  bool running() const { return running_; }
  void join(SharedPass& pass) const { pass.add(sequence(), {}, 1); }
  void take(nf_context& target, const Picker& picker);
  void end();
  // From the tokens that the target's sequence has gained since `begin`.
  void learn(Span<const Token> sequence);

  Draft draft;
  Counts counts;
  // If not 0, the model drafts this many tokens whatever they cost, for a gate to prove that they change nothing.
  uint32_t forced = 0;

 private:
  Sequence& sequence() const;
  uint32_t keep_copied(const Drafter& copier);
  bool catch_up(const Sequence& target, const Step& step);
  bool append(Span<const Token> tokens);
  bool succeeded(const Status& status);

  uint32_t size_ = 0;  // relative_size
  DraftPolicy policy_;
  uint32_t failed_size_ = 0;  // if not 0, the model's first tokens, this many, are out of its range

  // Of the present draft.
  nf_context* context_ = nullptr;  // the model's, while it is marked as busy
  bool running_ = false;
  uint32_t start_ = 0;     // the target's size, or 0 if there is nothing to learn
  uint32_t copied_ = 0;    // the tokens before the model's
  uint32_t proposed_ = 0;  // the model's tokens, of which the last may lie past the draft's size
  uint32_t reach_ = 0;     // as in DraftPolicy
  uint8_t buckets_[Sequence::kMaxDraft]{};
};

}  // namespace nf
