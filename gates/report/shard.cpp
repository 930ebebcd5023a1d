// gates/report/shard.cpp: the envelope of a shard, and the checks that a set of them is whole.
#include "gates/report/shard.h"

#include <algorithm>
#include <charconv>
#include <filesystem>

#include "gates/report/verdict.h"
#include "host/json/json_writer.h"

namespace nf {
namespace {

namespace fs = std::filesystem;

constexpr uint32_t kFormat = 1;

std::vector<std::string> shard_files(const std::vector<std::string>& paths) {
  std::vector<std::string> files;
  for (const std::string& path : paths) {
    if (std::error_code ignored; !fs::is_directory(path, ignored)) {
      files.push_back(path);
      continue;
    }
    const auto before = static_cast<ptrdiff_t>(files.size());
    for (const fs::path& entry : fs::directory_iterator(path)) {
      if (entry.filename().string().starts_with("shard-") && entry.extension() == ".json") {
        files.push_back(entry.string());
      }
    }
    if (std::ssize(files) == before) throw Error(printable(path) + " holds no finished shard");
    std::sort(files.begin() + before, files.end());
  }
  if (files.empty()) throw Error("there is no shard to merge");
  return files;
}

// The key of the first member in which two shards disagree, or nothing.
std::string disagreement(const Json& a, const Json& b) {
  const auto differs = [](const Json& x, const Json& y, std::string_view key) {
    return to_text(x[key]) != to_text(y[key]);
  };
  if (differs(a, b, "kind")) return "kind";
  const Json other = b["job"];
  Json::Iterator beside = other.begin();  // in step, since a search for each key would take quadratic time
  for (const Json member : a["job"]) {
    if (beside == other.end() || to_text(member) != to_text(*beside)) return std::string(member.key());
    ++beside;
  }
  for (const char* key : {"job", "items", "shards"}) {
    if (differs(a, b, key)) return key;
  }
  return {};
}

}  // namespace

Shard Shard::parse(std::string_view text) {
  const auto number = [](std::string_view digits) {
    uint32_t value = 0;
    return std::from_chars(digits.data(), digits.data() + digits.size(), value).ptr == digits.data() + digits.size()
               ? value
               : 0;
  };
  const size_t slash = text.find('/');
  const Shard shard{number(text.substr(0, slash)), slash < text.size() ? number(text.substr(slash + 1)) : 0};
  if (shard.index >= 1 && shard.index <= shard.count && shard.count <= kMaxShards) return shard;
  throw Error("a shard is I/N, with I from 1 to N and N up to " + std::to_string(kMaxShards) + ", not \"" +
              printable(text) + "\"");
}

std::string shard_json(std::string_view kind, Shard shard, std::string_view job, size_t items,
                       const std::vector<std::string>& records, const Table& about) {
  JsonWriter json;
  json.begin_object().member("shard_format", kFormat).member("arithmetic_version", kArithmeticVersion);
  json.member("kind", kind).member("shard", shard.index).member("shards", shard.count).member("items", items);
  json.key("about").begin_array();
  for (const auto& pair : about) json.array(pair);
  json.end_array().key("job").raw(job).key("records").begin_array();
  for (const std::string& record : records) json.raw(record);
  return json.end_array().end_object().text();
}

ShardSet::ShardSet(const std::vector<std::string>& paths) : files_(shard_files(paths)) {
  std::vector<size_t> file_of;  // for each shard
  for (const std::string& file : files_) {
    const Json root = documents_.emplace_back(JsonDocument::read(file)).root();
    if (!root.is_object() || !root["shard_format"].found()) {
      throw Error(printable(file) + " is not a shard: make one with --shard I/N");
    }
    root["shard_format"].check_format(kFormat);
    if (const uint32_t version = root["arithmetic_version"].count(); version != kArithmeticVersion) {
      throw Error(other_arithmetic(printable(file), version));
    }
    if (const std::string key = disagreement(documents_[0].root(), root); !key.empty()) {
      throw Error(printable(file) + " belongs to another job than " + printable(files_[0]) + ": they differ in \"" +
                  printable(key) + "\"");
    }
    const Shard shard = Shard::parse(Shard{root["shard"].count(), root["shards"].count()}.name());
    file_of.resize(shard.count, SIZE_MAX);
    if (const size_t other = file_of[shard.index - 1]; other != SIZE_MAX) {
      throw Error("shard " + shard.name() + " is repeated, in " + printable(files_[other]) + " and " + printable(file));
    }
    file_of[shard.index - 1] = documents_.size() - 1;
    const uint64_t owned = (uint64_t{root["items"].count()} + shard.count - shard.index) / shard.count;
    if (root["records"].size() != owned) root["records"].fail("should hold " + std::to_string(owned));
  }
  if (const auto gap = std::find(file_of.begin(), file_of.end(), SIZE_MAX); gap != file_of.end()) {
    const size_t more = file_of.size() - files_.size() - 1;
    throw Error("shard " + std::to_string(gap - file_of.begin() + 1) + "/" + std::to_string(file_of.size()) +
                " is missing" + (more == 0 ? "" : ", and " + std::to_string(more) + " more"));
  }

  records_.resize(documents_[0].root()["items"].count());
  for (size_t first = 0; first < file_of.size(); ++first) {
    size_t turn = 0;
    for (const Json record : documents_[file_of[first]].root()["records"]) {
      records_[first + turn++ * file_of.size()] = record;
    }
  }
}

Table ShardSet::about() const {
  Table about;
  for (const Json pair : documents_[0].root()["about"])
    about.push_back({std::string(pair.at(0).string()), std::string(pair.at(1).string())});
  return about;
}

Statistic statistic_of(const Json& value) {
  const Dyadic real = value.real();
  if (real.mantissa < 0) value.fail("is negative");
  return Statistic::of(real);
}

}  // namespace nf
