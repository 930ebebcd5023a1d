// host/convert/safetensors.cpp: checks a file's header, which is a length and then JSON, against its data.
#include "host/convert/safetensors.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "host/json/json.h"
#include "host/text/utf8.h"

namespace nf {

bool stays_in_folder(std::string_view name) {
  const auto is_unsafe = [](unsigned char c) { return c < ' ' || c == 0x7F || c == '\\' || c == ':'; };
  if (std::any_of(name.begin(), name.end(), is_unsafe)) return false;
  // No step may be empty, or end in a dot or a space, which Windows drops. That covers "/x", "." and "..".
  const std::string steps = std::string("/").append(name).append("/");
  return steps.find("//") == std::string::npos && steps.find("./") == std::string::npos &&
         steps.find(" /") == std::string::npos;
}

namespace {

// On Windows these names lead to a device from any folder, whatever their extension.
bool names_device(std::string_view name) {
  const std::string_view last = name.substr(name.rfind('/') + 1);
  const std::string stem = lower_case(last.substr(0, last.find_first_of(". ")));
  const bool is_port =
      stem.size() == 4 && (stem.starts_with("com") || stem.starts_with("lpt")) && stem[3] >= '0' && stem[3] <= '9';
  return is_port || stem == "con" || stem == "prn" || stem == "aux" || stem == "nul" || stem == "conin$" ||
         stem == "conout$";
}

}  // namespace

std::vector<std::string> shard_names(const std::string& index_path) {
  const JsonDocument index = JsonDocument::read(index_path);
  const Json weight_map = index.root()["weight_map"];
  std::set<std::string_view> names;
  for (const Json& shard : weight_map) {
    if (!stays_in_folder(shard.string()) || names_device(shard.string())) {
      shard.fail("names a file outside the folder: " + printable(shard.string()));
    }
    names.insert(shard.string());
  }
  if (names.empty()) weight_map.fail("lists no files");
  return {names.begin(), names.end()};
}

TensorType StoredTensor::float_type(std::string_view name) const {
  for (const TensorType type : {TensorType::kF32, TensorType::kF16, TensorType::kBF16}) {
    if (dtype != type_info(type).name) continue;
    uint64_t bytes = type_info(type).block_bytes;
    for (const uint64_t length : shape)
      bytes = length != 0 && bytes > UINT64_MAX / length ? UINT64_MAX : bytes * length;
    if (bytes != data.size())
      throw Error("tensor " + printable(name) + " does not have the bytes that its shape needs");
    return type;
  }
  throw Error("tensor " + printable(name) + " has the type " + printable(dtype) +
              ", and only F32, F16 and BF16 convert");
}

Safetensors::Safetensors(const std::string& folder) {
  std::error_code error;
  const std::string index = folder + "/" + kShardIndexName;
  if (const std::string whole = folder + "/" + kSafetensorsName; std::filesystem::exists(whole, error)) {
    add(whole);
  } else if (std::filesystem::exists(index, error)) {
    paths.push_back(index);
    for (const std::string& name : shard_names(index)) add((std::filesystem::path(folder) / name).string());
  } else {
    throw Error(printable(folder) + " has neither " + kSafetensorsName + " nor " + kShardIndexName +
                ", and other kinds of checkpoint do not convert");
  }
}

void Safetensors::add(const std::string& path) {
  const MappedFile file(path);
  const Bytes bytes = file.bytes();
  const auto fail = [&path](const std::string& complaint) { throw Error(printable(path) + ": " + complaint); };
  if (view(bytes).starts_with("version https://git-lfs")) fail("this is a Git LFS pointer: run `git lfs pull`");
  if (bytes.size() > 8 && bytes[8] != '{') fail("this is not a safetensors file");
  if (bytes.size() < 8 || load_le<uint64_t>(bytes.data()) > bytes.size() - 8) {
    fail("the file is incomplete: it ends inside its header; download or copy it again");
  }
  const auto header_size = static_cast<size_t>(load_le<uint64_t>(bytes.data()));
  if (header_size > JsonDocument::kMaxBytes) fail("its header is too large");
  const JsonDocument header(std::string(view(bytes.slice(8, header_size))), path);
  const Bytes data = bytes.from(8 + header_size);
  size_t unclaimed = data.size();
  for (const Json& entry : header.root()) {
    if (entry.key() == "__metadata__") continue;
    const int64_t begin = entry["data_offsets"].at(0).integer();
    const int64_t end = entry["data_offsets"].at(1).integer();
    if (begin < 0 || end < begin) entry.fail("has impossible offsets");
    if (static_cast<uint64_t>(end) > data.size()) {
      fail("the file is incomplete: tensor " + printable(entry.key()) + " is cut off; download or copy it again");
    }
    StoredTensor tensor{.dtype = std::string(entry["dtype"].string()),
                        .shape = {},
                        .data = data.slice(static_cast<size_t>(begin), static_cast<size_t>(end - begin)),
                        .file = file};
    if (tensor.data.size() > unclaimed) entry.fail("overlaps another tensor");
    unclaimed -= tensor.data.size();
    for (const Json& length : entry["shape"]) tensor.shape.push_back(length.count());
    if (!tensors.emplace(entry.key(), std::move(tensor)).second) entry.fail("appears twice");
  }
  paths.push_back(path);
}

}  // namespace nf
