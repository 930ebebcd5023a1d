// host/serve/request_steps.cpp: decides whose tokens enter each of the request engine's steps.
#include <algorithm>

#include "host/serve/request_engine.h"

namespace nf {

void RequestEngine::step() {
  const Clock::time_point begin = Clock::now();
  start_waiting(begin);
  const bool cancelled = !run_pass(begin).ok();
  for (Job& job : running_) {
    if (std::exchange(job.follows, false)) borrow_prefix(job);  // now, as its leader may end in this step
  }
  for (auto next = running_.begin(); next != running_.end();) {
    const auto job = next++;
    const Generator& generator = job->slot->handle()->generator;
    if (job->first_token == Clock::time_point{} && job->prompted) job->first_token = Clock::now();
    if (job->status.ok()) job->status = generator.status();
    if (job->status.ok() && job->finished()) {
      end(job, job->request.count == 0 ? int32_t{NF_STOP_LENGTH} : generator.reason());
    } else if (cancelled || !job->status.ok() || job->thrown.failed()) {
      end(job, NF_STOP_CALLER);
    }
  }
}

// Continuations and prompts take the part of a batch that generation leaves. The only error is a cancellation.
Status RequestEngine::run_pass(Clock::time_point step_begin) {
  const Clock::time_point begin = Clock::now();
  const auto generating = static_cast<uint32_t>(std::ranges::count_if(running_, &Job::generates));
  uint32_t depth = 0;
  for (const Job& job : running_) depth = max(depth, job.generates() ? 0 : job.sequence().cached());
  const uint32_t paced = pacer_ ? pacer_->tokens(generating != 0, depth, begin - step_begin) : UINT32_MAX;
  const uint32_t whole_room = min(limits().batch - min(generating, limits().batch / 2), paced);

  SharedPass pass;
  uint32_t room = whole_room;
  add_continuations(pass, room);
  add_prompts(pass, room);
  std::vector<nf_context*> contexts;
  for (Job& job : running_) {
    borrow_draft_prefix(job);
    if (job.generates() && job.status.ok() && !job.thrown.failed()) contexts.push_back(job.slot->handle());
  }
  NF_TRY(nf::step(contexts, pass, paced));
  for (Job& job : running_) finish_pass(job);
  if (pacer_) pacer_->record(whole_room - room, depth, Clock::now() - begin);
  return {};
}

// Between them, requests have at most `parallel_` copies of their prefixes, and get them in their order.
void RequestEngine::add_continuations(SharedPass& pass, uint32_t& room) {
  size_t copies = 0;
  for (const Job& job : running_) copies += job.scores ? job.scores->copies() : 0;
  for (Job& job : running_) {
    if (!job.prompted || !job.scores) continue;
    if (!job.scores->has_branches()) {
      const size_t wanted = min<size_t>(job.scores->copies_wanted(), parallel_);
      if ((copies += wanted) > parallel_) continue;
      job.scores->open_branches(forward_, wanted);
    }
    job.status = job.scores->join(pass, room);
  }
}

// The shortest go first.
void RequestEngine::add_prompts(SharedPass& pass, uint32_t& room) {
  std::vector<Job*> prompts;
  for (Job& job : running_) {
    if (!job.prompted) prompts.push_back(&job);
  }
  std::ranges::stable_sort(prompts, {}, &Job::prompt_left);
  std::vector<const Job*> leaders;
  for (Job* job : prompts) {
    if (room == 0) break;
    borrow_prefix(*job);
    job->follows = std::ranges::any_of(leaders, [&](const Job* leader) { return should_follow(*job, *leader); });
    if (job->follows) continue;
    add_prompt(*job, pass, room);
    leaders.push_back(job);
  }
}

// Whether to wait a step and copy what the other runs in it. A recurrent state cannot be copied from just any position.
bool RequestEngine::should_follow(const Job& job, const Job& leader) const {
  constexpr uint32_t kWorthWaitingFor = 16;  // tokens
  if (model().weights.config.recurrent_mixer != nullptr || job.request.prompt_logprobs > leader.request.prompt_logprobs)
    return false;
  return job.request.shared_with(leader.sequence()) >= job.sequence().cached() + kWorthWaitingFor;
}

void RequestEngine::add_prompt(Job& job, SharedPass& pass, uint32_t& room) {
  Sequence& sequence = job.sequence();
  const bool wants_rows = job.wants_rows();
  const uint32_t left = job.prompt_left() - (wants_rows ? 1 : 0);  // the last token's row scores none of the prompt
  const uint32_t taken = min(left, room);
  room -= taken;
  if (wants_rows) return pass.add_prefix(sequence, job.part_end = sequence.cached() + taken, job.reader);
  if (taken < left) return pass.add_prefix(sequence, job.part_end = sequence.cached() + taken);

  job.prompted = true;
  if (job.request.prompt_logprobs && job.callbacks.on_prompt_logprobs)
    job.thrown.attempt([&] { job.callbacks.on_prompt_logprobs(job.slot->prompt_logprobs); });
  if (job.scores) {
    pass.add(sequence, {}, UINT32_MAX);
  } else if (job.request.count == 0 && !job.request.prompt_logprobs) {
    job.status = sequence.evaluate({}, Origin::kPrompt);
  }
}

// A prompt's part has work here only if the shared pass met a range error and was dropped. That finds who was to blame.
void RequestEngine::finish_pass(Job& job) {
  if (const uint32_t end = std::exchange(job.part_end, 0); end != 0) {
    job.status = job.wants_rows() ? job.sequence().read_prefix(end, job.reader) : job.sequence().cache_prefix(end);
  } else if (job.prompted && job.scores && job.status.ok()) {
    job.status = job.scores->advance();
  }
}

}  // namespace nf
