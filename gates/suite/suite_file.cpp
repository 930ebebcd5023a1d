// gates/suite/suite_file.cpp: reads a suite against the commands' own tables of flags, and records into it.
#include "gates/suite/suite_file.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "cli/commands.h"
#include "cli/commands/run.h"
#include "host/settings/configured_model.h"
#include "host/settings/input.h"
#include "host/json/json_keys.h"
#include "host/serve/receipt.h"
#include "host/os/file_lock.h"
#include "host/os/files.h"
#include "host/text/utf8.h"

namespace nf::cli {
namespace {

namespace fs = std::filesystem;

constexpr uint32_t kFormat = 1;
constexpr const char* kExpected[] = {"ids", "text", "digest"};
const Names kCaseKeys = {"name", "note", "gate", "optional"};
// A case that gives one of a group's keys takes none of them from the defaults.
const Names kRivals[] = {{"model", "hf-repo", "hf-file"}, {"prompt", "file", "ids", "messages"}};

// Each kind of case, with the command that runs it.
std::map<std::string_view, const Command*> kinds_of_case() {
  std::map<std::string_view, const Command*> kinds;
  for (const Command& command : all_commands()) {
    if (command.name == "run") kinds["golden"] = &command;
    if (command.gate == nullptr || command.name == "gate suite" || command.name == "gate merge") continue;
    kinds[command.name.substr(command.name.find(' ') + 1)] = &command;
  }
  return kinds;
}

// By key. Those that choose where output goes belong to the suite, and a receipt is only read.
std::map<std::string_view, Flag> flags_of(const Command& command) {
  std::map<std::string_view, Flag> flags;
  for (const FlagGroup& group : command.groups) {
    for (const Flag& flag : group.flags) flags.emplace(flag.long_name.substr(2), flag);
  }
  for (const Flag& flag : {kJson, kOut, kShard, kReceipt, kPrompts}) flags.erase(flag.long_name.substr(2));
  if (command.name == "verify") flags.emplace("receipt", kReceipt);
  return flags;
}

Names keys_of(const Command& command) {
  Names keys = kCaseKeys;
  if (command.gate == nullptr) keys.emplace_back("expect");
  for (const auto& [key, flag] : flags_of(command)) keys.push_back(key);
  return keys;
}

std::vector<std::string> values_for(const Flag& flag, const Json& value) {
  if (flag.value == "TEXT" && value.is_array()) {
    for (const Json element : value) element.string();  // numbers would be run together as one text
  }
  std::vector<std::string> values = values_of(value);
  if (flag.use == Flag::kOnce && values.size() > 1) value.fail("takes one value, not a list");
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
  for (const auto& [kind, command] : kinds_of_case()) {
    for (const std::string_view key : keys_of(*command)) any_key.insert(key);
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
  const Json gate = member_of(member_of(source, "gate").found() ? source : defaults, "gate");
  SuiteCase result{.source = source, .name = {}, .gate = lower_case(gate.string("golden"))};
  Names kinds;
  for (const auto& [kind, command] : kinds_of_case()) {
    kinds.push_back(kind);
    if (kind == result.gate || command->name == result.gate) result.gate = kind, result.command = command;
  }
  if (result.command == nullptr) {
    std::string listed;
    for (const std::string_view kind : kinds) listed.append(listed.empty() ? "" : ", ").append(kind);
    gate.fail("should be one of " + listed + suggestion(result.gate, kinds));
  }

  const std::map<std::string, Json> own =
      members_of(source, keys_of(*result.command), "a case of the kind " + result.gate);
  std::map<std::string, Json> members = own;
  for (const Json member : defaults) {
    const std::string key = plain_key(member.key());
    const auto displaces = [&](const Names& rivals) {
      return among(rivals, key) &&
             std::any_of(own.begin(), own.end(), [&](const auto& given) { return among(rivals, given.first); });
    };
    if (std::none_of(std::begin(kRivals), std::end(kRivals), displaces)) members.emplace(key, member);
  }
  for (const char* key : {"chat-format", "no-thinking"}) {  // defaults that only a conversation can use
    if (!own.contains(key) && !members["messages"].found()) members.erase(key);
  }
  result.name = member_of(source, "name").string();
  if (result.name.empty() || printable(result.name) != result.name)
    members["name"].fail("should be one short line of text");
  result.optional = members["optional"].boolean(false);
  members_of(members["expect"], {"ids", "text", "digest", "arithmetic-version"}, "\"expect\"");
  result.expected =
      Golden::read(member_of(members["expect"], "ids"), member_of(members["expect"], "text"),
                   member_of(members["expect"], "digest"), member_of(members["expect"], "arithmetic-version"));

  const fs::path folder = fs::path(path_).has_parent_path() ? fs::path(path_).parent_path() : ".";
  for (const auto& [key, flag] : flags_of(*result.command)) {
    const Json& value = members[std::string(key)];
    if (flag.value.empty() && value.boolean(false)) result.flags.emplace_back(flag.long_name);
    if (flag.value.empty() || !value.found()) continue;
    if (key == "model" || key == "reference") {
      result.models.push_back({model_name(value.string()), {"-m", (folder / value.string()).string()}});
    }
    for (const std::string& text : values_for(flag, value)) {
      const bool is_path = (flag.value == "FILE" || flag.value == "DIR") && key != "hf-file";
      const std::string given = is_path ? (folder / text).string() : text;
      result.flags.push_back(key == "receipt" ? (fs::path(given.starts_with('-') ? "." : "") / given).string()
                                              : std::string(flag.long_name) + "=" + given);
    }
  }
  if (members["model"].found() == members["hf-repo"].found())
    source.fail("should give either \"model\" or \"hf-repo\", unless the defaults do");
  if (members["hf-repo"].found()) {
    const std::string repository(members["hf-repo"].string());
    const std::string file(members["hf-file"].string(""));
    result.models.push_back({file.empty() ? repository : repository + "/" + file, {"-hf", repository, "-hff", file}});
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
    if (same == nullptr || same->gate != golden->gate || same->flags != golden->flags ||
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
  for (const char* key : {"ids", "text", "digest", "arithmetic_version"}) {
    whole.key(key).raw(to_text(result[key]));
    const Json old = member_of(expect, plain_key(key));
    if (!old.absent() && to_text(old) != to_text(result[key])) members.emplace_back(old.key(), to_text(result[key]));
  }
  if (golden.expected.digest &&
      member_of(expect, "arithmetic-version").absent()) {  // a digest means nothing without it
    members.emplace_back("arithmetic_version", std::to_string(kArithmeticVersion));
  }
  const bool expects = std::any_of(std::begin(kExpected), std::end(kExpected),
                                   [&](const char* key) { return !member_of(expect, key).absent(); });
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

}  // namespace nf::cli
