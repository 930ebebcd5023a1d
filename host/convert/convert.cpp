// host/convert/convert.cpp: chooses each tensor's type, and writes the new file.
#include "host/convert/convert.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "host/convert/checkpoint.h"
#include "host/convert/convert_tensor.h"
#include "host/model_files.h"
#include "host/os/deferred_failure.h"
#include "host/os/files.h"
#include "host/text/utf8.h"

namespace nf {
namespace {

struct Target {
  const char* name;
  TensorType type;
  uint32_t file_type;  // its label in general.file_type
};
constexpr Target kTargets[] = {{"f32", TensorType::kF32, 0},
                               {"f16", TensorType::kF16, 1},
                               {"bf16", TensorType::kBF16, 32},
                               {"q8_0", TensorType::kQ8_0, 7},
                               {"q4_0", TensorType::kQ4_0, 2}};

// Small matrices that a model is sensitive to. Like vectors, they are always F32.
constexpr std::string_view kExactMatrices[] = {"position_embd.weight", "token_types.weight",   "cls.weight",
                                               "cls.output.weight",    ".ffn_gate_inp.weight", ".attn_54.weight"};
constexpr std::string_view kEmbeddingName = "token_embd.weight";
constexpr std::string_view kHeadName = "output.weight";

constexpr size_t kBytesCompared = size_t{1} << 22;  // at a time

const Target& target_named(std::string_view name) {
  for (const Target& target : kTargets) {
    if (target.name == lower_case(name)) return target;
  }
  throw Error("cannot convert to the type " + printable(name) + ": use f32, f16, bf16, q8_0 or q4_0");
}

ConvertSource open_gguf(const std::string& path) {
  const ModelFiles model(path);
  ConvertSource source;
  source.paths = model.paths();
  source.put_metadata = [model](gguf::Writer& writer) {
    for (const gguf::Entry& entry : model.parts()[0].entries()) {
      const bool is_storage = entry.key.starts_with("split.") || entry.key.starts_with("quantize.") ||
                              entry.key == "general.alignment" || entry.key == "general.file_type" ||
                              entry.key == "general.quantization_version";
      if (!is_storage) writer.put_entry(entry);
    }
  };
  std::set<std::string_view> names;
  for (size_t part = 0; part < model.parts().size(); ++part) {
    for (const gguf::Tensor& tensor : model.parts()[part].tensors()) {
      const std::string subject = printable(path) + ": tensor " + printable(view(tensor.name));
      if (!names.insert(view(tensor.name)).second) throw Error(subject + " appears twice");
      if (const TypeInfo type = type_info(tensor.type); !type.runs()) {
        throw Error(subject + " has the type " + type.name + " (" + std::to_string(static_cast<uint32_t>(tensor.type)) +
                    "), which is not supported");
      }
      source.tensors.push_back({.name = std::string(view(tensor.name)),
                                .type = tensor.type,
                                .shape = {tensor.shape, tensor.shape + std::max(tensor.rank, 1U)},
                                .data = tensor.data,
                                .file = model.mappings()[part]});
    }
  }
  return source;
}

ConvertSource open_source(const std::string& path) {
  std::error_code error;
  const std::filesystem::path file(path);
  const bool is_folder = std::filesystem::is_directory(file, error);
  return is_folder && std::filesystem::exists(file / "config.json", error) ? open_checkpoint(path) : open_gguf(path);
}

bool same_values(const SourceTensor& a, const SourceTensor& b) {
  if (a.type != b.type || a.shape != b.shape) return false;
  for (size_t at = 0; at < a.data.size(); at += kBytesCompared) {
    const size_t size = std::min(kBytesCompared, a.data.size() - at);
    if (view(a.data.slice(at, size)) != view(b.data.slice(at, size))) return false;
    a.file.release(a.data.slice(at, size));
    b.file.release(b.data.slice(at, size));
  }
  return true;
}

// Drops a head that only copies the embedding. Returns the name of the tensor that then serves as the head.
std::string_view settle_head(std::vector<SourceTensor>& tensors) {
  const auto named = [&](std::string_view name) {
    return std::find_if(tensors.begin(), tensors.end(), [name](const SourceTensor& t) { return t.name == name; });
  };
  const auto head = named(kHeadName);
  if (head == tensors.end()) return kEmbeddingName;
  if (named(kEmbeddingName) == tensors.end() || !same_values(*head, *named(kEmbeddingName))) return kHeadName;
  tensors.erase(head);
  return kEmbeddingName;
}

TensorType stored_type(const SourceTensor& tensor, TensorType wanted, std::string_view head) {
  const auto is_named = [&](std::string_view ending) { return tensor.name.ends_with(ending); };
  if (tensor.shape.size() == 1 || std::any_of(std::begin(kExactMatrices), std::end(kExactMatrices), is_named)) {
    return TensorType::kF32;
  }
  if (tensor.shape[0] % type_info(wanted).block_values != 0) {
    return tensor.type == TensorType::kBF16 ? TensorType::kBF16 : TensorType::kF16;
  }
  // No later layer averages out the head's errors, so it keeps eight bits.
  const bool needs_more = wanted == TensorType::kQ4_0 && tensor.type != wanted && tensor.name == head;
  return needs_more ? TensorType::kQ8_0 : wanted;
}

}  // namespace

TensorType parse_convert_type(std::string_view name) { return target_named(name).type; }

Converted convert(const std::string& source_path, const std::string& output, const ConvertOptions& options) {
  const Target& target = target_named(type_info(options.type).name);
  ConvertSource source = open_source(source_path);
  for (const std::string& path : source.paths) check_distinct(output, path);
  const std::string_view head = settle_head(source.tensors);
  const auto describe = [&](gguf::Writer& writer) {
    source.put_metadata(writer);
    writer.put_count("general.file_type", target.file_type);
    writer.put_count("general.quantization_version", 2);
    for (const SourceTensor& tensor : source.tensors) {
      writer.put_tensor(Text(tensor.name), stored_type(tensor, target.type, head), tensor.shape);
    }
  };
  gguf::Writer measured;
  describe(measured);

  OutputFile file(output);
  DeferredFailure failure;
  auto write = [&](Bytes bytes) { failure.attempt([&] { file.write(bytes); }); };
  gguf::Writer writer(measured, {[](void* to, Bytes bytes) { (*static_cast<decltype(write)*>(to))(bytes); }, &write});
  describe(writer);
  Converted result{.tensors = static_cast<uint32_t>(source.tensors.size()), .bytes = measured.size()};
  const auto emit = [&](Bytes piece) {
    writer.put_data(piece);
    failure.rethrow();
    if (options.progress) options.progress(writer.written(), result.bytes);
  };
  for (const SourceTensor& tensor : source.tensors) {
    convert_tensor(tensor, stored_type(tensor, target.type, head), options.executor, emit);
    writer.end_tensor();
    result.weights += tensor.values();
  }
  failure.rethrow();
  check(writer.finish());
  file.commit();
  return result;
}

}  // namespace nf
