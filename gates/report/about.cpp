// gates/report/about.cpp: names models, texts and settings.
#include "gates/report/about.h"

#include <algorithm>
#include <filesystem>
#include <map>

#include "gguf/keys.h"

namespace nf {
namespace {

// By general.file_type, as llama.cpp numbers them.
constexpr const char* kFileTypes[] = {
    "F32",    "F16",     "Q4_0",   "Q4_1",   "",       "",       "",       "Q8_0",  "Q5_0",    "Q5_1",   "Q2_K",
    "Q3_K_S", "Q3_K_M",  "Q3_K_L", "Q4_K_S", "Q4_K_M", "Q5_K_S", "Q5_K_M", "Q6_K",  "IQ2_XXS", "IQ2_XS", "Q2_K_S",
    "IQ3_XS", "IQ3_XXS", "IQ1_S",  "IQ4_NL", "IQ3_S",  "IQ3_M",  "IQ2_S",  "IQ2_M", "IQ4_XS",  "IQ1_M",  "BF16"};

constexpr std::string_view kUnsaid[] = {"threads", "batch-size", "kernel",       "parallel",   "out",
                                        "shard",   "timeout",    "api-key-file", "save-logits"};

std::string model_text(const std::string& path) {
  const FileFacts facts{ModelFiles(path)};
  return file_name(path) + " (" + (facts.name.empty() ? "" : facts.name + ", ") + facts.type + ", " +
         size_text(facts.bytes) + ")";
}

std::string value_text(const Flag& flag, const std::string& value) {
  if (flag.key() == "model" || flag.key() == "reference") return model_text(value);
  if (flag.value == "URL") return public_address(value);
  return flag.is_switch() ? "yes" : flag.is_local_path() ? file_name(value) : value;
}

}  // namespace

FileFacts::FileFacts(const ModelFiles& files) {
  std::map<TensorType, uint64_t> values;
  for (const gguf::File& part : files.parts()) {
    bytes += part.bytes().size();
    for (const gguf::Tensor& tensor : part.tensors()) values[tensor.type] += tensor.values();
  }
  gguf::Keys keys(files.parts()[0], "general");
  name = printable(view(keys.text("name", {})));
  if (const uint32_t label = keys.count("file_type", UINT32_MAX); label < std::size(kFileTypes))
    type = kFileTypes[label];
  if (!type.empty() || values.empty()) return;
  type = type_info(std::ranges::max_element(values, {}, [](const auto& entry) { return entry.second; })->first).name;
}

std::string file_name(const std::string& path) {
  const std::filesystem::path whole(path);
  return printable((whole.has_filename() ? whole : whole.parent_path()).filename().string());
}

std::string public_address(std::string_view url) {
  const size_t host = url.find("://") == std::string_view::npos ? 0 : url.find("://") + 3;
  const std::string_view rest = url.substr(url.rfind('@') == std::string_view::npos ? host : url.rfind('@') + 1);
  return printable(
      std::string(url.substr(0, min(host, url.find('@')))).append(rest.substr(0, rest.find_first_of("?#"))));
}

Table describe_settings(const std::vector<Flag>& flags, const Settings& settings) {
  Table about;
  for (const Flag& flag : flags) {
    if (std::ranges::count(kUnsaid, flag.key()) != 0) continue;
    const std::string name = flag.key() == "file" ? "text" : std::string(flag.key());
    if (flag.takes_ids()) {
      for (const auto& ids : settings.id_lists(flag))
        about.push_back({"text", std::to_string(ids.size()) + " token ids"});
      continue;
    }
    for (const std::string& value : settings.all(flag)) about.push_back({name, printable(value_text(flag, value))});
  }
  return about;
}

}  // namespace nf
