// host/chat/jinja/budget.cpp: counts steps and bytes, and polls.
#include "host/chat/jinja/budget.h"

#include "fixedpoint/basics.h"

namespace nf::jinja {
namespace {

constexpr uint64_t kStepsPerPoll = 1 << 14;
constexpr size_t kBytesPerStep = 64;

thread_local Budget* current = nullptr;

}  // namespace

void fail(const std::string& complaint, Code code) { throw Error(complaint, code); }

void lacks(std::string_view what) { fail(printable(what) + " is not supported"); }

Budget::Budget(const Limits& limits) : limits_(limits) { current = this; }

Budget::~Budget() { current = nullptr; }

void Budget::spend(uint64_t steps) {
  Budget* const budget = current;
  if (budget == nullptr || (budget->steps_ += steps) <= budget->next_check_) return;
  const Limits& limits = budget->limits_;
  if (budget->steps_ > limits.steps)
    fail(std::string("it takes more than ").append(std::to_string(limits.steps)).append(" steps"));
  budget->next_check_ = min(budget->steps_ + kStepsPerPoll, limits.steps);
  current = nullptr;  // the poll may itself render a template
  const Status status = limits.poll.check();
  current = budget;
  check(status);
}

bool Budget::owe(uint64_t steps) { return current == nullptr || (current->steps_ += steps) <= current->limits_.steps; }

void Budget::take(size_t bytes) {
  if (current == nullptr) return;
  const int64_t limit = current->limits_.bytes;
  if (bytes > static_cast<uint64_t>(limit - current->bytes_))
    fail(std::string("it needs more than ").append(std::to_string(limit >> 20)).append(" MiB"));
  spend(1 + bytes / kBytesPerStep);
  current->bytes_ += static_cast<int64_t>(bytes);
}

void Budget::release(size_t bytes) {
  if (current != nullptr) current->bytes_ -= static_cast<int64_t>(bytes);
}

}  // namespace nf::jinja
