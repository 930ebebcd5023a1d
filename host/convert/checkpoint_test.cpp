// host/convert/checkpoint_test.cpp: a checkpoint's tensors and configuration become GGUF's, or are refused.
#include "testing/checkpoint.h"

#include <doctest/doctest.h>

#include <cmath>
#include <numbers>

#include "host/convert/checkpoint_families.h"
#include "host/convert/convert.h"
#include "host/json/json.h"
#include "testing/model.h"

namespace nf {
namespace {

const std::string kLayer = "model.layers.0.";

float stored(const TinyCheckpoint& checkpoint, const std::string& name, int index) {
  return checkpoint.tensors.at(name).first + static_cast<float>(index) / 1024;
}

Unpacked with(const std::string& model_type, const Members& settings) {
  TinyCheckpoint checkpoint(model_type);
  for (const auto& [key, value] : settings) checkpoint.config[key] = value;
  return converted(checkpoint);
}

TEST_CASE("llama's query and key rows are reordered into adjacent pairs, and qwen's are not") {
  for (const std::string model_type : {"llama", "mistral", "qwen2", "qwen3"}) {
    TinyCheckpoint checkpoint(model_type);
    const bool has_bias = model_type != "mistral";
    checkpoint.config["attention_bias"] = "true";
    if (has_bias) checkpoint.tensors[kLayer + "self_attn.k_proj.bias"] = {{16}, 100};
    Unpacked file = converted(checkpoint);
    const bool reordered = !model_type.starts_with("qwen");
    CHECK(file.keys["general.architecture"] == (reordered ? "llama" : model_type));
    CHECK(file.tensors.size() == checkpoint.tensors.size());
    const auto value = [&](const std::string& name, size_t index) {
      return file.tensors.at("blk.0." + name).values[index];
    };
    CHECK(value("attn_q.weight", 19 * 32 + 5) ==
          stored(checkpoint, kLayer + "self_attn.q_proj.weight", (reordered ? 25 : 19) * 32 + 5));
    if (has_bias)
      CHECK(value("attn_k.bias", 2) == stored(checkpoint, kLayer + "self_attn.k_proj.bias", reordered ? 1 : 2));
    CHECK(value("attn_v.weight", 32) == stored(checkpoint, kLayer + "self_attn.v_proj.weight", 32));
    CHECK(value("ffn_norm.weight", 1) == stored(checkpoint, kLayer + "post_attention_layernorm.weight", 1));
  }
}

TEST_CASE("gpt2's matrices are transposed, and its old mask is left out") {
  const TinyCheckpoint checkpoint("gpt2");
  Unpacked file = converted(checkpoint);
  CHECK(file.tensors.size() == checkpoint.tensors.size() - 1);
  CHECK(file.tensors.at("blk.0.attn_qkv.weight").shape == std::vector<uint64_t>{32, 96});
  CHECK(file.tensors.at("blk.0.attn_qkv.weight").values[70 * 32 + 3] ==
        stored(checkpoint, "h.0.attn.c_attn.weight", 3 * 96 + 70));
  CHECK(file.keys["gpt2.attention.layer_norm_epsilon"] == "1e-05");
  CHECK(converted(checkpoint, TensorType::kQ8_0).tensors.at("position_embd.weight").type == TensorType::kF32);
}

TEST_CASE("gemma's norms gain their 1, and its image encoder is left out") {
  const TinyCheckpoint text("gemma3_text");
  const Unpacked file = converted(text);
  CHECK(file.tensors.at("blk.0.ffn_norm.weight").values[3] ==
        1 + stored(text, kLayer + "pre_feedforward_layernorm.weight", 3));
  CHECK(file.tensors.at("blk.0.attn_k_norm.weight").values[3] ==
        1 + stored(text, kLayer + "self_attn.k_norm.weight", 3));

  TinyCheckpoint wrapped = text;
  wrapped.config = {{"model_type", "\"gemma3\""}, {"text_config", object_of(text.config)}};
  wrapped.tensors = {{"vision_tower.patches.weight", {{2, 2}}}};
  for (const auto& [name, tensor] : text.tensors) wrapped.tensors["language_model." + name] = tensor;
  CHECK((converted(wrapped).bytes == file.bytes));
}

TEST_CASE("old and new spellings, shards, a byte-order mark and CRLF give the same bytes") {
  const Unpacked older = with("gemma3_text", {{"rope_theta", "5e5"},
                                              {"rope_local_base_freq", "200"},
                                              {"sliding_window_pattern", "2"},
                                              {"rope_scaling", R"({"rope_type": "linear", "factor": 8.0})"}});
  TinyCheckpoint newer("gemma3_text");
  newer.sharded = true;
  newer.config["layer_types"] = "[\r\n\"sliding_attention\"\r\n]";
  newer.config["rope_parameters"] = R"({"full_attention": {"rope_type": "linear", "factor": 8, "rope_theta": 500000.0},
                                        "sliding_attention": {"rope_type": "default", "rope_theta": 200.0}})";
  newer.other_files["config.json"] = "\xEF\xBB\xBF" + object_of(newer.config);
  CHECK((converted(newer).bytes == older.bytes));
  CHECK(older.keys.at("gemma3.rope.freq_base") == "500000");
  CHECK(older.keys.at("gemma3.rope.freq_base_swa") == "200");
  CHECK(older.keys.at("gemma3.rope.scaling.factor") == "8");
  CHECK(older.keys.at("gemma3.attention.sliding_window_pattern") == "2");
}

TEST_CASE("llama3 scaling becomes divisors, and YaRN becomes keys") {
  const Unpacked llama =
      with("llama", {{"rope_theta", "500000"}, {"rope_scaling", R"({"rope_type": "llama3", "factor": 32,
      "low_freq_factor": 1, "high_freq_factor": 4, "original_max_position_embeddings": 8192})"}});
  for (size_t pair = 0; pair < 8; ++pair) {
    const double turns = 8192 / (2 * std::numbers::pi * std::pow(500000, static_cast<double>(pair) / 8));
    const double blend = std::clamp((turns - 1) / 3, 0.0, 1.0);
    CHECK(llama.tensors.at("rope_freqs.weight").values.at(pair) == static_cast<float>(1 / ((1 - blend) / 32 + blend)));
  }
  const Unpacked qwen = with("qwen2", {{"rope_scaling", R"({"type": "yarn", "factor": 4, "attention_factor": 1})"}});
  CHECK(qwen.keys.at("qwen2.context_length") == "2048");
  CHECK(qwen.keys.at("qwen2.rope.scaling.original_context_length") == "512");
  CHECK(std::stod(qwen.keys.at("qwen2.rope.scaling.attn_factor")) == doctest::Approx(1 / (1 + std::log(4) / 10)));
}

TEST_CASE("a window that GGUF cannot express limits the context") {
  CHECK(with("mistral", {{"sliding_window", "64"}}).keys["llama.context_length"] == "64");
  CHECK(with("mistral", {{"sliding_window", "null"}}).keys["llama.context_length"] == "512");
  Members qwen = {{"sliding_window", "64"}, {"max_window_layers", "0"}};
  CHECK(with("qwen2", qwen).keys["qwen2.context_length"] == "512");
  qwen["use_sliding_window"] = "true";
  CHECK(with("qwen2", qwen).keys["qwen2.context_length"] == "64");
  qwen["max_window_layers"] = "48";
  CHECK(with("qwen3_moe", qwen).keys["qwen3moe.context_length"] == "64");
  CHECK(with("mixtral", {}).keys["llama.context_length"] == "512");
}

TEST_CASE("a window is in force exactly where transformers applies it, and is recorded") {
  const auto window = [](const std::string& model_type, Members settings) {
    settings["sliding_window"] = "64";
    Unpacked file = with(model_type, settings);
    const std::string prefix = file.keys["general.architecture"];
    std::string recorded = file.keys[prefix + ".attention.sliding_window"];
    CHECK(file.keys[prefix + ".context_length"] == (recorded.empty() ? "512" : "64"));
    CHECK_NOTHROW(TestModel(FileBytes(file.bytes.begin(), file.bytes.end())));
    return recorded;
  };
  for (const std::string model_type : {"mistral", "mixtral"}) {
    CHECK(window(model_type, {{"use_sliding_window", "false"}}) == "64");
    CHECK(window(model_type, {{"max_window_layers", "28"}}) == "64");
  }
  CHECK(window("mistral", {{"layer_types", R"(["full_attention"])"}}).empty());
  CHECK(window("mixtral", {{"layer_types", R"(["full_attention"])"}}) == "64");
  CHECK(window("qwen3", {{"use_sliding_window", "true"}}).empty());
  CHECK(window("qwen3", {{"use_sliding_window", "true"}, {"layer_types", R"(["sliding_attention"])"}}) == "64");
  CHECK(window("qwen3_moe", {}).empty());
  CHECK(window("llama", {{"use_sliding_window", "true"}}).empty());
}

TEST_CASE("Gemma's attention_factor converts only where it cannot change a sliding layer") {
  const auto yarn = [](const std::string& amplitude) {
    return R"({"rope_type": "yarn", "factor": 4, "attention_factor": )" + amplitude + "}";
  };
  CHECK_ERROR("\"attention_factor\" is for the full layers", with("gemma3_text", {{"rope_scaling", yarn("1")}}));
  CHECK(with("gemma3_text", {{"rope_scaling", yarn("1.138629436")}}).keys["gemma3.rope.scaling.attn_factor"] == "1");
  Unpacked full = with("gemma3_text", {{"rope_scaling", yarn("1")}, {"sliding_window_pattern", "1"}});
  CHECK(std::stod(full.keys["gemma3.rope.scaling.attn_factor"]) == doctest::Approx(1 / (1 + std::log(4) / 10)));
}

TEST_CASE("a setting is taken from where transformers takes it") {
  const std::string linear = R"({"rope_type": "linear", "factor": 8, "rope_theta": 500})";
  CHECK(with("llama", {{"rope_scaling", "{}"}, {"rope_parameters", linear}}).keys["llama.rope.scaling.factor"] == "8");
  CHECK(with("llama", {{"rope_scaling", linear}, {"rope_parameters", linear}}).keys["llama.rope.freq_base"] == "500");
  CHECK((with("llama", {{"text_config", R"({"rms_norm_eps": 0.1})"}}).bytes == with("llama", {}).bytes));
  CHECK(with("gpt2", {{"num_attention_heads", "4"}}).keys["gpt2.attention.head_count"] == "4");
  CHECK(with("gemma3_text",
             {{"original_max_position_embeddings", "64"}, {"rope_scaling", R"({"rope_type": "yarn", "factor": 8})"}})
            .keys["gemma3.rope.scaling.original_context_length"] == "512");

  TinyCheckpoint wrapped("gemma3_text");
  Members text = wrapped.config;
  wrapped.config = {{"model_type", "\"gemma3\""}, {"text_config", object_of(text)}, {"rope_theta", "5"}};
  CHECK(converted(wrapped).keys["gemma3.rope.freq_base"] == "1000000");
  text["final_logit_softcapping"] = "30";
  wrapped.config["text_config"] = object_of(text);
  CHECK_ERROR("\"final_logit_softcapping\" must be null", converted(wrapped));
}

TEST_CASE("a setting that transformers would drop, or read as another, is refused") {
  const std::string linear = R"({"rope_type": "linear", "factor": 8})";
  const std::string nested = R"({"full_attention": )" + linear + "}";
  CHECK_ERROR("lacks the rope_theta",
              with("qwen2", {{"rope_scaling", linear}, {"rope_parameters", R"({"rope_theta": 500})"}}));
  CHECK_ERROR("lacks the rope_type",
              with("gemma3_text", {{"rope_scaling", R"({"factor": 2})"}, {"rope_parameters", nested}}));
  CHECK_ERROR("\"full_attention\" has no meaning", with("llama", {{"rope_parameters", nested}}));
  CHECK_ERROR("under full_attention", with("gemma3_text", {{"rope_parameters", linear}}));
  CHECK_ERROR("must be spelled rope_type",
              with("gemma3_text", {{"rope_scaling", R"({"type": "linear", "factor": 8})"}}));
  CHECK_ERROR("\"partial_rotary_factor\" must be 1",
              with("gemma3_text", {{"rope_parameters", R"({"sliding_attention": {"partial_rotary_factor": 0.5}})"}}));
  CHECK_ERROR("\"truncate\" must be true",
              with("llama", {{"rope_scaling", R"({"type": "yarn", "factor": 2, "truncate": null})"}}));
  CHECK_ERROR("\"rope_interleave\" must be true", with("deepseek_v3", {{"rope_interleave", "null"}}));
  CHECK_ERROR("\"norm_topk_prob\" must be true", with("qwen3_moe", {{"norm_topk_prob", "null"}}));
  CHECK_ERROR("\"per_layer_config\" is not", with("llama", {{"per_layer_config", R"({"0": {"rms_norm_eps": 0.1}})"}}));
}

TEST_CASE("a bias that transformers would drop is refused") {
  const auto with_bias = [](const std::string& model_type, const std::string& module, const std::string& setting) {
    TinyCheckpoint checkpoint(model_type);
    checkpoint.tensors[kLayer + module + ".bias"] = {{32}};
    checkpoint.config[setting] = "true";
    return converted(checkpoint);
  };
  CHECK(with_bias("llama", "mlp.down_proj", "mlp_bias").tensors.contains("blk.0.ffn_down.bias"));
  CHECK(with_bias("gemma3_text", "self_attn.o_proj", "attention_bias").tensors.contains("blk.0.attn_output.bias"));
  CHECK_ERROR("q_proj.bias has no place", with_bias("llama", "self_attn.q_proj", "mlp_bias"));
  CHECK_ERROR("down_proj.bias has no place", with_bias("llama", "mlp.down_proj", "attention_bias"));
  CHECK_ERROR("q_proj.bias has no place", with_bias("mistral", "self_attn.q_proj", "attention_bias"));
  CHECK_ERROR("o_proj.bias has no place", with_bias("qwen2", "self_attn.o_proj", "attention_bias"));
  CHECK_ERROR("down_proj.bias has no place", with_bias("qwen3", "mlp.down_proj", "mlp_bias"));
}

TEST_CASE("an unknown setting is refused if the checkpoint has code of its own") {
  const std::string own_code = R"({"AutoModelForCausalLM": "modeling.Model"})";
  CHECK((with("llama", {{"scale_depth", "1.4"}}).bytes == with("llama", {}).bytes));
  CHECK_ERROR("\"scale_depth\" is unknown", with("llama", {{"scale_depth", "1.4"}, {"auto_map", own_code}}));
  for (const Family& family : families()) {
    const std::string model_type(family.model_type);
    Members settings = {{"auto_map", own_code}, {"ep_size", "1"}, {"transformers_version", "\"4\""}};
    const Members given = TinyCheckpoint(model_type).config;
    const JsonDocument defaults(std::string(family.defaults), "defaults");
    for (const Json& value : defaults.root()) {
      const auto [begin, end] = value.range();
      const std::string name(value.key());
      if (!given.contains(name)) settings[name] = defaults.text().substr(begin, end - begin);
    }
    CHECK((with(model_type, settings).bytes == with(model_type, {}).bytes));
  }
}

TEST_CASE("an adapter or a rotation manifest beside the weights is refused") {
  for (const std::string name : {"adapter_config.json", "hadamard_packing.json"}) {
    TinyCheckpoint checkpoint;
    checkpoint.other_files[name] = "{}";
    CHECK_ERROR(name, converted(checkpoint));
  }
}

TEST_CASE("a configuration that cannot be expressed is refused with the reason") {
  CHECK_ERROR("is mpnet, and only these convert: llama", with("mpnet", {}));
  CHECK_ERROR("\"hidden_act\" is relu", with("llama", {{"hidden_act", "\"relu\""}}));
  CHECK_ERROR("\"activation_function\" is gelu,", with("gpt2", {{"activation_function", "\"gelu\""}}));
  CHECK_ERROR("\"scale_attn_weights\" must be true", with("gpt2", {{"scale_attn_weights", "false"}}));
  CHECK_ERROR("the type longrope", with("llama", {{"rope_scaling", R"({"type": "longrope"})"}}));
  CHECK_ERROR("\"beta_fast\" must be 32",
              with("llama", {{"rope_scaling", R"({"type": "yarn", "factor": 2, "beta_fast": 8})"}}));
  CHECK_ERROR("\"partial_rotary_factor\" must be 1", with("llama", {{"partial_rotary_factor", "0.5"}}));
  CHECK_ERROR("already quantised", with("llama", {{"quantization_config", "{}"}}));
  CHECK_ERROR("\"query_pre_attn_scalar\" must be 16", with("gemma3_text", {{"query_pre_attn_scalar", "8"}}));
  CHECK_ERROR("\"num_attention_heads\" should be from 1", with("llama", {{"num_attention_heads", "0"}}));
}

TEST_CASE("experts are stacked in order, from either way of storing them, and routers stay F32") {
  constexpr int kEach = 40 * 32;
  for (const std::string model_type : {"mixtral", "qwen3_moe", "deepseek_v2", "deepseek_v3"}) {
    TinyCheckpoint checkpoint(model_type);
    const Unpacked apart = converted(checkpoint);
    const std::string last_up = model_type == "mixtral" ? "block_sparse_moe.experts.3.w3" : "mlp.experts.3.up_proj";
    CHECK(apart.tensors.at("blk.0.ffn_down_exps.weight").shape == std::vector<uint64_t>{40, 32, 4});
    CHECK(apart.tensors.at("blk.0.ffn_up_exps.weight").values[3 * kEach + 7] ==
          stored(checkpoint, kLayer + last_up + ".weight", 7));
    CHECK_NOTHROW(TestModel(FileBytes(apart.bytes.begin(), apart.bytes.end())));

    std::erase_if(checkpoint.tensors,
                  [](const auto& entry) { return entry.first.find(".experts.") != std::string::npos; });
    checkpoint.tensors[kLayer + "mlp.experts.gate_up_proj"] = {{4, 80, 32}, 100};
    checkpoint.tensors[kLayer + "mlp.experts.down_proj"] = {{4, 32, 40}, 200};
    const Unpacked stacked = converted(checkpoint);
    const auto value = [&](const std::string& stem) {
      return stacked.tensors.at("blk.0." + stem + ".weight").values[2 * kEach + 7];
    };
    CHECK(value("ffn_gate_exps") == stored(checkpoint, kLayer + "mlp.experts.gate_up_proj", 4 * kEach + 7));
    CHECK(value("ffn_up_exps") == stored(checkpoint, kLayer + "mlp.experts.gate_up_proj", 5 * kEach + 7));
    CHECK(value("ffn_down_exps") == stored(checkpoint, kLayer + "mlp.experts.down_proj", 2 * kEach + 7));

    const Unpacked packed = converted(checkpoint, TensorType::kQ4_0);
    CHECK(packed.tensors.at("blk.0.ffn_up_exps.weight").type == TensorType::kQ4_0);
    CHECK(packed.tensors.at("blk.0.ffn_gate_inp.weight").type == TensorType::kF32);
    const ScratchFolder folder;
    convert(folder.write("f32.gguf", stacked.bytes), folder / "out.gguf", {.type = TensorType::kQ4_0});
    CHECK((read_file(folder / "out.gguf") == packed.bytes));

    checkpoint.tensors[kLayer + "mlp.experts.gate_up_proj"].shape = {4, 32, 80};
    CHECK_ERROR("gate_up_proj has the shape [4, 32, 80]", converted(checkpoint));
  }
}

TEST_CASE("DeepSeek's kv_b_proj is split by head, with the keys transposed, and its nextn layer is left out") {
  TinyCheckpoint checkpoint("deepseek_v3");
  const Unpacked file = converted(checkpoint);
  const std::string joined = kLayer + "self_attn.kv_b_proj.weight";
  CHECK(file.tensors.at("blk.0.attn_k_b.weight").shape == std::vector<uint64_t>{6, 32, 2});
  CHECK(file.tensors.at("blk.0.attn_k_b.weight").values[(32 + 9) * 6 + 5] ==
        stored(checkpoint, joined, (22 + 5) * 32 + 9));
  CHECK(file.tensors.at("blk.0.attn_v_b.weight").values[(16 + 5) * 32 + 9] ==
        stored(checkpoint, joined, (22 + 6 + 5) * 32 + 9));
  CHECK(file.keys.at("deepseek2.expert_gating_func") == "2");
  CHECK(file.keys.at("deepseek2.expert_group_count") == "2");
  checkpoint.tensors["model.layers.1.eh_proj.weight"] = {{32, 64}};
  CHECK((converted(checkpoint).bytes == file.bytes));
  checkpoint.config["num_nextn_predict_layers"] = "0";
  CHECK_ERROR("eh_proj.weight has no place", converted(checkpoint));
  checkpoint.tensors.erase(joined);
  CHECK_ERROR("kv_b_proj.weight is missing", converted(checkpoint));
}

TEST_CASE("DeepSeek V2-Lite's settings give the log multiplier, and no groups") {
  const Unpacked file =
      with("deepseek_v2", {{"topk_method", "\"greedy\""}, {"rope_scaling", R"({"type": "yarn", "factor": 40,
      "beta_fast": 32, "beta_slow": 1, "mscale": 0.707, "mscale_all_dim": 0.707, "original_max_position_embeddings": 4096})"}});
  CHECK(file.keys.at("deepseek2.rope.scaling.yarn_log_multiplier") == "0.0707");
  CHECK(!file.keys.contains("deepseek2.rope.scaling.attn_factor"));
  CHECK(!file.keys.contains("deepseek2.expert_group_count"));
}

TEST_CASE("routing and latent attention that GGUF cannot express are refused with the reason") {
  CHECK_ERROR("by its best expert", with("deepseek_v2", {{"topk_method", "\"group_limited_greedy\""}}));
  CHECK_ERROR("\"norm_topk_prob\" must be false", with("deepseek_v2", {{"norm_topk_prob", "true"}}));
  CHECK_ERROR("\"norm_topk_prob\" must be true", with("qwen3_moe", {{"norm_topk_prob", "false"}}));
  CHECK_ERROR("\"scoring_func\" must be sigmoid", with("deepseek_v3", {{"scoring_func", "\"softmax\""}}));
  CHECK_ERROR("\"n_group\" must make equal groups", with("deepseek_v3", {{"n_group", "3"}}));
  CHECK_ERROR("keeps fewer experts", with("deepseek_v3", {{"num_experts_per_tok", "3"}}));
  CHECK_ERROR("\"rope_interleave\" must be true", with("deepseek_v3", {{"rope_interleave", "false"}}));
  CHECK_ERROR("\"rms_norm_eps\" must be 1e-6", with("deepseek_v3", {{"rms_norm_eps", "1e-5"}}));
  CHECK_ERROR("\"q_lora_rank\" must be null", with("deepseek_v3", {{"num_hidden_layers", "27"}}));
  CHECK_ERROR("\"mscale_all_dim\" must", with("deepseek_v3", {{"rope_scaling", R"({"type": "yarn", "factor": 4})"}}));
  CHECK_ERROR("must be yarn", with("deepseek_v3", {{"rope_scaling", R"({"type": "linear", "factor": 4})"}}));
  CHECK_ERROR("\"decoder_sparse_step\" must be 1", with("qwen3_moe", {{"decoder_sparse_step", "2"}}));
  CHECK_ERROR("\"mlp_only_layers\" must be empty", with("qwen3_moe", {{"mlp_only_layers", "[0]"}}));
  CHECK_ERROR("is over the number of experts", with("mixtral", {{"num_experts_per_tok", "5"}}));
  CHECK_ERROR("[4, 32], but config.json implies [5, 32]", with("mixtral", {{"num_local_experts", "5"}}));
}

TEST_CASE("a missing, misshapen, unknown or damaged tensor is named") {
  CHECK_ERROR("lm_head.weight is missing", with("llama", {{"tie_word_embeddings", "false"}}));
  CHECK_ERROR("[40, 32], but config.json implies [48, 32]", with("llama", {{"intermediate_size", "48"}}));
  TinyCheckpoint checkpoint;
  checkpoint.tensors["model.norm.weight"].first = NAN;
  CHECK_ERROR("output_norm.weight holds an infinity, a NaN", converted(checkpoint));
  checkpoint.tensors["model.norm.weight"].type = TensorType::kQ8_0;
  CHECK_ERROR("norm.weight has the type Q8_0", converted(checkpoint));
  checkpoint = TinyCheckpoint("qwen3");
  checkpoint.config["model_type"] = "\"llama\"";
  CHECK_ERROR("k_norm.weight has no place", converted(checkpoint));
}

TEST_CASE("damaged safetensors files, and shards outside the folder, are refused") {
  TinyCheckpoint checkpoint;
  const std::string whole = checkpoint.files()["model.safetensors"];
  for (const size_t size : {size_t{0}, size_t{8}, size_t{100}, whole.size() - 1}) {
    checkpoint.other_files["model.safetensors"] = whole.substr(0, size);
    CHECK_ERROR("the file is incomplete", converted(checkpoint));
  }
  checkpoint.other_files["model.safetensors"] = "version https://git-lfs.github.com/spec/v1\n";
  CHECK_ERROR("git lfs pull", converted(checkpoint));
  checkpoint.sharded = true;
  for (const std::string name : {"../x", "/x", "a/../../x", "..\\\\x", "C:x", "x\\u0000", "", "a/COM1.bin", "nul"}) {
    checkpoint.other_files = {{"model.safetensors.index.json", R"({"weight_map": {"w": ")" + name + "\"}}"}};
    CHECK_ERROR("outside the folder", converted(checkpoint));
  }
}

}  // namespace
}  // namespace nf
