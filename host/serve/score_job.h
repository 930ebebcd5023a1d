// host/serve/score_job.h: a request's continuations, and the sequences in which they run.
#pragma once

#include "host/serve/shared_forward.h"
#include "runtime/score.h"

namespace nf {

class ScoreJob {
 public:
  // They will follow `size` tokens in `prefix`. One that cannot is an Error. Both must outlive this.
  ScoreJob(const std::vector<std::vector<Token>>& continuations, Sequence& prefix, size_t size) : prefix_(prefix) {
    for (const std::vector<Token>& tokens : continuations) {
      continuations_.push_back({tokens.data(), tokens.size(), 0, 0});
      capacity_ = max(capacity_, size + tokens.size());
    }
    check_api(Scorer::check(prefix, size, continuations_));
  }
  ScoreJob(const ScoreJob&) = delete;
  ScoreJob& operator=(const ScoreJob&) = delete;

  // After each pass, from the one that ends the prefix on.
  Status advance() {
    if (started_) return scorer_.advance(branches_);
    NF_TRY(scorer_.start(prefix_, continuations_));
    started_ = true;
    return {};
  }
  size_t copies_wanted() const { return scorer_.copies_wanted(); }
  size_t copies() const { return sessions_.size(); }
  bool has_branches() const { return !branches_.empty(); }
  // Once, before the first `join`. Short of memory, it makes do with fewer copies of the prefix.
  void open_branches(SharedForward& forward, size_t copies) {
    open_sessions(forward, copies);
    for (const Session& session : sessions_) branches_.push_back({&session.sequence()});
    branches_.push_back({&prefix_});
  }
  Status join(SharedPass& pass, uint32_t& room) { return scorer_.join(branches_, pass, room); }
  bool done() const { return started_ && scorer_.done(); }

  // Leaves the prefix as it was, and returns the scores if it is done.
  Span<const nf_continuation> finish() {
    for (Scorer::Branch& branch : branches_) check_api(scorer_.release(branch));
    return done() ? continuations_ : Span<const nf_continuation>{};
  }

 private:
  void open_sessions(SharedForward& forward, size_t count) try {
    while (sessions_.size() < count) sessions_.push_back(forward.open(static_cast<uint32_t>(capacity_), false));
  } catch (const OutOfMemory&) {
    return;
  }

  Sequence& prefix_;
  std::vector<nf_continuation> continuations_;
  size_t capacity_ = 0;
  Scorer scorer_;
  bool started_ = false;
  std::vector<Session> sessions_;
  std::vector<Scorer::Branch> branches_;
};

}  // namespace nf
