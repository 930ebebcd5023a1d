// cli/reply.cpp: reads the sampling flags, and prints a reply as it comes.
#include "cli/reply.h"

#include <random>

#include "cli/terminal.h"

namespace nf::cli {
namespace {

constexpr Flag kRepeatPenalty{"", "--repeat-penalty", "X", "penalty on the last 64 tokens (default 1, which is off)"};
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

}  // namespace

FlagGroup sampling_flags(const Flag& temperature) {
  return {"Sampling, in this order", {kRepeatPenalty, kTopK, kTopP, kMinP, temperature, kSeed}};
}

nf_sampling read_sampling(const Arguments& arguments, uint32_t default_temperature) {
  nf_sampling sampling =
      NF_SAMPLING(arguments.millionths(kTemperature, default_temperature, 1000),
                  arguments.is_minus_one(kSeed) ? random_seed() : arguments.integer<uint64_t>(kSeed, 0, 0, UINT64_MAX));
  sampling.ignore_eos = arguments.has(kIgnoreEos) ? 1 : 0;
  sampling.top_k = arguments.is_minus_one(kTopK) ? 0 : arguments.integer(kTopK, sampling.top_k, 0U, UINT32_MAX);
  sampling.top_p = arguments.millionths(kTopP, sampling.top_p, 1);
  if (sampling.top_p == 0) sampling.top_k = 1;  // as in llama.cpp, where 0 is not off
  sampling.min_p = arguments.millionths(kMinP, sampling.min_p, 1);
  sampling.repeat_penalty = arguments.millionths(kRepeatPenalty, 0, 1000);
  if (arguments.has(kRepeatPenalty) && sampling.repeat_penalty == 0)
    throw Error("--repeat-penalty must be above 0; 1 turns it off");
  return sampling;
}

uint32_t read_draft(const Arguments& arguments) {
  return min(arguments.integer(kDraft, Sequence::kMaxDraft, 0U, UINT32_MAX), Sequence::kMaxDraft);
}

void describe(DraftCounts drafts, JsonWriter& json) {
  json.member("drafted", drafts.drafted).member("accepted", drafts.accepted);
}

std::string clause_for(DraftCounts drafts) {
  return ", " + std::to_string(drafts.drafted) + " drafted and " + std::to_string(drafts.accepted) + " accepted";
}

bool reply(RequestEngine& engine, Request request, bool streamed, const std::function<void(const Completion&)>& done) {
  bool has_reader = true;
  bool printed = false;
  const auto show = [&](std::string_view text) {
    printed = true;
    return has_reader = print_model_text(text);
  };
  const bool ends_line = streamed && request.count != 0;
  RequestEngine::Callbacks callbacks;
  callbacks.done = [&](const Completion& completion) {
    if (ends_line) print("\n");
    done(completion);
  };
  callbacks.failed = [&](const Error& error) {
    if (printed) print("\n");
    throw Error(error);
  };
  if (streamed && engine.model().tokenizer_status.ok()) {
    callbacks.on_text = show;
  } else if (streamed) {
    callbacks.on_token = [&](Token token) {
      return show(std::string(printed ? "," : "").append(std::to_string(token)));
    };
  }
  engine.submit(std::move(request), std::move(callbacks));
  engine.finish();
  return has_reader;
}

}  // namespace nf::cli
