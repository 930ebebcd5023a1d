// host/hub/cache.h: the folders of fetched models, in which one appears only once it is whole and has been checked.
//
//   <cache>/OWNER/NAME/converted-2-q8_0.gguf  made from the repository's safetensors
//   <cache>/OWNER/NAME/files/FILE             a GGUF file of the repository, or a link to it in the shared cache
//   <cache>/OWNER/NAME/tags/TAG               the name of the file that the tag picked
//   <cache>/OWNER/NAME/staging/               unfinished work, owned by whoever holds <cache>/OWNER/NAME/lock
//   <cache>/OWNER/NAME/revisions/REVISION/    the same, for a revision other than main
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "host/hub/model_name.h"

namespace nf {

// The folder of one revision of a repository, which need not exist.
class CacheFolder {
 public:
  CacheFolder(const std::string& cache, ModelName name);

  // The model that the name means, or nothing unless all its parts are here.
  std::string find() const;
  // The same for a file of the repository.
  std::string find(const std::string& file) const;
  void remember_pick(const std::string& file) const;

  const std::string& path() const { return path_; }
  std::string files() const { return path_ + "/files"; }
  std::string staging() const { return path_ + "/staging"; }
  std::string lock() const { return path_ + "/lock"; }
  // The name changes whenever the converter mends a fault. An older file stays, since receipts may name it by its hash.
  std::string converted(const std::string& variant = "") const {
    return path_ + "/converted-2-" + variant + "q8_0.gguf";
  }
  std::string converted_before() const { return path_ + "/converted-q8_0.gguf"; }

 private:
  std::string pick_record() const;

  ModelName name_;
  std::string path_;
};

struct CachedModel {
  std::string name;                // as `remove_cached` takes it, and for a model in use as -hf does
  std::vector<std::string> paths;  // its parts
  uint64_t bytes = 0;              // that removing it frees, so none for a link
};

// By name. A repository's unfinished downloads count as one model, OWNER/NAME:unfinished.
std::vector<CachedModel> list_cached(const std::string& cache);
// Takes a name from the list, or any other by which -hf finds the model. If one is not there, nothing is removed.
std::vector<CachedModel> remove_cached(const std::string& cache, const std::vector<std::string>& names);

// The names of the files at any depth, sorted. A link that leads nowhere is left out.
std::vector<std::string> files_below(const std::string& folder);
void make_folder_for(const std::string& file);
// Removes the folder, or those in it, if they hold no file.
void prune_folders(const std::string& folder);

}  // namespace nf
