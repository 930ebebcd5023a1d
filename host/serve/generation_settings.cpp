// host/serve/generation_settings.cpp: reads a request from flags, and writes its completion as JSON.
#include "host/serve/generation_settings.h"

#include "host/settings/input.h"

namespace nf::cli {

std::vector<Flag> request_flags() {
  std::vector<Flag> flags = sampling_flags().flags;
  flags.insert(flags.begin(), {kRunCount, kIgnoreEos, kStop, kStopIds, kDraft});
  return flags;
}

int32_t read_count(const Arguments& arguments, int32_t fallback) {
  return max(arguments.integer(kRunCount, fallback, -2, INT32_MAX), Request::kNoLimit);
}

Request read_request(const Arguments& arguments) {
  for (const std::string& stop : arguments.all(kStop)) {
    if (stop.find('\0') != std::string::npos) throw Error("a stop string cannot hold a zero byte");
  }
  std::string stop_list;
  for (const std::string& list : arguments.all(kStopIds)) stop_list.append(list).append(",");
  return {.count = read_count(arguments, 256),
          .sampling = read_sampling(arguments),
          .stop_strings = arguments.all(kStop),
          .stop_tokens = parse_ids(stop_list),
          .draft = read_draft(arguments)};
}

uint32_t read_parallel(const Arguments& arguments, uint32_t fallback) {
  constexpr uint32_t kMost = 1024;
  return arguments.is_minus_one(kParallel) ? fallback : arguments.integer(kParallel, fallback, 1U, kMost);
}

RequestEngine make_request_engine(Engine& engine, uint32_t parallel) {
  return {engine.model(), engine.context_options(engine.model(), UINT64_MAX, UINT64_MAX), parallel};
}

void describe(const Completion& completion, JsonWriter& json) {
  constexpr const char* kStopReasons[] = {"eos", "length", "stop", "context_full"};
  const Sequence& sequence = completion.sequence();
  json.key("prompt_ids").array(sequence.tokens().first(completion.prompt_size));
  json.key("ids").array(completion.ids()).key("text");
  completion.context.model->tokenizer_status.ok() ? json.value(completion.text) : json.null();
  json.member("stop_reason", kStopReasons[completion.stop_reason]).member("digest", to_hex(sequence.digest().bytes));
  describe(completion.drafts(), json);
  Engine::describe(sequence.options(), json);
}

}  // namespace nf::cli
