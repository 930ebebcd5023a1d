// host/serve/completion_json.cpp: writes a completion as JSON.
#include "host/serve/completion_json.h"

#include "host/settings/configured_model.h"

namespace nf {

void describe(DraftCounts drafts, JsonWriter& json) {
  json.member("drafted", drafts.drafted).member("accepted", drafts.accepted);
}

void describe(const Completion& completion, JsonWriter& json) {
  constexpr const char* kStopReasons[] = {"eos", "length", "stop", "context_full"};
  const Sequence& sequence = completion.sequence();
  json.key("prompt_ids").array(sequence.tokens().first(completion.prompt_size));
  json.key("ids").array(completion.ids()).key("text");
  completion.context.model->tokenizer_status.ok() ? json.value(completion.text) : json.null();
  json.member("stop_reason", kStopReasons[completion.stop_reason]).member("digest", to_hex(sequence.digest().bytes));
  describe(completion.drafts(), json);
  describe_context(sequence.options(), json);
}

}  // namespace nf
