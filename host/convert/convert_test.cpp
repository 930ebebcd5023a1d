// host/convert/convert_test.cpp: which type each tensor gets, GGUF as a source, and what a failure leaves behind.
#include "host/convert/convert.h"

#include <doctest/doctest.h>

#include <cmath>

#include "host/os/thread_pool.h"
#include "testing/checkpoint.h"
#include "testing/gguf_writer.h"
#include "testing/model.h"

namespace nf {
namespace {

using enum TensorType;

TEST_CASE("vectors are F32, rows that fit no block are 16-bit, and a Q4_0 model's head is Q8_0") {
  TinyCheckpoint checkpoint;
  const Unpacked tied = converted(checkpoint, kQ4_0);
  CHECK(tied.tensors.at("blk.0.ffn_up.weight").type == kQ4_0);
  CHECK(tied.tensors.at("blk.0.ffn_down.weight").type == kF16);
  CHECK(tied.tensors.at("output_norm.weight").type == kF32);
  CHECK(tied.tensors.at("token_embd.weight").type == kQ8_0);

  checkpoint.tensors["lm_head.weight"] = checkpoint.tensors["model.embed_tokens.weight"];
  checkpoint.config["tie_word_embeddings"] = "false";
  CHECK((converted(checkpoint, kQ4_0).bytes == tied.bytes));

  checkpoint.tensors["lm_head.weight"].first = 50;
  checkpoint.tensors["model.layers.0.mlp.down_proj.weight"].type = kBF16;
  const Unpacked untied = converted(checkpoint, kQ4_0);
  CHECK(untied.tensors.at("token_embd.weight").type == kQ4_0);
  CHECK(untied.tensors.at("output.weight").type == kQ8_0);
  CHECK(untied.tensors.at("blk.0.ffn_down.weight").type == kBF16);
  CHECK(parse_convert_type("BF16") == kBF16);
  CHECK_ERROR("use f32, f16, bf16, q8_0 or q4_0", parse_convert_type("q4_k"));
}

TEST_CASE("a checkpoint converts to the same bytes on every machine") {
  const auto digest = [](const char* model_type, TensorType type) {
    uint64_t hash = 0;
    for (const char c : converted(TinyCheckpoint(model_type), type).bytes)
      hash = hash * 1000003 + static_cast<uint8_t>(c);
    return hash;
  };
  CHECK(digest("llama", kQ8_0) == 430789568880998294U);
  CHECK(digest("gemma3_text", kQ4_0) == 1304301582264496775U);
  CHECK(digest("gpt2", kBF16) == 13173393009376115596U);
}

TEST_CASE("going through an F32 file changes no byte") {
  const ScratchFolder folder;
  const TinyCheckpoint checkpoint("gpt2");
  const std::string exact = folder.write("f32.gguf", converted(checkpoint).bytes);
  for (const TensorType type : {kF32, kF16, kBF16, kQ8_0, kQ4_0}) {
    convert(exact, folder / "out.gguf", {.type = type});
    CHECK((read_file(folder / "out.gguf") == converted(checkpoint, type).bytes));
  }
}

TEST_CASE("every tensor type converts, to the same bytes at any thread count") {
  constexpr TensorType kTypes[] = {kQ4_1,   kQ5_0,   kQ5_1,  kQ2_K,  kQ3_K,  kQ4_K, kQ5_K, kQ6_K,
                                   kIQ4_NL, kIQ4_XS, kTQ1_0, kTQ2_0, kMXFP4, kQ4_0, kF16};
  const ScratchFolder folder;
  const FileBytes seeded =
      seeded_file({.width = 256, .hidden = 256, .head_size = 64, .vocabulary = 600, .types = kTypes});
  const std::string source = folder.write("in.gguf", view(Bytes(seeded)));
  ThreadPool pool(3);
  uint64_t reported = 0;
  const auto progress = [&reported](uint64_t written, uint64_t /*total*/) { reported = written; };
  const Converted result = convert(source, folder / "one.gguf", {.progress = progress});
  convert(source, folder / "three.gguf", {.executor = pool.executor()});
  const Unpacked after(folder / "one.gguf");
  CHECK((after.bytes == read_file(folder / "three.gguf")));
  CHECK(result.bytes == after.bytes.size());
  CHECK(reported == result.bytes);
  for (const auto& [name, before] : Unpacked(source).tensors) {
    float largest = 0;
    float error = 0;
    for (size_t i = 0; i < before.values.size(); ++i) {
      largest = std::max(largest, std::abs(before.values[i]));
      error = std::max(error, std::abs(before.values[i] - after.tensors.at(name).values[i]));
    }
    const std::string& tensor = name;  // Clang 14 cannot capture a structured binding
    CHECK_MESSAGE(error <= largest / 253, tensor);
  }
}

TEST_CASE("the parts of a split model are joined, and a type that does not run is named") {
  const ScratchFolder folder;
  const std::string second = folder.write("m-00002-of-00002.gguf", gguf::written_part(1, 2, 2));
  const std::string first = folder.write("m-00001-of-00002.gguf", gguf::written_part(0, 2, 2));
  CHECK(convert(first, folder / "out.gguf").tensors == 2);
  CHECK_FALSE(Unpacked(folder / "out.gguf").keys.contains("split.count"));
  CHECK_ERROR("is also an input", convert(first, second));

  const auto describe = [](gguf::Writer& writer) {
    writer.put_tensor("w", TensorType{40}, std::vector<uint64_t>{256});
  };
  CHECK_ERROR("tensor w has the type NVFP4",
              convert(folder.write("iq.gguf", gguf::written_file(describe)), folder / "out.gguf"));
}

TEST_CASE("a conversion that fails leaves every file as it was") {
  const ScratchFolder folder;
  TinyCheckpoint checkpoint;
  checkpoint.tensors["model.layers.0.mlp.up_proj.weight"].first = 1e5;
  checkpoint.other_files["out.gguf"] = "old";
  for (const auto& [name, bytes] : checkpoint.files()) folder.write(name, bytes);
  CHECK_ERROR("ffn_up.weight has a weight too large for F16",
              convert(folder.path(), folder / "out.gguf", {.type = kF16}));
  for (const char* input : {"model.safetensors", "config.json", "tokenizer.json"}) {
    CHECK_ERROR("is also an input", convert(folder.path(), folder / input));
  }
  std::map<std::string, std::string> left;
  for (const std::string& name : folder.files()) left[name] = read_file(folder / name);
  CHECK((left == checkpoint.files()));
}

}  // namespace
}  // namespace nf
