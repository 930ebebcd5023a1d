// host/openai/completions.cpp: POST /v1/completions.
#include "host/openai/generation.h"
#include "host/schema/schema.h"

namespace nf::openai {
namespace {

constexpr std::string_view kTextPrefix = "cmpl-";
constexpr std::string_view kTextObject = "text_completion";
constexpr int32_t kDefaultMaxTokens = 16;

struct PromptText {
  std::string text;
  bool lacks_first_token;  // which the tokenizer has added
};

class TextChoice {
 public:
  TextChoice(Call& call, Generation& generation, size_t index, const PromptText& prompt, bool echoes)
      : call_(call),
        generation_(generation),
        index_(index),
        prompt_(prompt),
        echo_is_due_(echoes),
        logprobs_(generation.model(), prompt.text) {}

  // For a stream, that of the last chunk.
  std::string read() {
    const Outcome outcome = generation_.read_choice([this](const Piece& piece) { take(piece); });
    if (echo_is_due_) add_text(prompt_.text);
    return write(&outcome);
  }

  void add_chunk(const std::string& choice) const {
    JsonWriter json = generation_.begin_body(kTextPrefix, kTextObject);
    generation_.add_chunk(json.raw(choice));
  }

 private:
  void take(const Piece& piece) {
    if (std::exchange(echo_is_due_, false)) {
      if (generation_.wants_logprobs())
        logprobs_.add_prompt(generation_.prompt(index_)[0], piece.logprobs, prompt_.lacks_first_token);
      add_text(prompt_.text);
    }
    if (!piece.text.empty()) add_text(piece.text);
    if (piece.token != kNoToken && generation_.wants_logprobs()) logprobs_.add_generated(piece.logprobs[0]);
  }

  void add_text(std::string_view text) {
    text_ += text;
    if (call_.streamed) add_chunk(write(nullptr));
  }

  // With what has come since it was last written.
  std::string write(const Outcome* outcome) {
    JsonWriter json;
    json.begin_object().member("index", index_).member("text", std::exchange(text_, {})).key("logprobs");
    generation_.wants_logprobs() ? logprobs_.write(json) : void(json.null());
    json.key("finish_reason");
    outcome != nullptr ? describe_outcome(*outcome, json.value(outcome->cut ? "length" : "stop")) : void(json.null());
    return json.end_object().text();
  }

  Call& call_;
  Generation& generation_;
  size_t index_;
  const PromptText& prompt_;
  bool echo_is_due_;
  std::string text_;
  TextLogprobs logprobs_;
};

std::vector<PromptText> read_prompts(Call& call, Generation& generation) {
  const nf_model& model = generation.model();
  const uint32_t flags = call.fields.flag("parse_special") ? NF_SPECIAL : 0;
  std::vector<PromptText> texts;
  for (const Json& prompt : list_inputs(call.fields.take("prompt"))) {
    const std::vector<Token> ids = prompt.is_string()
                                       ? tokenize(model, prompt.string(), flags, uint64_t{call.models.capacity()} + 1)
                                       : read_tokens(prompt, model);
    generation.add_prompt(ids, "prompt");
    texts.push_back({prompt.is_string() ? std::string(prompt.string()) : text_of_ids(model, ids),
                     prompt.is_string() && model.tokenizer.adds_bos()});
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
  if (request.count == 0 && fields.flag("receipt")) fields.take("receipt").fail("needs a generated token to vouch for");
  const bool echoes = fields.flag("echo");
  if (fields.take("logprobs").found())
    request.logprobs = static_cast<uint32_t>(fields.integer("logprobs", 0, 0, kMaxTopLogprobs));
  if (echoes) request.prompt_logprobs = request.logprobs;
  const Json schema = read_format(fields.take("response_format"), false);
  generation.constrain(schema.found() ? schema_grammar(schema) : "", "response_format");
  const std::vector<PromptText> texts = read_prompts(call, generation);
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
