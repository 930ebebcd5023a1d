// cli/reply.h: the flags for sampling and drafts, and a reply on its way to standard output.
#pragma once

#include "cli/arguments.h"
#include "host/json/json_writer.h"
#include "host/serve/request_engine.h"

namespace nf::cli {

inline constexpr Flag kIgnoreEos{"", "--ignore-eos", "", "never pick a token that ends generation"};
inline constexpr Flag kTemperature{"", "--temp", "X", "temperature (default 0, which is greedy)"};
inline constexpr Flag kDraft{"", "--draft", "N",
                             "the most tokens to guess ahead, which changes no result; 0 is off (default 15)"};

// A command may word the temperature in its own way.
FlagGroup sampling_flags(const Flag& temperature = kTemperature);
// The default is in millionths.
nf_sampling read_sampling(const Arguments& arguments, uint32_t default_temperature = 0);
uint32_t read_draft(const Arguments& arguments);

// The members `drafted` and `accepted`.
void describe(DraftCounts drafts, JsonWriter& json);
// For a line of timings: ", 40 drafted and 31 accepted".
std::string clause_for(DraftCounts drafts);

// Runs one request to its end, and calls `done` with what came of it; a failure is thrown. If `streamed`, the reply
// goes to standard output as it comes, in ids if the model has no tokenizer. Returns whether that still has a reader.
bool reply(RequestEngine& engine, Request request, bool streamed, const std::function<void(const Completion&)>& done);

}  // namespace nf::cli
