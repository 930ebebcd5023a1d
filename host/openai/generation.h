// host/openai/generation.h: what the endpoints that generate text share: their fields, their run and their reports.
#pragma once

#include "host/openai/call.h"
#include "host/openai/logprobs.h"

namespace nf::openai {

// The choices of each prompt in turn. They run together, and are read one after another, so that a stream's order does
// not depend on the load.
class Generation {
 public:
  // Reads the model, the sampler, the stops and the form of the response.
  explicit Generation(Call& call);

  // Before `start`, an endpoint fills in what is its own.
  Request& request() { return request_; }
  void read_choice_count();
  // One that is empty or does not fit is the fault of the field.
  void add_prompt(std::vector<Token> prompt, const char* field);
  // Takes the grammar that `field` asks for, which may be empty, or else the request's own.
  void constrain(std::string grammar, const char* field);
  void start();

  size_t choices() const { return prompts_.size() * per_prompt_; }
  size_t prompt_index(size_t choice) const { return choice / per_prompt_; }
  const std::vector<Token>& prompt(size_t choice) const { return prompts_[prompt_index(choice)]; }
  // Gives `take` each piece of the next choice, and returns how it ended.
  Outcome read_choice(const std::function<void(const Piece&)>& take);

  // From the digests of the choices. A stream needs its id before those exist, and so gets `request_id`.
  std::string id(std::string_view prefix) const;
  // From the request alone, for a numbered part of the response.
  std::string request_id(std::string_view prefix, size_t choice = 0, size_t part = 0) const;
  // Opens a completion or one of its chunks, as far as the list of choices.
  JsonWriter begin_body(std::string_view prefix, std::string_view object) const;
  std::string end_body(JsonWriter& json) const;
  void add_chunk(JsonWriter& json) const;
  // The usage, if it was asked for, and the mark of the end.
  void end_stream(std::string_view prefix, std::string_view object) const;

  const nf_model& model() const { return *call_.models.generator().model; }
  bool wants_logprobs() const { return request_.logprobs.has_value(); }
  uint64_t prompt_tokens() const;
  uint64_t generated_tokens() const { return generated_; }

 private:
  void add_timing_headers() const;

  Call& call_;
  Request request_;
  std::vector<std::vector<Token>> prompts_;
  size_t per_prompt_ = 1;
  bool wants_usage_ = false;
  bool wants_receipt_ = false;
  Digest request_digest_{};
  std::vector<Digest> digests_;  // of the choices that have been read
  uint64_t generated_ = 0;
  uint64_t reused_ = 0;
  Timing prefill_, decode_;
  std::optional<Scheduler::Submission> job_;  // last, since it uses the rest until it is destroyed
};

// The schema of a `response_format`, or of a `format` in Responses, which has it one level higher. Null for plain text.
Json read_format(const Json& format, bool is_flat);

// The members `digest` and, if there is one, `receipt`.
void describe_outcome(const Outcome& outcome, JsonWriter& json);

}  // namespace nf::openai
