// host/serve/completion_json.h: the JSON members that report a finished request.
#pragma once

#include "host/json/json_writer.h"
#include "host/serve/request.h"

namespace nf {

// The members `drafted` and `accepted`.
void describe(DraftCounts drafts, JsonWriter& json);
// Elements of an open list, each an {id, logprob, top}.
void write_logprobs(Span<const TokenLogprobs> logprobs, JsonWriter& json);
// The members of `run --json`, or for one with scores, of `score --json`.
void describe(const Completion& completion, JsonWriter& json);

}  // namespace nf
