// host/model_files.cpp: finds the parts of a model, and explains a path that is not one.
#include "host/model_files.h"

#include <algorithm>
#include <charconv>
#include <filesystem>

#include "gguf/keys.h"

namespace nf {
namespace {

namespace fs = std::filesystem;

std::string five_digits(uint32_t number) { return std::to_string(100000 + number).substr(1); }

// 0 unless the text is all digits.
uint32_t number_in(std::string_view text) {
  uint32_t number = 0;
  const char* end = text.data() + text.size();
  return std::from_chars(text.data(), end, number).ptr == end ? number : 0;
}

[[noreturn]] void explain_folder(const std::string& path) {
  std::error_code error;
  std::vector<std::string> models;
  for (const fs::directory_entry& entry : fs::directory_iterator(path, error)) {
    if (entry.path().extension() == ".gguf") models.push_back(entry.path().string());
  }
  const std::string folder = printable(path);
  if (!models.empty()) {
    throw Error(folder + " is a folder: name a file in it, such as " +
                printable(*std::min_element(models.begin(), models.end())));
  }
  if (fs::exists(fs::path(path) / "config.json", error)) {
    throw Error(folder + " is a Hugging Face folder, not a GGUF file: run `nofloat convert " + folder +
                " -o model.gguf` first");
  }
  throw Error(folder + " is a folder, not a GGUF file");
}

}  // namespace

std::vector<std::string> part_names(const std::string& name) {
  const size_t suffix_size = std::string_view("-00001-of-00003.gguf").size();
  if (name.size() < suffix_size) return {name};
  const std::string prefix = name.substr(0, name.size() - suffix_size);
  const std::string suffix = name.substr(prefix.size());
  const uint32_t count = number_in(suffix.substr(10, 5));
  const uint32_t number = number_in(suffix.substr(1, 5));
  if (suffix[0] != '-' || suffix.substr(6, 4) != "-of-" || suffix[15] != '.' || number == 0 || number > count) {
    return {name};
  }
  std::vector<std::string> names;
  for (uint32_t part = 1; part <= count; ++part) names.push_back(prefix + "-" + five_digits(part) + suffix.substr(6));
  return names;
}

ModelFiles::ModelFiles(const std::string& path) {
  add(path);
  gguf::Keys split(parts_[0], "split");
  if (const uint32_t count = split.count("count", 1); count > 1) {
    const std::vector<std::string> names = part_names(path);
    if (names.size() != count) {
      throw Error(printable(path) + " is one of " + std::to_string(count) +
                  " parts, whose names must end like -00001-of-" + five_digits(count) + ".gguf");
    }
    paths_.clear();
    parts_.clear();
    mappings_.clear();
    for (const std::string& name : names) {
      std::error_code error;
      if (!fs::exists(name, error)) throw Error("a part of the model is missing: " + printable(name));
      add(name);
    }
  }
  check(gguf::check_parts(parts_), path);
}

void ModelFiles::add(const std::string& path) {
  std::error_code error;
  if (fs::is_directory(path, error)) explain_folder(path);
  const Bytes bytes = mappings_.emplace_back(path).bytes();
  if (bytes.empty()) throw Error(printable(path) + ": the file is incomplete: it is empty; download or copy it again");
  check(parts_.emplace_back().open(bytes), path);
  paths_.push_back(path);
}

}  // namespace nf
