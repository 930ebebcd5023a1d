// host/serve/completion_json.cpp: writes a completion as JSON.
#include "host/serve/completion_json.h"

#include "host/settings/configured_model.h"

namespace nf {
namespace {

void describe_scores(Span<const nf_continuation> scores, JsonWriter& json) {
  json.key("scores").begin_array();
  for (const nf_continuation& score : scores) {
    json.begin_object().key("ids").array(Span(score.tokens, score.count));
    json.member("logprob", format_logprob(score.logprob)).member("greedy", score.greedy != 0).end_object();
  }
  json.end_array();
}

void describe_reply(const Completion& completion, JsonWriter& json) {
  constexpr const char* kStopReasons[] = {"eos", "length", "stop", "context_full"};
  json.key("ids").array(completion.ids()).key("text");
  completion.context.model->tokenizer_status.ok() ? json.value(completion.text) : json.null();
  json.member("stop_reason", kStopReasons[completion.stop_reason]);
  if (completion.request.prompt_logprobs) {
    write_logprobs(completion.prompt_logprobs, json.key("prompt_logprobs").begin_array().null());
    json.end_array();
  }
  if (completion.request.logprobs) {
    write_logprobs(completion.logprobs, json.key("logprobs").begin_array());
    json.end_array();
  }
  json.member("digest", to_hex(completion.sequence().digest().bytes));
  describe(completion.drafts(), json);
}

}  // namespace

void describe(DraftCounts drafts, JsonWriter& json) {
  json.member("drafted", drafts.drafted).member("accepted", drafts.accepted);
}

void write_logprobs(Span<const TokenLogprobs> logprobs, JsonWriter& json) {
  const auto begin = [&json](Token token, int64_t logprob) -> JsonWriter& {
    return json.begin_object().member("id", token).member("logprob", format_logprob(logprob));
  };
  for (const TokenLogprobs& entry : logprobs) {
    begin(entry.token, entry.logprob).key("top").begin_array();
    for (const nf_logprob& other : entry.top) begin(other.token, other.logprob).end_object();
    json.end_array().end_object();
  }
}

void describe(const Completion& completion, JsonWriter& json) {
  json.key("prompt_ids").array(completion.request.prompt);
  completion.scores.empty() ? describe_reply(completion, json) : describe_scores(completion.scores, json);
  describe_context(completion.sequence().options(), json);
}

}  // namespace nf
