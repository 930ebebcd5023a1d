// host/jobs/text_jobs.cpp: run, chat and score, which are requests to the engine, and the commands that need no turn.
#include "host/chat/turn.h"
#include "host/jobs/job_runner.h"
#include "host/serve/completion_json.h"
#include "host/serve/json_request.h"
#include "host/serve/receipt.h"

namespace nf {
namespace {

// TurnOptions::read reads these three, by their names in OpenAI's API.
constexpr Flag kToolList{"", "--tools", "JSON", "", Flag::kRepeats};
constexpr Flag kToolChoice{"", "--tool-choice", "JSON", ""};
constexpr Flag kParallelCalls{"", "--parallel-tool-calls", "", ""};
constexpr Flag kWithoutBos{"", "--no-bos", "", ""};

// Leaves the object open.
JsonWriter completion_object(const Completion& completion, const std::optional<Digest>& sha256) {
  JsonWriter json;
  describe(completion, json.begin_object());
  if (sha256) json.member("receipt", Receipt::of(completion, *sha256).json());
  return json;
}

RequestEngine::Callbacks completion_callbacks(JobQueue::Job& job, std::optional<Digest> sha256) {
  RequestEngine::Callbacks callbacks;
  callbacks.done = [&job, sha256](const Completion& completion) {
    job.emit({NF_EVENT_RESULT, completion_object(completion, sha256).end_object().text()});
  };
  return callbacks;
}

void describe_parts(const Reply& reply, JsonWriter& json) {
  json.member("content", reply.content).member("reasoning", reply.reasoning).key("calls").begin_array();
  for (const ToolCall& call : reply.calls)
    json.begin_object().member("name", call.name).member("arguments", call.arguments).end_object();
  json.end_array();
}

JobEvent event_of(const ReplyDelta& delta) {
  constexpr int32_t kKinds[] = {NF_EVENT_REASONING, NF_EVENT_TEXT, NF_EVENT_CALL, NF_EVENT_ARGUMENTS};
  static_assert(kKinds[static_cast<size_t>(ReplyDelta::Kind::kContent)] == NF_EVENT_TEXT);
  return {kKinds[static_cast<size_t>(delta.kind)], delta.text, static_cast<uint32_t>(delta.call)};
}

TurnOptions read_turn_options(const Json& request) {
  for (const char* key : {"tools", "tool_choice", "parallel_tool_calls"}) {
    if (const Json member = member_of(request, plain_key(key)); member.found() && member.key() != key)
      member.fail(std::string("should be spelled ") + key);
  }
  return TurnOptions::read(request);
}

Input input_to_tokenize(const Json& request, const Settings& defaults) {
  JsonSettings settings = read_line_settings(request, {kWithoutBos});
  settings.fall_back_on(defaults);
  Input input = read_line_input(request, settings);
  if (!settings.has(kWithoutBos)) return input;
  if (input.messages) settings.refuse(kWithoutBos, "with messages, the chat format decides on BOS");
  input.flags |= NF_NO_BOS;
  return input;
}

}  // namespace

std::optional<Digest> JobRunner::sha256_for_receipt(const Call& call) const {
  return (call.flags & NF_JOB_RECEIPT) != 0 ? std::optional(model_hash(loaded_.files())) : std::nullopt;
}

void JobRunner::run(const Call& call) {
  require_decoder();
  Request request = read_json_request(call.request, *settings_, {}, loaded_);
  RequestEngine::Callbacks callbacks = completion_callbacks(call.job, sha256_for_receipt(call));
  if ((call.flags & NF_JOB_STREAM) != 0) {
    callbacks.on_text = [&job = call.job](std::string_view text) {
      job.emit({NF_EVENT_TEXT, std::string(text)});
      return true;
    };
  }
  queue_.submit(call.job, std::move(request), std::move(callbacks));
}

void JobRunner::score(const Call& call) {
  require_decoder();
  queue_.submit(call.job, read_json_scoring(call.request, *settings_, loaded_), completion_callbacks(call.job, {}));
}

void JobRunner::chat(const Call& call) {
  require_decoder();
  const nf_model& model = loaded_.model();
  auto [request, input] = read_request_line(call.request, *settings_, model,
                                            {kToolList, kToolChoice, kParallelCalls, kChatVariables, kNoThinking});
  if (!input.messages) member_of(call.request, kMessages.key()).fail("is missing");
  TurnOptions options = read_turn_options(call.request);
  const bool may_call =
      options.tools.found() && options.tools.size() != 0 && options.choice != TurnOptions::Choice::kNone;
  if (may_call) options.schema = member_of(call.request, kJsonSchema.key());
  if (may_call && !request.constraint.empty() && !options.schema.is_object())
    options.tools.fail(R"(can go with no constraint but an object in "json_schema")");

  check_api(model.tokenizer_status);
  const Chat opened = open_chat(model, input.chat);
  const Messages::Ending ending = input.messages->ending();
  Turn turn = opened.turn(std::move(*input.messages), options);
  loaded_.check_fits(turn.prompt.size());
  request.prompt = std::move(turn.prompt);
  request.constraint = may_call ? ConstraintSpec{.grammar = std::move(turn.grammar)}
                                : opened.after_reasoning(std::move(request.constraint), request.prompt, ending);

  const auto parser = std::make_shared<ReplyParser>(std::move(turn.parser));
  const auto pass_on = [&job = call.job, flags = call.flags](const ReplyParser::Deltas& deltas) {
    if ((flags & NF_JOB_STREAM) == 0) return true;
    for (const ReplyDelta& delta : deltas) job.emit(event_of(delta));
    return true;
  };
  RequestEngine::Callbacks callbacks;
  callbacks.on_token = [parser, pass_on](Token token) { return pass_on(parser->add_token(token)); };
  callbacks.on_text = [parser, pass_on](std::string_view text) { return pass_on(parser->add_text(text)); };
  callbacks.done = [&job = call.job, parser, pass_on, sha256 = sha256_for_receipt(call)](const Completion& completion) {
    pass_on(parser->finish());
    JsonWriter json = completion_object(completion, sha256);
    describe_parts(parser->reply(), json);
    job.emit({NF_EVENT_RESULT, json.end_object().text()});
  };
  queue_.submit(call.job, std::move(request), std::move(callbacks));
}

void JobRunner::tokenize(const Call& call) {
  const Input input = input_to_tokenize(call.request, *settings_);
  if (input.ids) throw Error("ids are tokens already: detokenize gives their text");
  JsonWriter json;
  json.begin_object().key("ids").array(input.tokens(loaded_.model()));
  call.job.emit({NF_EVENT_RESULT, json.end_object().text()});
}

void JobRunner::detokenize(const Call& call) {
  const Input input = input_to_tokenize(call.request, *settings_);
  if (!input.ids) member_of(call.request, kIds.key()).fail("is missing");
  JsonWriter json;
  json.begin_object().member("text", nf::detokenize(loaded_.model(), *input.ids, input.flags));
  call.job.emit({NF_EVENT_RESULT, json.end_object().text()});
}

void JobRunner::info(const Call& call) {
  members_of(call.request, {}, "info");
  const nf_model& model = loaded_.model();
  JsonWriter json;
  json.begin_object().member("file", loaded_.files().paths()[0]).member("vocabulary", model.vocabulary());
  json.member("context_size", engine_ ? engine_->limits().capacity : embedder().max_tokens());
  json.member("is_encoder", engine_ == nullptr);
  const auto add_token = [&](const char* key, Token token) {
    model.tokenizer_status.ok() && token != kNoToken ? json.member(key, token) : json.key(key).null();
  };
  add_token("bos_id", model.tokenizer.bos());
  add_token("eos_id", model.tokenizer.eos());
  describe_context(engine_ ? engine_->limits() : embedder().options(), json);
  call.job.emit({NF_EVENT_RESULT, json.end_object().text()});
}

}  // namespace nf
