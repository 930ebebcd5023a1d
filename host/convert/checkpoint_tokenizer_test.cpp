// host/convert/checkpoint_tokenizer_test.cpp: a checkpoint's tokenizer files become GGUF's keys, or are refused.
#include <doctest/doctest.h>

#include "host/json/json_writer.h"
#include "testing/checkpoint.h"

namespace nf {
namespace {

using namespace std::string_literals;

std::string key_of(const TinyCheckpoint& checkpoint, const std::string& key) {
  return converted(checkpoint).keys["tokenizer.ggml." + key];
}

std::string before_byte_level(const std::string& step, const std::string& use_regex) {
  return R"({"type": "Sequence", "pretokenizers": [)" + step + R"(, {"type": "ByteLevel", "use_regex": )" + use_regex +
         "}]}";
}

std::string split_step(const std::string& pattern) {
  return R"({"type": "Split", "behavior": "Isolated", "pattern": {"Regex": )" + json_string(pattern) + "}}";
}

std::string split_by(const std::string& digits) {
  const std::string pattern = R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|)" + digits +
                              R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
  return before_byte_level(split_step(pattern), "false");
}

TinyCheckpoint sentencepiece_style() {
  TinyCheckpoint checkpoint;
  checkpoint.config["bos_token_id"] = "7";
  checkpoint.tokenizer = {{"pre_tokenizer", R"({"type": "Metaspace", "replacement": "▁", "split": false})"},
                          {"added_tokens", R"([{"id": 5, "content": "▁▁"}])"},
                          {"model", R"({"byte_fallback": true, "vocab": {"<0x0A>": 0, "a": 1, "▁": 2, "aa": 3, "▁a": 4},
                    "merges": ["▁ a", "a a"]})"}};
  return checkpoint;
}

// The same tokens as a protocol buffer: "aa" and "▁a" both score -2, and no space is put in front.
std::string sentencepiece_model() {
  const auto field = [](char tag, const std::string& bytes) {
    return std::string{tag, static_cast<char>(bytes.size())} + bytes;
  };
  const auto piece = [&](const std::string& text, const std::string& rest) {
    return field(10, field(10, text) + rest);
  };
  const std::string score = "\x15\0\0\0\xC0"s;
  return piece("<0x0A>", "\x18\6") + piece("a", "") + piece("▁", "") + piece("aa", score) + piece("▁a", score) +
         piece("▁▁", "\x18\4") + field(18, "\x18\2") + field(26, "\x18\0\x20\0"s);
}

TEST_CASE("byte-level tokens fill the embedding's rows, with their types and merges") {
  const TinyCheckpoint checkpoint;
  CHECK(key_of(checkpoint, "tokens") == "a|b|ab|abb|<s>|<think>|<|end|>|[PAD7]");
  CHECK(key_of(checkpoint, "token_type") == "1|1|1|1|3|4|3|5");
  CHECK(key_of(checkpoint, "merges") == "a b|ab b");
  CHECK(key_of(checkpoint, "add_bos_token") == "0");
}

TEST_CASE("the pre-tokenizer is known by its structure") {
  TinyCheckpoint checkpoint;
  CHECK(key_of(checkpoint, "pre") == "gpt-2");
  checkpoint.tokenizer["pre_tokenizer"] = before_byte_level(R"({"type": "Digits", "individual_digits": true})", "true");
  CHECK(key_of(checkpoint, "pre") == "smollm");
  checkpoint.tokenizer["pre_tokenizer"] = split_by(R"(\p{N})");
  CHECK(key_of(checkpoint, "pre") == "qwen2");
  checkpoint.tokenizer["pre_tokenizer"] = split_by(R"(\p{N}{1,3})");
  CHECK(key_of(checkpoint, "pre") == "smaug-bpe");
  checkpoint.tokenizer["model"].insert(1, R"("ignore_merges": true, )");
  CHECK(key_of(checkpoint, "pre") == "llama-bpe");
  const std::string lead = R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])";
  const std::string lower = R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])";
  const std::string rest = R"(\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
  checkpoint.tokenizer["pre_tokenizer"] =
      before_byte_level(split_step(lead + "*" + lower + "+|" + lead + "+" + lower + "*|" + rest), "false");
  CHECK(key_of(checkpoint, "pre") == "tekken");
  checkpoint.tokenizer["pre_tokenizer"] = split_by(R"(\p{N}{1,2})");
  CHECK_ERROR("a rule that is not known", converted(checkpoint));
}

TEST_CASE("a rule of several steps is known only whole and in order") {
  const auto name_of = [](const std::vector<std::string>& patterns) {
    std::string steps;
    for (const std::string& pattern : patterns) steps.append(split_step(pattern)).append(", ");
    steps += R"({"type": "Digits", "individual_digits": true})";
    TinyCheckpoint checkpoint;
    checkpoint.tokenizer["pre_tokenizer"] = before_byte_level(steps, "false");
    return key_of(checkpoint, "pre");
  };
  const std::string letters = R"(\s?\p{L}+)";
  const std::string marks = R"(\s?\p{P}+)";
  const std::string ideographs = "[\u4E00-\u9FA5\u0800-\u4E00\uAC00-\uD7FF]+";
  CHECK(name_of({"[\r\n]", letters, marks, ideographs}) == "deepseek-coder");
  CHECK_ERROR("a rule that is not known", name_of({"[\r\n]", marks, letters, ideographs}));
  CHECK_ERROR("a rule that is not known", name_of({"[\r\n]", letters, marks}));
  CHECK_ERROR("a rule that is not known", name_of({"[\r\n]", letters, marks, ideographs, marks, marks, marks}));
}

TEST_CASE("scores come from tokenizer.model, or else from the order of the merges") {
  TinyCheckpoint checkpoint = sentencepiece_style();
  CHECK(key_of(checkpoint, "scores") == "0|0|0|-2|-1|0|0|0");
  CHECK(key_of(checkpoint, "add_space_prefix") == "1");
  checkpoint.other_files["tokenizer.model"] = sentencepiece_model();
  for (const bool has_json : {true, false}) {
    if (!has_json) checkpoint.tokenizer.clear();
    CHECK(key_of(checkpoint, "scores") == "0|0|0|-2|-2|0|0|0");
    CHECK(key_of(checkpoint, "tokens") == "<0x0A>|a|▁|aa|▁a|  |[PAD6]|[PAD7]");
    CHECK(key_of(checkpoint, "token_type") == "6|1|1|1|1|4|5|5");
  }
  CHECK(key_of(checkpoint, "add_space_prefix") == "0");
  checkpoint.other_files["tokenizer.model"].pop_back();
  CHECK_ERROR("tokenizer.model is cut off", converted(checkpoint));
}

TEST_CASE("the way in which a space is put in front is recorded, and so is NFC") {
  const auto prefix_of = [](const TinyCheckpoint& checkpoint) {
    return key_of(checkpoint, "add_space_prefix") + key_of(checkpoint, "metaspace.prepend_scheme");
  };
  const auto with_scheme = [](const std::string& scheme) {
    TinyCheckpoint checkpoint = sentencepiece_style();
    checkpoint.tokenizer["pre_tokenizer"].insert(1, R"("prepend_scheme": ")" + scheme + "\", ");
    return checkpoint;
  };
  CHECK(prefix_of(with_scheme("always")) == "1always");
  CHECK(prefix_of(with_scheme("never")) == "0");
  CHECK_ERROR("should be always, first or never", converted(with_scheme("last")));
  TinyCheckpoint checkpoint = with_scheme("first");
  CHECK(prefix_of(checkpoint) == "1first");
  checkpoint.tokenizer["normalizer"] = R"({"type": "Prepend", "prepend": "▁"})";
  CHECK(prefix_of(checkpoint) == "1");
  checkpoint.tokenizer["added_tokens"] = R"([{"id": 5, "content": "x", "normalized": true}])";
  CHECK_ERROR("\"normalized\" is set for x", converted(checkpoint));

  checkpoint.tokenizer.clear();
  std::string& model = checkpoint.other_files["tokenizer.model"] = sentencepiece_model();
  model[model.size() - 3] = 1;  // it puts a space in front
  CHECK(prefix_of(checkpoint) == "1");
  checkpoint.other_files["tokenizer_config.json"] = R"({"legacy": false})";
  CHECK(prefix_of(checkpoint) == "1first");
  checkpoint.other_files["tokenizer_config.json"] = R"({"add_prefix_space": false})";
  CHECK(prefix_of(checkpoint) == "0");

  checkpoint = TinyCheckpoint();
  CHECK(key_of(checkpoint, "normalizer.nfc").empty());
  checkpoint.tokenizer["normalizer"] = R"({"type": "NFC"})";
  CHECK(key_of(checkpoint, "normalizer.nfc") == "1");
}

TEST_CASE("special tokens are found in every place that names them") {
  TinyCheckpoint checkpoint;
  checkpoint.config["pad_token_id"] = "-1";
  checkpoint.other_files["tokenizer_config.json"] = R"({"eos_token": {"content": "<|end|>"}, "unk_token": null})";
  checkpoint.other_files["generation_config.json"] = R"({"eos_token_id": [6, 5]})";
  checkpoint.tokenizer["post_processor"] =
      R"({"type": "TemplateProcessing", "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}]})";
  CHECK(key_of(checkpoint, "bos_token_id") == "4");
  CHECK(key_of(checkpoint, "add_bos_token") == "1");
  CHECK(key_of(checkpoint, "eos_token_id") == "6");
  CHECK(key_of(checkpoint, "eot_token_id") == "5");
  CHECK(key_of(checkpoint, "padding_token_id").empty());
  checkpoint.tokenizer["post_processor"].insert(1, R"("special_tokens": {"<s>": {"tokens": ["<think>"]}}, )");
  CHECK(key_of(checkpoint, "bos_token_id") == "5");

  checkpoint = TinyCheckpoint();
  checkpoint.config.erase("eos_token_id");
  CHECK_ERROR("\"eos_token_id\" names no token", converted(checkpoint));
  checkpoint.tokenizer["added_tokens"] = R"([{"id": 7, "content": "<|endoftext|>"}])";
  CHECK(key_of(checkpoint, "eos_token_id") == "7");
}

TEST_CASE("the chat template is found in either place, with its named kin") {
  TinyCheckpoint checkpoint;
  const auto chat_template = [&] { return converted(checkpoint).keys["tokenizer.chat_template"]; };
  checkpoint.other_files["tokenizer_config.json"] = R"({"chat_template": "plain"})";
  CHECK(chat_template() == "plain");
  checkpoint.other_files["tokenizer_config.json"] =
      R"({"chat_template": [{"name": "tools", "template": "named"}, {"name": "default", "template": "listed"}]})";
  CHECK(chat_template() == "listed");
  CHECK(converted(checkpoint).keys["tokenizer.chat_template.tools"] == "named");
  checkpoint.other_files["chat_template.jinja"] = "\xEF\xBB\xBFone\r\ntwo";
  CHECK(chat_template() == "one\ntwo");
  checkpoint.other_files["additional_chat_templates/rag.jinja"] = "three";
  CHECK(converted(checkpoint).keys["tokenizer.chat_template.rag"] == "three");
}

TEST_CASE("a tokenizer that cannot be expressed is refused with the reason") {
  const auto with = [](TinyCheckpoint checkpoint, const std::string& key, const std::string& value) {
    checkpoint.tokenizer[key] = value;
    converted(checkpoint);
  };
  const TinyCheckpoint bytes;
  CHECK_ERROR("is Lowercase", with(bytes, "normalizer", R"({"type": "Lowercase"})"));
  CHECK_ERROR("is RobertaProcessing", with(bytes, "post_processor", R"({"type": "RobertaProcessing"})"));
  CHECK_ERROR("makes the ids random", with(bytes, "model", R"({"dropout": 0.1})"));
  TinyCheckpoint configured;
  configured.other_files = {{"tokenizer_config.json", R"({"add_prefix_space": true})"}};
  CHECK_ERROR("\"add_prefix_space\" must be false", converted(configured));
  configured.other_files = {{"generation_config.json", R"({"suppress_tokens": [1]})"}};
  CHECK(converted(configured).keys.at("tokenizer.ggml.suppress_tokens") == "1");
  configured.other_files = {{"generation_config.json", R"({"begin_suppress_tokens": [1]})"}};
  CHECK_ERROR("\"begin_suppress_tokens\" bans tokens", converted(configured));
  CHECK_ERROR("is Unigram", with(bytes, "model", R"({"type": "Unigram"})"));
  CHECK_ERROR("past the 8 rows", with(bytes, "model", R"({"vocab": {"a": 8}})"));
  CHECK_ERROR("two tokens \"a\"", with(bytes, "added_tokens", R"([{"id": 4, "content": "a"}])"));
  CHECK_ERROR("\"rstrip\" is set for x", with(bytes, "added_tokens", R"([{"id": 4, "content": "x", "rstrip": true}])"));
  CHECK_ERROR("a way to make aa",
              with(sentencepiece_style(), "model", R"({"vocab": {"a": 0, "aa": 1}, "merges": []})"));
}

}  // namespace
}  // namespace nf
