// host/hub/repository.cpp: the Hub's addresses, and the layout of the cache that its clients share.
//
//   <shared>/models--OWNER--NAME/refs/REVISION          holds the commit
//   <shared>/models--OWNER--NAME/snapshots/COMMIT/FILE  a link to its blob, or on Windows the file itself
//   <shared>/models--OWNER--NAME/blobs/HASH             a large file's is its SHA-256
#include "host/hub/repository.h"

#include <filesystem>

#include "host/convert/safetensors.h"
#include "host/hub/cache.h"
#include "host/hub/download.h"
#include "host/json/json.h"
#include "host/os/files.h"
#include "host/text/utf8.h"

namespace nf {
namespace {

namespace fs = std::filesystem;

// Its name has the letter case in which someone typed it.
std::string shared_folder(const std::string& cache, std::string repository) {
  const std::string wanted = repository.replace(repository.find('/'), 1, "--").insert(0, "models--");
  std::string found;
  std::error_code error;
  for (fs::directory_iterator entry(cache, error); entry != fs::directory_iterator(); entry.increment(error)) {
    const std::string name = entry->path().filename().string();
    if (name == wanted || (found.empty() && lower_case(name) == lower_case(wanted))) found = entry->path().string();
  }
  return found;
}

void check_revision(const Download& download, const ModelName& name) {
  if (download.response.error_code != "revisionnotfound") return;
  throw Error(name.repository + " has no branch, tag or commit " + name.revision);
}

}  // namespace

Repository::Repository(const Hub& hub, const ModelName& name)
    : hub_(hub), name_(name), shared_(shared_folder(hub.shared_cache, name.repository)) {
  if (shared_.empty()) return;
  const std::string ref = shared_ + "/refs/" + name.revision;
  std::error_code error;
  const std::string commit = fs::is_regular_file(ref, error) ? read_file(ref).substr(0, 40) : name.revision;
  if (!is_hex(commit, 40)) return;
  commit_ = commit;
  for (const std::string& file : files_below(shared_ + "/snapshots/" + commit)) files_[file] = {};
}

void Repository::ask_for_listing(const std::string& scratch) {
  Download download{hub_, "api/models/" + name_.repository + "/revision/" + name_.revision_step() + "?blobs=true",
                    "the list of " + name_.repository, scratch};
  std::error_code ignored;
  fs::remove(scratch, ignored);
  const Download::Outcome outcome = download.run();
  if (outcome == Download::Outcome::kSaved && read_listing(scratch)) source_ = Source::kListing;
  fs::remove(scratch, ignored);
  check_revision(download, name_);
  unreachable_ = outcome == Download::Outcome::kUnreachable || download.response.status == 429;
  const bool is_fault = outcome != Download::Outcome::kSaved && outcome != Download::Outcome::kAbsent;
  failure_ = is_fault ? download.failure
                      : "the server lists no files of " + name_.repository +
                            "; check the name, or name one of its GGUF files with -hff";
}

bool Repository::read_listing(const std::string& path) try {
  const JsonDocument listing = JsonDocument::read(path);
  const std::string commit(listing.root()["sha"].string());
  std::map<std::string, Facts> files;
  for (const Json& file : listing.root()["siblings"]) {
    const std::string sha256(file["lfs"]["sha256"].string(""));  // hidden, for a gated model without access
    const auto size = static_cast<uint64_t>(file["size"].found() ? file["size"].integer() : 0);
    if (const std::string name(file["rfilename"].string()); stays_in_folder(name))
      files[name] = {size, is_hex(sha256, 64) ? sha256 : ""};
  }
  if (!is_hex(commit, 40) || files.empty()) return false;
  commit_ = commit;
  files_ = std::move(files);
  return true;
} catch (const Error&) {
  return false;  // a mirror may answer any address with a page of its own
}

void Repository::rely_on_requests() {
  if (unreachable_) throw Error(failure_);
  source_ = Source::kRequests;
  commit_.clear();
  files_.clear();
}

std::vector<std::string> Repository::files() const {
  std::vector<std::string> names;
  names.reserve(files_.size());
  for (const auto& entry : files_) names.push_back(entry.first);
  return names;
}

bool Repository::save(const std::string& file, const std::string& path) {
  const bool may_exist = source_ == Source::kRequests || lists(file);
  std::error_code error;
  if (!may_exist || fs::is_symlink(path, error)) fs::remove(path, error);  // nothing is written through a link
  if (!may_exist) return false;
  make_folder_for(path);
  if (lists(file) && link_shared(file, path)) return true;
  if (source_ == Source::kSharedCache) {
    throw Error(printable(file) + " is damaged in " + printable(shared_) + ": fetch it again when online");
  }

  const Facts facts = lists(file) ? files_[file] : Facts{};
  const std::string at = commit_.empty() ? name_.revision_step() : commit_;
  Download download{hub_,
                    name_.repository + "/resolve/" + at + "/" + url_path(file),
                    name_.repository + "/" + file,
                    path,
                    facts.sha256,
                    facts.size};
  const Download::Outcome outcome = download.run();
  check_revision(download, name_);
  if (commit_.empty()) commit_ = download.response.commit;
  if (outcome != Download::Outcome::kSaved && (outcome != Download::Outcome::kAbsent || lists(file)))
    throw Error(download.failure);
  return outcome == Download::Outcome::kSaved;
}

bool Repository::link_shared(const std::string& file, const std::string& path) const {
  if (shared_.empty()) return false;
  Facts facts = files_.at(file);
  std::error_code error;
  fs::path source = fs::canonical(shared_ + "/snapshots/" + commit_ + "/" + file, error);
  if (error && !facts.sha256.empty()) source = fs::canonical(shared_ + "/blobs/" + facts.sha256, error);
  if (error) return false;
  if (facts.sha256.empty() && is_hex(source.filename().string(), 64)) facts.sha256 = source.filename().string();
  if (facts.size != 0 && fs::file_size(source, error) != facts.size) return false;
  if (!facts.sha256.empty() && !has_sha256(source.string(), facts.sha256)) return false;
  fs::remove(path, error);
  fs::create_symlink(source, path, error);
  if (error) fs::copy_file(source, path, error);
  if (error) throw Error("cannot write " + printable(path) + ": " + error.message());
  return true;
}

}  // namespace nf
