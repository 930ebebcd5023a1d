// gates/suite/suite_file.cpp: reads a suite against the gates' own tables of flags, and records into it.
#include "gates/suite/suite_file.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "gates/gates.h"
#include "gates/suite/golden_runs.h"
#include "host/hashing.h"
#include "host/json/json_writer.h"
#include "host/os/file_lock.h"
#include "host/os/files.h"
#include "host/settings/input.h"
#include "host/text/suggestion.h"
#include "host/text/utf8.h"

namespace nf {
namespace {

namespace fs = std::filesystem;

constexpr uint32_t kFormat = 1;
const Names kCaseKeys = {"name", "note", "gate", "optional"};
// A case that gives one of a group's keys takes none of them from the defaults.
const Names kAlternatives[] = {{"model", "hf-repo", "hf-file"},
                               {"prompt", "file", "ids", "messages", "prompts", "lines"},
                               {"document", "document-file", "documents", "document-lines"},
                               {"choice", "json-schema", "json-schema-file", "grammar", "grammar-file"}};

// A gate, or else a golden run, which generates unless it has a task.
struct CaseKind {
  std::string_view command;
  const Gate* gate = nullptr;
  std::optional<EmbeddingTask> task{};
};

// What a golden run may expect, besides the arithmetic version.
Names expected_keys(bool generates) { return generates ? Names{"ids", "text", "digest"} : Names{"digests"}; }

std::map<std::string_view, CaseKind> kinds_of_case() {
  std::map<std::string_view, CaseKind> kinds{{"golden", {"run"}},
                                             {"embed", {"embed", nullptr, EmbeddingTask::kEmbed}},
                                             {"rerank", {"rerank", nullptr, EmbeddingTask::kRerank}}};
  for (const Gate* gate : all_gates()) kinds[gate->name.substr(gate->name.find(' ') + 1)] = {gate->name, gate};
  return kinds;
}

// A case may also name its kind by the command that does the same: "gate tokens", or "run".
std::pair<std::string_view, CaseKind> read_kind(const Json& given) {
  const std::string word = lower_case(given.string("golden"));
  Names kinds;
  std::string listed;
  for (const auto& [name, kind] : kinds_of_case()) {
    if (word == name || word == kind.command) return {name, kind};
    kinds.push_back(name);
    listed.append(listed.empty() ? "" : ", ").append(name);
  }
  given.fail("should be one of " + listed + suggestion(word, kinds));
}

// Sorted by key. Where the output goes is for the suite to say, not the case.
std::vector<Flag> case_flags(const CaseKind& kind) {
  std::vector<Flag> flags = kind.gate != nullptr ? flags_of(kind.gate->groups)
                            : kind.task ? flags_of(kind.task == EmbeddingTask::kEmbed ? embed_flags() : rerank_flags())
                                        : golden_flags();
  std::erase_if(flags, [](const Flag& flag) { return flag.key() == kOut.key() || flag.key() == kShard.key(); });
  if (kind.gate == &verify_gate()) flags.push_back(kReceiptToVerify);
  std::sort(flags.begin(), flags.end(), [](const Flag& a, const Flag& b) { return a.key() < b.key(); });
  return flags;
}

Names keys_of(const CaseKind& kind) {
  Names keys = kCaseKeys;
  if (kind.gate == nullptr) keys.emplace_back("expect");
  for (const Flag& flag : case_flags(kind)) keys.push_back(flag.key());
  return keys;
}

// The case's own members, and each default that it neither gives nor displaces.
JsonSettings::Members with_suite_defaults(const JsonSettings::Members& own, const Json& defaults, const Names& keys) {
  JsonSettings::Members members = own;
  for (const Json member : defaults) {
    const std::string key = plain_key(member.key());
    const auto displaces = [&](const Names& group) {
      return among(group, key) &&
             std::any_of(own.begin(), own.end(), [&](const auto& given) { return among(group, given.first); });
    };
    if (among(keys, key) && std::none_of(std::begin(kAlternatives), std::end(kAlternatives), displaces))
      members.emplace(key, member);
  }
  for (const Flag& flag : kChatFlags) {  // defaults that only a conversation can use
    const std::string key(flag.key());
    if (!own.contains(key) && !members["messages"].found()) members.erase(key);
  }
  return members;
}

std::vector<Json> one_or_many(const Json& value) {
  std::vector<Json> values;
  if (!value.is_array()) return value.found() ? std::vector{value} : values;
  for (const Json element : value) values.push_back(element);
  return values;
}

std::string model_name(std::string_view path) { return fs::path(path).lexically_normal().generic_string(); }

}  // namespace

SuiteFile::SuiteFile(const std::string& path)
    : path_(path), bytes_(read_file(path, JsonDocument::kMaxBytes)), document_(bytes_, path) {
  const Json root = document_.root();
  if (const Json format = member_of(root, "suite-format"); format.found()) format.check_format(kFormat);
  members_of(root, {"suite-format", "note", "defaults", "sha256", "cases"}, "a suite");
  std::set<std::string_view> any_key;
  for (const auto& [name, kind] : kinds_of_case()) {
    for (const std::string_view key : keys_of(kind)) any_key.insert(key);
  }
  any_key.erase("name");
  any_key.erase("expect");
  members_of(member_of(root, "defaults"), {any_key.begin(), any_key.end()}, "the defaults");

  const Json list = member_of(root, "cases");
  if (!list.is_array()) list.fail(list.absent() ? "is missing" : "should be a list");
  if (const Json defaults = member_of(root, "defaults"); defaults.found()) {
    const uint64_t copied = uint64_t{list.size()} * (defaults.range().second - defaults.range().first);
    if (copied > JsonDocument::kMaxBytes)
      defaults.fail("would be over 256 MiB in all the cases: name a \"file\" instead");
  }
  std::set<std::string> names;
  std::set<std::string> models;
  for (const Json source : list) {
    cases_.push_back(read_case(source));
    if (!names.insert(cases_.back().name).second) member_of(source, "name").fail("is that of an earlier case");
    for (const SuiteCase::Model& model : cases_.back().models) models.insert(model.name);
  }
  const Json pins = member_of(root, "sha256");
  if (pins.found() && !pins.is_object()) pins.fail("should be an object that gives each model's hash");
  for (const Json pin : pins) {
    const std::string name = model_name(pin.key());
    if (!models.contains(name))
      pin.fail("is not a model of any case" + suggestion(name, {models.begin(), models.end()}));
    if (!pins_.emplace(name, to_hex(read_digest(pin).bytes)).second) pin.fail("appears twice");
  }
}

SuiteCase SuiteFile::read_case(const Json& source) const {
  const Json defaults = member_of(document_.root(), "defaults");
  const auto [kind_name, kind] = read_kind(member_of(member_of(source, "gate").found() ? source : defaults, "gate"));
  const Names keys = keys_of(kind);
  const std::string subject = "a case of the kind " + std::string(kind_name);
  JsonSettings::Members members = with_suite_defaults(members_of(source, keys, subject), defaults, keys);

  const std::string name(member_of(source, "name").string());
  if (name.empty() || printable(name) != name) members["name"].fail("should be one short line of text");
  const Json expect = members["expect"];
  Names expectable = expected_keys(!kind.task);
  expectable.emplace_back("arithmetic-version");
  members_of(expect, expectable, "\"expect\"");
  const fs::path folder = fs::path(path_).has_parent_path() ? fs::path(path_).parent_path() : ".";
  SuiteCase result{.source = source,
                   .name = name,
                   .kind = std::string(kind_name),
                   .gate = kind.gate,
                   .task = kind.task,
                   .optional = members["optional"].boolean(false),
                   .settings = JsonSettings(subject, case_flags(kind), members, folder.string()),
                   .expected = Golden::read(member_of(expect, "ids"), member_of(expect, "text"),
                                            member_of(expect, "digest"), member_of(expect, "arithmetic-version")),
                   .expected_vectors = GoldenVectors::read(expect)};

  if (members["model"].found() == members["hf-repo"].found())
    source.fail("should give either \"model\" or \"hf-repo\", unless the defaults do");
  for (const char* key : {"model", "reference"}) {
    const Json& path = members[key];
    for (const Json& one : one_or_many(path))
      result.models.push_back({model_name(one.string()), (folder / one.string()).string()});
  }
  for (const Json& one : one_or_many(members["hf-repo"])) {
    const std::string repository(one.string());
    const std::string file(members["hf-file"].string(""));
    result.models.push_back({file.empty() ? repository : (repository + "/").append(file), {}, repository, file});
  }
  return result;
}

std::string SuiteFile::pin(const std::string& model) const { return pins_.contains(model) ? pins_.at(model) : ""; }

std::string SuiteFile::hash() const {
  Sha256 hash;
  hash.add(bytes_of(to_text(document_.root())));
  return to_hex(hash.finish().bytes);
}

void SuiteFile::save() const {
  if (records_.empty()) return;
  const UpdateLock lock(path_);
  SuiteFile now(path_);
  std::map<std::string_view, const SuiteCase*> by_name;
  for (const SuiteCase& entry : now.cases_) by_name[entry.name] = &entry;
  const SuiteCase* changed = nullptr;
  for (const auto& [golden, result, sha256] : records_) {
    const SuiteCase* const same = by_name[golden->name];
    const std::string& model = golden->models[0].name;
    const std::string pinned = now.pin(model);
    if (same == nullptr || same->kind != golden->kind || !same->settings.same_as(golden->settings) ||
        (!pinned.empty() && pinned != sha256)) {
      changed = golden;
      continue;
    }
    if (pinned.empty()) now.new_pins_[model] = sha256;
    now.renew(*same, result.root());
  }
  now.write_edits();
  if (changed == nullptr) return;
  throw Error(printable(path_) + ": the case \"" + changed->name +
              "\" or its pin changed while it ran, so it was not recorded");
}

// Renews what the case expects, or with nothing yet expects everything.
void SuiteFile::renew(const SuiteCase& golden, const Json& result) {
  const Json expect = member_of(golden.source, "expect");
  Members members;
  JsonWriter whole;
  whole.begin_object();
  Names keys = expected_keys(!golden.task);
  const bool expects =
      std::any_of(keys.begin(), keys.end(), [&](std::string_view key) { return !member_of(expect, key).absent(); });
  keys.emplace_back("arithmetic_version");
  for (const std::string_view key : keys) {
    whole.key(key).raw(to_text(result[key]));
    const Json old = member_of(expect, plain_key(key));
    if (!old.absent() && to_text(old) != to_text(result[key])) members.emplace_back(old.key(), to_text(result[key]));
  }
  if ((golden.expected.digest || golden.expected_vectors.digests) &&
      member_of(expect, "arithmetic-version").absent()) {  // a digest means nothing without it
    members.emplace_back("arithmetic_version", std::to_string(kArithmeticVersion));
  }
  if (expects) return set_members(expect, members);
  set_members(golden.source, {{std::string(expect.key()), whole.end_object().text()}});
}

// A new member follows the last, after the same white space as leads to the first.
void SuiteFile::set_members(const Json& object, const Members& members) {
  const std::string_view text = document_.text();
  const size_t inside = object.range().first + 1;
  const std::string_view gap = text.substr(inside, text.find_first_not_of(" \t\r\n", inside) - inside);
  const size_t end = object.size() == 0 ? inside : object.at(object.size() - 1).range().second;
  for (const auto& [key, value] : members) {
    if (!object[key].absent()) {
      edits_[object[key].range()] = value;
      continue;
    }
    std::string& added = edits_[{end, end}];
    if (object.size() != 0 || !added.empty()) added.append(",").append(gap.empty() ? " " : gap);
    added += json_string(key) + ": " + value;
  }
}

void SuiteFile::write_edits() {
  const Json pins = member_of(document_.root(), "sha256");
  if (pins.found()) {
    set_members(pins, {new_pins_.begin(), new_pins_.end()});
  } else if (!new_pins_.empty()) {
    JsonWriter json;
    json.begin_object();
    for (const auto& [model, sha256] : new_pins_) json.member(model, sha256);
    set_members(document_.root(), {{std::string(pins.key()), json.end_object().text()}});
  }
  if (edits_.empty()) return;
  if (member_of(document_.root(), "suite-format").absent()) {
    set_members(document_.root(), {{"suite_format", std::to_string(kFormat)}});
  }

  const std::string_view text = document_.text();
  std::string edited = bytes_.substr(0, bytes_.size() - text.size());  // a byte-order mark
  size_t copied = 0;
  for (const auto& [range, replacement] : edits_) {
    edited.append(text.substr(copied, range.first - copied)).append(replacement);
    copied = range.second;
  }
  write_file(path_, edited.append(text.substr(copied)));
}

}  // namespace nf
