// host/openai/chat_completions.cpp: POST /v1/chat/completions.
#include "host/openai/assistant_turn.h"

namespace nf::openai {
namespace {

constexpr std::string_view kChatPrefix = "chatcmpl-";
constexpr std::string_view kChatChunk = "chat.completion.chunk";

class ChatChoice {
 public:
  ChatChoice(Generation& generation, const ReplyParser& parser, size_t index)
      : generation_(generation), reader_(generation.model(), parser), index_(index) {}

  void stream() {
    const Outcome outcome = reader_.read(generation_, [this](const ReplyDelta& delta) {
      JsonWriter json = begin_chunk();
      write_delta(delta, json);
      end_choice(json, nullptr);
      generation_.add_chunk(json);
    });
    JsonWriter json = begin_chunk();
    end_choice(json, &outcome);
    generation_.add_chunk(json);
  }

  std::string whole() {
    const Outcome outcome = reader_.read(generation_, [](const ReplyDelta& /*delta*/) {});
    const Reply& reply = reader_.reply();
    JsonWriter json;
    json.begin_object().member("index", index_).key("message").begin_object();
    json.member("role", "assistant").key("content");
    reply.content.empty() && !reply.calls.empty() ? json.null() : json.value(reply.content);
    json.key("refusal").null();
    if (!reply.reasoning.empty()) json.member("reasoning_content", reply.reasoning);
    if (!reply.calls.empty()) {
      json.key("tool_calls").begin_array();
      for (size_t i = 0; i < reply.calls.size(); ++i) write_call(i, reply.calls[i], json.begin_object());
      json.end_array();
    }
    end_choice(json, &outcome);
    return json.text();
  }

 private:
  // As far as the inside of its delta. The first is preceded by one that gives the role.
  JsonWriter begin_chunk() {
    JsonWriter json = generation_.begin_body(kChatPrefix, kChatChunk);
    json.begin_object().member("index", index_).key("delta").begin_object();
    if (!std::exchange(announced_, true)) {
      JsonWriter role = json;
      role.member("role", "assistant").member("content", "").end_object();
      generation_.add_chunk(role.key("logprobs").null().key("finish_reason").null().end_object());
    }
    return json;
  }

  // The members of an object that is open, and its end.
  void write_call(size_t index, const ToolCall& call, JsonWriter& json) const {
    json.member("id", generation_.request_id("call_", index_, index)).member("type", "function").key("function");
    json.begin_object().member("name", call.name).member("arguments", call.arguments).end_object().end_object();
  }

  void write_delta(const ReplyDelta& delta, JsonWriter& json) const {
    using Kind = ReplyDelta::Kind;
    if (delta.kind == Kind::kContent || delta.kind == Kind::kReasoning) {
      json.member(delta.kind == Kind::kContent ? "content" : "reasoning_content", delta.text);
      return;
    }
    json.key("tool_calls").begin_array().begin_object().member("index", delta.call);
    if (delta.kind == Kind::kCall) {
      write_call(delta.call, {delta.text, ""}, json);
    } else {
      json.key("function").begin_object().member("arguments", delta.text).end_object().end_object();
    }
    json.end_array();
  }

  // Closes the message or the delta, and then the choice.
  void end_choice(JsonWriter& json, const Outcome* outcome) {
    json.end_object().key("logprobs");
    if (generation_.wants_logprobs()) {
      write_token_logprobs(generation_.model(), reader_.take_logprobs(), json.begin_object().key("content"));
      json.key("refusal").null().end_object();
    } else {
      json.null();
    }
    json.key("finish_reason");
    if (outcome != nullptr) {
      const char* const ending = reader_.reply().calls.empty() ? "stop" : "tool_calls";
      describe_outcome(*outcome, json.value(outcome->cut ? "length" : ending));
    } else {
      json.null();
    }
    json.end_object();
  }

  Generation& generation_;
  ReplyReader reader_;
  size_t index_;
  bool announced_ = false;
};

ReplyParser read_chat_request(Call& call, Generation& generation) {
  Fields& fields = call.fields;
  Request& request = generation.request();
  generation.read_choice_count();
  request.count = static_cast<int32_t>(
      fields.integer(fields.either("max_completion_tokens", "max_tokens"), Request::kNoLimit, 1, INT32_MAX));
  const auto top = static_cast<uint32_t>(fields.integer("top_logprobs", 0, 0, kMaxTopLogprobs));
  if (fields.flag("logprobs")) request.logprobs = top;
  if (top != 0 && !request.logprobs) fields.take("top_logprobs").fail(R"(needs "logprobs": true)");
  fields.allow_only("modalities", R"(["text"])");
  fields.allow_only("verbosity", R"("medium")");
  const Json effort = fields.take("reasoning_effort");
  const Json schema = read_format(fields.take("response_format"), false);
  const Json messages = fields.take("messages");
  if (messages.is_object()) messages.fail("should be a list");
  return prepare_turn(call, generation,
                      {effort, "reasoning_effort", schema, "response_format", Messages::read(messages), "messages"});
}

}  // namespace

std::string chat_completions(Call& call) {
  Generation generation(call);
  const ReplyParser parser = read_chat_request(call, generation);
  generation.start();
  if (call.streamed) {
    for (size_t i = 0; i < generation.choices(); ++i) ChatChoice(generation, parser, i).stream();
    generation.end_stream(kChatPrefix, kChatChunk);
    return {};
  }
  std::vector<std::string> choices;
  for (size_t i = 0; i < generation.choices(); ++i) choices.push_back(ChatChoice(generation, parser, i).whole());
  JsonWriter json = generation.begin_body(kChatPrefix, "chat.completion");
  for (const std::string& choice : choices) json.raw(choice);
  return generation.end_body(json);
}

}  // namespace nf::openai
