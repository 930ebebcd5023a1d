// gates/report/report_folder.cpp: report.json marks a finished report, so it is removed first and moved in last.
#include "gates/report/report_folder.h"

#include <algorithm>
#include <filesystem>
#include <set>
#include <vector>

#include "host/json/json.h"
#include "host/os/partial_file.h"

namespace nf {
namespace {

namespace fs = std::filesystem;

constexpr const char* kMainFile = "report.json";
constexpr std::string_view kOtherFiles[] = {"report.html", "timings.json", "rows.jsonl", "junit.xml",
                                            "responses.jsonl"};

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter_or_digit(char c) { return is_digit(c) || ((c | 32) >= 'a' && (c | 32) <= 'z'); }

bool is_report_file(const std::string& name) {
  return std::ranges::count(kOtherFiles, name) != 0 ||
         (name.starts_with("window-") && (name.ends_with("-reference.npy") || name.ends_with("-candidate.npy")));
}

std::vector<fs::path> entries_of(const fs::path& folder) { return {fs::directory_iterator(folder), {}}; }

std::string without_number(const std::string& folder) { return folder.substr(folder.find('-') + 1); }

// What the folders of a report's cases or candidates are called, after their numbers.
std::set<std::string> inner_names(const fs::path& folder) {
  std::set<std::string> names;
  if (!fs::exists(folder / kMainFile)) return names;
  const JsonDocument report = JsonDocument::read((folder / kMainFile).string());
  if (!report.root()["verdict"].found())
    throw Error(printable((folder / kMainFile).string()) + " is not a gate's report");
  for (const Json entry : report.root()["cases"]) names.insert(without_number(inner_folder(0, entry["name"].string())));
  for (const Json entry : report.root()["candidates"])
    names.insert(without_number(std::string(entry["folder"].string())));
  return names;
}

void remove_report(const fs::path& folder) {
  const std::set<std::string> inner = inner_names(folder);
  fs::remove(folder / kMainFile);
  for (const fs::path& entry : entries_of(folder)) {
    const std::string name = entry.filename().string();
    if (!fs::is_directory(fs::symlink_status(entry))) {
      if (is_report_file(name)) fs::remove(entry);
    } else if (is_inner_folder(name) && inner.contains(without_number(name))) {
      remove_report(entry);
      if (fs::is_empty(entry)) fs::remove(entry);
    }
  }
}

void move_files(const fs::path& from, const fs::path& to) {
  fs::create_directory(to);
  std::vector<fs::path> entries = entries_of(from);
  std::partition(entries.begin(), entries.end(), [](const fs::path& entry) { return entry.filename() != kMainFile; });
  for (const fs::path& entry : entries)
    fs::is_directory(entry) ? move_files(entry, to / entry.filename()) : fs::rename(entry, to / entry.filename());
}

}  // namespace

std::string inner_folder(size_t number, std::string_view name) {
  std::string folder = std::to_string(number) + "-";
  for (const char c : name.substr(0, 60)) folder += is_letter_or_digit(c) ? c : '-';
  return folder;
}

bool is_inner_folder(std::string_view name) {
  return !name.empty() && is_digit(name[0]) &&
         std::ranges::all_of(name, [](char c) { return c == '-' || is_letter_or_digit(c); });
}

NextReport::NextReport(std::string folder)
    : folder_(std::move(folder)), path_((fs::path(folder_) / random_ending(".nofloat-partial")).generic_string()) {
  inner_names(folder_);  // another program's report.json is refused before the work
}

NextReport::~NextReport() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

void NextReport::replace(bool whole) const {
  if (whole) remove_report(folder_);
  move_files(path_, folder_);
}

}  // namespace nf
