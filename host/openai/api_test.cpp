// host/openai/api_test.cpp: each endpoint against the engine, and the queue and errors on loopback.
#include "testing/api.h"

#include "host/json/json_values.h"
#include "testing/http.h"
#include "testing/session.h"

namespace nf::openai {
namespace {

constexpr const char* kChatPath = "/v1/chat/completions";
constexpr const char* kTextPath = "/v1/completions";
constexpr const char* kResponsesPath = "/v1/responses";

struct Served {
  explicit Served(const std::string& settings = R"("ctx-size": 64)", const FileBytes& file = seeded_chat_file(),
                  ApiOptions options = {})
      : api(folder, file, settings, std::move(options)) {}
  explicit Served(std::string (*write_models)(const ScratchFolder&))
      : api(folder, seeded_chat_file(), write_models(folder)) {}

  // `fields` are the members of the body.
  std::string text(const char* path, const std::string& fields) {
    return api.post(path, std::string("{").append(fields).append("}"));
  }
  Json ask(const char* path, const std::string& fields) {
    return kept.emplace_back(text(path, fields), "answer").root();
  }
  Json choice(const char* path, const std::string& fields) { return ask(path, fields)["choices"].at(0); }
  std::vector<Json> events(const char* path, const std::string& fields) {
    const std::string stream = text(path, fields + R"(, "stream": true)");
    std::vector<Json> all;
    for (size_t at = 0; (at = stream.find("data: {", at)) != std::string::npos; at = stream.find('\n', at))
      all.push_back(kept.emplace_back(stream.substr(at + 6, stream.find('\n', at) - at - 6), "event").root());
    return all;
  }
  // Its status and field.
  std::string refusal(const char* path, const std::string& fields) try {
    return text(path, fields);
  } catch (const http::Refusal& refusal) {
    return std::to_string(refusal.status()).append(" ").append(refusal.field());
  }

  ScratchFolder folder;
  TestApi api;
  std::list<JsonDocument> kept;
};

std::string hello(const char* more) {
  return std::string(R"("messages": [{"role": "user", "content": "Hi"}], )") + more;
}

TEST_CASE("a served reply is the engine's, with an id from its digest and a receipt") {
  Served served;
  Request request{.prompt = chat_tokens("[user\nHi]\n[assistant\n"), .count = 6};
  request.sampling.temperature = NF_MILLION;
  RequestEngine engine(served.api.model(), context_options(NF_LOSSLESS, 64), 1);
  std::string digest;
  std::string text;
  engine.submit(request,
                {[&](const Completion& done) { digest = to_hex(done.sequence().digest().bytes), text = done.text; },
                 [](const Error& error) { throw error; }});
  engine.finish();

  const Json body = served.ask(kChatPath, hello(R"("max_tokens": 6, "receipt": true)"));
  const Json choice = body["choices"].at(0);
  CHECK(choice["digest"].string() == digest);
  CHECK(body["id"].string() == "chatcmpl-" + digest.substr(0, 32));
  CHECK(choice["message"]["content"].string() == JsonDocument(json_string(text), "text").root().string());
  CHECK(choice["finish_reason"].string() == "length");
  CHECK(to_text(body["usage"]) == R"({"prompt_tokens": 21, "completion_tokens": 6, "total_tokens": 27})");
  CHECK(to_hex(Receipt::read(choice["receipt"]).digests.back().bytes) == digest);
  CHECK(served.ask(kResponsesPath, R"("input": "Hi", "max_output_tokens": 6)")["digest"].string() == digest);
  const std::string as_text = R"("prompt": "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n", "max_tokens": 6)";
  CHECK(served.choice(kTextPath, as_text + R"(, "parse_special": true)")["digest"].string() == digest);
  CHECK(served.choice(kTextPath, as_text)["digest"].string() != digest);
}

TEST_CASE("a stream gives the same choices one after another, each with the next seed, and then its usage") {
  Served served;
  const std::string fields = hello(R"("max_tokens": 8, "n": 3, "seed": 5, "stream_options": {"include_usage": true})");
  const Json whole = served.ask(kChatPath, fields);
  const std::vector<Json> chunks = served.events(kChatPath, fields);
  size_t index = 0;
  std::string content;
  for (const Json& chunk : chunks) {
    CHECK(chunk["id"].string() == chunks[0]["id"].string());
    for (const Json choice : chunk["choices"]) {
      CHECK(choice["index"].count() == index);
      content += choice["delta"]["content"].string("");
      if (!choice["finish_reason"].found()) continue;
      CHECK(std::exchange(content, {}) == whole["choices"].at(index)["message"]["content"].string());
      CHECK(choice["digest"].string() == whole["choices"].at(index++)["digest"].string());
    }
  }
  CHECK(index == 3);
  CHECK(chunks[0]["choices"].at(0)["delta"]["role"].string() == "assistant");
  CHECK(to_text(chunks.back()["usage"]) == to_text(whole["usage"]));
  CHECK(served.choice(kChatPath, hello(R"("max_tokens": 8, "seed": 7)"))["digest"].string() ==
        whole["choices"].at(2)["digest"].string());
}

TEST_CASE("a served field that is unknown, unsupported or out of range is refused by its name") {
  Served served(R"("ctx-size": 64, "alias": "mine")");
  const std::pair<const char*, const char*> cases[] = {
      {R"("temprature": 0)", "400 temprature"},
      {R"("temperature": 2.1)", "400 temperature"},
      {R"("temperature": "0")", "400 temperature"},
      {R"("top_p": -1e30)", "400 top_p"},
      {R"("n": 0)", "400 n"},
      {R"("seed": 1, "seed": 2)", "400 seed"},
      {R"("max_tokens": 1, "max_completion_tokens": 2)", "400 max_tokens"},
      {R"("stop": ["\u0000"])", "400 stop"},
      {R"("logit_bias": {"258": 1})", "400 logit_bias"},
      {R"("top_logprobs": 1)", "400 top_logprobs"},
      {R"("modalities": ["audio"])", "400 modalities"},
      {R"("reasoning_effort": "high")", "400 reasoning_effort"},
      {R"("response_format": {"type": "xml"})", "400 response_format"},
      {R"("response_format": {"type": "json_schema"})", "400 response_format"},
      {R"("response_format": {"type": "json_schema", "json_schema": {"schema": {"type": 1}}})", "400 response_format"},
      {R"("presence_penalty": -2.1)", "400 presence_penalty"},
      {R"("logprobs": true, "top_logprobs": 21)", "400 top_logprobs"},
      {R"("tools": [{"type": "custom"}])", "400 tools"},
      {R"("tool_choice": "required")", "400 tool_choice"},
      {R"("tool_choice": "any")", "400 tool_choice"},
      {R"("functions": [{"name": "f"}])", "400 functions"},
      {R"("grammar": "root ::= missing")", "400 grammar"},
      {R"("grammar": "root ::= [a]", "response_format": {"type": "json_object"})", "400 grammar"},
      {R"("stream_options": {"other": 1})", "400 stream_options.other"},
      {R"("model": "gpt-4o")", "404 model"}};
  for (const auto& [fields, expected] : cases) CHECK(served.refusal(kChatPath, hello(fields)) == expected);
  CHECK(served.refusal(kChatPath, "") == "400 messages");
  for (const char* prompt : {"[]", "[[]]", "[258]", "\"\"", "null"})
    CHECK(served.refusal(kTextPath, std::string(R"("prompt": )") + prompt) == "400 prompt");
  CHECK(served.refusal(kTextPath, R"("prompt": "a", "suffix": "b")") == "400 suffix");
  CHECK(served.refusal(kTextPath, R"("prompt": "a", "best_of": 2)") == "400 best_of");
  CHECK(served.refusal(kTextPath, R"("prompt": "a", "max_tokens": 0, "receipt": true)") == "400 receipt");
  CHECK(served.refusal(kResponsesPath, R"("input": "a", "previous_response_id": "b")") == "400 previous_response_id");
  CHECK(served.refusal(kResponsesPath, R"("input": [{"role": "user", "content": [{"type": "input_image"}]}])") ==
        "400 input");
  CHECK(served.text(kChatPath,
                    hello(R"("max_tokens": 1, "model": "mine", "user": "u", "audio": null, "modalities": ["text"])")) ==
        served.text(kChatPath, hello(R"("max_completion_tokens": 1)")));
}

TEST_CASE("a served prompt may fill the context only if no reply is asked for") {
  Served served(R"("ctx-size": 4)");
  CHECK(served.ask(kTextPath, R"("prompt": "abc")")["usage"]["completion_tokens"].count() == 1);
  CHECK(served.refusal(kTextPath, R"("prompt": "abcd")") == "400 prompt");
  CHECK(served.choice(kTextPath, R"("prompt": "abcd", "max_tokens": 0, "echo": true)")["text"].string() == "abcd");
  CHECK(served.refusal(kTextPath, R"("prompt": "abcde", "max_tokens": 0)") == "400 prompt");
}

TEST_CASE("a served model with no chat template still continues and tokenizes texts") {
  Served served(R"("ctx-size": 64)", seeded_file({}));
  CHECK(served.refusal(kChatPath, hello(R"("n": 1)")) == "400 model");
  const std::string ids = to_text(served.ask("/tokenize", R"("content": "a é", "add_special": true)")["tokens"]);
  CHECK(served.text(kTextPath, R"("prompt": )" + ids) == served.text(kTextPath, R"("prompt": "a é")"));
  const std::string bare = to_text(served.ask("/tokenize", R"("content": "a é")")["tokens"]);
  CHECK(served.ask("/detokenize", R"("tokens": )" + bare)["content"].string() == "a é");
}

TEST_CASE("served log-probabilities name each token, and count offsets in characters from the start of the prompt") {
  Served served;
  const std::string fields = R"("prompt": "aéb", "max_tokens": 2, "grammar": "root ::= \"éc\"", "logprobs": 2)";
  const Json echoed = served.choice(kTextPath, fields + R"(, "echo": true)")["logprobs"];
  CHECK(to_text(echoed["tokens"]) == R"(["a", "bytes:\\xc3", "bytes:\\xa9", "b", "bytes:\\xc3", "bytes:\\xa9"])");
  CHECK(to_text(echoed["text_offset"]) == "[0, 1, 1, 2, 3, 3]");
  CHECK((!echoed["token_logprobs"].at(0).found() && !echoed["top_logprobs"].at(0).found()));
  CHECK(echoed["top_logprobs"].at(3)["b"].number() == echoed["token_logprobs"].at(3).number());
  const Json reply = served.choice(kTextPath, fields)["logprobs"];
  CHECK(to_text(reply["text_offset"]) == "[3, 3]");
  // A token scores the same in a reply, under a constraint, and in a prompt.
  const Json scored = served.choice(kTextPath, R"("prompt": "aébé", "max_tokens": 0, "echo": true, "logprobs": 2)");
  CHECK(to_text(scored["logprobs"]) == to_text(echoed));
}

TEST_CASE("an end token has a log-probability in a completion, and none in a message") {
  Served served;
  const std::string ends = R"("logit_bias": {"257": 100}, "temperature": 0, )";
  const Json text = served.choice(kTextPath, ends + R"("prompt": "a", "logprobs": 0)");
  CHECK(to_text(text["logprobs"]["tokens"]) == R"(["<|im_end|>"])");
  CHECK(text["finish_reason"].string() == "stop");
  CHECK(to_text(served.choice(kChatPath, ends + hello(R"("logprobs": true)"))["logprobs"]["content"]) == "[]");
}

TEST_CASE("served reasoning has a field or an item of its own, and an effort reaches a template that reads it") {
  const std::string thinks = std::string(kDropsReasoning) + "{{ reasoning_effort }}<think>";
  MadeUpVocabulary vocabulary = MadeUpVocabulary::bpe();
  vocabulary.add("</think>", TokenKind::kControl);
  vocabulary.add("<think>", TokenKind::kControl);
  Served served(R"("ctx-size": 64)", chat_model(vocabulary, thinks).bytes());
  // The penalty lets each of these come once, in this order.
  const std::string scripted = R"("logit_bias": {"97": 900, "256": 800, "98": 700, "259": 600}, "temperature": 0,
      "repeat_penalty": 1000, "repeat_last_n": 3, )";
  const Json message = served.choice(kChatPath, scripted + hello(R"("n": 1)"))["message"];
  CHECK(message["reasoning_content"].string() == "a");
  CHECK(message["content"].string() == "b");
  const Json response = served.ask(kResponsesPath, scripted + R"("input": "Hi")");
  CHECK(response["output"].at(0)["type"].string() == "reasoning");
  CHECK(response["output"].at(1)["content"].at(0)["text"].string() == "b");
  CHECK(response["usage"]["output_tokens_details"]["reasoning_tokens"].count() == 1);

  const auto prompt_size = [&](const std::string& effort) {
    const std::string fields = R"("input": "Hi", "max_output_tokens": 1, "reasoning": {"effort": )" + effort + "}";
    return served.ask(kResponsesPath, fields)["usage"]["input_tokens"].count();
  };
  CHECK(prompt_size(R"("high")") == prompt_size("null") + 4);
  CHECK(prompt_size(R"("none")") == prompt_size("null") + 1);
}

TEST_CASE("a server embeds and ranks only with a model for that, and refuses a text that is too long") {
  CHECK(Served().refusal("/v1/embeddings", R"("input": "a")") == "404 model");
  Served encoder(R"("ctx-size": 24)", seeded_file({.architecture = "bert", .layers = 1, .context_length = 24}));
  CHECK(encoder.refusal(kTextPath, R"("prompt": "a")") == "404 model");
  CHECK(encoder.refusal("/v1/rerank", R"("query": "a", "documents": ["b"])") == "404 model");

  Served all(write_encoders);
  const std::string ids = to_text(encoder.ask("/tokenize", R"("content": "a b", "add_special": true)")["tokens"]);
  CHECK(all.text("/v1/embeddings", R"("input": "a b")") == encoder.text("/v1/embeddings", R"("input": )" + ids));
  const std::string too_long = R"("input": ["a", ")" + std::string(30, '!') + "\"]";
  CHECK(all.refusal("/v1/embeddings", too_long) == "400 input");
  CHECK(all.ask("/v1/embeddings", too_long + R"(, "truncate": true)")["data"].size() == 2);
  for (const char* input : {R"("")", "[]", "[[]]", "[1000]", "[null]"})
    CHECK(all.refusal("/v1/embeddings", std::string(R"("input": )") + input) == "400 input");
  CHECK(all.refusal("/v1/embeddings", R"("input": "a", "dimensions": 65)") == "400 dimensions");
  const Json ranked =
      all.ask("/v1/rerank", R"("query": "a", "documents": ["b", {"text": "b"}], "return_documents": true)");
  CHECK(ranked["results"].at(1)["index"].count() == 1);  // a tie keeps the order
  CHECK(ranked["results"].at(1)["document"]["text"].string() == "b");
}

TEST_CASE("a response's events are numbered, and add up to its output") {
  Served served;
  const std::string fields =
      R"("instructions": "Be", "input": [{"role": "user", "content": "Hi"}], "max_output_tokens": 5)";
  const std::vector<Json> events = served.events(kResponsesPath, fields);
  std::string types;
  std::string text;
  for (size_t i = 0; i < events.size(); ++i) {
    CHECK(events[i]["sequence_number"].count() == i);
    text += events[i]["delta"].string("");
    if (!events[i]["delta"].found()) types += events[i]["type"].string().substr(8);
  }
  CHECK(types ==
        ".created.in_progress.output_item.added.content_part.added.output_text.done.content_part.done"
        ".output_item.done.incomplete");
  const Json whole = served.ask(kResponsesPath, fields);
  CHECK(to_text(events.back()["response"]["output"]) == to_text(whole["output"]));
  CHECK(whole["output"].at(0)["content"].at(0)["text"].string() == text);
}

TEST_CASE("over HTTP, errors have OpenAI's form, only /health needs no key, and the log holds nothing of a client's") {
  std::string log;
  std::mutex mutex;
  Served served(R"("alias": "a/b")", seeded_chat_file(),
                {.access = {.keys = {"secret"}}, .log = [&](std::string_view line) {
                   const std::lock_guard lock(mutex);
                   log.append(line).append("\n");
                 }});
  {
    const http::TestServer server(served.api.api());
    http::TestClient client(server);
    const auto get = [&](const std::string& path) {
      return client.ask("GET " + path + " HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer secret\r\n\r\n");
    };
    CHECK(client.ask(http::get_text("/health")).status == 200);
    CHECK(client.ask(http::get_text("/v1/models")).status == 401);
    CHECK(get("/v1/models").body.find(get("/v1/models/a%2Fb").body) != std::string::npos);
    CHECK(get("/v1/models/secret").status == 404);
    CHECK(get("/secret").status == 404);
    CHECK(get(kTextPath).has("Allow: POST"));
    const auto post = [&](const char* body) {
      return client.ask(http::post_text(kTextPath, body, "Authorization: Bearer secret\r\n"));
    };
    CHECK(post(R"({"prompt": "secret", "max_tokens": 1})").has("Server-Timing: prompt;dur="));
    CHECK(
        post(R"({"prompt": "a", "secret": 1})").body ==
        R"({"error": {"message": "\"secret\" is not supported", "type": "invalid_request_error", "param": "secret", "code": "unsupported_parameter"}})");
    CHECK(post(R"({"prompt": "secret)").status == 400);
  }
  CHECK(log.ends_with("/v1/completions: 200\n/v1/completions: 400\n/v1/completions: 400\n"));
  CHECK(log.find("secret") == std::string::npos);
}

// Runs `meanwhile` when its stream starts, and then leaves.
struct LeavingCaller : RecordingCaller {
  void stream(std::string_view /*more*/) override {
    meanwhile();
    throw http::ClientGone();
  }

  std::function<void()> meanwhile;
};

TEST_CASE("a full queue is a 503, a stalled client holds up nobody, and one that leaves frees its place") {
  const std::string endless = R"({"prompt": "a", "n": 128, "max_tokens": 8, "ignore_eos": true, "stream": true})";
  const std::string brief = R"("prompt": "b", "max_tokens": 2)";
  for (const size_t places : {1U, 2U}) {
    Served served(R"("parallel": 1)", seeded_chat_file(), {.places = places});
    const std::string alone = served.text(kTextPath, brief);
    LeavingCaller caller;
    caller.meanwhile = [&] { CHECK(served.refusal(kTextPath, brief) == (places == 1 ? "503 " : alone)); };
    CHECK_THROWS_AS(served.api.api().post(kTextPath, endless, caller), http::ClientGone);
    CHECK(served.text(kTextPath, brief) == alone);
  }
}

TEST_CASE("the scheduler gives a newcomer the next free place, and runs no more of a job that is dropped") {
  const ModelOnDisk disk;
  const LoadedModel model(disk.path());
  RequestEngine engine(model.handle(), context_options(NF_LOSSLESS), 1);
  Scheduler scheduler(&engine);
  std::atomic<bool> both_are_in = false;
  std::string order;
  const auto job = [&](char name, size_t parts) {
    return Job{parts, [&, name](size_t /*part*/) {
                 both_are_in.wait(false);
                 order += name;
                 return Request{.prompt = {1}, .count = 1};
               }};
  };
  constexpr size_t kMany = 100000;
  {
    const Scheduler::Submission many(scheduler, job('a', kMany));
    Scheduler::Submission one(scheduler, job('b', 1));
    both_are_in = true;
    both_are_in.notify_all();
    CHECK(one.take(0, http::kPatience).outcome.has_value());
  }
  CHECK(order.starts_with("ab"));
  CHECK(order.size() < kMany);
  CHECK(engine.idle());
}

}  // namespace
}  // namespace nf::openai
