// host/serve/engine.cpp: opens a context for each request, and steps them together.
#include "host/serve/engine.h"

#include <algorithm>
#include <new>
#include <utility>

namespace nf {

nf_generation Request::generation(std::vector<const char*>& pointers) const {
  pointers.clear();
  for (const std::string& stop : stop_strings) pointers.push_back(stop.c_str());
  nf_generation result{};
  result.max_tokens = static_cast<uint32_t>(max(count, 0));
  result.sampling = sampling;
  result.stop_strings = pointers.data();
  result.stop_string_count = pointers.size();
  result.stop_tokens = stop_tokens.data();
  result.stop_token_count = stop_tokens.size();
  return result;
}

Session open_within_memory(const nf_model& model, nf_context_options options, const Request& request) {
  for (;; options.capacity /= 2) {
    try {
      return {model, options};
    } catch (const OutOfMemory&) {
      if (request.count != Request::kNoLimit || options.capacity / 2 <= request.prompt.size()) throw;
    }
  }
}

uint32_t Scheduler::capacity_for(const Request& request) const {
  return static_cast<uint32_t>(min<uint64_t>(request.most_tokens(), limits_.capacity));
}

// A pass runs in the memory of the context with the largest batch, which must have room for the longest sequence. The
// others need only a row for each token of a draft. Spare capacity changes no result, and its pages are never touched.
nf_context_options Scheduler::options_for(const Request& request, bool runs_alone) const {
  constexpr uint32_t kCapacityStep = 256;  // so that requests of about one size can follow one leader
  uint32_t longest = capacity_for(request);
  for (const Job& job : jobs_) longest = max(longest, capacity_for(job.request));
  const uint32_t capacity = min(round_up(longest, kCapacityStep), limits_.capacity);
  const auto can_lead = [&](const Job& job) {
    const ContextOptions& own = job.session.sequence().options();
    return own.capacity >= longest && own.batch > Sequence::kMaxDraft + 1;
  };
  nf_context_options options = limits_;
  if (!runs_alone && std::any_of(jobs_.begin(), jobs_.end(), can_lead)) {
    options.capacity = capacity_for(request);
    options.batch = Sequence::kMaxDraft + 1;
  } else {
    options.capacity = capacity;
  }
  return options;
}

void Scheduler::add(Request request, const Callbacks& callbacks) {
  std::list<Job> added;  // the core keeps pointers into a job, so it never moves
  for (size_t most_running = parallel_ - 1; added.empty(); most_running = jobs_.size() - 1) {
    while (jobs_.size() > most_running) step();
    try {
      const nf_context_options options = options_for(request, callbacks.load || request.count == 0);
      Session session = idle() ? open_within_memory(model_, options, request) : Session(model_, options);
      start(added.emplace_back(Job{std::exchange(request, {}), callbacks, std::move(session)}));
    } catch (const OutOfMemory& error) {
      if (idle() || !added.empty()) return callbacks.failed(error);  // or else it waits for a request to end
    } catch (const Error& error) {
      return callbacks.failed(error);
    }
  }
  const Job& job = added.back();
  if (job.request.count == 0) return callbacks.done({job.session, job.request.prompt.size(), {}, NF_STOP_LENGTH});
  // Of equal batches the first leads, so the roomiest come first.
  jobs_.merge(added, [](const Job& a, const Job& b) {
    return a.session.sequence().options().capacity > b.session.sequence().options().capacity;
  });
}

void Scheduler::start(Job& job) const {
  nf_context* const context = job.session.handle();
  const std::vector<Token>& prompt = job.request.prompt;
  if (job.callbacks.load) {
    job.callbacks.load(job.session, prompt);
  } else if (job.request.count == 0) {
    call_api(nf_evaluate, context, prompt.data(), prompt.size(), NF_PROMPT, nullptr, size_t{0});
  } else {
    for (const Token token : prompt) call_api(nf_append, context, token, NF_PROMPT);
  }
  if (job.request.count == 0) return;

  nf_generation generation = job.request.generation(job.stop_pointers);
  generation.user = &job.text;
  if (model_.tokenizer_status.ok()) {
    generation.on_text = [](void* gathered, const char* text, size_t size) {
      try {
        static_cast<std::string*>(gathered)->append(text, size);
        return 0;
      } catch (const std::bad_alloc&) {  // no exception may pass through the core
        return 1;
      }
    };
  }
  call_api(nf_limit_draft, context, job.request.draft);
  context->generator.flush_unfinished_characters();
  call_api(nf_start, context, &generation);
}

void Scheduler::step() {
  std::vector<nf_context*> contexts;
  for (const Job& job : jobs_) contexts.push_back(job.session.handle());
  call_api(nf_step, contexts.data(), contexts.size());
  jobs_.remove_if(settle);
}

void Scheduler::finish() {
  while (!idle()) step();
}

// Reports the job if it has ended, and returns whether it has.
bool Scheduler::settle(const Job& job) {
  int32_t reason = NF_GOING;
  if (nf_error error; nf_outcome(job.session.handle(), &reason, &error) != NF_OK) {
    job.callbacks.failed(ApiError(error));
    return true;
  }
  if (reason == NF_STOP_CALLER) throw std::bad_alloc();
  if (reason != NF_GOING) job.callbacks.done({job.session, job.request.prompt.size(), job.text, reason});
  return reason != NF_GOING;
}

}  // namespace nf
