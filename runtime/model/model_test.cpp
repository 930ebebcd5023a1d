// runtime/model/model_test.cpp: what loads, and what is refused by name.
#include <doctest/doctest.h>

#include <limits>

#include "testing/edited_file.h"
#include "testing/files.h"

namespace nf {
namespace {

using gguf::ValueType;

EditedFile seeded(Text architecture = "llama") { return EditedFile(Recipe{.architecture = architecture}); }
void load(const EditedFile& file) { const TestModel model(file.bytes()); }
std::vector<int32_t> logits_of(const TestModel& model) { return TestContext(model).all_logits(random_tokens(12)); }
std::vector<int32_t> logits_of(const EditedFile& file) { return logits_of(TestModel(file.bytes())); }

TEST_CASE("a split model gives the whole one's logits, with its head only in the second part") {
  const EditedFile whole(Recipe{.tied_head = false});
  EditedFile first = whole;
  EditedFile second;
  second.tensors.insert(first.tensors.extract("output.weight"));
  CHECK(logits_of(first) != logits_of(whole));

  for (EditedFile* part : {&first, &second}) {
    part->set_count("split.no", part == &first ? 0 : 1).set_count("split.count", 2);
    part->set_count("split.tensors.count", static_cast<uint32_t>(whole.tensors.size()));
  }
  CHECK(logits_of(TestModel(std::vector{first.bytes(), second.bytes()})) == logits_of(whole));
  CHECK_ERROR("is in 2 parts", load(first));
}

TEST_CASE("an unknown tensor type is refused with the tensor's name and the type") {
  for (const auto& [id, name] : {std::pair{4U, "Q4_2"}, {40U, "NVFP4"}, {36U, "IQ4_NL_4_4"}, {139U, "unknown"}}) {
    EditedFile file = seeded();
    file.tensors["blk.1.ffn_up.weight"] = {TensorType{id}, {64, 96}, {}};
    CHECK_ERROR("blk.1.ffn_up.weight has type " + std::to_string(id) + " (" + name + ")", load(file));
  }
}

TEST_CASE("a tensor that the graph would not use is refused") {
  const std::pair<const char*, const char*> strays[] = {
      {"llama", "blk.0.attn_q_norm.weight"},   {"llama", "blk.0.attn_norm.bias"},
      {"llama", "blk.2.attn_norm.weight"},     {"llama", "blk.0.ffn_gate_inp.weight"},
      {"llama", "position_embd.weight"},       {"llama", "rope_factors_long.weight"},
      {"llama", "blk.0.attn_q.scale"},         {"llama", "token_embd.bias"},
      {"qwen3", "blk.1.post_ffw_norm.weight"}, {"gemma3", "blk.0.attn_sinks.weight"},
      {"gpt2", "blk.0.ffn_gate.weight"},       {"gpt2", "rope_freqs.weight"},
  };
  for (const auto& stray : strays) {
    CHECK_ERROR(stray.second + std::string(" has no place"),
                load(seeded(stray.first).set_floats(stray.second, std::vector<float>(64, 1))));
  }
}

TEST_CASE("a fused QKV beside separate matrices is refused") {
  EditedFile file = seeded();
  file.tensors["blk.0.attn_qkv.weight"] = EditedFile(Recipe{.fused_qkv = true}).tensors.at("blk.0.attn_qkv.weight");
  CHECK_ERROR("blk.0.attn_qkv.weight repeats", load(file));
}

TEST_CASE("every weight that is missing, or has the wrong shape, is named") {
  for (const Architecture& architecture : kArchitectures) {
    const EditedFile whole = seeded(architecture.name);
    for (const auto& entry : whole.tensors) {
      const std::string& name = entry.first;
      const bool optional = (name.ends_with(".bias") && !name.ends_with("norm.bias") && !name.ends_with("dt.bias")) ||
                            name.ends_with("layer_output_scale.weight") ||
                            (architecture.has(kNormalisedValues) && name == "blk.1.attn_v.weight");
      std::string missing = name;  // a fused tensor goes by its first part
      if (name.ends_with("attn_qkv.weight") && architecture.mixer != MixerKind::kDeltaRule) missing = "attn_q.weight";
      if (name.ends_with("ffn_up.weight") && architecture.has(kFusedGateUp)) missing = "ffn_gate.weight";
      if (!optional) CHECK_ERROR(missing + " is missing", load(EditedFile(whole).erase(name)));

      EditedFile file = whole;
      EditedFile::Tensor& tensor = file.tensors[name];
      tensor.shape[0] *= 2;
      tensor.data.resize(2 * tensor.data.size());
      CHECK_ERROR(name + " has the wrong shape", load(file));
    }
  }
  EditedFile transposed = seeded();
  transposed.tensors["blk.0.ffn_up.weight"].shape = {96, 64};
  CHECK_ERROR("blk.0.ffn_up.weight has the wrong shape", load(transposed));
}

TEST_CASE("an infinity, a NaN or a huge weight is refused wherever it is") {
  const EditedFile whole(Recipe{.architecture = "gpt2", .types = kOnlyF32});
  for (const auto& entry : whole.tensors) {
    for (const float value :
         {std::numeric_limits<float>::quiet_NaN(), -std::numeric_limits<float>::infinity(), 0x1p28F}) {
      CHECK_ERROR(entry.first + " holds an infinity",
                  load(EditedFile(whole).set_float(entry.first, entry.second.data.size() / 4 - 1, value)));
    }
  }
  EditedFile blocks = seeded();
  FileBytes& data = blocks.tensors["token_embd.weight"].data;
  store_le<uint16_t>(&data[data.size() - 34], 0x7C00);
  CHECK_ERROR("token_embd.weight holds an infinity", load(blocks));
  CHECK_ERROR("rope_freqs.weight", load(EditedFile(Recipe{.rope_freqs = true}).set_float("rope_freqs.weight", 3, 0)));
}

TEST_CASE("a key that would change the result and is not implemented is refused") {
  CHECK_ERROR("'mamba' is not supported", load(seeded().set_text("general.architecture", "mamba")));
  CHECK_ERROR("'longrope' is not supported", load(seeded().set_text("llama.rope.scaling.type", "longrope")));
  CHECK_ERROR("qwen2.expert_count", load(seeded("qwen2").set_count("qwen2.expert_count", 8)));
  CHECK_ERROR("llama.expert_shared_count", load(seeded().set_count("llama.expert_shared_count", 1)));
  CHECK_ERROR("sliding_window", load(seeded("qwen2").set_count("qwen2.attention.sliding_window", 16)));
  CHECK_ERROR("attention.causal", load([] {
                EditedFile file = seeded();
                file.keys["llama.attention.causal"] = [](gguf::Writer& writer, Text key) {
                  writer.put_flag(key, false);
                };
                return file;
              }()));
  for (const std::string key : {"attention.clamp_kqv", "attention.max_alibi_bias", "attention.scale", "logit_scale",
                                "attn_logit_softcapping", "rope.scaling.yarn_log_multiplier"}) {
    CHECK_ERROR("llama." + key, load(seeded().set_real("llama." + key, 8)));
  }
  CHECK_ERROR("varies by layer", load(seeded().set_array("llama.attention.head_count_kv", ValueType::kI32, {2, 1})));
}

TEST_CASE("a list of sliding layers is not mistaken for a period") {
  const EditedFile windowed(Recipe{.architecture = "gemma3", .window = 4});
  for (const ValueType type : {ValueType::kBool, ValueType::kU32}) {
    CHECK_ERROR("sliding_window_pattern",
                load(EditedFile(windowed).set_array("gemma3.attention.sliding_window_pattern", type, {1, 1})));
  }
}

TEST_CASE("a key that is missing or makes no sense is named") {
  for (const std::string key : {"context_length", "embedding_length", "block_count", "feed_forward_length",
                                "attention.head_count", "attention.layer_norm_rms_epsilon"}) {
    CHECK_ERROR(key + " is missing", load(seeded().erase("llama." + key)));
    CHECK_ERROR(key, load(seeded().set_text("llama." + key, "7")));
    CHECK_ERROR(key, load(seeded().set_real("llama." + key, -1)));
  }
  CHECK_ERROR("block_count is 0", load(seeded().set_count("llama.block_count", 0)));
  CHECK_ERROR("block_count is 513", load(seeded().set_count("llama.block_count", 513)));
  CHECK_ERROR("4 query heads cannot share 3", load(seeded().set_count("llama.attention.head_count_kv", 3)));
  CHECK_ERROR("dimension_count is odd", load(seeded().set_count("llama.rope.dimension_count", 7)));
  CHECK_ERROR("dimension_count is 18", load(seeded().set_count("llama.rope.dimension_count", 18)));
  for (const float base : {0.0F, -10000.0F, std::numeric_limits<float>::infinity()}) {
    CHECK_ERROR("freq_base", load(seeded().set_real("llama.rope.freq_base", base)));
  }
}

TEST_CASE("keys that change nothing are accepted, and change nothing") {
  EditedFile file = seeded();
  file.set_count("llama.expert_count", 0).set_count("llama.vocab_size", 320).set_real("llama.rope.scaling.factor", 0);
  file.set_count("llama.attention.sliding_window", 1024).set_count("llama.attention.key_length", 16);
  file.set_array("llama.attention.head_count", ValueType::kI32, {4, 4}).erase("llama.rope.freq_base");
  CHECK(logits_of(file) == logits_of(seeded()));
}

TEST_CASE("a model loads from misaligned bytes into an arena of the stated size, and not one byte less") {
  FileBytes bytes = seeded_file({.architecture = "gemma3", .window = 4});
  const std::vector<int32_t> expected = logits_of(TestModel(bytes));
  bytes.insert(bytes.begin(), 0);
  gguf::File file;
  check(file.open(Bytes{bytes}.from(1)));
  Model model;
  Arena measured;
  check(model.plan({&file, 1}, measured));
  std::vector<uint8_t> memory(static_cast<size_t>(measured.needed()) + 1);

  Arena small(&memory[2], memory.size() - 2);
  check(model.plan({&file, 1}, small));
  CHECK(small.check().code == Code::kArenaTooSmall);
  CHECK(!model.load({&file, 1}, {}).ok());

  Arena exact(&memory[1], memory.size() - 1);
  check(model.plan({&file, 1}, exact));
  check(model.load({&file, 1}, {}));
  CHECK(TestContext(model, {.kernels = &best_kernels(detect_cpu())}).all_logits(random_tokens(12)) == expected);
  CHECK(model.load({&file, 1}, {.poll = {[](void*) { return 1; }}}).code == Code::kCancelled);
}

}  // namespace
}  // namespace nf
