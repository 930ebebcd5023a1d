// host/hub/model_name.cpp: splits a name, and matches a tag to a repository's files.
#include "host/hub/model_name.h"

#include <algorithm>

#include "host/convert/safetensors.h"
#include "host/model_files.h"
#include "host/text/utf8.h"

namespace nf {
namespace {

bool is_plain(const std::string& path) { return stays_in_folder(path) && url_path(path) == path; }

// Removes the mark and all that follows it from the text, and returns the latter.
std::string cut_at(char mark, std::string& text, const std::string& fallback) {
  const size_t at = text.find(mark);
  if (at == std::string::npos) return fallback;
  std::string rest = text.substr(at + 1);
  text.resize(at);
  return rest;
}

bool is_model(const std::string& path) {
  constexpr const char* kCompanions[] = {"mmproj", "imatrix", "mtp-", "dflash-", "eagle3-", "dspark-"};
  const std::string name = path.substr(path.rfind('/') + 1);
  const auto marks = [&name](const char* word) { return name.find(word) != std::string::npos; };
  return name.ends_with(".gguf") && std::none_of(std::begin(kCompanions), std::end(kCompanions), marks) &&
         part_names(path)[0] == path;
}

bool has_tag(const std::string& path, const std::string& tag) {
  const std::string words = std::string(1, '/').append(lower_case(path));
  for (size_t at = 0; (at = words.find(tag, at + 1)) != std::string::npos;) {
    const char before = words[at - 1];
    const char after = words[at + tag.size()];
    if ((before == '-' || before == '.' || before == '/') && (after == '-' || after == '.')) return true;
  }
  return false;
}

}  // namespace

ModelName::ModelName(std::string_view text, const std::string& named_file) : repository(text), file(named_file) {
  for (const std::string_view site : {"https://", "huggingface.co/", "hf.co/"}) {
    if (repository.starts_with(site)) repository.erase(0, site.size());
  }
  const std::string choice = cut_at(':', repository, "");
  revision = cut_at('@', repository, revision);
  const bool names_file = choice.ends_with(".gguf");
  const bool is_tag = is_plain(choice) && choice.find('/') == std::string::npos;
  if (!is_plain(repository) || std::count(repository.begin(), repository.end(), '/') != 1 || !is_plain(revision) ||
      !(choice.empty() || names_file || is_tag)) {
    throw Error("a model is named OWNER/NAME[@REVISION][:TAG], not " + printable(text));
  }
  if (names_file && !file.empty() && file != choice) {
    throw Error("two files are named: " + printable(choice) + " and " + printable(file));
  }
  if (names_file) file = choice;
  if (file.empty()) tag = lower_case(choice);
  if (!file.empty() && !stays_in_folder(file)) throw Error(printable(file) + " is not a name inside a repository");
}

std::string ModelName::text() const {
  std::string result = repository;
  if (revision != "main") result.append("@").append(revision);
  if (!tag.empty() || !file.empty()) result.append(":").append(file.empty() ? tag : file);
  return result;
}

std::string ModelName::revision_step() const {
  std::string step;
  for (const char c : revision) step += c == '/' ? "%2F" : std::string(1, c);
  return step;
}

std::string pick_model(const std::vector<std::string>& files, const std::string& tag) {
  for (const std::string& wanted : tag.empty() ? std::vector<std::string>{"q4_k_m", "q8_0", ""} : std::vector{tag}) {
    for (const std::string& path : files) {
      if (is_model(path) && (wanted.empty() || has_tag(path, wanted))) return path;
    }
  }
  return {};
}

std::string url_path(std::string_view path) {
  std::string result;
  for (const char c : path) {
    if ((c >= '0' && c <= '9') || ((c | 32) >= 'a' && (c | 32) <= 'z') ||
        std::string_view("/-._~").find(c) != std::string_view::npos) {
      result += c;
    } else {
      result += {'%', "0123456789ABCDEF"[c >> 4 & 15], "0123456789ABCDEF"[c & 15]};
    }
  }
  return result;
}

}  // namespace nf
