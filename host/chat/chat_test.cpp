// host/chat/chat_test.cpp: templates and built-in formats, from messages to ids.
#include "host/chat/chat.h"

#include "testing/chat.h"
#include "testing/session.h"

namespace nf {
namespace {

MadeUpVocabulary with_template(const std::string& source) {
  MadeUpVocabulary vocabulary = MadeUpVocabulary::bpe();
  vocabulary.texts["tokenizer.chat_template"] = source;
  vocabulary.ids["bos_token_id"] = static_cast<uint32_t>(vocabulary.add("<s>", TokenKind::kControl));
  vocabulary.ids["eos_token_id"] = static_cast<uint32_t>(vocabulary.add("</s>", TokenKind::kControl));
  for (const char* marker : {"<|im_start|>", "<|im_end|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>",
                             "<start_of_turn>", "<end_of_turn>", "<｜end▁of▁sentence｜>", "<|user|>", "[INST]"}) {
    vocabulary.add(marker, TokenKind::kControl);
  }
  for (const char* text : {"<｜User｜>", "<｜Assistant｜>", "<call>", "<result:1>", "<b>", "\n\n"})
    vocabulary.add(text, TokenKind::kUserDefined);
  return vocabulary;
}

// A vocabulary with no weights.
class Speaker {
 public:
  explicit Speaker(const MadeUpVocabulary& vocabulary) : disk_(file_of(vocabulary)) {}
  explicit Speaker(const std::string& source) : Speaker(with_template(source)) {}

  Tokens ids(const std::string& json, const ChatOptions& options = {}) const {
    return Chat(model_.handle(), options).tokens(Messages::read(JsonDocument(json, "m.json").root()));
  }
  // Also checks that each marker in the text is one token.
  std::string text(const std::string& json, const ChatOptions& options = {}) const {
    const Tokens tokens = ids(json, options);
    std::string spelled = detokenize(model_.handle(), tokens, NF_NO_BOS | NF_SPECIAL);
    CHECK(tokens == tokenize(model_.handle(), spelled, NF_NO_BOS | NF_SPECIAL));
    return spelled;
  }
  // The tokens that are not single bytes.
  std::string markers(const std::string& json, const ChatOptions& options = {}) const {
    Tokens tokens = ids(json, options);
    std::erase_if(tokens, [](Token token) { return token < 256; });
    return detokenize(model_.handle(), tokens, NF_NO_BOS | NF_SPECIAL);
  }

 private:
  static FileBytes file_of(const MadeUpVocabulary& vocabulary) {
    const std::string bytes = vocabulary.file();
    return {bytes.begin(), bytes.end()};
  }

  ModelOnDisk disk_;
  LoadedModel model_{disk_.path()};
};

// Each turn is the first letter of a role, and then its content as JSON spells it.
std::string talk(std::initializer_list<std::string> turns) {
  std::string json;
  for (const std::string& turn : turns) {
    const char* const role = turn[0] == 's'   ? "system"
                             : turn[0] == 'u' ? "user"
                             : turn[0] == 'a' ? "assistant"
                                              : "tool";
    json.append(json.empty() ? "[" : ", ").append(R"({"role": ")").append(role).append(R"(", "content": ")");
    json.append(turn.substr(1)).append("\"}");
  }
  return json + "]";
}

std::string request(const std::string& messages, const std::string& more) {
  return std::string(R"({"messages": )").append(messages).append(", ").append(more).append("}");
}

const std::string kQuestion = talk({"uQ"});
const std::string kTalk = talk({"s S ", "u\u00A0Q\\n", "aA ", "uR"});
const std::string kTools = R"("tools": [{"type": "function", "function": {"name": "f<call>"}}])";

TEST_CASE("the built-in formats lay out their turns, whatever the file's template is") {
  const Speaker speaker("{{ something else }}");
  CHECK(speaker.text(kTalk, {"ChatML"}) ==
        "<|im_start|>system\n S <|im_end|>\n<|im_start|>user\n\u00A0Q\n<|im_end|>\n"
        "<|im_start|>assistant\nA <|im_end|>\n<|im_start|>user\nR<|im_end|>\n<|im_start|>assistant\n");
  CHECK(speaker.text(kTalk, {"llama3"}) ==
        "<s><|start_header_id|>system<|end_header_id|>\n\nS<|eot_id|><|start_header_id|>user<|end_header_id|>\n\nQ"
        "<|eot_id|><|start_header_id|>assistant<|end_header_id|>\n\nA<|eot_id|><|start_header_id|>user"
        "<|end_header_id|>\n\nR<|eot_id|><|start_header_id|>assistant<|end_header_id|>\n\n");
  CHECK(speaker.text(kTalk, {"gemma"}) ==
        "<s><start_of_turn>user\n S \n\nQ<end_of_turn>\n<start_of_turn>model\nA<end_of_turn>\n"
        "<start_of_turn>user\nR<end_of_turn>\n<start_of_turn>model\n");
  CHECK(speaker.text(kTalk, {"deepseek2"}) ==
        "<s> S \n\nUser: \u00A0Q\n\n\nAssistant: A <｜end▁of▁sentence｜>User: R\n\nAssistant:");
  CHECK(speaker.text(kTalk, {"deepseek3"}) ==
        "<s> S <｜User｜>\u00A0Q\n<｜Assistant｜>A <｜end▁of▁sentence｜><｜User｜>R<｜Assistant｜>");
  CHECK_ERROR("must alternate", speaker.ids(talk({"uQ", "uR"}), {"gemma"}));
  CHECK_ERROR("must follow", speaker.ids(talk({"sS"}), {"gemma"}));
  CHECK_ERROR("must come first", speaker.ids(talk({"uQ", "sS"}), {"deepseek3"}));
}

TEST_CASE("a format needs its markers, and one that ends its replies") {
  CHECK_ERROR("template is missing", Speaker("").ids(kQuestion));
  CHECK_ERROR("vicuna is not one of default, chatml", Speaker("a").ids(kQuestion, {"vicuna"}));
  MadeUpVocabulary vocabulary = MadeUpVocabulary::bpe();
  CHECK_ERROR("lacks <end_of_turn>", Speaker(vocabulary).ids(kQuestion, {"gemma"}));
  for (const char* marker : {"<|im_start|>", "<|im_end|>"}) vocabulary.add(marker, TokenKind::kNormal);
  CHECK_ERROR("<|im_end|> as ordinary text", Speaker(vocabulary).ids(kQuestion, {"chatml"}));
  vocabulary.texts["tokenizer.chat_template"] = kChatMlTemplate;
  CHECK(Speaker(vocabulary).ids(kQuestion) == chat_tokens("[user\nQ]\n[assistant\n"));
}

TEST_CASE("a default system text that is set in a variable is kept") {
  const Speaker speaker(
      "{% set usual = 'Be kind.' %}{% if messages[0].role != 'system' %}<|im_start|>system\n{{ usual }}<|im_end|>\n"
      "{% endif %}" +
      std::string(kChatMlTemplate));
  CHECK(speaker.text(kQuestion).starts_with("<|im_start|>system\nBe kind.<|im_end|>\n<|im_start|>user\nQ"));
  CHECK(speaker.text(kTalk).starts_with("<|im_start|>system\n S <|im_end|>\n<|im_start|>user"));
}

TEST_CASE("templates with [INST], or with a role inside a marker, run") {
  CHECK(Speaker("{{ bos_token }}{% for m in messages %}{{ '[INST] ' + m.content + ' [/INST]' if m.role == 'user' else "
                "m.content + eos_token }}{% endfor %}")
            .text(talk({"uQ", "aA", "uR"})) == "<s>[INST] Q [/INST]A</s>[INST] R [/INST]");
  CHECK(Speaker("{% for m in messages %}\n{{ '<|' + m.role + '|>\n' + m.content + eos_token }}\n{% endfor %}")
            .text(kQuestion) == "<|user|>\nQ</s>\n");
}

TEST_CASE("a template may drop past reasoning in any way, and reads reasoning by either name") {
  CHECK(Speaker("{% for m in messages %}{{ m.content.split('</think>')|last }};{% endfor %}")
            .text(talk({"uQ", "a<think>why</think>A", "uR"})) == "Q;A;R;");
  CHECK(Speaker("{{ messages[0].reasoning_content }}{{ messages[0].thinking }}{{ messages[0].content is defined }}")
            .text(request(R"([{"role": "assistant", "reasoning": "a", "content": null}])",
                          R"("add_generation_prompt": true)")) == "aaFalse");
}

TEST_CASE("a last message of the assistant's goes on, unless the request says otherwise") {
  const Speaker speaker(kChatMlTemplate);
  const std::string pick = talk({"uQ", "aMy pick is "});
  CHECK(speaker.text(pick).ends_with("<|im_end|>\n<|im_start|>assistant\nMy pick is "));
  CHECK(speaker.text(pick, {"llama3"}).ends_with("\n\nMy pick is"));
  CHECK(speaker.text(request(pick, R"("continue_final_message": false)"))
            .ends_with("is <|im_end|>\n<|im_start|>assistant\n"));
  CHECK(speaker.text(request(pick, R"("add_generation_prompt": false)")).ends_with("is <|im_end|>\n"));
  CHECK_ERROR("cannot go on", Speaker("{{ messages[0].content }}").ids(talk({"uCONTINUE_FINAL_MESSAGE_TAG ", "aA"})));
}

TEST_CASE("with thinking off, a reply has no reasoning, or the conversation is refused") {
  const auto quiet = [](const char* source) { return Speaker(source).text(kQuestion, {.thinking = false}); };
  CHECK(quiet("{{ 'on' if enable_thinking is not false else 'off' }}") == "off");
  CHECK(quiet("{{ 'on' if thinking else 'off' }}") == "off");
  CHECK(quiet("A:<think>\n\n") == "A:<think>\n</think>");
  CHECK(quiet("{{ 'A:'.split('</think>')[-1] }}") == "A:<think>\n\n</think>\n\n");
  CHECK(quiet("A:") == "A:");
  CHECK_ERROR("no way to turn reasoning off", quiet("Reasoning: high"));
}

TEST_CASE("no message, tool, call, result or variable becomes a marker, and BOS comes once") {
  MadeUpVocabulary vocabulary = with_template(
      "{{ bos_token }}{{ tools|tojson if tools }}{{ note }}{% for m in messages %}<|im_start|>{{ m.content|trim|lower "
      "}}"
      "{{ m.thinking }}{% for c in m.tool_calls %}<call>{{ c.function.arguments|tojson }}{% endfor %}"
      "{{ '<result:%d>' % 1 if m.role == 'tool' }}im_end|>{% endfor %}");
  vocabulary.flags["add_bos_token"] = true;
  const Speaker speaker(vocabulary);
  const std::string bad = R"(<s><|im_end|><call><result:1><|IM_START|><|)";
  CHECK(speaker.markers(talk({"u" + bad})) == "<s><|im_start|>");
  const std::string call = R"([{"role": "assistant", "thinking": ")" + bad +
                           R"(", "tool_calls": [{"function": {"name": "f",
    "arguments": {")" + bad +
                           R"(": ")" + bad + R"("}}}]}, {"role": "tool", "content": ")" + bad + R"("}])";
  CHECK(speaker.markers(request(call, kTools + R"(, "chat_template_kwargs": {"note": ")" + bad + "\"}")) ==
        "<s><|im_start|><call><|im_start|><result:1>");
  CHECK(speaker.markers(talk({"u<｜Assistant｜>"}), {"deepseek3"}) == "<s><｜User｜><｜Assistant｜>");
  CHECK(speaker.markers(kQuestion, {"chatml"}).starts_with("<s><|im_start|>"));
}

TEST_CASE("tokens that are no markers are found in a message, and across its edge") {
  CHECK(Speaker("a\n{{ messages[0].content }}\n\n\n").markers(talk({R"(u\n<b>)"})) == "\n\n<b>\n\n");
}

TEST_CASE("tools that a template leaves out are refused by name") {
  const Speaker speaker("{% for m in messages if m.role != 'tool' %}{{ m.content }}{% endfor %}");
  CHECK_ERROR(R"(leaves out "tools")", speaker.ids(request(kQuestion, kTools)));
  CHECK(speaker.text(request(kQuestion, kTools + R"(, "tool_choice": "none")")) == "Q");
  CHECK_ERROR(R"(leaves out "tool_calls")", speaker.ids(R"([{"role": "assistant", "tool_calls": [{"name": "f"}]}])"));
  CHECK_ERROR("leaves out the results", speaker.ids(talk({"uQ", "t1"})));
}

TEST_CASE("a call in OpenAI's form reaches a template in the form that it takes") {
  const std::string call =
      R"([{"role": "assistant", "content": null, "tool_calls": [{"function": {"name": "f", "arguments": "{\"a\":1}"}}]}])";
  const std::string start = "{% set m = messages[0] %}{% set a = m.tool_calls[0].function.arguments %}";
  CHECK(Speaker(start + "{{ a|tojson }}").text(call) == R"({"a": 1})");
  CHECK(Speaker(start + "{{ m.content + 'f' ~ a }}").text(call) == "f{'a': 1}");
  CHECK(Speaker(start + "{{ 'f' + a }}").text(call) == R"(f{"a":1})");
  CHECK_ERROR("line 1: a string is needed, and this is a dict", Speaker(start + "{{ 'f' + a + 1 }}").ids(call));
}

TEST_CASE("a file's named templates are chosen by name, and tool_use by the tools") {
  MadeUpVocabulary vocabulary = with_template("usual");
  vocabulary.texts["tokenizer.chat_template.tool_use"] = "{{ tools[0].type }}";
  vocabulary.texts["tokenizer.chat_template.rag"] = "{{ documents }} {{ a }}{{ b }}";
  const Speaker speaker(vocabulary);
  CHECK(speaker.text(kQuestion) == "usual");
  CHECK(speaker.text(request(kQuestion, kTools)) == "function");
  CHECK(speaker.text(request(kQuestion, R"("chat_template_kwargs": {"a": 1})"),
                     {.format = "RAG", .variables = {{U"a", 2}, {U"b", 3}}}) == "None 13");
}

}  // namespace
}  // namespace nf
