// host/hub/hub.cpp: decides what a name means and where its files come from, and brings them into the cache.
#include "host/hub/hub.h"

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "host/convert/checkpoint.h"
#include "host/convert/checkpoint_config.h"
#include "host/convert/convert.h"
#include "host/convert/safetensors.h"
#include "host/hub/cache.h"
#include "host/hub/repository.h"
#include "host/model_files.h"
#include "host/os/file_lock.h"
#include "host/os/files.h"
#include "host/os/permissions.h"
#include "host/os/progress.h"
#include "host/text/saved_text.h"
#include "host/text/utf8.h"

namespace nf {
namespace {

namespace fs = std::filesystem;

#ifdef _WIN32
constexpr const char* kHome = "USERPROFILE";
#else
constexpr const char* kHome = "HOME";
#endif

// A value that is pasted or read from a file has blanks around it.
std::string trimmed(std::string text) {
  text.erase(text.find_last_not_of(" \t\r\n") + 1);
  return text.erase(0, text.find_first_not_of(" \t\r\n"));
}

// Empty if it is not set.
std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return trimmed(value == nullptr ? "" : value);
}

bool is_on(const char* name) {
  const std::string value = lower_case(variable(name));
  return value == "1" || value == "true" || value == "yes" || value == "on";
}

// The first of the variables that is set, with what lies below it.
std::string first_place(std::initializer_list<std::pair<const char*, const char*>> places) {
  for (const auto& [name, below] : places) {
    std::string path = variable(name);
    if (path.starts_with("~/")) path.replace(0, 1, variable(kHome));
    if (!path.empty()) return path + below;
  }
  return {};
}

std::string find_token(const std::string& hub_home) {
  if (is_on("HF_HUB_DISABLE_IMPLICIT_TOKEN")) return variable("HF_TOKEN");
  for (const char* name : {"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}) {
    if (!variable(name).empty()) return variable(name);
  }
  std::string path = first_place({{"HF_TOKEN_PATH", ""}});
  if (path.empty() && !hub_home.empty()) path = hub_home + "/token";
  try {
    const InputPermissions apart;  // the token is private, but a model that it fetches is not
    return trimmed(std::string(utf8_text(read_file(path, 4096), path)));
  } catch (const Error&) {
    return {};  // a public model needs none, and the refusal of any other says how to give one
  }
}

bool has_checkpoint(const Repository& repository) {
  return repository.lists("config.json") && (repository.lists(kSafetensorsName) || repository.lists(kShardIndexName));
}

// The work of bringing one model into the cache, under its folder's lock.
class Fetch {
 public:
  Fetch(const Hub& hub, const ModelName& name, const CacheFolder& folder, Repository& repository)
      : hub_(hub), name_(name), folder_(folder), repository_(repository), lock_(folder.lock()) {}
  Fetch(const Fetch&) = delete;
  Fetch& operator=(const Fetch&) = delete;
  ~Fetch() { prune_folders(folder_.staging()); }

  // Nothing, if that takes a network and there is none.
  std::string run() {
    if (std::string path = folder_.find(); !path.empty()) return path;  // by the process that held the lock
    if (!hub_.offline) {
      make_folder_for(folder_.staging() + "/listing");
      repository_.ask_for_listing(folder_.staging() + "/listing");
    }
    if (repository_.source() == Repository::Source::kListing) return from_listing();
    if (std::string path = from_shared_cache(); !path.empty() || hub_.offline) return path;
    repository_.rely_on_requests();
    if (!name_.file.empty()) return gguf(name_.file);
    if (!name_.tag.empty() || !save("config.json")) throw Error(repository_.no_listing());
    return checkpoint(folder_.converted());
  }

 private:
  std::string from_listing() {
    if (!name_.file.empty()) return gguf(name_.file);
    if (name_.tag.empty() && has_checkpoint(repository_)) return checkpoint(folder_.converted());
    const std::string file = pick_model(repository_.files(), name_.tag);
    if (file.empty()) refuse_missing(name_.tag.empty() ? "safetensors or GGUF model" : name_.tag + " file");
    std::string path = gguf(file);
    folder_.remember_pick(file);
    return path;
  }

  // Only some of the repository's files may be at hand, so what the name means here is not kept for it.
  std::string from_shared_cache() {
    if (name_.file.empty() && name_.tag.empty() && has_checkpoint(repository_) && has_all_shards()) {
      const std::string path = folder_.converted("from-" + repository_.commit().substr(0, 12) + "-");
      std::error_code error;
      return fs::exists(path, error) ? path : checkpoint(path);
    }
    std::vector<std::string> at_hand = name_.tag.empty() ? std::vector<std::string>{} : files_below(folder_.files());
    std::erase_if(at_hand, [this](const std::string& file) { return folder_.find(file).empty(); });
    for (const std::string& file : repository_.files()) {
      if (lists_all(part_names(file))) at_hand.push_back(file);
    }
    const std::string file = name_.file.empty() ? pick_model(at_hand, name_.tag) : name_.file;
    return std::count(at_hand.begin(), at_hand.end(), file) != 0 ? gguf(file) : "";
  }

  bool lists_all(const std::vector<std::string>& files) const {
    return std::all_of(files.begin(), files.end(), [this](const std::string& file) { return repository_.lists(file); });
  }

  bool has_all_shards() {
    return repository_.lists(kSafetensorsName) ||
           (save(kShardIndexName) && lists_all(shard_names(staged(kShardIndexName))));
  }

  std::string gguf(const std::string& file) {
    if (std::string path = folder_.find(file); !path.empty()) return path;
    const std::vector<std::string> parts = part_names(file);
    for (const std::string& part : parts) require(part);
    try {
      static_cast<void>(ModelFiles(staged(parts[0])));
    } catch (const Error&) {
      remove_staged();
      throw;
    }
    std::error_code error;
    for (const std::string& part : parts) fs::remove(folder_.files() + "/" + part, error);  // of another commit
    for (const std::string& part : parts) {
      const std::string path = folder_.files() + "/" + part;
      make_folder_for(path);
      if (!fs::is_symlink(staged(part), error)) {
        publish_file(staged(part), path);
      } else if (fs::rename(staged(part), path, error); error) {
        throw Error("cannot write " + printable(path) + ": " + error.message());
      }
    }
    report(parts[0]);
    return folder_.find(file);
  }

  std::string checkpoint(const std::string& destination) {
    try {
      require("config.json");
      if (CheckpointConfig(staged("config.json")).is_encoder()) {
        save("modules.json");  // which names others
        for (const std::string& file : encoder_files(staged())) save(file);
      }
      for (const char* file : kCheckpointExtras) save(file);
      for (const Companion& companion : kCheckpointCompanions) save(companion.name);
      save_named_templates();
      check_without_weights(staged());
    } catch (const Error&) {
      remove_staged();
      throw;
    }
    if (!save(kSafetensorsName)) {
      if (!save(kShardIndexName)) refuse_missing("safetensors");
      for (const std::string& shard : shard_names(staged(kShardIndexName))) require(shard);
    }
    {
      ProgressLine line("converting " + name_.repository, hub_.show_progress);
      const auto progress = [&line](uint64_t written, uint64_t total) { line.update(written, total); };
      convert(staged(), destination, {.type = TensorType::kQ8_0, .executor = hub_.executor, .progress = progress});
    }
    remove_staged();
    report("");
    return destination;
  }

  // Only a list of the files can show them.
  void save_named_templates() {
    const std::string folder = "additional_chat_templates/";
    std::error_code ignored;
    fs::remove_all(staged(folder), ignored);  // of another commit
    for (const std::string& file : repository_.files()) {
      if (file.starts_with(folder)) save(file);
    }
  }

  std::string staged() const { return folder_.staging() + "/files"; }
  std::string staged(const std::string& file) const { return staged() + "/" + file; }

  bool save(const std::string& file) {
    if (std::count(saved_.begin(), saved_.end(), file) != 0) return true;
    if (!repository_.save(file, staged(file))) return false;
    saved_.push_back(file);
    return true;
  }

  void require(const std::string& file) {
    if (!save(file)) refuse_missing(printable(file));
  }

  void remove_staged() const {
    std::error_code ignored;
    for (const std::string& file : saved_) fs::remove(staged(file), ignored);
  }

  [[noreturn]] void refuse_missing(const std::string& what) const {
    constexpr size_t kMostShown = 40;
    std::string choices;
    size_t count = 0;
    for (const std::string& file : repository_.files()) {
      if (pick_model({file}, "").empty() || ++count > kMostShown) continue;
      choices.append(count == 1 ? "; it has " : ", ").append(printable(file));
    }
    if (count > kMostShown) choices += ", ...";
    if (count == 0 && has_checkpoint(repository_))
      choices = "; by the repository's name alone, it is converted to Q8_0";
    throw Error("the server has no " + what + " in " + name_.repository +
                (choices.empty() ? "; check the names" : choices));
  }

  // By a name that gives the same bytes from now on.
  void report(const std::string& file) const {
    if (repository_.commit().empty()) return;
    ModelName exact(name_.repository, file);
    exact.revision = repository_.commit();
    hub_.tell(
        (repository_.source() == Repository::Source::kSharedCache ? "note: the shared cache has " : "note: fetched ") +
        printable(exact.text()));
  }

  const Hub& hub_;
  const ModelName& name_;
  const CacheFolder& folder_;
  Repository& repository_;
  FileLock lock_;
  std::vector<std::string> saved_;
};

}  // namespace

Hub Hub::from_environment() {
  Hub hub;
  if (const std::string endpoint = variable("HF_ENDPOINT"); !endpoint.empty()) hub.endpoint = endpoint;
  hub.cache = first_place({{"NOFLOAT_CACHE", ""},
                           {"XDG_CACHE_HOME", "/nofloat"},
                           {"LOCALAPPDATA", "/nofloat"},
                           {"HOME", "/.cache/nofloat"}});
  const std::string hub_home =
      first_place({{"HF_HOME", ""}, {"XDG_CACHE_HOME", "/huggingface"}, {kHome, "/.cache/huggingface"}});
  hub.token = find_token(hub_home);
  hub.shared_cache = first_place({{"HF_HUB_CACHE", ""}, {"HUGGINGFACE_HUB_CACHE", ""}});
  if (hub.shared_cache.empty() && !hub_home.empty()) hub.shared_cache = hub_home + "/hub";
  hub.offline = is_on("HF_HUB_OFFLINE");
  hub.show_progress = standard_error_is_terminal();
  return hub;
}

std::string Hub::fetch(const std::string& name, const std::string& file) const {
  const ModelName model(name, file);
  const CacheFolder folder(cache, model);
  if (std::string path = folder.find(); !path.empty()) return path;

  Repository repository(*this, model);
  std::error_code error;
  if (!offline || !repository.files().empty() || fs::exists(folder.files(), error)) {
    make_folder_for(folder.lock());
    if (std::string path = Fetch(*this, model, folder, repository).run(); !path.empty()) return path;
  }
  if (model.tag.empty() && model.file.empty() && fs::exists(folder.converted_before(), error)) {
    throw Error(model.text() +
                " was cached by an older converter, whose results may be wrong: unset HF_HUB_OFFLINE to convert it "
                "again, or run -m " +
                printable(folder.converted_before()));
  }
  throw Error(printable(model.text()) + " is not in the cache: unset HF_HUB_OFFLINE, or name a local file with -m");
}

}  // namespace nf
