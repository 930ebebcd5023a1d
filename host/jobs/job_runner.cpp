// host/jobs/job_runner.cpp: loads the model that the settings name, and finds each command.
#include "host/jobs/job_runner.h"

#include "host/api_guard.h"
#include "host/text/suggestion.h"

namespace nf {
namespace {

// Its faults have a code, which tells them from the system's while a model loads.
class RunnerSettings : public JsonSettings {
 public:
  using JsonSettings::JsonSettings;

 private:
  void fail_in_place(const Flag& /*flag*/, const std::string& message) const override {
    throw Error(message, Code::kBadArgument);
  }
};

std::unique_ptr<Settings> runner_settings(const Json& object) {
  std::vector<Flag> flags = flags_of({model_flags(), engine_flags(), draft_flags()});
  flags.push_back(kParallel);
  flags.insert(flags.end(), std::begin(kChatFlags), std::end(kChatFlags));
  auto settings =
      std::make_unique<RunnerSettings>("an engine", flags, members_of(object, flag_keys(flags), "an engine"));
  if (settings->has(kModel) == settings->has(kRepository))
    object.fail(R"(should have either a "model" or an "hf_repo")");
  return settings;
}

}  // namespace

JobRunner::JobRunner(std::string_view settings)
    : document_(blaming_caller([&] { return JsonDocument(std::string(settings), "settings"); })),
      settings_(blaming_caller([&] { return runner_settings(document_.root()); })),
      loaded_(*settings_, Encoders::kAllowed),
      engine_(open_engine()),
      queue_(engine_.get()) {}

std::unique_ptr<RequestEngine> JobRunner::open_engine() {
  if (loaded_.model().weights.config.is_encoder()) return nullptr;
  // NOLINTNEXTLINE(modernize-make-unique): it cannot move
  std::unique_ptr<RequestEngine> engine(new RequestEngine(make_request_engine(loaded_, read_parallel(*settings_))));
  add_draft_model(*settings_, loaded_, *engine);
  engine->limit_pause(kLongestTurn);
  return engine;
}

void JobRunner::require_decoder() const {
  if (engine_) return;
  const bool ranks = loaded_.model().weights.pooling() == Pooling::kRank;
  throw Error(std::string("this model is an encoder, which cannot generate or give logits: use ") +
              (ranks ? "rerank" : "embed"));
}

TextEmbedder& JobRunner::embedder() {
  const std::lock_guard lock(embedder_mutex_);
  return embedder_ ? *embedder_ : embedder_.emplace(make_embedder(*settings_, loaded_));
}

std::shared_ptr<JobRunner::Job> JobRunner::submit(std::string_view command, std::string_view request, uint32_t flags) {
  static constexpr std::pair<std::string_view, void (JobRunner::*)(const Call&)> kCommands[] = {
      {"run", &JobRunner::run},           {"chat", &JobRunner::chat},
      {"score", &JobRunner::score},       {"logits", &JobRunner::logits},
      {"embed", &JobRunner::embed},       {"rerank", &JobRunner::rerank},
      {"tokenize", &JobRunner::tokenize}, {"detokenize", &JobRunner::detokenize},
      {"info", &JobRunner::info}};
  return blaming_caller([&] {
    if ((flags & ~uint32_t{NF_JOB_STREAM | NF_JOB_RECEIPT}) != 0 ||
        (flags != 0 && command != "run" && command != "chat"))
      throw Error("`flags` may hold only NF_JOB_STREAM and NF_JOB_RECEIPT, and only for run and chat");
    Names names;
    for (const auto& [name, start] : kCommands) {
      names.push_back(name);
      if (name != command) continue;
      const JsonDocument document(std::string(request), "request");
      auto job = std::make_shared<Job>(queue_);
      (this->*start)({*job, document, document.root(), flags});
      return job;
    }
    throw Error("there is no command \"" + printable(command) + "\"" + suggestion(command, names));
  });
}

}  // namespace nf
