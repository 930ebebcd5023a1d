// host/openai/generation.cpp: OpenAI's fields as a Request, and the ids and usage of a response.
#include "host/openai/generation.h"

#include "host/json/json_values.h"
#include "host/settings/logit_bias.h"
#include "runtime/generate/stop_strings.h"

namespace nf::openai {
namespace {

constexpr int64_t kMaxChoices = 128;
constexpr size_t kMaxStops = 64;
constexpr size_t kIdBytes = 16;

// None of them changes what is generated.
const Names& inert_fields() {
  static const Names kNames{"model",
                            "stream",
                            "stream_options",
                            "receipt",
                            "user",
                            "metadata",
                            "store",
                            "service_tier",
                            "safety_identifier",
                            "prediction",
                            "prompt_cache_key",
                            "prompt_cache_options",
                            "prompt_cache_retention",
                            "cache_prompt"};
  return kNames;
}

// The defaults are OpenAI's: a temperature of 1, and no filter.
nf_sampling read_sampler_fields(Fields& fields) {
  nf_sampling sampling{};
  sampling.temperature = static_cast<uint32_t>(fields.millionths("temperature", NF_MILLION, 0, 2));
  sampling.top_k = static_cast<uint32_t>(max<int64_t>(fields.integer("top_k", 0, -1, UINT32_MAX), 0));
  sampling.top_p = static_cast<uint32_t>(fields.millionths("top_p", NF_MILLION, 0, 1));
  if (sampling.top_p == 0) sampling.top_k = 1;
  sampling.min_p = static_cast<uint32_t>(fields.millionths("min_p", 0, 0, 1));
  sampling.repeat_penalty = static_cast<uint32_t>(fields.millionths("repeat_penalty", NF_MILLION, 0, 1000));
  if (sampling.repeat_penalty == 0) fields.take("repeat_penalty").fail("must be above 0; 1 turns it off");
  sampling.repeat_window = static_cast<int32_t>(fields.integer("repeat_last_n", 64, NF_WHOLE_CONTEXT, INT32_MAX));
  if (sampling.repeat_penalty == NF_MILLION || sampling.repeat_window == 0) sampling.repeat_penalty = 0;
  if (sampling.repeat_penalty == 0) sampling.repeat_window = 0;
  sampling.presence_penalty = fields.millionths("presence_penalty", 0, -2, 2);
  sampling.frequency_penalty = fields.millionths("frequency_penalty", 0, -2, 2);
  sampling.ignore_eos = fields.flag("ignore_eos") ? 1 : 0;
  sampling.seed = static_cast<uint64_t>(fields.integer("seed", 0, INT64_MIN, INT64_MAX));
  return sampling;
}

std::vector<std::string> read_stop_field(const Json& value) {
  std::vector<std::string> stops;
  if (value.is_array()) {
    if (value.size() > kMaxStops) value.fail("may have " + std::to_string(kMaxStops) + " items");
    for (const Json stop : value) stops.emplace_back(stop.string());
  } else {
    stops.emplace_back(value.string(""));
  }
  std::erase(stops, "");
  for (const std::string& stop : stops) {
    if (stop.find('\0') != std::string::npos) value.fail("cannot hold a zero byte");
    const char* const text = stop.c_str();
    check(StopStrings({&text, 1}).check());
  }
  return stops;
}

std::vector<nf_logit_bias> read_bias_field(const Json& value, const nf_model& model) {
  std::vector<nf_logit_bias> biases = read_logit_bias(value);
  for (const nf_logit_bias& entry : biases) check_token(value, entry.token, model);
  return biases;
}

// It does not depend on the order of the fields, or on whether the response is streamed.
Digest hash_request(const Json& request, const Models& models) {
  std::map<std::string_view, std::string> fields;
  for (const Json member : request) {
    if (member.found() && !among(inert_fields(), member.key())) fields[member.key()] = to_text(member);
  }
  Sha256 hash = fast_sha256();
  hash.add(bytes_of(models.generator().name));
  hash.add(bytes_of(models.fingerprint()));
  for (const auto& [key, value] : fields) {
    hash.add(bytes_of(json_string(key)));
    hash.add(bytes_of(value));
  }
  return hash.finish();
}

std::string id_from(std::string_view prefix, const Digest& digest) {
  return std::string(prefix).append(to_hex({digest.bytes, kIdBytes}));
}

}  // namespace

// ---- The request ----

Generation::Generation(Call& call) : call_(call) {
  Fields& fields = call.fields;
  call.check_model(call.models.generator());
  request_.draft = call.models.draft();
  request_.sampling = read_sampler_fields(fields);
  request_.stop_strings = read_stop_field(fields.take("stop"));
  request_.logit_bias = read_bias_field(fields.take("logit_bias"), model());
  fields.take("grammar").string("");
  wants_receipt_ = fields.flag("receipt");
  call.streamed = fields.flag("stream");
  Fields options(fields.take("stream_options"));
  wants_usage_ = options.flag("include_usage");
  options.pass({"include_obfuscation"});
  options.refuse_others();
  fields.pass(inert_fields());
}

void Generation::read_choice_count() {
  per_prompt_ = static_cast<size_t>(call_.fields.integer("n", 1, 1, kMaxChoices));
}

void Generation::add_prompt(std::vector<Token> prompt, const char* field) {
  const uint32_t room = call_.models.capacity() - (request_.count != 0 ? 1 : 0);
  if (prompt.empty())
    throw http::Refusal(400, "the model needs at least one token to start from", "invalid_value", field);
  if (prompt.size() > room) {
    throw http::Refusal(400,
                        "the prompt is too long: the maximum context length is " +
                            std::to_string(call_.models.capacity()) + " tokens, the reply included",
                        "context_length_exceeded", field);
  }
  prompts_.push_back(std::move(prompt));
  if (choices() > kMaxInputs)
    throw http::Refusal(400, "a request may have " + std::to_string(kMaxInputs) + " choices in all", "invalid_value",
                        "n");
}

// It is compiled here too, so that a fault names its field, and so that the scheduler never builds the token index.
void Generation::constrain(std::string grammar, const char* field) {
  ConstraintSpec& constraint = request_.constraint;
  constraint.grammar = std::move(grammar);
  if (const Json own = call_.fields.take("grammar"); own.string("").empty()) {
    call_.fields.take(field);
  } else {
    if (!constraint.empty()) own.fail(std::string("cannot go with \"").append(field).append("\""));
    constraint.grammar = own.string();
  }
  if (!constraint.empty()) const OwnedConstraint checked(model(), constraint);
}

void Generation::start() {
  call_.fields.refuse_others();
  request_digest_ = hash_request(call_.fields.object(), call_.models);
  Job job{.parts = choices(), .streamed = call_.streamed};
  job.request = [this](size_t choice) {
    Request request = request_;
    request.prompt = prompt(choice);
    request.sampling.seed += choice % per_prompt_;
    return request;
  };
  if (wants_receipt_) job.model_sha256 = call_.models.sha256();
  job_.emplace(call_.scheduler, std::move(job));
}

Json read_format(const Json& format, bool is_flat) {
  static const JsonDocument kAnyObject(R"({"type": "object"})", "json_object");
  if (!format.found()) return {};
  Fields fields(format);
  const std::string_view type = fields.take("type").string();
  if (type == "text" || type == "json_object") {
    fields.refuse_others();
    return type == "text" ? Json() : kAnyObject.root();
  }
  if (type != "json_schema") format["type"].fail("should be text, json_object or json_schema");
  Fields described(is_flat ? format : fields.take("json_schema"));
  if (!is_flat) fields.refuse_others();
  if (!described.object().found()) described.object().fail("is missing");
  const Json schema = described.take("schema");
  described.pass({"type", "name", "description", "strict"});
  described.refuse_others();
  return schema.found() ? schema : kAnyObject.root();
}

// ---- The response ----

Outcome Generation::read_choice(const std::function<void(const Piece&)>& take) {
  for (;;) {
    Progress progress = call_.await(*job_, digests_.size());
    for (const Piece& piece : progress.pieces) take(piece);
    if (!progress.outcome && progress.failure) throw http::Refusal(*progress.failure);
    if (!progress.outcome) continue;
    digests_.push_back(progress.outcome->digest);
    generated_ += progress.outcome->generated;
    reused_ += progress.outcome->reused;
    prefill_ += progress.outcome->prefill;
    decode_ += progress.outcome->decode;
    if (digests_.size() == choices() && !call_.streamed) add_timing_headers();
    return std::move(*progress.outcome);
  }
}

void Generation::add_timing_headers() const {
  const auto milliseconds = [](const Timing& timing) {
    return Statistic::ratio(static_cast<int64_t>(timing.nanoseconds / 1000), 1000).places(3);
  };
  call_.caller.add_header("Server-Timing",
                          std::string("prompt;dur=") + milliseconds(prefill_) + ", reply;dur=" + milliseconds(decode_));
  call_.caller.add_header("X-Cached-Tokens", std::to_string(reused_));
}

std::string Generation::id(std::string_view prefix) const {
  if (call_.streamed) return request_id(prefix);
  if (digests_.size() == 1) return id_from(prefix, digests_[0]);
  Sha256 hash;
  for (const Digest& digest : digests_) hash.add(digest.bytes);
  return id_from(prefix, hash.finish());
}

std::string Generation::request_id(std::string_view prefix, size_t choice, size_t part) const {
  Sha256 hash;
  hash.add(request_digest_.bytes);
  hash.add_number<uint64_t>(choice);
  hash.add_number<uint64_t>(part);
  return id_from(prefix, hash.finish());
}

uint64_t Generation::prompt_tokens() const {
  uint64_t count = 0;
  for (const std::vector<Token>& prompt : prompts_) count += prompt.size();
  return count;
}

JsonWriter Generation::begin_body(std::string_view prefix, std::string_view object) const {
  JsonWriter json;
  json.begin_object().member("id", id(prefix)).member("object", object).member("created", 0);
  json.member("model", call_.models.generator().name).member("system_fingerprint", call_.models.fingerprint());
  json.key("choices").begin_array();
  return json;
}

std::string Generation::end_body(JsonWriter& json) const {
  json.end_array().key("usage").begin_object().member("prompt_tokens", prompt_tokens());
  json.member("completion_tokens", generated_).member("total_tokens", prompt_tokens() + generated_);
  return json.end_object().end_object().text();
}

void Generation::add_chunk(JsonWriter& json) const {
  json.end_array();
  if (wants_usage_) json.key("usage").null();
  call_.add_event(json.end_object().text());
}

void Generation::end_stream(std::string_view prefix, std::string_view object) const {
  if (JsonWriter json = begin_body(prefix, object); wants_usage_) call_.add_event(end_body(json));
  call_.add_event("[DONE]");
}

void describe_outcome(const Outcome& outcome, JsonWriter& json) {
  json.member("digest", to_hex(outcome.digest.bytes));
  if (outcome.receipt) json.key("receipt").raw(to_text(JsonDocument(outcome.receipt->json(), "receipt").root()));
}

}  // namespace nf::openai
