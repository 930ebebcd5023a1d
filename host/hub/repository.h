// host/hub/repository.h: the files of one commit, from the server or from huggingface_hub's cache.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "host/hub/hub.h"
#include "host/hub/model_name.h"

namespace nf {

class Repository {
 public:
  // Where it learns which files there are.
  enum class Source : uint8_t {
    kListing,      // the server's list
    kRequests,     // the server's answer for each file, since a mirror may have no list
    kSharedCache,  // the files that other programs have fetched, with no network
  };

  // Starts with the shared cache, and touches no network.
  Repository(const Hub& hub, const ModelName& name);
  // Asks the server, with the help of a file that it then removes. If no list comes, nothing else changes.
  void ask_for_listing(const std::string& scratch);
  // Goes on without a list. An Error if the server did not answer at all.
  void rely_on_requests();

  Source source() const { return source_; }
  const std::string& commit() const { return commit_; }       // empty if it is not known
  const std::string& no_listing() const { return failure_; }  // why, as a message
  std::vector<std::string> files() const;
  bool lists(const std::string& file) const { return files_.contains(file); }

  // Puts a checked copy of the file at `path`, or a link to one. False if the commit has no such file.
  bool save(const std::string& file, const std::string& path);

 private:
  struct Facts {
    uint64_t size = 0;
    std::string sha256{};
  };

  bool read_listing(const std::string& path);
  bool link_shared(const std::string& file, const std::string& path) const;

  const Hub& hub_;
  const ModelName& name_;
  std::string shared_;  // its folder in the shared cache, if it has one
  Source source_ = Source::kSharedCache;
  std::string commit_;
  std::map<std::string, Facts> files_;
  std::string failure_;
  bool unreachable_ = false;
};

}  // namespace nf
