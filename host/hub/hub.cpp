// host/hub/hub.cpp: keeps the cache, in which a model appears only once it is whole and has been checked.
//
//   <cache>/OWNER/NAME/converted-2-q8_0.gguf made from the repository's safetensors
//   <cache>/OWNER/NAME/files/FILE            a GGUF file of the repository
//   <cache>/OWNER/NAME/staging/              work in progress, owned by whoever holds <cache>/OWNER/NAME/lock
#include "host/hub/hub.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "host/convert/checkpoint.h"
#include "host/convert/checkpoint_config.h"
#include "host/convert/convert.h"
#include "host/convert/safetensors.h"
#include "host/hub/download.h"
#include "host/model_files.h"
#include "host/os/file_lock.h"
#include "host/os/files.h"
#include "host/os/progress.h"
#include "host/text/utf8.h"

namespace nf {
namespace {

namespace fs = std::filesystem;

// The name changes whenever the converter mends a fault. An older file stays, since receipts may name it by its hash.
constexpr const char* kConverted = "/converted-2-q8_0.gguf";
constexpr const char* kConvertedBefore = "/converted-q8_0.gguf";

// Without the blanks around it, as a value pasted or read from a file has them. Empty if it is not set.
std::string variable(const char* name) {
  const char* value = std::getenv(name);
  std::string text = value == nullptr ? "" : value;
  text.erase(text.find_last_not_of(" \t\r\n") + 1);
  return text.erase(0, text.find_first_not_of(" \t\r\n"));
}

std::string default_cache() {
  constexpr std::pair<const char*, const char*> kPlaces[] = {
      {"NOFLOAT_CACHE", ""}, {"XDG_CACHE_HOME", "/nofloat"}, {"LOCALAPPDATA", "/nofloat"}, {"HOME", "/.cache/nofloat"}};
  for (const auto& [name, below] : kPlaces) {
    if (!variable(name).empty()) return variable(name) + below;
  }
  return {};
}

void make_folders(const fs::path& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) throw Error("cannot make " + printable(path.string()) + ": " + error.message() + "; set NOFLOAT_CACHE");
}

// The work of bringing one model into the cache, under its repository's lock.
class Fetch {
 public:
  Fetch(const Hub& hub, const std::string& repository, const std::string& folder)
      : hub_(hub), repository_(repository), staging_(folder + "/staging"), lock_(folder + "/lock") {
    clear();  // of what a killed process left
  }
  Fetch(const Fetch&) = delete;
  Fetch& operator=(const Fetch&) = delete;
  ~Fetch() { clear(); }

  void gguf_parts(const std::vector<std::string>& names, const std::string& destination) const {
    for (const std::string& name : names) require(name);
    static_cast<void>(ModelFiles(staged(names[0])));
    for (const std::string& name : names) {
      const fs::path path = fs::path(destination) / name;
      make_folders(path.parent_path());
      publish_file(staged(name), path.string());
    }
  }

  void checkpoint(const std::string& destination) const {
    const std::string advice = "; check the name, or name one of its GGUF files with -hff";
    require("config.json", advice);
    static_cast<void>(CheckpointConfig(staged("config.json")));  // refuses before the long download
    for (const char* name : kCheckpointExtras) download(name);
    if (!download(kSafetensorsName)) {
      if (!download(kShardIndexName)) throw Error(repository_ + " has no safetensors" + advice);
      for (const std::string& name : shard_names(staged(kShardIndexName))) require(name);
    }
    ProgressLine line("converting " + repository_, hub_.show_progress);
    const auto progress = [&line](uint64_t written, uint64_t total) { line.update(written, total); };
    const std::string converted = staging_ + "/converted.gguf";
    convert(staging_ + "/files", converted,
            {.type = TensorType::kQ8_0, .executor = hub_.executor, .progress = progress});
    publish_file(converted, destination);
  }

 private:
  void clear() const {
    std::error_code ignored;
    fs::remove_all(staging_, ignored);
  }

  std::string staged(const std::string& name) const { return staging_ + "/files/" + name; }

  bool download(const std::string& name) const {
    make_folders(fs::path(staged(name)).parent_path());
    const std::string endpoint = hub_.endpoint.substr(0, hub_.endpoint.find_last_not_of('/') + 1);
    const Download file{.url = endpoint + "/" + repository_ + "/resolve/main/" + url_path(name),
                        .token = hub_.token,
                        .label = repository_ + "/" + name,
                        .show_progress = hub_.show_progress};
    return file.save_as(staged(name));
  }

  void require(const std::string& name, const std::string& advice = "; check both names") const {
    if (!download(name)) throw Error("the server has no " + printable(name) + " in " + repository_ + advice);
  }

  const Hub& hub_;
  const std::string& repository_;
  std::string staging_;
  FileLock lock_;
};

}  // namespace

Hub Hub::from_environment() {
  Hub hub;
  if (const std::string endpoint = variable("HF_ENDPOINT"); !endpoint.empty()) hub.endpoint = endpoint;
  hub.token = variable("HF_TOKEN");
  hub.cache = default_cache();
  const std::string offline = lower_case(variable("HF_HUB_OFFLINE"));
  hub.offline = offline == "1" || offline == "true" || offline == "yes" || offline == "on";
  hub.show_progress = standard_error_is_terminal();
  return hub;
}

std::string Hub::fetch(const std::string& repository, const std::string& file) const {
  if (!stays_in_folder(repository) || url_path(repository) != repository ||
      std::count(repository.begin(), repository.end(), '/') != 1) {
    throw Error("a repository is named OWNER/NAME, not " + printable(repository) +
                (repository.find(':') != std::string::npos ? "; -hff FILE picks one of its GGUF files" : ""));
  }
  if (!file.empty() && !stays_in_folder(file)) throw Error(printable(file) + " is not a name inside a repository");
  if (cache.empty()) throw Error("there is no cache folder: set NOFLOAT_CACHE");

  const std::string folder = cache + "/" + lower_case(repository);  // the hub ignores its letter case
  const std::vector<std::string> paths = part_names(folder + (file.empty() ? kConverted : "/files/" + file));
  const auto is_cached = [&paths] {
    std::error_code error;
    return std::all_of(paths.begin(), paths.end(),
                       [&](const std::string& path) { return fs::is_regular_file(path, error); });
  };
  if (is_cached()) return paths[0];
  if (std::error_code error; offline && file.empty() && fs::is_regular_file(folder + kConvertedBefore, error)) {
    throw Error(
        repository +
        " was cached by an older converter, whose results may be wrong: unset HF_HUB_OFFLINE to convert it again, "
        "or run -m " +
        printable(folder + kConvertedBefore));
  }
  if (offline) throw Error(repository + " is not in the cache: unset HF_HUB_OFFLINE, or name a local file with -m");

  make_folders(folder);
  const Fetch work(*this, repository, folder);
  if (is_cached()) return paths[0];  // by the process that held the lock
  if (file.empty()) {
    work.checkpoint(paths[0]);
  } else {
    work.gguf_parts(part_names(file), folder + "/files");
  }
  return paths[0];
}

}  // namespace nf
