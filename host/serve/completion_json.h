// host/serve/completion_json.h: the JSON members that report a finished request.
#pragma once

#include "host/json/json_writer.h"
#include "host/serve/request.h"

namespace nf {

// The members `drafted` and `accepted`.
void describe(DraftCounts drafts, JsonWriter& json);
// The members of `run --json`.
void describe(const Completion& completion, JsonWriter& json);

}  // namespace nf
