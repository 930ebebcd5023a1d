// gates/suite/golden_runs.cpp: loads a model once for a company of golden runs, and judges each as it ends.
#include "gates/suite/golden_runs.h"

#include "cli/commands/run.h"
#include "host/settings/input.h"
#include "host/serve/generation_settings.h"

namespace nf::cli {

void GoldenRuns::add(const SuiteCase& entry, const std::vector<std::string>& flags) {
  Case& added = cases_.emplace(&entry, Case{entry}).first->second;
  try {
    const Arguments& arguments = added.arguments.emplace(*entry.command, flags, Arguments::From::kJson);
    for (const FlagGroup& group : {model_flags(), engine_flags(), FlagGroup{"", {kParallel, kPromptCache}}}) {
      for (const Flag& flag : group.flags) {
        if (const auto value = arguments.text(flag)) added.company.push_back(flag.name() + "=" + *value);
      }
    }
  } catch (const Error& error) {
    added.outcome = error;
  }
}

GateResult GoldenRuns::result_of(const SuiteCase& entry) {
  const Case& own = cases_.at(&entry);
  if (own.waiting()) run_company(own);
  if (const auto* const error = std::get_if<Error>(&own.outcome)) throw Error(*error);
  return std::get<GateResult>(own.outcome);
}

void GoldenRuns::run_company(const Case& first) {
  const uint32_t parallel = read_parallel(*first.arguments);
  Engine engine(*first.arguments);
  engine.note_caveats();
  RequestEngine requests = make_request_engine(engine, parallel);
  for (auto& keyed : cases_) {
    Case& own = keyed.second;
    if (!own.waiting() || own.company != first.company) continue;
    const Arguments& arguments = *own.arguments;
    const RequestEngine::Callbacks callbacks{
        [&own](const Completion& completion) { own.outcome = judge_golden(completion, own.entry.expected); },
        [&own](const Error& error) { own.outcome = error; }};
    Request request;
    try {
      request = read_request(arguments);
      request.prompt = read_input(arguments).prompt(engine.model());
      if (arguments.has(kPromptCache)) request.prompt_cache = arguments.required(kPromptCache);
      engine.check_fits(request.prompt.size());
    } catch (const Error& error) {
      callbacks.failed(error);
      continue;
    }
    requests.submit(std::move(request), callbacks);
  }
  requests.finish();
}

}  // namespace nf::cli
