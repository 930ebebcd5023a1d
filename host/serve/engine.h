// host/serve/engine.h: continues many prompts at once, each as it would go alone.
#pragma once

#include <functional>
#include <list>

#include "host/session.h"

namespace nf {

// A prompt, and how to continue it.
struct Request {
  static constexpr int32_t kNoLimit = -1;

  std::vector<Token> prompt{};
  int32_t count = kNoLimit;  // the most tokens to generate
  nf_sampling sampling{};
  std::vector<std::string> stop_strings{};
  std::vector<Token> stop_tokens{};
  uint32_t draft = Sequence::kMaxDraft;

  uint64_t most_tokens() const { return uint64_t{prompt.size()} + static_cast<uint32_t>(count); }
  // With no callbacks. It points into this request and into `pointers`.
  nf_generation generation(std::vector<const char*>& pointers) const;
};

// A request that has ended, and its context.
struct Completion {
  const Session& session;
  size_t prompt_size;
  std::string_view text;  // empty if the model has no tokenizer
  int32_t stop_reason;

  Span<const Token> ids() const { return session.sequence().tokens().from(prompt_size); }
};

// If the request has no limit and the system refuses so large a context, as under `ulimit -v`, this halves its capacity
// until it fits or the prompt would not.
Session open_within_memory(const nf_model& model, nf_context_options options, const Request& request);

// Each request has a context of its own size for as long as it runs.
class Scheduler {
 public:
  static constexpr uint32_t kDefaultParallel = 8;

  // One of the first two is called once, from `add` or `step`. Neither may call the scheduler.
  struct Callbacks {
    std::function<void(const Completion&)> done;
    std::function<void(const Error&)> failed;
    // If given, this brings the empty context to the end of the prompt, in place of the shared passes.
    std::function<void(const Session&, Span<const Token> prompt)> load{};
  };

  // No context has a larger capacity or batch than `limits` gives, and neither may be 0.
  Scheduler(const nf_model& model, const nf_context_options& limits, uint32_t parallel)
      : model_(model), limits_(limits), parallel_(parallel) {}

  bool idle() const { return jobs_.empty(); }
  bool full() const { return jobs_.size() >= parallel_; }
  // Steps until there is room and memory, and then starts the request.
  void add(Request request, const Callbacks& callbacks);
  // Gives each request that is running at least one token.
  void step();
  void finish();

 private:
  struct Job {
    Request request;
    Callbacks callbacks;
    Session session;
    std::vector<const char*> stop_pointers{};
    std::string text{};
  };

  uint32_t capacity_for(const Request& request) const;
  nf_context_options options_for(const Request& request, bool runs_alone) const;
  void start(Job& job) const;
  static bool settle(const Job& job);

  const nf_model& model_;
  nf_context_options limits_;
  uint32_t parallel_;
  std::list<Job> jobs_;
};

}  // namespace nf
