// host/serve/request_engine.cpp: gives each request a sequence, and decides whose tokens enter each pass.
#include "host/serve/request_engine.h"

#include <algorithm>
#include <bit>

#include "host/serve/prompt_cache.h"

namespace nf {
namespace {

uint32_t common_prefix(const Sequence& sequence, const Request& request) {
  uint32_t size = 0;
  while (size < min<size_t>(sequence.size(), request.prompt.size()) &&
         sequence.tokens()[size] == request.prompt[size] && sequence.origins()[size] == request.origin(size)) {
    ++size;
  }
  return size;
}

ContextOptions checked(const nf_model& model, const nf_context_options& limits) {
  ContextOptions options;
  check_api(read_options(model, limits, options));
  return options;
}

}  // namespace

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

void RequestEngine::step() {
  start_waiting();
  const bool cancelled = !run_pass().ok();
  for (auto next = running_.begin(); next != running_.end();) {
    const auto job = next++;
    const Generator& generator = job->slot->handle()->generator;
    if (job->first_token == Clock::time_point{} && job->prompted) job->first_token = Clock::now();
    if (job->status.ok()) job->status = generator.status();
    if (!job->status.ok()) {
      end(job, NF_STOP_CALLER);
    } else if (job->prompted && !generator.going()) {
      end(job, job->request.count == 0 ? int32_t{NF_STOP_LENGTH} : generator.reason());
    } else if (cancelled) {
      end(job, NF_STOP_CALLER);
    }
  }
}

// ---- Starting a request ----

void RequestEngine::start_waiting() {
  while (!waiting_.empty() && running_.size() < parallel_) {
    Job& job = waiting_.front();
    try {
      job.started = Clock::now();
      if (!open_sequence(job)) return;
      fill_prompt(job);
      open_drafter(job);
      if (job.request.count != 0) start_generation(job);
      running_.splice(running_.end(), waiting_, waiting_.begin());
      while (running_.size() + finished_.size() > parallel_) finished_.pop_back();
    } catch (const Error& error) {
      const Callbacks callbacks = std::move(job.callbacks);
      if (job.slot && job.sequence().cached() != 0) finished_.push_front(std::move(*job.slot));
      waiting_.pop_front();
      callbacks.failed(error);
    }
  }
}

// False if the request must wait for the memory of one that is running.
bool RequestEngine::open_sequence(Job& job) {
  const Request& request = job.request;
  const bool halved = request.count == Request::kNoLimit && request.prompt.size() < halved_capacity_;
  const uint32_t limit = halved ? halved_capacity_ : limits().capacity;
  const auto needed = static_cast<uint32_t>(std::clamp<uint64_t>(request.positions_needed(), 1, limit));
  // A finished sequence that is mostly this prompt, as in the next turn of a chat, is taken over where it lies.
  const auto shared = [&](const Slot& slot) { return common_prefix(slot.sequence(), request); };
  if (const auto best = std::ranges::max_element(finished_, {}, shared);
      best != finished_.end() && request.prompt_cache.empty() && best->sequence().capacity() >= needed &&
      2 * shared(*best) > best->sequence().size()) {
    check_api(best->sequence().rewind(shared(*best)));
    best->handle()->generator = {};
    job.reused = best->sequence().cached();
    job.slot = std::move(*best);
    finished_.erase(best);
    return true;
  }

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

// A request for which there is no memory to draft runs without.
void RequestEngine::open_drafter(Job& job) try {
  Slot& slot = *job.slot;
  if (slot.drafter) slot.handle()->model_drafter->counts = {};
  if (slot.drafter || job.request.draft == 0 || !draft_model_pays()) return;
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
  if (!request.prompt_cache.empty()) {
    job.reused = evaluate_cached(job.slot->target, request.prompt, request.prompt_cache);
    return;
  }
  borrow_prefix(job);
  for (uint32_t position = sequence.size(); position < request.prompt.size(); ++position) {
    check_api(sequence.append(request.prompt[position], request.origin(position)));
  }
}

// Copies the keys and values of the longest start of the prompt that another sequence has run.
void RequestEngine::borrow_prefix(Job& job) {
  Sequence& own = job.sequence();
  const Sequence* lender = nullptr;
  uint32_t longest = own.cached();
  const auto consider = [&](const Sequence& other) {
    if (other.cached() <= longest) return;
    const uint32_t size = other.reusable(common_prefix(other, job.request));
    if (size > longest) lender = &other, longest = size;
  };
  for (const Job& other : running_) consider(other.sequence());
  for (const Slot& other : finished_) consider(other.sequence());
  if (lender == nullptr) return;
  job.reused += longest - own.cached();
  own.copy_prefix(*lender, longest);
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
  generation.stop_strings = job.stop_pointers.data();
  generation.stop_string_count = job.stop_pointers.size();
  generation.stop_tokens = request.stop_tokens.data();
  generation.stop_token_count = request.stop_tokens.size();
  generation.user = &job;
  generation.on_token = [](void* user, Token token) {
    Job& self = *static_cast<Job*>(user);
    bool goes_on = false;
    self.thrown.attempt([&] { goes_on = !self.callbacks.on_token || self.callbacks.on_token(token); });
    return goes_on ? 0 : 1;
  };
  if (model().tokenizer_status.ok()) {
    generation.on_text = [](void* user, const char* text, size_t size) {
      Job& self = *static_cast<Job*>(user);
      bool goes_on = false;
      self.thrown.attempt([&] {
        self.text.append(text, size);
        goes_on = !self.callbacks.on_text || self.callbacks.on_text({text, size});
      });
      return goes_on ? 0 : 1;
    };
  }
  Generator& generator = job.slot->handle()->generator;
  generator.max_draft = request.draft;
  generator.flush_incomplete_utf8();
  check_api(generator.start(*job.slot->handle(), generation));
}

// ---- A step ----

// Prompts take the part of a batch that generation leaves, the shortest first. The only error is a cancellation.
Status RequestEngine::run_pass() {
  std::vector<Job*> prompts;
  for (Job& job : running_) {
    if (!job.prompted) prompts.push_back(&job);
  }
  std::ranges::stable_sort(prompts, {}, &Job::prompt_left);
  const auto generating = static_cast<uint32_t>(running_.size() - prompts.size());
  uint32_t room = limits().batch - min(generating, limits().batch / 2);

  SharedPass pass;
  Job* unfinished = nullptr;  // a prompt of which only a part fits
  uint32_t part_end = 0;
  for (Job* job : prompts) {
    if (room == 0) break;
    borrow_prefix(*job);
    const uint32_t left = job->prompt_left();
    job->prompted = left <= room;
    if (!job->prompted) {
      unfinished = job;
      part_end = job->sequence().cached() + room;
      pass.add_prefix(job->sequence(), part_end);
    } else if (job->request.count == 0) {
      job->status = job->sequence().evaluate({}, Origin::kPrompt);
    }
    room -= min(room, left);
  }

  std::vector<nf_context*> contexts;
  for (Job& job : running_) {
    borrow_draft_prefix(job);
    if (job.prompted) contexts.push_back(job.slot->handle());
  }
  NF_TRY(nf::step(contexts, pass));
  // This has work only if the shared pass met a range error and was dropped. It finds whether the prompt was to blame.
  if (unfinished != nullptr) unfinished->status = unfinished->sequence().cache_prefix(part_end);
  return {};
}

// Reports the request, and keeps its sequence for those that follow.
void RequestEngine::end(Jobs::iterator job, int32_t stop_reason) {
  Jobs ended;
  ended.splice(ended.end(), running_, job);
  nf_context& context = *finished_.emplace_front(std::move(*job->slot)).handle();
  Generator& generator = context.generator;
  if (generator.going() || generator.status().code == Code::kCancelled) generator.finish({});  // delivers held text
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
  job->callbacks.done({context, prompt_size, job->text, stop_reason, job->reused,
                       between(prompt_size, job->started, first_token),
                       between(generated - min<size_t>(generated, 1), first_token, now)});
}

}  // namespace nf
