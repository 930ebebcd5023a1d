// host/openai/call.cpp: what every endpoint shares.
#include "host/openai/call.h"

#include "host/http/connection.h"
#include "host/json/json_values.h"

namespace nf::openai {

void Call::check_model(const NamedModel& model) {
  const std::string_view name = fields.take("model").string(model.name);
  if (!model.is_alias || name == model.name) return;
  throw http::Refusal(404, "the model is \"" + printable(model.name) + "\", not \"" + printable(name) + "\"",
                      "model_not_found", "model");
}

void Call::add_event(std::string_view data, std::string_view type) {
  if (!type.empty()) events.append("event: ").append(type).append("\n");
  events.append("data: ").append(data).append("\n\n");
}

Progress Call::await(Scheduler::Submission& job, size_t part) {
  if (!events.empty()) caller.stream(std::exchange(events, {}));
  for (;;) {
    Progress progress = job.take(part, http::kWaitSlice);
    if (progress.outcome) return progress;
    caller.check();
    // What came before a failure is given first, as it would have been to a quicker reader.
    if (!progress.pieces.empty()) return progress;
    if (progress.failure) throw http::Refusal(*progress.failure);
  }
}

std::vector<Json> list_inputs(const Json& value) {
  if (value.is_string()) return {value};
  if (!value.is_array() || value.size() == 0)
    value.fail(value.absent() ? "is missing" : "should be a text, a list of token ids, or a list of either");
  if (value.at(0).kind() == Json::Kind::kNumber) return {value};
  if (value.size() > kMaxInputs) value.fail("may have " + std::to_string(kMaxInputs) + " items");
  std::vector<Json> inputs;
  for (const Json input : value) inputs.push_back(input);
  return inputs;
}

void check_token(const Json& holder, Token id, const nf_model& model) {
  if (static_cast<uint32_t>(id) < model.vocabulary()) return;
  holder.fail("has the id " + std::to_string(id) + ", outside the vocabulary of " + std::to_string(model.vocabulary()));
}

std::vector<Token> read_tokens(const Json& list, const nf_model& model) {
  std::vector<Token> ids = read_ids(list);
  for (const Token id : ids) check_token(list, id, model);
  return ids;
}

}  // namespace nf::openai
