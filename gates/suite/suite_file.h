// gates/suite/suite_file.h: a suite's cases and their settings, and edits that leave the rest of its file alone.
#pragma once

#include <map>

#include "gates/embedding/golden_vectors.h"
#include "gates/suite/golden.h"
#include "host/settings/json_settings.h"

namespace nf {

struct SuiteCase {
  // A model that the case reads: a local file, or one from a Hugging Face repository.
  struct Model {
    std::string name;  // as the suite's pins spell it
    std::string path{};
    std::string repository{};
    std::string repository_file{};
  };

  Json source;
  std::string name;
  std::string kind;                   // "golden", "tokens", ...
  const Gate* gate;                   // null for a golden run
  std::optional<EmbeddingTask> task;  // of a golden run that does not generate
  bool optional;
  JsonSettings settings;  // its own keys, and the defaults that apply
  std::vector<Model> models{};
  Golden expected{};
  GoldenVectors expected_vectors{};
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

  // Keeps a golden run's result, and its model's hash, for `save`.
  void record(const SuiteCase& golden, const JsonDocument& result, const std::string& sha256) {
    records_.push_back({&golden, result, sha256});
  }
  // Puts the records into the file as it is now, so that what others wrote meanwhile stays. One whose case or pin has
  // changed is left out, and is an Error once the rest are saved.
  void save() const;

 private:
  using Members = std::vector<std::pair<std::string, std::string>>;  // keys, and values as JSON
  struct Record {
    const SuiteCase* golden;
    JsonDocument result;
    std::string sha256;
  };

  SuiteCase read_case(const Json& source) const;
  void renew(const SuiteCase& golden, const Json& result);
  void set_members(const Json& object, const Members& members);
  void write_edits();

  std::string path_;
  std::string bytes_;
  JsonDocument document_;
  std::vector<SuiteCase> cases_;
  std::vector<Record> records_;
  std::map<std::string, std::string> pins_, new_pins_;
  std::map<std::pair<size_t, size_t>, std::string> edits_;  // what replaces each range of the text
};

}  // namespace nf
