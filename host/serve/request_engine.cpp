// host/serve/request_engine.cpp: starts each request in a sequence, with what it can take from others, and ends it.
#include "host/serve/request_engine.h"

#include <algorithm>
#include <bit>

#include "host/serve/prompt_cache.h"

namespace nf {
namespace {

ContextOptions checked(const nf_model& model, const nf_context_options& limits) {
  ContextOptions options;
  check_api(read_options(model, limits, options));
  return options;
}

// Also cuts each count of the likeliest tokens to the vocabulary.
void check_request(Request& request, uint32_t vocabulary) {
  if (request.count != 0 && !request.continuations.empty())
    throw Error("a request cannot both score continuations and generate", Code::kBadArgument);
  for (std::optional<uint32_t>* top : {&request.logprobs, &request.prompt_logprobs}) {
    if (*top > Request::kMaxTopLogprobs) {
      throw Error("log-probabilities may come with " + std::to_string(Request::kMaxTopLogprobs) +
                      " of the likeliest tokens at most",
                  Code::kBadArgument);
    }
    if (*top > vocabulary) *top = vocabulary;
  }
}

// The constraint stands at the end of the reply. A stop string takes away text, so then the reply must be able to end
// before its last token too.
bool is_met(Constraint& constraint, int32_t stop_reason) {
  if (stop_reason == NF_STOP_EOS) return true;
  if (!constraint.may_end()) return false;
  return stop_reason != NF_STOP_STRING || (constraint.rewind(constraint.size() - 1) && constraint.may_end());
}

}  // namespace

uint32_t RequestEngine::Slot::shared_with(const Request& request) const {
  const uint32_t common = request.shared_with(sequence());
  if (!request.prompt_logprobs) return common;
  if (prompt_logprobs.empty() || prompt_logprobs[0].top.size() < *request.prompt_logprobs) return 0;
  return min(max(common, 1U) - 1, static_cast<uint32_t>(prompt_logprobs.size()));  // a row scores the next token
}

bool RequestEngine::Slot::leads_to(const Request& request) const {
  const uint32_t size = shared_with(request);
  return size != 0 && (size > prompt_size || size == sequence().size());
}

template <class Body>
int RequestEngine::Job::called_back(void* user, Body body) {
  Job& job = *static_cast<Job*>(user);
  bool goes_on = false;
  job.thrown.attempt([&] { goes_on = body(job); });
  return goes_on ? 0 : 1;
}

RequestEngine::RequestEngine(const nf_model& model, const nf_context_options& limits, uint32_t parallel)
    : forward_(model, checked(model, limits)), parallel_(parallel) {}

void RequestEngine::draft_with(std::shared_ptr<const LoadedModel> drafter) {
  check_api(check_drafter(model(), drafter->handle()), drafter->files().paths()[0]);
  const Config& config = drafter->handle().weights.config;
  ContextOptions options = limits();
  options.mode = Mode::kW8a8;
  options.capacity = min(options.capacity, config.context_length);
  if (config.unapplied_window != 0) options.capacity = min(options.capacity, config.unapplied_window);
  draft_forward_.emplace(drafter->handle(), options);
  draft_model_ = std::move(drafter);
}

bool RequestEngine::draft_model_pays() const {
  if (!draft_forward_ || !limits().kernels->faster_in_batch()) return false;
  const Model& drafter = draft_forward_->model().weights;
  const PassCost pass(model().weights, limits(), 1);
  DraftPolicy policy;
  policy.set_terms(pass.with_drafter({drafter, draft_forward_->limits(), 1}, relative_size(drafter, model().weights)),
                   0);
  return policy.pass_pays(Drafter::kCertain);
}

RequestEngine::Id RequestEngine::submit(Request request, Callbacks callbacks) {
  return waiting_.emplace_back(Job{next_id_++, std::move(request), std::move(callbacks)}).id;
}

void RequestEngine::cancel(Id id) {
  if (const auto job = std::ranges::find(running_, id, &Job::id); job != running_.end()) end(job, NF_STOP_CALLER);
  if (const auto job = std::ranges::find(waiting_, id, &Job::id); job != waiting_.end()) {
    const Callbacks callbacks = std::move(job->callbacks);
    waiting_.erase(job);
    callbacks.failed(Error("cancelled", Code::kCancelled));
  }
}

void RequestEngine::finish() {
  while (!idle()) step();
}

// ---- Starting a request ----

// Copying a long prefix takes time, so with a limit on pauses the rest may have to start in the next step.
void RequestEngine::start_waiting(Clock::time_point begin) {
  const bool paced = pacer_ && std::ranges::any_of(running_, &Job::generates);
  for (bool first = true; !waiting_.empty() && running_.size() < parallel_; first = false) {
    if (!first && paced && Clock::now() - begin > pacer_->pause() / 2) return;
    Job& job = waiting_.front();
    try {
      job.started = Clock::now();
      check_request(job.request, model().vocabulary());
      if (!job.constraint && !job.request.constraint.empty()) job.constraint.emplace(model(), job.request.constraint);
      if (!open_sequence(job)) return;
      fill_prompt(job);
      open_drafter(job);
      if (job.request.count != 0) start_generation(job);
      running_.splice(running_.end(), waiting_, waiting_.begin());
      // What it had to copy from its own earlier turn, having outgrown that sequence, is the first to go.
      const auto earlier =
          std::ranges::find_if(finished_, [&](const Slot& slot) { return slot.leads_to(job.request); });
      if (earlier != finished_.end()) finished_.splice(finished_.end(), finished_, earlier);
      while (!can_keep(0)) finished_.pop_back();
    } catch (const Error& error) {
      const Callbacks callbacks = std::move(job.callbacks);
      if (job.slot && job.sequence().cached() != 0) keep(job);
      waiting_.pop_front();
      callbacks.failed(error);
    }
  }
}

bool RequestEngine::can_keep(size_t new_sequences) const {
  constexpr size_t kMaxFinished = 64;  // each request looks at them all
  if (running_.size() + finished_.size() + new_sequences <= parallel_) return true;
  uint64_t bytes = 0;
  for (const Slot& slot : finished_) bytes += slot.bytes;
  return finished_.size() <= kMaxFinished && bytes <= kept_bytes_;
}

// False if the request must wait for the memory of one that is running.
bool RequestEngine::open_sequence(Job& job) {
  const Request& request = job.request;
  const bool halved = request.count == Request::kNoLimit && request.prompt.size() < halved_capacity_;
  const uint32_t limit = halved ? halved_capacity_ : limits().capacity;
  const auto needed = static_cast<uint32_t>(std::clamp<uint64_t>(request.positions_needed(), 1, limit));
  if (take_over_sequence(job, needed)) return true;

  // A new one's capacity is rounded up to a power of two, for such turns. Short of memory, it frees the finished
  // sequences and the drafters, drops the rounding, waits for a running one, and at last halves a request with no
  // limit.
  for (uint32_t capacity = min(std::bit_ceil(needed), limits().capacity); !job.slot;) {
    try {
      job.slot = Slot{forward_.open(capacity, running_.empty() && finished_.empty())};
    } catch (const OutOfMemory&) {
      if (!finished_.empty()) {
        finished_.clear();
      } else if (release_drafters()) {
        continue;
      } else if (capacity > needed) {
        capacity = needed;
      } else if (!running_.empty()) {
        return false;
      } else if (request.count != Request::kNoLimit || (capacity /= 2) <= request.prompt.size()) {
        throw;
      }
    }
  }
  if (job.sequence().capacity() < needed) halved_capacity_ = job.sequence().capacity();
  return true;
}

// The next turn of a chat takes over its sequence where it lies. Any other request takes only the oldest, and only if
// that would be freed for it anyway: what follows a shared system message is another conversation's.
bool RequestEngine::take_over_sequence(Job& job, uint32_t capacity) {
  const auto shared = [&](const Slot& slot) { return slot.shared_with(job.request); };
  if (finished_.empty() || !job.request.prompt_cache.empty()) return false;
  auto best = std::ranges::max_element(finished_, {}, shared);
  if (!best->leads_to(job.request)) {
    if (can_keep(1)) return false;
    best = std::prev(finished_.end());
  }
  const uint32_t size = shared(*best);
  if (best->sequence().capacity() < capacity || 2 * size <= best->sequence().size()) return false;
  check_api(best->sequence().rewind(size));
  job.request.adopt(best->sequence(), size);
  best->handle()->generator = {};
  std::vector<TokenLogprobs>& known = best->prompt_logprobs;
  known.resize(job.request.prompt_logprobs ? size : min<size_t>(known.size(), size - 1));
  job.reused = best->sequence().cached();
  job.slot = std::move(*best);
  finished_.erase(best);
  return true;
}

// A request for which there is no memory to draft runs without.
void RequestEngine::open_drafter(Job& job) try {
  Slot& slot = *job.slot;
  if (slot.drafter) slot.handle()->model_drafter->counts = {};
  if (slot.drafter || job.request.draft == 0 || job.request.count == 0 || !draft_model_pays()) return;
  const uint32_t capacity = min(slot.sequence().capacity(), draft_forward_->limits().capacity);
  if (job.request.prompt.size() >= capacity) return;
  slot.drafter = draft_forward_->open(capacity, running_.empty() && finished_.empty());
  slot.handle()->set_drafter(slot.drafter->handle());
} catch (const OutOfMemory&) {
  return;
}

// Call with no finished sequences. Returns whether any memory was freed.
bool RequestEngine::release_drafters() {
  for (Job& job : running_) job.slot->drafter.reset();
  return draft_forward_ && draft_forward_->release();
}

// Adds the prompt's tokens, for later steps to run.
void RequestEngine::fill_prompt(Job& job) {
  const Request& request = job.request;
  Sequence& sequence = job.sequence();
  check_api(sequence.check_room(request.prompt.size() - sequence.size()));
  if (!request.continuations.empty())
    job.scores = std::make_unique<ScoreJob>(request.continuations, sequence, request.prompt.size());
  job.reader.user = &job;
  job.reader.read = [](void* user, uint32_t position, Span<const int32_t> row) {
    Job::called_back(user, [&](Job& self) {
      self.slot->prompt_logprobs.push_back(TokenLogprobs::of(
          *self.sequence().options().kernels, row, self.request.prompt[position + 1], *self.request.prompt_logprobs));
      return true;
    });
  };
  if (request.prompt_cache.empty()) {
    borrow_prefix(job);
  } else {
    job.reused = evaluate_cached(job.slot->target, request.prompt, request.prompt_cache);
    if (!request.prompt_logprobs) return;
    check_api(sequence.rewind(job.reused = 0));  // the file holds no rows
  }
  for (uint32_t position = sequence.size(); position < request.prompt.size(); ++position) {
    check_api(sequence.append(request.prompt[position], request.origin(position)));
  }
}

// Copies the log-probabilities of the longest start of the prompt that another request has scored.
void RequestEngine::borrow_logprobs(Job& job) {
  std::vector<TokenLogprobs>& own = job.slot->prompt_logprobs;
  const auto consider = [&](const Slot& other) {
    if (other.prompt_logprobs.size() <= own.size()) return;
    for (const uint32_t size = other.shared_with(job.request); own.size() < size;)
      own.push_back(other.prompt_logprobs[own.size()]);
  };
  for (const Job& other : running_) consider(*other.slot);
  for (const Slot& other : finished_) consider(other);
  for (TokenLogprobs& entry : Span<TokenLogprobs>(own).from(job.reader.position))
    entry.top.resize(*job.request.prompt_logprobs);
  job.reader.position = static_cast<uint32_t>(own.size());
}

// Copies the keys and values of the longest start of the prompt that another sequence has run.
void RequestEngine::borrow_prefix(Job& job) {
  if (job.request.prompt_logprobs) borrow_logprobs(job);
  const uint32_t limit = job.request.prompt_logprobs ? job.reader.position : UINT32_MAX;
  Sequence& own = job.sequence();
  const Sequence* lender = nullptr;
  uint32_t longest = own.cached();
  const auto consider = [&](const Sequence& other) {
    if (other.cached() <= longest) return;
    const uint32_t size = other.reusable(min(job.request.shared_with(other), limit));
    if (size > longest) lender = &other, longest = size;
  };
  for (const Job& other : running_) consider(other.sequence());
  for (const Slot& other : finished_) consider(other.sequence());
  if (lender == nullptr) return;
  job.reused += longest - own.cached();
  own.copy_prefix(*lender, longest);
  job.request.adopt(own, longest);
}

// The same for its drafter, which starts only after the prompt, and so may find that another has got there first.
void RequestEngine::borrow_draft_prefix(Job& job) {
  if (!job.slot->drafter) return;
  Sequence& own = job.slot->drafter->sequence();
  const auto usable = [&](const Sequence& sequence) {
    return sequence.reusable(min(ModelDrafter::shared_prefix(sequence, job.request.prompt), own.capacity()));
  };
  const Sequence* lender = nullptr;
  uint32_t longest = usable(own) + ModelDrafter::kShortLag;
  if (longest >= job.request.prompt.size()) return;
  const auto consider = [&](const Slot& other) {
    if (!other.drafter || other.drafter->sequence().cached() <= longest) return;
    const uint32_t size = usable(other.drafter->sequence());
    if (size > longest) lender = &other.drafter->sequence(), longest = size;
  };
  for (const Job& other : running_) consider(*other.slot);
  for (const Slot& other : finished_) consider(other);
  if (lender == nullptr) return;
  check_api(own.rewind(0));
  own.copy_prefix(*lender, longest);
}

void RequestEngine::start_generation(Job& job) const {
  const Request& request = job.request;
  for (const std::string& stop : request.stop_strings) job.stop_pointers.push_back(stop.c_str());
  nf_generation generation{};
  generation.max_tokens = static_cast<uint32_t>(max(request.count, 0));
  generation.sampling = request.sampling;
  generation.sampling.logit_bias = request.logit_bias.data();
  generation.sampling.logit_bias_count = request.logit_bias.size();
  generation.sampling.constraint = job.constraint ? job.constraint->get() : nullptr;
  generation.stop_strings = job.stop_pointers.data();
  generation.stop_string_count = job.stop_pointers.size();
  generation.stop_tokens = request.stop_tokens.data();
  generation.stop_token_count = request.stop_tokens.size();
  generation.user = &job;
  generation.on_token = [](void* user, Token token) {
    return Job::called_back(user,
                            [&](Job& self) { return !self.callbacks.on_token || self.callbacks.on_token(token); });
  };
  if (model().tokenizer_status.ok()) {
    generation.on_text = [](void* user, const char* text, size_t size) {
      return Job::called_back(user, [&](Job& self) {
        self.text.append(text, size);
        return !self.callbacks.on_text || self.callbacks.on_text({text, size});
      });
    };
  }
  if (request.logprobs) {
    generation.on_logits = [](void* user, Token token, const int32_t* row) {
      return Job::called_back(user, [&](Job& self) {
        const Sequence& sequence = self.sequence();
        self.logprobs.push_back(TokenLogprobs::of(
            *sequence.options().kernels, {row, sequence.model().config.vocabulary}, token, *self.request.logprobs));
        return !self.callbacks.on_logprobs || self.callbacks.on_logprobs(self.logprobs.back());
      });
    };
  }
  Generator& generator = job.slot->handle()->generator;
  generator.max_draft = request.draft;
  generator.flush_incomplete_utf8();
  check_api(generator.start(*job.slot->handle(), generation));
}

// ---- Ending a request ----

// Moves its sequence to the finished ones, for the requests that follow.
const RequestEngine::Slot& RequestEngine::keep(Job& job) {
  Slot& slot = finished_.emplace_front(std::move(*job.slot));
  slot.prompt_size = job.request.prompt.size();
  const uint64_t draft_bytes = slot.drafter ? draft_forward_->bytes_for(slot.drafter->sequence().size()) : 0;
  slot.bytes = max(slot.bytes, forward_.bytes_for(slot.sequence().size()) + draft_bytes);
  return slot;
}

void RequestEngine::end(Jobs::iterator job, int32_t stop_reason) {
  Jobs ended;
  ended.splice(ended.end(), running_, job);
  nf_context& context = *job->slot->handle();
  Generator& generator = context.generator;
  if (generator.going() || generator.status().code == Code::kCancelled) generator.finish({});  // delivers held text
  const Span<const nf_continuation> scores = job->scores ? job->scores->finish() : Span<const nf_continuation>{};
  const Slot& slot = keep(*job);
  job->thrown.rethrow();
  if (nf_error error; job->status.code != Code::kCancelled && report(job->status, &error) != NF_OK)
    return job->callbacks.failed(ApiError(error));
  const Clock::time_point now = Clock::now();
  const Clock::time_point first_token = job->first_token != Clock::time_point{} ? job->first_token : now;
  const auto between = [](uint64_t tokens, Clock::time_point begin, Clock::time_point end) {
    return Timing{tokens, static_cast<uint64_t>(std::chrono::nanoseconds(end - begin).count())};
  };
  const size_t prompt_size = job->request.prompt.size();
  const size_t generated = context.sequence.size() - prompt_size;
  job->callbacks.done({job->request,
                       context,
                       prompt_size,
                       job->text,
                       stop_reason,
                       job->reused,
                       between(prompt_size, job->started, first_token),
                       between(generated - min<size_t>(generated, 1), first_token, now),
                       job->logprobs,
                       {slot.prompt_logprobs.data(), job->reader.position},
                       scores,
                       job->constraint && !is_met(*job->constraint->get(), stop_reason)});
}

}  // namespace nf
