// gates/report/shard.h: deals a job's items out to machines, and gathers their records again.
#pragma once

#include <vector>

#include "gates/report/page.h"
#include "host/json/json_values.h"

namespace nf {

// Part `index` of `count`, from 1. Items are dealt in turn, so that slow neighbours go to different machines.
struct Shard {
  static constexpr uint32_t kMaxShards = 100000;

  uint32_t index = 1;
  uint32_t count = 1;

  static Shard parse(std::string_view text);  // "2/8"
  bool owns(size_t item) const { return item % count == index - 1; }
  std::string name() const { return std::to_string(index) + "/" + std::to_string(count); }
};

// A shard as one JSON object. `job` is an object with all that the shards must agree on, and nothing of the machine.
// `records` has one JSON value for each of the job's `items` that the shard owns, in order. Shards may differ in
// `about`, which names files.
std::string shard_json(std::string_view kind, Shard shard, std::string_view job, size_t items,
                       const std::vector<std::string>& records, const Table& about);

// All the shards of one job. One that is missing, repeated, cut short or of another job is an Error.
class ShardSet {
 public:
  // Files, or folders that hold shard-*.json.
  explicit ShardSet(const std::vector<std::string>& paths);

  std::string_view kind() const { return documents_[0].root()["kind"].string(); }
  Json job() const { return documents_[0].root()["job"]; }
  Table about() const;  // the first shard's
  const std::vector<std::string>& files() const { return files_; }
  const std::vector<Json>& records() const { return records_; }  // in the order of the items

 private:
  std::vector<std::string> files_;
  std::vector<JsonDocument> documents_;
  std::vector<Json> records_;
};

// A number that is not negative.
Statistic statistic_of(const Json& value);

}  // namespace nf
