// host/convert/encoder/encoder_test.cpp: checkpoints of the BERT kind, with sentence-transformers' files.
#include <doctest/doctest.h>

#include "testing/checkpoint.h"
#include "testing/tokenizer.h"

namespace nf {
namespace {

using TensorSizes = std::vector<uint64_t>;

TinyCheckpoint with_file(const std::string& name, const std::string& text,
                         TinyCheckpoint checkpoint = TinyCheckpoint("bert")) {
  checkpoint.other_files[name] = text;
  return checkpoint;
}

TinyCheckpoint with_step(const std::string& stage, const std::string& json,
                         TinyCheckpoint checkpoint = TinyCheckpoint("bert")) {
  checkpoint.tokenizer[stage] = json;
  return checkpoint;
}

TinyCheckpoint reranker(const std::string& model_type) {
  TinyCheckpoint checkpoint(model_type);
  checkpoint.other_files.clear();
  checkpoint.config.insert(
      {{"architectures", R"(["AnyForSequenceClassification"])"}, {"id2label", R"({"0": "good"})"}});
  const std::string output = model_type == "bert" ? "classifier" : "classifier.out_proj";
  checkpoint.tensors.insert({{output + ".weight", {{1, 32}, 50}}, {output + ".bias", {{1}, 60}}});
  if (model_type != "bert") {
    checkpoint.tensors.insert({{"classifier.dense.weight", {{32, 32}, 70}}, {"classifier.dense.bias", {{32}, 80}}});
  }
  return checkpoint;
}

// Its map is the smallest that there can be.
TinyCheckpoint unigram() {
  TinyCheckpoint checkpoint("xlm-roberta");
  checkpoint.tokenizer = {
      {"normalizer", R"({"type": "Precompiled", "precompiled_charsmap": "BAAAAAD/AAA="})"},
      {"pre_tokenizer", R"({"type": "Metaspace", "replacement": "▁"})"},
      {"post_processor", R"({"type": "RobertaProcessing", "cls": ["<s>", 0], "sep": ["</s>", 1]})"},
      {"added_tokens", R"([{"id": 5, "content": "<mask>", "special": true, "lstrip": true}])"},
      {"model", R"({"unk_id": 2, "vocab": [["<s>", 0], ["</s>", 0], ["<unk>", 0], ["▁a", -1.5], ["▁", -2.25]]})"}};
  return checkpoint;
}

TEST_CASE("a sentence-transformers checkpoint converts with its pooling and its tokenizer, and no unused head") {
  TinyCheckpoint checkpoint("bert");
  checkpoint.tensors["cls.predictions.bias"] = {{8}};
  auto norm = checkpoint.tensors.extract("bert.embeddings.LayerNorm.bias");
  norm.key() = "bert.embeddings.LayerNorm.beta";
  checkpoint.tensors.insert(std::move(norm));
  const Unpacked file = converted(checkpoint);
  CHECK(file.keys.at("bert.pooling_type") == "1");
  CHECK(file.keys.at("bert.attention.causal") == "0");
  CHECK(file.keys.at("tokenizer.ggml.tokens") == "[UNK]|[CLS]|[SEP]|▁a|b|▁##|[PAD6]|[PAD7]");
  CHECK(file.tensors.size() == 21);
  CHECK(file.tensors.at("blk.0.attn_output_norm.bias").values[0] ==
        checkpoint.tensors.at("bert.encoder.layer.0.attention.output.LayerNorm.bias").first);
  CHECK(TestTokenizer(file.bytes).ids("\u00C1B c", {}) == Tokens{1, 3, 4, 0, 2});

  CHECK(converted(with_file("pool/config.json", R"({"pooling_mode": "cls"})")).keys.at("bert.pooling_type") == "2");
  CHECK(converted(with_file("pool/config.json", R"({"pooling_mode": ["lasttoken"]})")).keys.at("bert.pooling_type") ==
        "3");
  checkpoint.other_files.clear();
  CHECK_FALSE(converted(checkpoint).keys.contains("bert.pooling_type"));
}

TEST_CASE("an encoder keeps the positions up to its length limit, after those that RoBERTa skips") {
  const auto rows_of = [](const TinyCheckpoint& checkpoint) {
    const Unpacked file = converted(checkpoint);
    const Unpacked::Tensor& positions = file.tensors.at("position_embd.weight");
    CHECK(file.keys.at("bert.context_length") == std::to_string(positions.shape[1]));
    const auto first = static_cast<uint64_t>(positions.values[0] * 32) % 32;  // a row's values rise by 1/32
    return TensorSizes{first, positions.shape[1]};
  };
  const TinyCheckpoint limited = with_file("tokenizer_config.json", R"({"model_max_length": 5})");
  CHECK(rows_of(limited) == TensorSizes{0, 5});
  CHECK(rows_of(with_file("sentence_bert_config.json", R"({"max_seq_length": 7})", limited)) == TensorSizes{0, 7});
  CHECK(rows_of(with_file("tokenizer_config.json", R"({"model_max_length": 1000000000000000019884624838656})")) ==
        TensorSizes{0, 8});
  CHECK(rows_of(with_file("sentence_bert_config.json", R"({"max_seq_length": 8})", unigram())) == TensorSizes{2, 6});
}

TEST_CASE("a cross-encoder keeps its whole head in F32, and rows that fit no block become F16") {
  for (const std::string type : {"bert", "roberta"}) {
    const TinyCheckpoint checkpoint = reranker(type);
    const Unpacked file = converted(checkpoint, TensorType::kQ4_0);
    CHECK(file.keys.at("bert.pooling_type") == "4");
    CHECK(file.keys.at("bert.classifier.output_labels") == "good");
    CHECK(file.tensors.at("cls.weight").values[0] ==
          checkpoint.tensors.at(type == "bert" ? "bert.pooler.dense.weight" : "classifier.dense.weight").first);
    CHECK(file.tensors.at("cls.output.bias").values[0] == 60);
    for (const char* name : {"cls.weight", "cls.output.weight", "token_types.weight", "position_embd.weight"}) {
      CHECK(file.tensors.at(name).type == TensorType::kF32);
    }
    CHECK(file.tensors.at("blk.0.ffn_up.weight").type == TensorType::kQ4_0);
    CHECK(file.tensors.at("blk.0.ffn_down.weight").type == TensorType::kF16);
  }
  TinyCheckpoint pooled = reranker("bert");
  pooled.other_files = TinyCheckpoint("bert").other_files;
  CHECK_FALSE(converted(pooled).tensors.contains("cls.output.weight"));
}

TEST_CASE("WordPiece's case comes from where transformers and sentence-transformers take it") {
  const auto case_of = [](const TinyCheckpoint& checkpoint) {
    const Unpacked file = converted(checkpoint);
    return file.keys.at("tokenizer.ggml.normalizer.lowercase") +
           file.keys.at("tokenizer.ggml.normalizer.strip_accents");
  };
  const TinyCheckpoint cased = with_file("tokenizer_config.json", R"({"do_lower_case": false})");
  CHECK(case_of(cased) == "00");
  CHECK(case_of(with_file("sentence_bert_config.json", R"({"do_lower_case": true})", cased)) == "10");
  CHECK(case_of(with_file("tokenizer_config.json",
                          R"({"do_lower_case": false, "tokenizer_class": "PreTrainedTokenizerFast"})")) == "11");
}

TEST_CASE("vocab.txt serves without tokenizer.json, however it was saved") {
  for (const char* text :
       {"[UNK]\n[CLS]\n[SEP]\na\n##b", "\uFEFF[UNK]\r\n[CLS]\r\n[SEP]\r\na\r\n##b\r\n\r\n\r\n\r\n\r\n"}) {
    TinyCheckpoint checkpoint = with_file("vocab.txt", text);
    checkpoint.tokenizer.clear();
    CHECK(TestTokenizer(converted(checkpoint).bytes).ids("Ab c", {}) == Tokens{1, 3, 4, 0, 2});
  }
}

TEST_CASE("XLM-RoBERTa's Unigram and RoBERTa's BPE convert with their framing") {
  const Unpacked file = converted(unigram());
  CHECK(file.keys.at("tokenizer.ggml.scores") == "0|0|0|-1.5|-2.25|0|0|0");
  CHECK(file.keys.at("tokenizer.ggml.token_type") == "3|3|2|1|1|3|5|5");
  CHECK(file.keys.at("tokenizer.ggml.precompiled_charsmap") == "4|0|0|0|0|255|0|0");
  CHECK(TestTokenizer(file.bytes).ids(" a  b ", {}) == Tokens{0, 3, 4, 2, 1});

  TinyCheckpoint roberta = unigram();
  roberta.tokenizer.erase("normalizer");
  roberta.tokenizer["pre_tokenizer"] = R"({"type": "ByteLevel"})";
  roberta.tokenizer["model"] = R"({"vocab": {"<s>": 0, "</s>": 1, "a": 2, "aa": 3}, "merges": ["a a"]})";
  const TestTokenizer tokenizer(converted(roberta).bytes);
  CHECK(tokenizer.ids("aaa <mask>", {.parse_special = true}) == Tokens{0, 3, 2, 5, 1});
  CHECK(tokenizer.doubles_separator());
}

TEST_CASE("an encoder's module or setting that GGUF cannot express is refused by its name") {
  const std::string transformer = R"([{"type": "sentence_transformers.models.Transformer"}, )";
  const std::string faults[][3] = {
      {"modules.json", transformer + R"({"type": "sentence_transformers.models.Dense"}])", "models.Dense"},
      {"modules.json", transformer + R"({"type": "sentence_transformers.Pooling", "path": ".."}])",
       "outside the folder"},
      {"pool/config.json", R"({"pooling_mode_max_tokens": true})", "pooling_mode_max_tokens"},
      {"pool/config.json", R"({"pooling_mode": ["cls", "mean"]})", "a second pooling"},
      {"pool/config.json", R"({"pooling_mode": "mean", "include_prompt": false})", "include_prompt"},
      {"sentence_bert_config.json", R"({"query_length": 32})", "query_length"},
      {"config_sentence_transformers.json", R"({"default_prompt_name": "q", "prompts": {"q": "Q: "}})",
       "default_prompt_name"},
      {"config_sentence_transformers.json", R"({"truncate_dim": 8})", "truncate_dim"},
      {"tokenizer_config.json", R"({"tokenize_chinese_chars": false})", "tokenize_chinese_chars"},
      {"tokenizer_config.json", R"({"truncation_side": "left"})", "truncation_side"}};
  for (const auto& fault : faults) CHECK_ERROR(fault[2], converted(with_file(fault[0], fault[1])));
  for (const auto& setting : Members{{"hidden_act", "\"gelu_new\""},
                                     {"is_decoder", "true"},
                                     {"position_embedding_type", "\"alibi\""},
                                     {"id2label", R"({"0": "a", "1": "b"})"}}) {
    TinyCheckpoint checkpoint = reranker("bert");
    checkpoint.config[setting.first] = setting.second;
    CHECK_ERROR(setting.first, converted(checkpoint));
  }
  CHECK_ERROR("must be BertNormalizer", converted(with_step("normalizer", R"({"type": "NFKC"})")));
  CHECK_ERROR("added token covid", converted(with_step("added_tokens", R"([{"id": 6, "content": "covid"}])")));
  CHECK_ERROR("is NFKC", converted(with_step("normalizer", R"({"type": "NFKC"})", unigram())));
  CHECK_ERROR("do_lower_case",
              converted(with_file("sentence_bert_config.json", R"({"do_lower_case": true})", unigram())));
  CHECK_ERROR(
      "lays out a pair",
      converted(with_step("post_processor", R"({"type": "RobertaProcessing", "cls": ["[CLS]"], "sep": ["[SEP]"]})",
                          reranker("bert"))));
}

}  // namespace
}  // namespace nf
