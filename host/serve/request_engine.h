// host/serve/request_engine.h: runs requests together, each with the result that it would have alone.
//
// All share one forward pass, and each has a sequence of its own size. A step takes at most one batch of prompt tokens,
// so a long prompt stalls nobody. Finished sequences are kept while there is room, and a request starts from the
// longest prefix that any sequence holds. With a draft model, each sequence has a second one that follows it.
#pragma once

#include <functional>
#include <list>
#include <optional>

#include "host/os/deferred_failure.h"
#include "host/serve/request.h"
#include "host/serve/shared_forward.h"

namespace nf {

class RequestEngine {
 public:
  static constexpr uint32_t kDefaultParallel = 8;
  using Id = uint64_t;

  // They are called from `step` and `cancel`, and must not call the engine. What they throw passes to that caller.
  struct Callbacks {
    // One of these two is called last, unless another callback throws.
    std::function<void(const Completion&)> done;
    std::function<void(const Error&)> failed;
    // Either may be empty, and returns whether to go on. Text comes in whole characters, and never from a stop string.
    std::function<bool(std::string_view)> on_text{};
    std::function<bool(Token)> on_token{};
  };

  // No sequence is longer than the capacity in `limits`. A poll that cancels ends every running request. At
  // most `parallel` requests run at once, and the rest wait their turn.
  RequestEngine(const nf_model& model, const nf_context_options& limits, uint32_t parallel);
  RequestEngine(const RequestEngine&) = delete;
  RequestEngine& operator=(const RequestEngine&) = delete;

  // Lets this model draft for every request, in w8a8. Call it at most once, before the first request. A vocabulary that
  // differs is an Error.
  void draft_with(std::shared_ptr<const LoadedModel> drafter);
  // Whether the draft model is cheap enough beside the model, on these kernels, ever to be run.
  bool draft_model_pays() const;

  Id submit(Request request, Callbacks callbacks);
  // A running request is done, with what it has so far; a waiting one fails with Code::kCancelled.
  void cancel(Id id);
  // Starts the requests that have room, and gives each that is past its prompt at least one token.
  void step();
  void finish();

  bool idle() const { return running_.empty() && waiting_.empty(); }
  // Whether another request would have to wait.
  bool full() const { return running_.size() + waiting_.size() >= parallel_; }
  const nf_model& model() const { return forward_.model(); }
  const ContextOptions& limits() const { return forward_.limits(); }

 private:
  using Clock = std::chrono::steady_clock;

  // A sequence, and perhaps the draft model's.
  struct Slot {
    Session target;
    std::optional<Session> drafter{};

    nf_context* handle() const { return target.handle(); }
    Sequence& sequence() const { return target.sequence(); }
  };

  // The core keeps pointers into a job, so it never moves.
  struct Job {
    Id id;
    Request request;
    Callbacks callbacks;
    std::optional<Slot> slot{};
    std::vector<const char*> stop_pointers{};
    std::string text{};
    DeferredFailure thrown{};  // by a callback
    bool prompted = false;     // its last prompt token has entered a step
    Status status{};           // of work outside generation
    uint32_t reused = 0;
    Clock::time_point started{}, first_token{};

    Sequence& sequence() const { return slot->sequence(); }
    uint32_t prompt_left() const { return sequence().size() - sequence().cached(); }
  };
  using Jobs = std::list<Job>;

  void start_waiting();
  bool open_sequence(Job& job);
  void open_drafter(Job& job);
  bool release_drafters();
  void fill_prompt(Job& job);
  void start_generation(Job& job) const;
  void borrow_prefix(Job& job);
  void borrow_draft_prefix(Job& job);
  Status run_pass();
  void end(Jobs::iterator job, int32_t stop_reason);

  SharedForward forward_;
  uint32_t parallel_;
  uint32_t halved_capacity_ = 0;  // what memory allowed a request with no limit, if that was less than the capacity
  std::shared_ptr<const LoadedModel> draft_model_;
  std::optional<SharedForward> draft_forward_;
  Jobs waiting_, running_;
  std::list<Slot> finished_;  // the latest first
  Id next_id_ = 0;
};

}  // namespace nf
