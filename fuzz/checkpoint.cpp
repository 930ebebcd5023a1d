// fuzz/checkpoint.cpp: safetensors, with a checkpoint's config and tokenizer, through to a converted file.
//
// An input's parts are names and contents in turn. A safetensors file may be just its JSON, and is then given a length
// and weights, which keeps inputs small. A file named model.gguf is converted instead of the folder.
#include "testing/checkpoint.h"

#include "fuzz/targets.h"
#include "host/convert/convert.h"
#include "host/model_files.h"
#include "testing/gguf_writer.h"

namespace nf::fuzz {
namespace {

using namespace std::string_literals;

constexpr size_t kLengthBytes = 8;
constexpr size_t kWeightBytes = 1 << 17;

std::string input_of(const TinyCheckpoint& checkpoint) {
  std::string input;
  for (auto [name, bytes] : checkpoint.files()) {
    if (name.ends_with(".safetensors")) bytes = bytes.substr(kLengthBytes, load_le<uint32_t>(bytes_of(bytes).data()));
    input.append(name).append(kSeparator).append(bytes).append(kSeparator);
  }
  return input;
}

Inputs seeds() {
  TinyCheckpoint llama;
  llama.config["rope_scaling"] = R"({"rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4,
                                     "original_max_position_embeddings": 64})";
  llama.config["rope_theta"] = "5e5";
  llama.tensors["model.embed_tokens.weight"].type = TensorType::kBF16;
  llama.other_files = {{"tokenizer_config.json", R"({"bos_token": {"content": "<s>"}, "add_bos_token": true,
                           "added_tokens_decoder": {"5": {"content": "<think>", "special": true}}, "chat_template": "x"})"},
                       {"generation_config.json", R"({"eos_token_id": [6, 4]})"}};

  TinyCheckpoint qwen("qwen3");
  qwen.sharded = true;
  qwen.config["rope_scaling"] = R"({"type": "yarn", "factor": 4.0, "original_max_position_embeddings": 128})";
  qwen.config["rms_norm_eps"] = "1e-06";
  qwen.other_files["chat_template.jinja"] = "<|im_start|>";

  TinyCheckpoint gemma("gemma3_text");
  gemma.config.insert({{"sliding_window", "8"}, {"bos_token_id", "4"}});
  gemma.tokenizer = {
      {"pre_tokenizer", R"({"type": "Metaspace", "replacement": "▁", "split": false})"},
      {"model", R"({"byte_fallback": true, "vocab": {"<0x0A>": 0, "a": 1, "aa": 2}, "merges": ["a a"]})"}};

  TinyCheckpoint sentencepiece;
  sentencepiece.tokenizer.clear();
  sentencepiece.other_files = {
      {"tokenizer.model", "\n\3\n\1a\n\t\n\2aa\x15\0\0\0\xC0\n\7\n\3<s>\x18\3\x12\2\x18\2\x1A\4\x18\0\x20\0"s},
      {"added_tokens.json", R"({"<x>": 3})"},
      {"special_tokens_map.json", R"({"bos_token": "<s>"})"}};

  TinyCheckpoint bert("bert"), unigram("xlm-roberta");
  bert.other_files["sentence_bert_config.json"] = R"({"max_seq_length": 4, "do_lower_case": true})";
  unigram.tokenizer["normalizer"] = R"({"type": "Precompiled", "precompiled_charsmap": "BAAAAAAAAAA="})";
  unigram.tokenizer["pre_tokenizer"] = R"({"type": "Metaspace", "replacement": "▁"})";
  unigram.tokenizer["model"] = R"({"unk_id": 0, "vocab": [["<unk>", 0], ["[CLS]", 0], ["[SEP]", 0], ["▁a", -1.5]]})";
  return {input_of(llama),
          input_of(bert),
          input_of(unigram),
          input_of(qwen),
          input_of(gemma),
          input_of(sentencepiece),
          input_of(TinyCheckpoint("gpt2")),
          input_of(TinyCheckpoint("mixtral")),
          input_of(TinyCheckpoint("deepseek_v3")),
          "model.gguf" + std::string(kSeparator) + gguf::written_part(0, 1, 1)};
}

std::string with_weights(const std::string& header) {
  uint8_t length[kLengthBytes];
  store_le<uint64_t>(length, header.size());
  return std::string(view(Bytes(length))) + header + std::string(kWeightBytes, '\x3C');
}

void run(const std::string& input) {
  const std::string folder = scratch() / "checkpoint";
  std::filesystem::remove_all(folder);
  std::filesystem::create_directories(folder + "/pool");
  const Inputs parts = parts_of(input);
  for (size_t i = 1; i < parts.size(); i += 2) {
    const std::string& name = parts[i - 1];
    const bool is_plain =
        name == "pool/config.json" || name.find_first_not_of("abcdefghijklmnopqrstuvwxyz_.") == std::string::npos;
    if (!is_plain || name.empty() || name.size() > 32 || name[0] == '.') throw Error("no checkpoint has such a file");
    const bool lacks_weights = name.ends_with(".safetensors") && parts[i].starts_with('{');
    put("checkpoint/" + name, lacks_weights ? with_weights(parts[i]) : parts[i]);
  }
  const std::string output = scratch() / "converted.gguf";
  convert(parts[0] == "model.gguf" ? folder + "/model.gguf" : folder, output,
          {.type = input.size() % 2 == 0 ? TensorType::kQ8_0 : TensorType::kBF16});
  const std::string error = error_of([&] { const ModelFiles opened(output); });
  expect(error == "no error", "a converted file opens: " + error);
}

}  // namespace

const Target kSafetensors{"safetensors", seeds, run};

}  // namespace nf::fuzz
