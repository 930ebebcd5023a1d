// host/hub/cache.cpp: finds, lists and removes cached models.
#include "host/hub/cache.h"

#include <algorithm>
#include <filesystem>

#include "host/convert/safetensors.h"
#include "host/model_files.h"
#include "host/os/file_lock.h"
#include "host/os/files.h"
#include "host/text/suggestion.h"
#include "host/text/utf8.h"

namespace nf {
namespace {

namespace fs = std::filesystem;

bool is_file(const std::string& path) {
  std::error_code error;
  return fs::is_regular_file(path, error);
}

std::vector<std::string> entries_of(const std::string& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); entry != fs::directory_iterator(); entry.increment(error)) {
    names.push_back(entry->path().filename().string());
  }
  return names;
}

std::string joined(std::string folder, const std::string& name) { return folder.append("/").append(name); }

// The cache's folder may hold other things, so only one with a lock file counts.
void list_folder(const std::string& cache, ModelName name, std::vector<CachedModel>& models) {
  const CacheFolder folder(cache, name);
  if (!is_file(folder.lock())) return;
  const auto add = [&](const std::string& file, const std::string& path) {
    name.file = file;
    if (models.empty() || models.back().name != name.text()) models.push_back({name.text(), {}});
    models.back().paths.push_back(path);
    std::error_code error;
    const uint64_t size = fs::is_symlink(path, error) ? 0 : fs::file_size(path, error);
    if (!error) models.back().bytes += size;
  };
  for (const std::string& file : entries_of(folder.path())) {
    const std::string path = joined(folder.path(), file);
    if (file.starts_with("converted-") && is_file(path)) add(path == folder.converted() ? "" : file, path);
  }
  for (const std::string& file : files_below(folder.files())) add(part_names(file)[0], joined(folder.files(), file));
  for (const std::string& file : files_below(folder.staging())) add("unfinished", joined(folder.staging(), file));
}

void list_repository(const std::string& cache, const std::string& repository, std::vector<CachedModel>& models) {
  if (!stays_in_folder(repository) || url_path(repository) != repository) return;
  ModelName name(repository);
  list_folder(cache, name, models);
  for (std::string revision : entries_of(joined(cache, repository) + "/revisions")) {
    for (size_t at = 0; (at = revision.find("%2F")) != std::string::npos;) revision.replace(at, 3, 1, '/');
    name.revision = revision;
    list_folder(cache, name, models);
  }
}

const CachedModel& find_listed(const std::string& cache, const std::vector<CachedModel>& models,
                               const std::string& typed) {
  for (const CachedModel& model : models) {
    if (model.name == typed) return model;  // even a file that only -hff can name
  }
  ModelName name(typed);
  name.repository = lower_case(name.repository);
  const std::string path = CacheFolder(cache, name).find();
  std::vector<std::string_view> names;
  for (const CachedModel& model : models) {
    if (model.name == name.text() || model.paths[0] == path) return model;
    names.push_back(model.name);
  }
  const std::string hint = suggestion(name.text(), names);
  throw Error(printable(name.text()) + " is not in the cache" + (hint.empty() ? "; see nofloat cache list" : hint));
}

}  // namespace

CacheFolder::CacheFolder(const std::string& cache, ModelName name)
    : name_(std::move(name)), path_(joined(cache, lower_case(name_.repository))) {  // the Hub ignores its letter case
  if (cache.empty()) throw Error("there is no cache folder: set NOFLOAT_CACHE");
  if (name_.revision != "main") path_.append("/revisions/").append(name_.revision_step());
}

std::string CacheFolder::find() const {
  if (!name_.file.empty()) return find(name_.file);
  if (name_.tag.empty() && is_file(converted())) return converted();
  const std::string picked = is_file(pick_record()) ? read_file(pick_record()) : "";
  return stays_in_folder(picked) ? find(picked) : "";
}

std::string CacheFolder::find(const std::string& file) const {
  const std::vector<std::string> paths = part_names(joined(files(), file));
  return std::all_of(paths.begin(), paths.end(), is_file) ? paths[0] : "";
}

void CacheFolder::remember_pick(const std::string& file) const {
  make_folder_for(pick_record());
  write_file(pick_record(), file);
}

std::string CacheFolder::pick_record() const { return path_ + "/tags/" + (name_.tag.empty() ? "@none" : name_.tag); }

std::vector<CachedModel> list_cached(const std::string& cache) {
  std::vector<CachedModel> models;
  for (const std::string& owner : entries_of(cache)) {
    for (const std::string& name : entries_of(joined(cache, owner)))
      list_repository(cache, joined(owner, name), models);
  }
  std::sort(models.begin(), models.end(), [](const CachedModel& a, const CachedModel& b) { return a.name < b.name; });
  return models;
}

std::vector<CachedModel> remove_cached(const std::string& cache, const std::vector<std::string>& names) {
  const std::vector<CachedModel> models = list_cached(cache);
  std::vector<CachedModel> chosen;
  for (const std::string& name : names) {
    const CachedModel& model = find_listed(cache, models, name);
    const auto is_same = [&model](const CachedModel& other) { return other.name == model.name; };
    if (std::none_of(chosen.begin(), chosen.end(), is_same)) chosen.push_back(model);
  }
  for (const CachedModel& model : chosen) {
    const CacheFolder folder(cache, ModelName(model.name.substr(0, model.name.find(':'))));
    const FileLock lock(folder.lock());
    for (const std::string& path : model.paths) {
      std::error_code error;
      fs::remove(path, error);
      if (error) throw Error("cannot remove " + printable(path) + ": " + error.message());
    }
    prune_folders(folder.files());
    prune_folders(folder.staging());
  }
  return chosen;
}

std::vector<std::string> files_below(const std::string& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::recursive_directory_iterator entry(folder, error); entry != end(entry); entry.increment(error)) {
    if (is_file(entry->path().string())) names.push_back(entry->path().lexically_relative(folder).generic_string());
  }
  std::sort(names.begin(), names.end());
  return names;
}

void make_folder_for(const std::string& file) {
  const fs::path folder = fs::path(file).parent_path();
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) throw Error("cannot make " + printable(folder.string()) + ": " + error.message() + "; set NOFLOAT_CACHE");
}

void prune_folders(const std::string& folder) {
  std::error_code error;
  if (!fs::is_directory(fs::symlink_status(folder, error))) return;
  for (const std::string& name : entries_of(folder)) prune_folders(joined(folder, name));
  fs::remove(folder, error);
}

}  // namespace nf
