// cli/suite_file.h: a suite's cases as commands with flags, and edits that leave the rest of its file alone.
#pragma once

#include <map>

#include "cli/golden.h"
#include "host/json.h"

namespace nf::cli {

struct SuiteCase {
  // A model that the case reads: by the name that the suite gives it, and by the flags that find it.
  struct Model {
    std::string name;
    std::vector<std::string> flags;
  };

  Json source;
  std::string name;
  std::string gate;  // "golden", "tokens", ...
  const Command* command = nullptr;
  bool optional = false;
  std::vector<std::string> flags{};
  std::vector<Model> models{};
  Golden expected{};
};

class SuiteFile {
 public:
  // Checks every case's keys. A fault is an Error that gives the line and the key.
  explicit SuiteFile(const std::string& path);

  const std::vector<SuiteCase>& cases() const { return cases_; }
  // Empty if the model is not pinned.
  std::string pin(const std::string& model) const;
  // Of the suite's meaning, whatever its white space.
  std::string hash() const;

  // These two take effect on `save`. The first renews what the case expects, or with nothing yet expects everything.
  void record(const SuiteCase& golden, const Json& result);
  void add_pin(const std::string& model, const std::string& sha256) { new_pins_[model] = sha256; }
  void save();

 private:
  using Members = std::vector<std::pair<std::string, std::string>>;  // keys, and values as JSON

  SuiteCase read_case(const Json& source) const;
  void set_members(const Json& object, const Members& members);

  std::string path_;
  std::string bytes_;
  JsonDocument document_;
  std::vector<SuiteCase> cases_;
  std::map<std::string, std::string> pins_, new_pins_;
  std::map<std::pair<size_t, size_t>, std::string> edits_;  // what replaces each range of the text
};

}  // namespace nf::cli
