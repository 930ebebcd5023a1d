// runtime/model/known_keys_test.cpp: which keys are refused, and which are accepted because they change nothing.
#include <doctest/doctest.h>

#include <cmath>

#include "testing/edited_file.h"
#include "testing/files.h"

namespace nf {
namespace {

using gguf::ValueType;

EditedFile seeded(Text architecture = "llama") { return EditedFile(Recipe{.architecture = architecture}); }
EditedFile yarn() { return EditedFile(Recipe{.rope_scaling = "yarn", .rope_factor = 4}); }
void load(const EditedFile& file) { const TestModel model(file.bytes()); }

std::vector<int32_t> logits_of(const EditedFile& file) {
  const TestModel model(file.bytes());
  return TestContext(model).all_logits(random_tokens(6));
}

EditedFile with_flag(EditedFile file, const std::string& key, bool value) {
  file.keys[key] = [value](gguf::Writer& writer, Text name) { writer.put_flag(name, value); };
  return file;
}

TEST_CASE("an unknown key is refused by name, whatever its prefix, type and value") {
  for (const std::string key : {"prism.hadamard.version", "xielu.beta", "adapter.lora.alpha", "qwen2.rope.freq_base",
                                "llama.hidden_activation", "llama.attention.rope_pattern", "llama.new_thing",
                                "llama.vocab_size_unpadded", "llama.", "llama", "generally.name", "vocab_size"}) {
    const std::string refusal = "the key " + key + " could change the result";
    CHECK_ERROR(refusal, load(seeded().set_count(key, 0)));
    CHECK_ERROR(refusal, load(seeded().set_real(key, 1)));
    CHECK_ERROR(refusal, load(seeded().set_text(key, "")));
    CHECK_ERROR(refusal, load(seeded().set_array(key, ValueType::kU32, {})));
    CHECK_ERROR(refusal, load(with_flag(seeded(), key, false)));
  }
  CHECK_ERROR("or remove the key", load(seeded().set_count("prism.hadamard.block_size", 128)));
}

TEST_CASE("a key that one family reads is refused in a family that does not") {
  const std::pair<const char*, const char*> strays[] = {
      {"gpt2", "gpt2.rope.freq_base"},         {"cosmos", "cosmos.rope.scaling.factor"},
      {"qwen2", "qwen2.rope.freq_base_swa"},   {"qwen3moe", "qwen3moe.leading_dense_block_count"},
      {"llama", "llama.nextn_predict_layers"}, {"qwen3", "qwen3.use_parallel_residual"},
  };
  for (const auto& stray : strays) CHECK_ERROR(stray.second, load(seeded(stray.first).set_real(stray.second, 100)));
  for (const std::string key : {"qwen3moe.expert_weights_norm", "qwen3moe.norm_top_k_prob"}) {
    CHECK_ERROR(key, load(with_flag(seeded("qwen3moe"), key, false)));
    CHECK(logits_of(with_flag(seeded("qwen3moe"), key, true)) == logits_of(seeded("qwen3moe")));
  }
}

TEST_CASE("a list is not taken for one number") {
  const EditedFile windowed(Recipe{.architecture = "gemma3", .window = 4});
  for (const std::string key : {"attention.sliding_window", "attention.sliding_window_pattern", "block_count"}) {
    CHECK_ERROR(key + " is a list", load(EditedFile(windowed).set_array("gemma3." + key, ValueType::kU32, {2, 2})));
  }
  CHECK_ERROR("llama.logit_scale", load(seeded().set_array("llama.logit_scale", ValueType::kU32, {1, 2})));
}

TEST_CASE("a file with hundreds of harmless keys is still checked") {
  EditedFile file = seeded();
  for (int i = 0; i < 300; ++i) file.set_count("llama.vision." + std::to_string(i), 1);
  CHECK(logits_of(file) == logits_of(seeded()));
  CHECK_ERROR("llama.wholly_new", load(file.set_count("llama.wholly_new", 0)));
}

TEST_CASE("the keys of published files are accepted in every family, and change nothing") {
  for (const Architecture& architecture : kArchitectures) {
    const std::string prefix = architecture.name + std::string(".");
    EditedFile file = seeded(architecture.name);
    for (const char* key : {"general.base_model.0.name", "general.quantized_by", "general.source.url",
                            "quantize.imatrix.file", "imatrix.datasets", "mradermacher.convert_type"}) {
      file.set_text(key, "text");
    }
    file.set_real("general.sampling.temp", 0.5).set_count("general.parameter_count", 7);
    file.set_count(prefix + "vocab_size", 320).set_count(prefix + "pooling_type", 3);
    file.set_count(prefix + "mm.tokens_per_image", 256).set_text(prefix + "tensor_data_layout", "Meta AI original pth");
    file.set_count(prefix + "expert_shared_feed_forward_length", 0).set_count(prefix + "nextn_predict_layers", 0);
    file.set_real(prefix + "logit_scale", 1).set_real(prefix + "attention.max_alibi_bias", 0);
    for (const auto& [key, own] : seeded(architecture.name).keys)
      file.keys[key] = own;  // some families read one of those
    CHECK(logits_of(with_flag(file, prefix + "rope.scaling.finetuned", true)) == logits_of(seeded(architecture.name)));
  }
  CHECK(logits_of(with_flag(seeded("qwen2"), "qwen2.use_parallel_residual", true)) == logits_of(seeded("qwen2")));
  CHECK_ERROR("tensor_data_layout is 'other'", load(seeded().set_text("llama.tensor_data_layout", "other")));
}

TEST_CASE("a YaRN key is refused where it would change the result") {
  CHECK_ERROR("yarn_truncate is false", load(with_flag(yarn(), "llama.rope.scaling.yarn_truncate", false)));
  for (const float value : {0.0F, 0.5F, -1.0F}) {
    CHECK_ERROR("yarn_ext_factor", load(yarn().set_real("llama.rope.scaling.yarn_ext_factor", value)));
  }
  for (const float value : {0.0F, 1.0F, 1.1387F}) {
    CHECK_ERROR("yarn_attn_factor", load(yarn().set_real("llama.rope.scaling.yarn_attn_factor", value)));
  }
  CHECK_ERROR("yarn_attn_factor", load(seeded().set_real("llama.rope.scaling.yarn_attn_factor", 2)));
}

TEST_CASE("a YaRN key is accepted where it changes nothing") {
  EditedFile file = with_flag(yarn(), "llama.rope.scaling.yarn_truncate", true);
  file.set_real("llama.rope.scaling.yarn_ext_factor", 1);
  file.set_real("llama.rope.scaling.yarn_attn_factor", static_cast<float>(1 + 0.1 * std::log(4.0)));
  CHECK(logits_of(file) == logits_of(yarn()));

  EditedFile unscaled = with_flag(seeded(), "llama.rope.scaling.yarn_truncate", false);
  unscaled.set_real("llama.rope.scaling.yarn_ext_factor", 0).set_real("llama.rope.scaling.yarn_attn_factor", 1);
  CHECK(logits_of(unscaled) == logits_of(seeded()));
  CHECK(logits_of(unscaled.set_text("llama.rope.scaling.type", "yarn")) == logits_of(seeded()));
}

}  // namespace
}  // namespace nf
