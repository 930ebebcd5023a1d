// gates/suite/golden_runs.cpp: loads a model once for a batch of golden runs, and judges each as it ends.
#include "gates/suite/golden_runs.h"

#include "host/serve/generation_settings.h"
#include "host/settings/input.h"

namespace nf {

std::vector<Flag> golden_flags() {
  return flags_of(
      {model_flags(), input_flags(), engine_flags(), {"", request_flags()}, {"", {kParallel, kPromptCache}}});
}

void GoldenRuns::add(const SuiteCase& entry, JsonSettings settings) {
  Case& added = cases_.emplace(&entry, Case{entry, std::move(settings)}).first->second;
  for (const Flag& flag : flags_of({model_flags(), engine_flags(), {"", {kParallel, kPromptCache}}})) {
    added.batch_key.push_back(added.settings.text(flag));
  }
}

GateResult GoldenRuns::result_of(const SuiteCase& entry) {
  const Case& own = cases_.at(&entry);
  if (own.waiting()) run_batch(own);
  if (const auto* const error = std::get_if<Error>(&own.outcome)) throw Error(*error);
  return std::get<GateResult>(own.outcome);
}

void GoldenRuns::run_batch(const Case& first) {
  const uint32_t parallel = read_parallel(first.settings);
  ConfiguredModel loaded(first.settings);
  loaded.note_caveats();
  RequestEngine requests = make_request_engine(loaded, parallel);
  for (auto& keyed : cases_) {
    Case& own = keyed.second;
    if (!own.waiting() || own.batch_key != first.batch_key) continue;
    const Settings& settings = own.settings;
    const RequestEngine::Callbacks callbacks{
        [&own](const Completion& completion) { own.outcome = judge_golden(completion, own.entry.expected); },
        [&own](const Error& error) { own.outcome = error; }};
    Request request;
    try {
      settings.check_outputs();
      request = read_request(settings);
      set_prompt(request, read_input(settings), loaded);
    } catch (const Error& error) {
      callbacks.failed(error);
      continue;
    }
    requests.submit(std::move(request), callbacks);
  }
  requests.finish();
}

}  // namespace nf
