// host/embed/text_source.cpp: reads typed texts, whole files, JSON lines and plain lines.
#include "host/embed/text_source.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "host/json/json_keys.h"
#include "host/json/json_values.h"
#include "host/os/files.h"
#include "host/text/saved_text.h"
#include "host/text/utf8.h"
#include "tokenizer/encoder.h"

namespace nf {
namespace {

// On some systems /dev/stdin and /dev/fd/N share their position with every other opening of them.
bool is_plain_file(const std::string& path) {
  std::error_code ignored;
  return path != "-" && !path.starts_with("/dev/") && std::filesystem::is_regular_file(path, ignored);
}

std::string name_of_input(const std::string& path) { return path == "-" ? "standard input" : path; }

// An encoder drops the bytes of another encoding, and would give the vector of a different text.
std::string encoding_error(std::string_view text, std::string_view name, uint64_t first_line) {
  for (size_t at = 0, length = 0; at < text.size(); at += length) {
    length = valid_character_length(text.substr(at));
    if (length == 0)
      return place_in(text, at, name, first_line) + ": this character is not UTF-8: save the file as UTF-8";
  }
  return {};
}

void read_record(const Json& record, SourceText& text) {
  if (record.is_string()) {
    text.text = record.string();
    return;
  }
  if (!record.is_object()) record.fail("should be a string or an object");
  if (const Json id = member_of(record, "id"); !id.absent()) text.id = to_text(id);
  const Names inputs{"text", "prompt", "ids"};
  bool found = false;
  for (const Json member : record) {
    const std::string key = plain_key(member.key());
    if (!among(inputs, key) || !member.found()) continue;  // a corpus keeps titles, dates and the like beside its texts
    if (std::exchange(found, true)) member.fail("is a second input: give only one");
    if (key == "ids") {
      text.ids = read_ids(member);
    } else {
      text.text = member.string();
    }
  }
  if (!found) record.fail(R"(should have a "text", "prompt" or "ids")");
}

}  // namespace

std::vector<Flag> TextFlags::all() const {
  return ids ? std::vector{typed, file, *ids, records, lines} : std::vector{typed, file, records, lines};
}

size_t TextFlags::count_given(const Settings& settings) const {
  return static_cast<size_t>(std::ranges::count_if(all(), [&](const Flag& flag) { return settings.has(flag); }));
}

TextSource::TextSource(const Settings& settings, const TextFlags& flags)
    : noun_(flags.noun), typed_(settings.all(flags.typed)), files_(settings.all(flags.file)) {
  if (flags.count_given(settings) == 0) {
    throw Error(std::string("no ") + noun_ + ": give " + flags.typed.name() + " TEXT, " + flags.file.name() +
                " FILE, " + flags.records.name() + " FILE or " + flags.lines.name() + " FILE");
  }
  if (flags.ids) id_lists_ = settings.id_lists(*flags.ids);
  total_ = typed_.size() + files_.size() + id_lists_.size();
  can_reread_ = std::ranges::all_of(files_, is_plain_file);
  if (!settings.has(flags.records) && !settings.has(flags.lines)) return;

  const Flag& many = settings.has(flags.records) ? flags.records : flags.lines;
  if (flags.count_given(settings) > 1)
    throw Error(many.name() + " gives every " + noun_ + ", so it cannot go with another flag that gives one");
  const std::string path = settings.required(many);
  name_ = name_of_input(path);
  if (settings.has(flags.records)) {
    records_.emplace(path);
  } else {
    lines_.emplace(path, PromptReader::kMaxBytes);
  }
  can_reread_ = is_plain_file(path);
  if (can_reread_) total_ = std::filesystem::file_size(path);
  if (records_) plain_lines_hint_ = std::string("; for a file of plain lines, use ") + flags.lines.name();
}

bool TextSource::ready() { return records_ ? records_->ready() : !lines_ || held_line_ || lines_->ready(); }

bool TextSource::next(SourceText& text) {
  return records_ ? next_record(text) : lines_ ? next_line(text) : next_listed(text);
}

bool TextSource::next_listed(SourceText& text) {
  if (done_ == total_) return false;
  const auto index = static_cast<size_t>(done_++);
  text = {.place = noun_ + " " + std::to_string(done_)};
  if (index < typed_.size()) {
    text.text = typed_[index];
  } else if (const size_t file = index - typed_.size(); file < files_.size()) {
    const std::string name = name_of_input(files_[file]);
    text.place = printable(name);
    text.text = utf8_text(read_file(files_[file], tokenizer::Encoder::kMaxTextBytes), name);
    text.error = encoding_error(text.text, name, 1);
  } else {
    text.ids = id_lists_[file - files_.size()];
  }
  return true;
}

SourceText TextSource::at_line(uint64_t line, const std::string& content) const {
  SourceText text{.place = printable(name_) + ":" + std::to_string(line), .line = line};
  if (content.size() > PromptReader::kMaxBytes) {
    text.error = text.place + ": a line may have " + std::to_string(PromptReader::kMaxBytes) + " bytes";
  } else if (is_wide_text(content)) {
    text.error = text.place + ": this line is not UTF-8";
  }
  return text;
}

bool TextSource::next_record(SourceText& text) {
  PromptReader::Entry entry{};
  if (!records_->next(entry)) return false;
  done_ += entry.text.size() + 1;
  text = at_line(entry.line, entry.text);
  text.skipped = entry.text.empty();
  if (text.skipped || !text.error.empty()) return true;
  const size_t start = entry.text.find_first_not_of(" \t\xEF\xBB\xBF");
  const bool is_plain = start < entry.text.size() && entry.text[start] != '"' && entry.text[start] != '{';
  try {
    read_record(JsonDocument(std::move(entry.text), name_, entry.line).root(), text);
  } catch (const Error& error) {
    text.error = std::string(error.what()).append(is_plain ? plain_lines_hint_ : "");
  }
  return true;
}

// A blank line is an empty text, so that row and line numbers agree, but blank lines at the end are none.
bool TextSource::next_line(SourceText& text) {
  if (!held_line_) {
    std::string line;
    if (!lines_->next(line)) return false;
    done_ += line.size() + 1;
    // Files that were joined keep their byte-order marks. The first line tells the encoding of them all.
    if (lines_->number() == 1 || !is_wide_text(line)) line = std::string(utf8_text(line, name_));
    if (line.find_first_not_of(" \t") == std::string::npos) {
      text = {.place = {}, .skipped = true};
      return true;
    }
    held_line_ = std::move(line);
  }
  if (++given_lines_ < lines_->number()) {
    text = at_line(given_lines_, "");
    return true;
  }
  text = at_line(given_lines_, *held_line_);
  if (text.error.empty()) text.error = encoding_error(*held_line_, name_, given_lines_);
  text.text = std::move(*held_line_);
  held_line_.reset();
  return true;
}

}  // namespace nf
