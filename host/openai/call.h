// host/openai/call.h: one request to an endpoint, with what it needs to be answered.
#pragma once

#include "host/json/json_writer.h"
#include "host/openai/fields.h"
#include "host/openai/models.h"
#include "host/openai/scheduler.h"

namespace nf::openai {

// The most prompts, choices or texts in one request.
inline constexpr size_t kMaxInputs = 2048;

// Whoever asked. The first two throw once it has gone.
class Caller {
 public:
  virtual ~Caller() = default;

  virtual void check() = 0;
  virtual void stream(std::string_view events) = 0;
  virtual void add_header(std::string_view name, std::string_view value) = 0;
};

struct Call {
  const Models& models;
  Scheduler& scheduler;
  Caller& caller;
  Fields fields;
  bool streamed = false;
  std::string events{};  // of a stream, and not yet sent

  // Reads `model`, which is to be answered by this one.
  void check_model(const NamedModel& model);
  // A server-sent event, perhaps with a type.
  void add_event(std::string_view data, std::string_view type = {});
  // Waits for more of a part, having sent the events so far. Its failure is thrown.
  Progress await(Scheduler::Submission& job, size_t part);
};

// A text, a list of ids, or a list of either, as a list of those.
std::vector<Json> list_inputs(const Json& value);
// An id outside the vocabulary is the fault of `holder`.
void check_token(const Json& holder, Token id, const nf_model& model);
// With each id inside the vocabulary.
std::vector<Token> read_tokens(const Json& list, const nf_model& model);
// With control tokens spelled out. The head may have rows past the tokenizer's last, and those have no text.
std::string text_of_ids(const nf_model& model, std::vector<Token> ids);

// The endpoints. Each returns the body, or else leaves the last events of a stream in the call.
std::string chat_completions(Call& call);
std::string completions(Call& call);
std::string responses(Call& call);
std::string embeddings(Call& call);
std::string rerank(Call& call);
std::string tokenize_text(Call& call);
std::string detokenize_ids(Call& call);

}  // namespace nf::openai
