// host/openai/completions.cpp: POST /v1/completions.
#include <algorithm>
#include <set>

#include "host/openai/generation.h"

namespace nf::openai {
namespace {

constexpr std::string_view kTextPrefix = "cmpl-";
constexpr std::string_view kTextObject = "text_completion";
constexpr int32_t kDefaultMaxTokens = 16;

class TextChoice {
 public:
  TextChoice(Call& call, Generation& generation, size_t index, std::string_view prompt_text, bool echoes)
      : call_(call), generation_(generation), index_(index), prompt_text_(prompt_text), echo_is_due_(echoes) {}

  // For a stream, that of the last chunk.
  std::string read() {
    const Outcome outcome = generation_.read_choice([this](const Progress& progress) { take(progress); });
    return write(&outcome);
  }

  void add_chunk(const std::string& choice) const {
    JsonWriter json = generation_.begin_body(kTextPrefix, kTextObject);
    generation_.add_chunk(json.raw(choice));
  }

 private:
  void take(const Progress& progress) {
    if (std::exchange(echo_is_due_, false)) add_text(prompt_text_);
    for (const Piece& piece : progress.pieces) {
      if (piece.token == kNoToken) add_text(piece.text);
    }
  }

  void add_text(std::string_view text) {
    text_ += text;
    if (call_.streamed) add_chunk(write(nullptr));
  }

  // With what has come since it was last written.
  std::string write(const Outcome* outcome) {
    JsonWriter json;
    json.begin_object().member("index", index_).member("text", std::exchange(text_, {})).key("logprobs");
    json.null();
    json.key("finish_reason");
    outcome != nullptr ? describe_outcome(*outcome, json.value(outcome->cut ? "length" : "stop")) : void(json.null());
    return json.end_object().text();
  }

  Call& call_;
  Generation& generation_;
  size_t index_;
  std::string_view prompt_text_;
  bool echo_is_due_;
  std::string text_;
};

// Returns the text of each.
std::vector<std::string> read_prompts(Call& call, Generation& generation) {
  const nf_model& model = *call.models.generator().model;
  const uint32_t flags = call.fields.flag("parse_special") ? NF_SPECIAL : 0;
  std::vector<std::string> texts;
  for (const Json& prompt : list_inputs(call.fields.take("prompt"))) {
    const std::vector<Token> ids = prompt.is_string()
                                       ? tokenize(model, prompt.string(), flags, uint64_t{call.models.capacity()} + 1)
                                       : read_tokens(prompt, model);
    generation.add_prompt(ids, "prompt");
    texts.push_back(prompt.is_string() ? std::string(prompt.string()) : text_of_ids(model, ids));
  }
  return texts;
}

}  // namespace

std::string completions(Call& call) {
  Fields& fields = call.fields;
  Generation generation(call);
  Request& request = generation.request();
  generation.read_choice_count();
  fields.allow_only("best_of", std::to_string(fields.take("n").count(1)));
  fields.allow_only("suffix", R"("")");
  request.count = static_cast<int32_t>(fields.integer("max_tokens", kDefaultMaxTokens, 0, INT32_MAX));
  const bool echoes = fields.flag("echo");
  const std::vector<std::string> texts = read_prompts(call, generation);
  generation.start();

  std::vector<std::string> choices;
  for (size_t i = 0; i < generation.choices(); ++i) {
    TextChoice choice(call, generation, i, texts[generation.prompt_index(i)], echoes);
    call.streamed ? choice.add_chunk(choice.read()) : choices.push_back(choice.read());
  }
  if (call.streamed) {
    generation.end_stream(kTextPrefix, kTextObject);
    return {};
  }
  JsonWriter json = generation.begin_body(kTextPrefix, kTextObject);
  for (const std::string& choice : choices) json.raw(choice);
  return generation.end_body(json);
}

}  // namespace nf::openai
