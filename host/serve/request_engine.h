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
#include "host/serve/prompt_pacer.h"
#include "host/serve/request.h"
#include "host/serve/score_job.h"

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
    // For a request that asks: the first comes just before its token, and the second once, before any token.
    std::function<bool(const TokenLogprobs&)> on_logprobs{};
    std::function<void(Span<const TokenLogprobs>)> on_prompt_logprobs{};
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

  // Takes only as many prompt tokens in a step as keep it to about this long, by the clock. It changes no result.
  void limit_pause(std::chrono::milliseconds pause) { pacer_.emplace(pause); }

  // Keeps more than `parallel` sequences, for later turns, while the finished ones take no more memory than this.
  void keep_finished(uint64_t bytes) { kept_bytes_ = bytes; }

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
    std::vector<TokenLogprobs> prompt_logprobs{};  // of a start of its tokens, each with a `top` of the same length
    size_t prompt_size = 0;                        // of the last request that ended in it
    uint64_t bytes = 0;                            // that its requests have touched

    nf_context* handle() const { return target.handle(); }
    Sequence& sequence() const { return target.sequence(); }
    // How many of its tokens the request need not run. For one that asks, that is also the number of `prompt_logprobs`.
    uint32_t shared_with(const Request& request) const;
    // Whether the request goes on from its reply, as the next turn of a chat does.
    bool leads_to(const Request& request) const;
  };

  // The core keeps pointers into a job, so it never moves.
  struct Job {
    Id id;
    Request request;
    Callbacks callbacks;
    std::optional<Slot> slot{};
    std::optional<OwnedConstraint> constraint{};
    std::vector<const char*> stop_pointers{};
    std::string text{};
    std::vector<TokenLogprobs> logprobs{};
    RowReader reader{};  // fills the slot's `prompt_logprobs`
    std::unique_ptr<ScoreJob> scores{};
    DeferredFailure thrown{};  // by a callback
    bool prompted = false;     // its last prompt token has entered a step
    uint32_t part_end = 0;     // of the part of its prompt that is in this step, if that is not the last
    bool follows = false;      // it waits in this step for another request to run the tokens that they share
    Status status{};           // of work outside generation
    uint32_t reused = 0;
    Clock::time_point started{}, first_token{};

    Sequence& sequence() const { return slot->sequence(); }
    uint32_t prompt_left() const { return sequence().size() - sequence().cached(); }
    bool generates() const { return prompted && request.count != 0; }
    bool wants_rows() const { return request.prompt_logprobs && reader.position + 1 < request.prompt.size(); }
    bool finished() const {
      return prompted && (scores != nullptr ? scores->done() : !slot->handle()->generator.going());
    }
    // Runs `body`, which may throw, inside a callback of the core. Returns 0 to go on.
    template <class Body>
    static int called_back(void* user, Body body);
  };
  using Jobs = std::list<Job>;

  void start_waiting(Clock::time_point begin);
  bool can_keep(size_t new_sequences) const;
  bool open_sequence(Job& job);
  bool take_over_sequence(Job& job, uint32_t capacity);
  void open_drafter(Job& job);
  bool release_drafters();
  void fill_prompt(Job& job);
  void start_generation(Job& job) const;
  void borrow_logprobs(Job& job);
  void borrow_prefix(Job& job);
  void borrow_draft_prefix(Job& job);
  Status run_pass(Clock::time_point step_begin);
  void add_continuations(SharedPass& pass, uint32_t& room);
  void add_prompts(SharedPass& pass, uint32_t& room);
  static void add_prompt(Job& job, SharedPass& pass, uint32_t& room);
  bool should_follow(const Job& job, const Job& leader) const;
  static void finish_pass(Job& job);
  const Slot& keep(Job& job);
  void end(Jobs::iterator job, int32_t stop_reason);

  SharedForward forward_;
  uint32_t parallel_;
  uint64_t kept_bytes_ = 0;
  uint32_t halved_capacity_ = 0;  // what memory allowed a request with no limit, if that was less than the capacity
  std::shared_ptr<const LoadedModel> draft_model_;
  std::optional<SharedForward> draft_forward_;
  std::optional<PromptPacer> pacer_;
  Jobs waiting_, running_;
  std::list<Slot> finished_;  // the latest first
  Id next_id_ = 0;
};

}  // namespace nf
