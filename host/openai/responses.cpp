// host/openai/responses.cpp: POST /v1/responses, which stores nothing.
#include "host/json/json_values.h"
#include "host/openai/assistant_turn.h"

namespace nf::openai {
namespace {

// A response repeats these fields of its request, and has these values for those that are not given.
constexpr std::pair<const char*, const char*> kRepeatedFields[] = {{"instructions", "null"},
                                                                   {"max_output_tokens", "null"},
                                                                   {"metadata", "{}"},
                                                                   {"parallel_tool_calls", "true"},
                                                                   {"reasoning", "null"},
                                                                   {"temperature", "1"},
                                                                   {"text", R"({"format": {"type": "text"}})"},
                                                                   {"tool_choice", R"("auto")"},
                                                                   {"tools", "[]"},
                                                                   {"top_logprobs", "0"},
                                                                   {"top_p", "1"},
                                                                   {"truncation", R"("disabled")"},
                                                                   {"previous_response_id", "null"}};

// Builds the output items from a reply's deltas. For a stream, it tells of each change in an event.
class ResponseWriter {
 public:
  ResponseWriter(Call& call, Generation& generation, const ReplyParser& parser)
      : call_(call), generation_(generation), reader_(generation.model(), parser) {}

  std::string read() {
    try {
      outcome_ = reader_.read(generation_, [this](const ReplyDelta& delta) { take(delta); });
    } catch (const http::Refusal& refusal) {
      if (!call_.streamed || sequence_number_ == 0) throw;
      failure_ = refusal;
      return announce("failed");
    }
    if (items_.empty()) open(Kind::kContent, {});
    take_logprobs();
    const char* const status = outcome_->cut ? "incomplete" : "completed";
    close(status);
    return announce(status);
  }

 private:
  using Kind = ReplyDelta::Kind;

  struct Item {
    Kind kind;  // kCall stands for its arguments too
    std::string id;
    std::string call_id{}, name{};
    std::string text{};
    std::vector<TokenLogprobs> logprobs{};
    const char* status = "in_progress";

    const char* text_event() const {
      return kind == Kind::kCall      ? "function_call_arguments"
             : kind == Kind::kContent ? "output_text"
                                      : "reasoning_text";
    }
  };

  void take(const ReplyDelta& delta) {
    const bool goes_on = delta.kind == Kind::kArguments ||
                         (delta.kind != Kind::kCall && !items_.empty() && items_.back().kind == delta.kind);
    if (!goes_on) open(delta.kind, delta);
    if (delta.kind == Kind::kCall) return;
    items_.back().text += delta.text;
    add_text_event(".delta", "delta", delta.text, take_logprobs());
  }

  // Gives the last item those that have come since it last got any, and returns them.
  std::vector<TokenLogprobs> take_logprobs() {
    std::vector<TokenLogprobs> fresh = reader_.take_logprobs();
    items_.back().logprobs.insert(items_.back().logprobs.end(), fresh.begin(), fresh.end());
    return fresh;
  }

  void open(Kind kind, const ReplyDelta& delta) {
    if (items_.empty()) {
      announce("created");
      announce("in_progress");
    } else {
      close("completed");
    }
    const char* const prefix = kind == Kind::kCall ? "fc_" : kind == Kind::kContent ? "msg_" : "rs_";
    Item& item = items_.emplace_back(Item{kind, generation_.request_id(prefix, 1, items_.size())});
    if (kind == Kind::kCall) {
      item.call_id = generation_.request_id("call_", 0, delta.call);
      item.name = delta.text;
    }
    add_item_event("output_item.added", false);
    add_part_event("content_part.added");
  }

  void close(const char* status) {
    Item& item = items_.back();
    item.status = status;
    add_text_event(".done", item.kind == Kind::kCall ? "arguments" : "text", item.text, item.logprobs);
    add_part_event("content_part.done");
    add_item_event("output_item.done", true);
  }

  // ---- Objects ----

  void write_part(const Item& item, JsonWriter& json) const {
    json.begin_object().member("type", item.text_event()).member("text", item.text);
    if (item.kind == Kind::kContent)
      write_token_logprobs(generation_.model(), item.logprobs, json.key("annotations").raw("[]").key("logprobs"));
    json.end_object();
  }

  void write_item(const Item& item, bool with_part, JsonWriter& json) const {
    json.begin_object().member("id", item.id).member("status", item.status);
    if (item.kind == Kind::kCall) {
      json.member("type", "function_call").member("call_id", item.call_id).member("name", item.name);
      json.member("arguments", item.text).end_object();
      return;
    }
    if (item.kind == Kind::kContent) json.member("type", "message").member("role", "assistant");
    if (item.kind == Kind::kReasoning) json.member("type", "reasoning").key("summary").raw("[]");
    json.key("content").begin_array();
    if (with_part) write_part(item, json);
    json.end_array().end_object();
  }

  void write_usage(JsonWriter& json) const {
    json.begin_object().member("input_tokens", generation_.prompt_tokens());
    json.key("input_tokens_details").raw(R"({"cached_tokens": 0, "cache_write_tokens": 0})");
    json.member("output_tokens", generation_.generated_tokens()).key("output_tokens_details").begin_object();
    json.member("reasoning_tokens", reader_.reasoning_tokens()).end_object();
    json.member("total_tokens", generation_.prompt_tokens() + generation_.generated_tokens()).end_object();
  }

  std::string response(std::string_view status) const {
    JsonWriter json;
    json.begin_object().member("id", generation_.id("resp_")).member("object", "response").member("created_at", 0);
    json.member("model", call_.models.generator().name).member("status", status).member("store", false).key("error");
    failure_ ? json.begin_object().member("code", "server_error").member("message", failure_->what()).end_object()
             : json.null();
    json.key("incomplete_details").raw(status == "incomplete" ? R"({"reason": "max_output_tokens"})" : "null");
    for (const auto& [key, fallback] : kRepeatedFields) {
      const Json given = call_.fields.object()[key];
      json.key(key).raw(given.found() ? to_text(given) : fallback);
    }
    json.key("output").begin_array();
    for (const Item& item : items_) write_item(item, true, json);
    json.end_array();
    if (status == "in_progress" || !outcome_) return json.end_object().text();
    write_usage(json.key("usage"));
    describe_outcome(*outcome_, json);
    return json.end_object().text();
  }

  // ---- Events ----

  void add_event(std::string_view name, const std::function<void(JsonWriter&)>& write_members) {
    if (!call_.streamed) return;
    const std::string type = std::string("response.").append(name);
    JsonWriter json;
    write_members(json.begin_object().member("type", type).member("sequence_number", sequence_number_++));
    call_.add_event(json.end_object().text(), type);
  }

  // Returns the response, unless it is streamed.
  std::string announce(std::string_view state) {
    add_event(state, [&](JsonWriter& json) {
      json.key("response").raw(response(state == "created" ? "in_progress" : state));
    });
    return call_.streamed || state == "created" || state == "in_progress" ? "" : response(state);
  }

  JsonWriter& write_place(JsonWriter& json) const {
    json.member("item_id", items_.back().id).member("output_index", items_.size() - 1);
    return items_.back().kind == Kind::kCall ? json : json.member("content_index", 0);
  }

  void add_item_event(const char* name, bool with_part) {
    add_event(name, [&](JsonWriter& json) {
      write_item(items_.back(), with_part, json.member("output_index", items_.size() - 1).key("item"));
    });
  }

  void add_part_event(const char* name) {
    if (items_.back().kind == Kind::kCall) return;
    add_event(name, [&](JsonWriter& json) { write_part(items_.back(), write_place(json).key("part")); });
  }

  void add_text_event(std::string_view stage, const char* key, const std::string& text,
                      Span<const TokenLogprobs> logprobs) {
    add_event(std::string(items_.back().text_event()).append(stage), [&](JsonWriter& json) {
      write_place(json).member(key, text);
      const Item& item = items_.back();
      if (item.kind == Kind::kContent) write_token_logprobs(generation_.model(), logprobs, json.key("logprobs"));
      if (item.kind == Kind::kCall && stage == ".done") json.member("name", item.name);
    });
  }

  Call& call_;
  Generation& generation_;
  ReplyReader reader_;
  std::vector<Item> items_;
  std::optional<Outcome> outcome_;
  std::optional<http::Refusal> failure_;
  size_t sequence_number_ = 0;
};

// The other things that `include` can name never occur in a response.
void read_logprobs_request(Fields& fields, Request& request) {
  const auto top = static_cast<uint32_t>(fields.integer("top_logprobs", 0, 0, kMaxTopLogprobs));
  const Json include = fields.take("include");
  if (include.found() && !include.is_array()) include.fail("should be a list");
  for (const Json name : include) {
    if (name.string() == "message.output_text.logprobs") request.logprobs = top;
  }
  if (top != 0) request.logprobs = top;
}

ReplyParser read_response_request(Call& call, Generation& generation) {
  Fields& fields = call.fields;
  generation.request().count =
      static_cast<int32_t>(fields.integer("max_output_tokens", Request::kNoLimit, 1, INT32_MAX));
  for (const char* key : {"previous_response_id", "conversation"}) {
    if (fields.take(key).found())
      fields.take(key).fail(R"(needs stored state: give the whole conversation as "input")");
  }
  read_logprobs_request(fields, generation.request());
  fields.pass({"max_tool_calls"});  // it counts only a service's built-in tools
  fields.allow_only("background", "false");
  fields.allow_only("truncation", R"("disabled")");
  Fields reasoning(fields.take("reasoning"));
  const Json effort = reasoning.take("effort");
  reasoning.allow_only("summary", R"("auto")");
  reasoning.refuse_others();
  Fields text(fields.take("text"));
  const Json schema = read_format(text.take("format"), true);
  text.allow_only("verbosity", R"("medium")");
  text.refuse_others();
  return prepare_turn(call, generation, {effort, "reasoning", schema, "text", read_response_input(fields), "input"});
}

}  // namespace

std::string responses(Call& call) {
  Generation generation(call);
  const ReplyParser parser = read_response_request(call, generation);
  generation.start();
  return ResponseWriter(call, generation, parser).read();
}

}  // namespace nf::openai
