// host/openai/logprobs.h: log-probabilities in the two forms of OpenAI's API.
#pragma once

#include "host/json/json_writer.h"
#include "host/serve/logprobs.h"
#include "runtime/handles.h"
#include "tokenizer/decoder.h"

namespace nf::openai {

inline constexpr int64_t kMaxTopLogprobs = 20;

// A list of {token, logprob, bytes, top_logprobs}, as Chat Completions and Responses have it.
void write_token_logprobs(const nf_model& model, Span<const TokenLogprobs> entries, JsonWriter& json);

// The four parallel lists of Completions. Offsets count characters, from the start of the prompt.
class TextLogprobs {
 public:
  TextLogprobs(const nf_model& model, std::string_view prompt_text);

  // `scored` starts at the second token, since nothing predicts the first. With `hides_first`, that one is not in the
  // text.
  void add_prompt(Token first, Span<const TokenLogprobs> scored, bool hides_first);
  void add_generated(const TokenLogprobs& entry);
  // What has been added since it was last written.
  void write(JsonWriter& json);

 private:
  void add(const TokenLogprobs& entry, size_t offset);

  const nf_model& model_;
  Decoder reply_;
  size_t offset_;  // of the next generated token
  JsonWriter tokens_, logprobs_, tops_, offsets_;
};

}  // namespace nf::openai
