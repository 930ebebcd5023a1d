// fuzz/openai.cpp: the bodies of API requests. Each is refused as the client's fault, or answered with JSON.
#include "fuzz/targets.h"
#include "testing/api.h"

namespace nf::fuzz {
namespace {

// It knows tools, and so keeps a prompt with them short.
constexpr const char* kTerseTemplate =
    "{% for t in tools or [] %}{{ t.function.name }}{% endfor %}"
    "{% for m in messages %}<|im_start|>{{ m.content }}"
    "{% for c in m.tool_calls or [] %}<call>{{ c.function | tojson }}</call>{% endfor %}<|im_end|>{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>{% endif %}";

Inputs seeds() {
  const auto request = [](std::string path, const char* body) { return path.append(kSeparator).append(body); };
  return {
      request("/v1/completions", R"({"prompt": [[1, 2], "aé"], "max_tokens": 1, "n": 2, "echo": true, "stop": ["a"],
          "logprobs": 2, "logit_bias": {"7": -1.5}, "grammar": "root ::= [a-z]+", "presence_penalty": -2,
          "seed": -1, "top_p": 0.5, "stream": true, "stream_options": {"include_usage": true}})"),
      request("/v1/chat/completions", R"({"messages": [{"role": "user", "content": [{"type": "text", "text": "a"}]}],
          "max_tokens": 1, "temperature": 1e-1, "receipt": true, "logprobs": true, "top_logprobs": 1,
          "response_format": {"type": "json_schema", "json_schema": {"schema": {"enum": [1, "a"]}}}})"),
      request("/v1/chat/completions", R"({"messages": [{"role": "user", "content": "a"}], "max_tokens": 2,
          "tools": [{"type": "function", "function": {"name": "f", "parameters": {"type": "object"}}}],
          "tool_choice": {"type": "function", "function": {"name": "f"}}, "reasoning_effort": "medium"})"),
      request("/v1/responses", R"({"input": [{"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"},
          {"type": "function_call_output", "call_id": "c", "output": "d"}], "max_output_tokens": 1,
          "include": ["message.output_text.logprobs"], "text": {"format": {"type": "json_object"}}})"),
      request("/v1/embeddings", R"({"input": ["a", [1, 2]], "dimensions": 5, "encoding_format": "base64"})"),
      request("/v1/rerank", R"({"query": "a", "documents": ["b", {"text": "c"}], "top_n": 1, "truncate": true})"),
      request("/v1/responses", R"({"input": [{"role": "user", "content": [{"type": "input_text", "text": "a"}]},
          {"type": "reasoning", "content": [{"type": "reasoning_text", "text": "b"}]},
          {"role": "assistant", "content": "c"}], "max_output_tokens": 1, "stream": true})"),
      request("/tokenize", R"({"content": "<|im_end|>a", "add_special": true})"),
      request("/detokenize", R"({"tokens": [97, 257]})")};
}

void expect_json(const std::string& text) {
  expect(error_of([&] { JsonDocument(text, "answer"); }) == "no error", "an answer is JSON");
}

void run(const std::string& input) {
  static openai::TestApi api(scratch(), seeded_chat_file(kTerseTemplate),
                             R"("ctx-size": 96, )" + openai::write_encoders(scratch()));
  const Inputs parts = parts_of(input);
  std::string answer;
  try {
    answer = api.post(parts.front(), parts.back());
  } catch (const http::Refusal& refusal) {
    expect(refusal.status() < 500, std::string("this is the client's fault: ") + refusal.what());
    throw;
  }
  if (answer.starts_with('{')) return expect_json(answer);
  for (size_t at = 0, end = 0; at < answer.size(); at = end + 1) {
    end = min(answer.find('\n', at), answer.size());
    const std::string line = answer.substr(at, end - at);
    if (!line.empty() && line != "data: [DONE]" && !line.starts_with("event: ")) expect_json(line.substr(6));
  }
}

}  // namespace

const Target kOpenAi{"openai", seeds, run};

}  // namespace nf::fuzz
