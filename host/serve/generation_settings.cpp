// host/serve/generation_settings.cpp: each generation setting's range and default.
#include "host/serve/generation_settings.h"

#include <algorithm>
#include <random>

#include "host/os/console.h"
#include "host/settings/logit_bias.h"
#include "runtime/generate/stop_strings.h"

namespace nf {
namespace {

constexpr Flag kRepeatPenalty{"", "--repeat-penalty", "X", "penalty on the last tokens (default 1, which is off)"};
constexpr Flag kRepeatWindow{"", "--repeat-last-n", "N", "how many that covers; 0 is none, and -1 all (default 64)"};
constexpr Flag kPresencePenalty{"", "--presence-penalty", "X",
                                "take X from the logit of each token in the reply so far"};
constexpr Flag kFrequencyPenalty{"", "--frequency-penalty", "X", "the same, for each time that it occurs"};
constexpr Flag kTopK{"", "--top-k", "N", "keep the N likeliest tokens; 0 or -1 is off (default 40)"};
constexpr Flag kTopP{"", "--top-p", "X", "keep the likeliest that add up to X; 1 is off (default 0.95)"};
constexpr Flag kMinP{"", "--min-p", "X", "keep those at least X times as likely as the top; 0 is off (default 0.05)"};
constexpr Flag kSeed{"-s", "--seed", "N", "seed of the draws; -1 picks one, and says which (default 0)"};

// One for the whole process, so that its note is enough to repeat every prompt.
uint64_t random_seed() {
  static const uint64_t kPicked = [] {
    const uint32_t seed = std::random_device{}();
    note("note: the seed is " + std::to_string(seed));
    return seed;
  }();
  return kPicked;
}

uint32_t stored_millionths(gguf::Keys& keys, const char* key, int64_t max_value) {
  const Dyadic value = keys.real(key);
  check(keys.status());
  if (value.mantissa < 0 || (value.mantissa != 0 && value.integer_bits() > 10) || value.to_fixed(20) > max_value << 20)
    throw Error(std::string("the file's general.sampling.") + key + " is out of range: give its flag");
  return static_cast<uint32_t>(round_shift(value.to_fixed(32) * 1000000, 32));
}

nf_sampling read_sampling(const Settings& settings, uint32_t default_temperature) {
  nf_sampling sampling =
      NF_SAMPLING(settings.millionths(kTemperature, default_temperature, 1000),
                  settings.is_minus_one(kSeed) ? random_seed() : settings.integer<uint64_t>(kSeed, 0, 0, UINT64_MAX));
  sampling.ignore_eos = settings.has(kIgnoreEos) ? 1 : 0;
  sampling.top_k = settings.is_minus_one(kTopK) ? 0 : settings.integer(kTopK, sampling.top_k, 0U, UINT32_MAX);
  sampling.top_p = settings.millionths(kTopP, sampling.top_p, 1);
  if (sampling.top_p == 0) sampling.top_k = 1;  // as in llama.cpp, where 0 is not off
  sampling.min_p = settings.millionths(kMinP, sampling.min_p, 1);
  sampling.repeat_penalty = settings.millionths(kRepeatPenalty, 0, 1000);
  if (settings.has(kRepeatPenalty) && sampling.repeat_penalty == 0)
    settings.refuse(kRepeatPenalty, "--repeat-penalty must be above 0; 1 turns it off");
  sampling.repeat_window = settings.integer(kRepeatWindow, 0, NF_WHOLE_CONTEXT, INT32_MAX);
  if (settings.has(kRepeatWindow) && sampling.repeat_window == 0) sampling.repeat_penalty = 0;
  sampling.presence_penalty = settings.signed_millionths(kPresencePenalty, 1000);
  sampling.frequency_penalty = settings.signed_millionths(kFrequencyPenalty, 1000);
  return sampling;
}

std::vector<std::string> read_stop_strings(const Settings& settings) {
  std::vector<std::string> stops = settings.all(kStop);
  for (const std::string& stop : stops) {
    if (stop.find('\0') != std::string::npos) settings.refuse(kStop, "a stop string cannot hold a zero byte");
    const char* const text = stop.c_str();
    try {
      check(StopStrings({&text, 1}).check());
    } catch (const Error& error) {
      settings.refuse(kStop, error.what());
    }
  }
  return stops;
}

std::optional<uint32_t> read_top_count(const Settings& settings, const Flag& flag) {
  if (!settings.has(flag)) return {};
  return settings.integer(flag, 0U, 0U, Request::kMaxTopLogprobs);
}

}  // namespace

FlagGroup sampling_flags(const Flag& temperature) {
  return {"Sampling, in this order",
          {kLogitBias, kRepeatPenalty, kRepeatWindow, kPresencePenalty, kFrequencyPenalty, kTopK, kTopP, kMinP,
           temperature, kSeed}};
}

void take_sampling_defaults(const Settings& settings, const nf_model& model, nf_sampling& sampling) {
  gguf::Keys keys(model.files[0], "general.sampling");
  const auto take = [&](const Flag& flag, const char* key, uint32_t max_value, uint32_t& field) {
    if (!settings.has(flag) && keys.has(key)) field = stored_millionths(keys, key, max_value);
  };
  take(kTemperature, "temp", 1000, sampling.temperature);
  take(kTopP, "top_p", 1, sampling.top_p);
  take(kMinP, "min_p", 1, sampling.min_p);
  take(kRepeatPenalty, "penalty_repeat", 1000, sampling.repeat_penalty);
  if (const gguf::Entry top_k = keys.find("top_k"); top_k.found() && !settings.has(kTopK)) {
    const bool is_off = top_k.is_integer() && top_k.count != 0 && top_k.integer() < 0;
    sampling.top_k = is_off ? 0 : keys.count("top_k");
  }
  const gguf::Entry window = keys.find("penalty_last_n");
  const bool stored_window = window.is_integer() && window.count != 0 && !settings.has(kRepeatWindow);
  if (stored_window)
    sampling.repeat_window = static_cast<int32_t>(std::clamp<int64_t>(window.integer(), NF_WHOLE_CONTEXT, INT32_MAX));
  if ((stored_window || settings.has(kRepeatWindow)) && sampling.repeat_window == 0) sampling.repeat_penalty = 0;
  if (sampling.top_p == 0) sampling.top_k = 1;
  check(keys.status());
}

uint32_t read_draft(const Settings& settings) {
  return min(settings.integer(kDraft, Sequence::kMaxDraft, 0U, UINT32_MAX), Sequence::kMaxDraft);
}

std::vector<Flag> request_flags() {
  std::vector<Flag> flags = sampling_flags().flags;
  flags.insert(flags.begin(), {kRunCount, kIgnoreEos, kStop, kStopIds, kDraft});
  flags.insert(flags.end(), std::begin(kConstraintFlags), std::end(kConstraintFlags));
  return flags;
}

Request read_request(const Settings& settings, int32_t default_count, uint32_t default_temperature) {
  const int32_t count = settings.integer(kRunCount, default_count, -2, INT32_MAX);
  Request request{.count = max(count, Request::kNoLimit),  // -2 too, since a full context is never shifted
                  .sampling = read_sampling(settings, default_temperature),
                  .stop_strings = read_stop_strings(settings),
                  .draft = read_draft(settings),
                  .logit_bias = read_logit_bias(settings),
                  .constraint = read_constraint(settings),
                  .logprobs = read_top_count(settings, kLogprobs),
                  .prompt_logprobs = read_top_count(settings, kPromptLogprobs)};
  for (const std::vector<Token>& ids : settings.id_lists(kStopIds)) {
    request.stop_tokens.insert(request.stop_tokens.end(), ids.begin(), ids.end());
  }
  if (settings.has(kPromptCache)) request.prompt_cache = settings.required(kPromptCache);
  return request;
}

void check_named_tokens(const Settings& settings, const Request& request, const nf_model& model) {
  const auto check_token = [&](const Flag& flag, const char* what, Token token) {
    if (static_cast<uint32_t>(token) < model.vocabulary()) return;
    settings.refuse(flag, std::string(what).append(std::to_string(token)) + " is outside the vocabulary of " +
                              std::to_string(model.vocabulary()));
  };
  for (const Token stop : request.stop_tokens) check_token(kStopIds, "the stop id ", stop);
  for (const nf_logit_bias& entry : request.logit_bias) check_token(kLogitBias, "the biased id ", entry.token);
}

void set_prompt(Request& request, const Input& input, ConfiguredModel& loaded) {
  request.prompt = input.prompt(loaded.model());
  loaded.check_fits(request.prompt.size());
  if (!input.messages || request.constraint.empty()) return;
  request.constraint = open_chat(loaded.model(), input.chat)
                           .after_reasoning(std::move(request.constraint), request.prompt, input.messages->ending());
}

Request scoring_request(const Input& prefix, const Continuations& continuations, ConfiguredModel& loaded) {
  ScoredTokens tokens = continuations.after(prefix, loaded.model());
  Request request{.prompt = std::move(tokens.prefix), .count = 0, .continuations = std::move(tokens.continuations)};
  loaded.check_fits(request.positions_needed());
  return request;
}

uint32_t read_parallel(const Settings& settings, uint32_t fallback) {
  constexpr uint32_t kMaxParallel = 1024;
  return settings.is_minus_one(kParallel) ? fallback : settings.integer(kParallel, fallback, 1U, kMaxParallel);
}

RequestEngine make_request_engine(ConfiguredModel& loaded, uint32_t parallel) {
  return {loaded.model(), loaded.context_options(loaded.model(), UINT64_MAX, UINT64_MAX), parallel};
}

void add_draft_model(const Settings& settings, ConfiguredModel& loaded, RequestEngine& engine) {
  const bool local = settings.has(kDraftModel);
  if (!local && !settings.has(kDraftRepository)) return;
  if (local && settings.has(kDraftRepository)) throw Error("two draft models: give either -md FILE or -hfd OWNER/NAME");
  const std::string path =
      local ? settings.required(kDraftModel) : fetch_model(settings.required(kDraftRepository), "", loaded.pool());
  const auto drafter = std::make_shared<const LoadedModel>(path, loaded.model_options(NF_SKIP_TOKENIZER));
  settings.check_outputs(drafter->files().paths());
  engine.draft_with(drafter);
  if (engine.draft_model_pays()) return;
  note(std::string("note: the draft model is not used, because ") +
       (engine.limits().kernels->faster_in_batch() ? "it is too large beside the model to save time"
                                                   : "the portable kernels are no faster in a batch"));
}

}  // namespace nf
