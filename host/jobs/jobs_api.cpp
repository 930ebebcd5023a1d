// host/jobs/jobs_api.cpp: the C API's engine and jobs.
#include "host/api_guard.h"
#include "host/jobs/job_runner.h"

// Each job shares the runner, so that the two may be freed in either order.
struct nf_engine {
  std::shared_ptr<nf::JobRunner> runner;
};
struct nf_job {
  std::shared_ptr<nf::JobRunner> runner;
  std::shared_ptr<nf::JobQueue::Job> job{};
  nf::JobEvent last{};  // the caller's nf_event points into it
};

using namespace nf;  // NOLINT(google-build-using-namespace): the functions below are its C interface

nf_code nf_engine_create(const char* settings, size_t size, nf_engine** engine, nf_error* error) {
  return guard(error, [&]() -> Status {
    NF_TRY(require(engine != nullptr, "engine"));
    *engine = nullptr;
    NF_TRY(require(settings != nullptr, "settings"));
    *engine = new nf_engine{std::make_shared<JobRunner>(std::string_view(settings, size))};
    return {};
  });
}

nf_code nf_engine_submit(nf_engine* engine, const char* command, const char* request, size_t size, uint32_t flags,
                         nf_job** job, nf_error* error) {
  return guard(error, [&]() -> Status {
    NF_TRY(require(job != nullptr, "job"));
    *job = nullptr;
    NF_TRY(require(engine != nullptr, "engine"));
    NF_TRY(require(command != nullptr, "command"));
    NF_TRY(require(request != nullptr, "request"));
    auto made = std::make_unique<nf_job>(nf_job{engine->runner});
    made->job = engine->runner->submit(command, {request, size}, flags);
    *job = made.release();
    return {};
  });
}

nf_code nf_job_next(nf_job* job, uint32_t wait_ms, nf_event* event, nf_error* error) {
  return guard(error, [&]() -> Status {
    NF_TRY(require(event != nullptr, "event"));
    *event = {NF_EVENT_NONE, 0, "", 0};
    NF_TRY(require(job != nullptr, "job"));
    job->last = blaming_caller([&] { return job->job->next(std::chrono::milliseconds(wait_ms)); });
    *event = {job->last.kind, job->last.call, job->last.bytes.c_str(), job->last.bytes.size()};
    return {};
  });
}

void nf_job_free(nf_job* job) {
  if (job != nullptr) job->job->abandon();
  delete job;
}

void nf_engine_free(nf_engine* engine) { delete engine; }
