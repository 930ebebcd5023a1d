// testing/checkpoint.cpp: the names and shapes here are those that transformers saves.
#include "testing/checkpoint.h"

#include <bit>

#include "gguf/quantise.h"
#include "host/convert/convert.h"
#include "host/json/json_writer.h"
#include "host/model_files.h"

namespace nf {
namespace {

std::string safetensors_of(const std::map<std::string, TinyCheckpoint::Tensor>& tensors) {
  JsonWriter header;
  header.begin_object().key("__metadata__").raw(R"({"format": "pt"})");
  std::string data;
  for (const auto& [name, tensor] : tensors) {
    size_t count = 1;
    for (const uint64_t length : tensor.shape) count *= static_cast<size_t>(length);
    std::vector<uint32_t> floats(count);
    for (size_t i = 0; i < count; ++i) floats[i] = std::bit_cast<uint32_t>(tensor.first + static_cast<float>(i) / 1024);
    std::vector<uint8_t> bytes(static_cast<size_t>(type_info(tensor.type).bytes(count)));
    static_cast<void>(quantise(tensor.type, floats, bytes.data()));
    header.key(name).begin_object().member("dtype", type_info(tensor.type).name).key("shape").array(tensor.shape);
    header.key("data_offsets").array(std::vector{data.size(), data.size() + bytes.size()}).end_object();
    data.append(bytes.begin(), bytes.end());
  }
  uint8_t size[8];
  store_le<uint64_t>(size, header.end_object().text().size());
  return std::string(view(Bytes(size))) + header.text() + data;
}

using Shapes = std::map<std::string, std::vector<uint64_t>>;

void use_latent_attention(Members& config, Shapes& modules) {
  config.insert({{"kv_lora_rank", "32"},
                 {"q_lora_rank", "12"},
                 {"qk_nope_head_dim", "6"},
                 {"qk_rope_head_dim", "4"},
                 {"v_head_dim", "16"}});
  for (const char* name : {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"}) modules.erase(name);
  modules.insert({{"self_attn.q_a_proj", {12, 32}},
                  {"self_attn.q_a_layernorm", {12}},
                  {"self_attn.q_b_proj", {20, 12}},
                  {"self_attn.kv_a_proj_with_mqa", {36, 32}},
                  {"self_attn.kv_a_layernorm", {32}},
                  {"self_attn.kv_b_proj", {44, 32}}});
}

// Four of them, each stored apart, as on the hub.
void use_experts(const std::string& model_type, Members& config, Shapes& modules) {
  const bool mixtral = model_type == "mixtral";
  const bool deepseek = model_type.starts_with("deepseek");
  config[mixtral ? "num_local_experts" : deepseek ? "n_routed_experts" : "num_experts"] = "4";
  config.insert({{"num_experts_per_tok", "2"}, {"moe_intermediate_size", "40"}});
  if (model_type == "qwen3_moe") config["norm_topk_prob"] = "true";
  if (deepseek)
    config.insert({{"first_k_dense_replace", "0"}, {"n_shared_experts", "1"}, {"n_group", "2"}, {"topk_group", "1"}});
  const std::string mlp = mixtral ? "block_sparse_moe." : "mlp.";
  modules[mlp + "gate"] = {4, 32};
  for (const auto& [usual, own] : Members{{"gate_proj", "w1"}, {"down_proj", "w2"}, {"up_proj", "w3"}}) {
    const std::vector<uint64_t> shape = modules.extract("mlp." + usual).mapped();
    if (deepseek) modules["mlp.shared_experts." + usual] = shape;
    for (const char* expert : {"experts.0.", "experts.1.", "experts.2.", "experts.3."}) {
      modules[mlp + expert + (mixtral ? own : usual)] = shape;
    }
  }
}

// With mean pooling, 8 positions, and WordPiece.
void make_encoder(const std::string& model_type, TinyCheckpoint& checkpoint) {
  checkpoint.config.insert({{"hidden_size", "32"},
                            {"intermediate_size", "40"},
                            {"num_hidden_layers", "1"},
                            {"num_attention_heads", "2"},
                            {"max_position_embeddings", "8"}});
  checkpoint.tokenizer = {
      {"normalizer", R"({"type": "BertNormalizer", "lowercase": true})"},
      {"pre_tokenizer", R"({"type": "BertPreTokenizer"})"},
      {"post_processor", R"({"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]})"},
      {"model", R"({"unk_token": "[UNK]", "vocab": {"[UNK]": 0, "[CLS]": 1, "[SEP]": 2, "a": 3, "##b": 4, "##": 5}})"}};
  checkpoint.other_files = {
      {"modules.json", R"([{"path": "", "type": "sentence_transformers.models.Transformer"},
                                                 {"path": "pool", "type": "sentence_transformers.models.Pooling"}])"},
      {"pool/config.json", R"({"pooling_mode_cls_token": false, "pooling_mode_mean_tokens": true})"}};
  Shapes modules = {{"embeddings.word_embeddings", {8, 32}},
                    {"embeddings.position_embeddings", {8, 32}},
                    {"embeddings.token_type_embeddings", {2, 32}},
                    {"embeddings.LayerNorm", {32}},
                    {"pooler.dense", {32, 32}}};
  const Shapes layer = {{"attention.self.query", {32, 32}},   {"attention.self.key", {32, 32}},
                        {"attention.self.value", {32, 32}},   {"attention.output.dense", {32, 32}},
                        {"attention.output.LayerNorm", {32}}, {"intermediate.dense", {40, 32}},
                        {"output.dense", {32, 40}},           {"output.LayerNorm", {32}}};
  for (const auto& [name, shape] : layer) modules["encoder.layer.0." + name] = shape;
  const std::string prefix = model_type == "bert" ? "bert." : "roberta.";
  float first = 0;
  for (const auto& [name, shape] : modules) {
    checkpoint.tensors[prefix + name + ".weight"] = {shape, ++first};
    if (!name.ends_with("_embeddings")) checkpoint.tensors[prefix + name + ".bias"] = {{shape[0]}, ++first};
  }
}

}  // namespace

std::string object_of(const Members& members) {
  JsonWriter json;
  json.begin_object();
  for (const auto& [key, value] : members) json.key(key).raw(value);
  return json.end_object().text();
}

TinyCheckpoint::TinyCheckpoint(const std::string& model_type) {
  tokenizer["pre_tokenizer"] = R"({"type": "ByteLevel", "add_prefix_space": false})";
  tokenizer["model"] = R"({"vocab": {"a": 0, "b": 1, "ab": 2, "abb": 3}, "merges": ["a b", ["ab", "b"]]})";
  tokenizer["added_tokens"] = R"([{"id": 4, "content": "<s>", "special": true}, {"id": 5, "content": "<think>"},
                                 {"id": 6, "content": "<|end|>"}, {"id": 8, "content": "<image>"}])";
  config["model_type"] = json_string(model_type);
  config["eos_token_id"] = "6";
  if (model_type.find("bert") != std::string::npos) {
    make_encoder(model_type, *this);
    return;
  }
  float first = 0;
  const auto add = [&](const std::string& name, const std::vector<uint64_t>& shape) {
    tensors[name] = {shape, ++first};
  };
  if (model_type == "gpt2") {
    config.insert({{"n_embd", "32"}, {"n_inner", "40"}, {"n_layer", "1"}, {"n_head", "2"}, {"n_positions", "4"}});
    add("wte.weight", {8, 32});
    add("wpe.weight", {4, 32});
    add("h.0.attn.bias", {1, 1, 4, 4});
    const Shapes modules = {{"ln_f", {32}},
                            {"h.0.ln_1", {32}},
                            {"h.0.ln_2", {32}},
                            {"h.0.attn.c_attn", {32, 96}},
                            {"h.0.attn.c_proj", {32, 32}},
                            {"h.0.mlp.c_fc", {32, 40}},
                            {"h.0.mlp.c_proj", {40, 32}}};
    for (const auto& [name, shape] : modules) {
      add(name + ".weight", shape);
      add(name + ".bias", {shape.back()});
    }
    return;
  }
  config.insert({{"hidden_size", "32"},
                 {"intermediate_size", "40"},
                 {"num_hidden_layers", "1"},
                 {"head_dim", "16"},
                 {"num_attention_heads", "2"},
                 {"num_key_value_heads", "1"},
                 {"max_position_embeddings", "512"},
                 {"tie_word_embeddings", "true"}});
  add("model.embed_tokens.weight", {8, 32});
  add("model.norm.weight", {32});
  Shapes modules = {{"input_layernorm", {32}},      {"post_attention_layernorm", {32}}, {"self_attn.q_proj", {32, 32}},
                    {"self_attn.k_proj", {16, 32}}, {"self_attn.v_proj", {16, 32}},     {"self_attn.o_proj", {32, 32}},
                    {"mlp.gate_proj", {40, 32}},    {"mlp.up_proj", {40, 32}},          {"mlp.down_proj", {32, 40}}};
  if (model_type.starts_with("qwen3") || model_type == "gemma3_text") {
    modules.insert({{"self_attn.q_norm", {16}}, {"self_attn.k_norm", {16}}});
  }
  if (model_type == "gemma3_text") {
    config["query_pre_attn_scalar"] = "16";
    modules.insert({{"pre_feedforward_layernorm", {32}}, {"post_feedforward_layernorm", {32}}});
  }
  if (model_type.starts_with("deepseek")) use_latent_attention(config, modules);
  if (model_type.starts_with("deepseek") || model_type == "mixtral" || model_type == "qwen3_moe") {
    use_experts(model_type, config, modules);
  }
  if (model_type == "deepseek_v3") add("model.layers.0.mlp.gate.e_score_correction_bias", {4});
  for (const auto& [name, shape] : modules) add("model.layers.0." + name + ".weight", shape);
}

std::map<std::string, std::string> TinyCheckpoint::files() const {
  std::map<std::string, std::string> all = other_files;
  all.emplace("config.json", object_of(config));
  if (!tokenizer.empty()) all.emplace("tokenizer.json", object_of(tokenizer));
  if (!sharded) {
    all.emplace("model.safetensors", safetensors_of(tensors));
    return all;
  }
  std::map<std::string, Tensor> shards[2];
  const std::string names[] = {"one.safetensors", "two.safetensors"};
  Members weight_map;
  for (const auto& tensor : tensors) {
    const size_t shard = weight_map.size() % 2;
    shards[shard].insert(tensor);
    weight_map[tensor.first] = json_string(names[shard]);
  }
  for (size_t shard = 0; shard < 2; ++shard) all.emplace(names[shard], safetensors_of(shards[shard]));
  all.emplace("model.safetensors.index.json", object_of({{"weight_map", object_of(weight_map)}}));
  return all;
}

Unpacked::Unpacked(const std::string& path) : bytes(read_file(path)) {
  const ModelFiles model(path);
  for (const gguf::Entry& entry : model.parts()[0].entries()) {
    std::string& text = keys[std::string(view(entry.key))];
    const uint8_t* at = entry.values.data();
    for (uint32_t i = 0; i < entry.count; ++i) {
      if (i != 0) text += '|';
      if (entry.type == gguf::ValueType::kString) {
        text += view(gguf::next_string(at));
      } else {
        text += entry.is_float() ? to_shortest(kFloat32, entry.bits(i)).c_str() : std::to_string(entry.integer(i));
      }
    }
  }
  for (const gguf::Tensor& tensor : model.parts()[0].tensors()) {
    std::vector<uint32_t> floats(static_cast<size_t>(tensor.values()));
    widen_weights(tensor.type, tensor.data.data(), floats);
    Tensor& unpacked = tensors[std::string(view(tensor.name))];
    unpacked = {tensor.type, {tensor.shape, tensor.shape + tensor.rank}, {}};
    for (const uint32_t bits : floats) unpacked.values.push_back(std::bit_cast<float>(bits));
  }
}

Unpacked converted(const TinyCheckpoint& checkpoint, TensorType type) {
  const ScratchFolder folder;
  for (const auto& [name, bytes] : checkpoint.files()) folder.write(name, bytes);
  convert(folder.path(), folder / "out.gguf", {.type = type});
  return Unpacked(folder / "out.gguf");
}

}  // namespace nf
