// gates/inspect/dumps.cpp: names the files, appends to them frame by frame, and checks other engines' shapes.
#include "gates/inspect/dumps.h"

#include <algorithm>
#include <filesystem>

#include "host/os/permissions.h"
#include "host/text/utf8.h"

namespace nf {
namespace {

namespace fs = std::filesystem;

constexpr const char* kIdsName = "ids.npy";
constexpr const char* kPositionsName = "positions.npy";
constexpr const char* kPartialEnding = ".npy.partial";

std::string dump_name(Site site) {
  return (site.layer < 0 ? "" : "blk." + site.layer_name() + ".") + site.step_name() + ".npy";
}

// Keyed by their names in lower case.
std::map<std::string, std::string> npy_names(const std::string& folder) {
  std::map<std::string, std::string> names;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename().string();
    if (!lower_case(name).ends_with(".npy") || name.starts_with('.')) continue;
    if (names.emplace(lower_case(name), name).second) continue;
    throw Error(printable(folder) + " has two files named " + printable(name) + ", but for their letter case");
  }
  if (error) throw Error("cannot read the folder " + printable(folder) + ": " + error.message());
  return names;
}

void write_in_place(const std::string& path, const char* mode, std::string_view bytes) {
  std::FILE* stream = std::fopen(path.c_str(), mode);
  if (stream == nullptr) fail_on_file("write", path);
  InputPermissions::narrow(fileno(stream));
  const bool written = std::fwrite(bytes.data(), 1, bytes.size(), stream) == bytes.size();
  if (std::fclose(stream) != 0 || !written) fail_on_file("write", path);
}

}  // namespace

DumpWriter::DumpWriter(std::string folder, Span<const Token> tokens, Selection selection, bool as_floats)
    : folder_(std::move(folder)),
      ending_(random_ending(kPartialEnding)),
      tokens_(tokens.begin(), tokens.end()),
      selection_(std::move(selection)),
      as_floats_(as_floats) {
  std::error_code error;
  fs::create_directories(folder_, error);
  if (error) throw Error("cannot write to " + printable(folder_) + ": " + error.message());
  if (!npy_names(folder_).empty()) {
    throw Error(printable(folder_) + " holds .npy files, and a trace is never overwritten: choose a new --out");
  }
}

DumpWriter::~DumpWriter() {
  std::error_code ignored;
  for (const auto& [name, file] : files_) fs::remove(partial_path(name), ignored);
}

void DumpWriter::add(const StepFrame& frame) {
  Row words;
  for (const auto& [site, list] : frame.rows) {
    File rows{as_floats_ ? "<f8" : "<i8", {0}};
    words.clear();
    for (uint32_t position = frame.begin; position < frame.end; ++position) {
      const Row& row = list[position - frame.begin];
      if (row.empty() || !selection_.has(position)) continue;
      const size_t part = site.spans_positions() ? position + 1 : row.size();
      const uint64_t count = rows.shape[0] + 1;
      rows.shape = site.spans_positions() ? Shape{count, row.size() / part, tokens_.size()} : Shape{count, part};
      for (size_t at = 0; at < row.size(); at += part) {
        words.insert(words.end(), row.data() + at, row.data() + at + part);
        words.resize(words.size() + static_cast<size_t>(rows.shape.back()) - part);
      }
    }
    if (as_floats_) {
      for (int64_t& word : words) word = static_cast<int64_t>(kFloat64.encode({word, -site.fraction_bits()}));
    }
    if (!words.empty()) append(dump_name(site), rows, words);
  }
}

size_t DumpWriter::commit() {
  add_list(kIdsName, tokens_);
  if (!selection_.positions.empty())
    add_list(kPositionsName, {selection_.positions.begin(), selection_.positions.end()});
  for (const auto& [name, file] : files_) write_in_place(partial_path(name), "r+b", npy_header(file.type, file.shape));
  write_file(folder_ + "/" + kIdsName, read_file(partial_path(kIdsName)), IfExists::kFail);  // claims the folder
  for (const auto& [name, file] : files_) {
    if (name != kIdsName) publish_file(partial_path(name), folder_ + "/" + name);
  }
  // Any other writer was killed, or can no longer claim the folder.
  std::error_code ignored;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_, ignored)) {
    if (entry.path().string().ends_with(kPartialEnding)) fs::remove(entry.path(), ignored);
  }
  return files_.size();
}

void DumpWriter::add_list(const std::string& name, const Row& values) {
  append(name, {"<i8", {values.size()}}, values);
}

// A deep model has more steps than a process may have open files, so each is opened anew.
void DumpWriter::append(const std::string& name, const File& rows, Span<const int64_t> words) {
  const auto [file, is_new] = files_.try_emplace(name, rows);
  if (!is_new) file->second.shape[0] += rows.shape[0];
  std::string bytes = is_new ? npy_header(rows.type, rows.shape) : "";
  size_t at = bytes.size();
  bytes.resize(at + words.size() * sizeof(int64_t));
  for (auto* out = reinterpret_cast<uint8_t*>(bytes.data()); const int64_t word : words) {
    store_le(out + at, static_cast<uint64_t>(word));
    at += sizeof word;
  }
  write_in_place(partial_path(name), is_new ? "wb" : "ab", bytes);
}

DumpReader::DumpReader(const std::string& folder, std::map<Step, int> fraction_bits)
    : folder_(folder), fraction_bits_(std::move(fraction_bits)), names_(npy_names(folder)) {
  if (names_.empty()) throw Error(printable(folder) + " holds no .npy file");
  for (const int64_t id : read_list(kIdsName)) tokens_.push_back(static_cast<Token>(id));
  for (const int64_t position : read_list(kPositionsName)) {
    if (row_of_.emplace(position, row_of_.size()).second) continue;
    throw Error(printable(folder + "/" + kPositionsName) + " lists position " + std::to_string(position) + " twice");
  }
}

Row DumpReader::read_list(const std::string& name) const {
  if (!names_.contains(name)) return {};
  const std::string path = folder_ + "/" + names_.at(name);
  const MappedFile file(path);
  const NpyArray array = read_npy(file.bytes(), printable(path));
  Row values(array.size());
  array.read(0, 0, 30, values);
  if (!values.empty() && std::all_of(values.begin(), values.end(), [](int64_t x) { return x >> 30 == 0; }))
    return values;
  throw Error(printable(path) + " should hold whole numbers from 0 up");
}

void DumpReader::check_tokens(Span<const Token> tokens) const {
  if (!row_of_.empty() && row_of_.rbegin()->first >= tokens.size()) {
    throw Error(printable(folder_) + " has position " + std::to_string(row_of_.rbegin()->first) +
                ", and the input has " + std::to_string(tokens.size()) + " tokens");
  }
  const auto [theirs, ours] = std::mismatch(tokens_.begin(), tokens_.end(), tokens.begin(), tokens.end());
  if (tokens_.empty() || (theirs == tokens_.end() && ours == tokens.end())) return;
  throw Error("the input differs from " + printable(folder_ + "/" + kIdsName) + " at position " +
              std::to_string(ours - tokens.begin()) + ": leave the input out, to run those ids");
}

int DumpReader::fraction_bits(Site site) const {
  return fraction_bits_.contains(site.step) ? fraction_bits_.at(site.step) : site.fraction_bits();
}

std::optional<int> DumpReader::precision() const {
  std::optional<int> fewest;
  for (const auto& [site, file] : files_) {
    if (!file.array.is_float() && fraction_bits(site) == site.fraction_bits()) continue;
    const int bits = file.array.is_float() ? file.array.format().fraction_bits : fraction_bits(site) - 6;
    fewest = min(fewest.value_or(bits), bits);
  }
  return fewest;
}

const StepFrame& DumpReader::read(const StepFrame& like, size_t tokens) {
  frame_.reset(like.begin, like.end);
  for (const auto& [site, list] : like.rows) {
    if (const auto name = names_.extract(dump_name(site))) {
      const std::string path = folder_ + "/" + name.mapped();
      const MappedFile mapping(path);
      files_.emplace(site, File{printable(path), mapping, read_npy(mapping.bytes(), printable(path))});
    }
    if (!files_.contains(site)) continue;
    const File& file = files_.at(site);
    for (uint32_t position = like.begin; position < like.end; ++position) {
      const size_t width = list[position - like.begin].size();
      if (width == 0 || (!row_of_.empty() && !row_of_.contains(position))) continue;
      Row& row = frame_.row(site, position);
      row.resize(width);
      read_row(file, site, position, tokens, row);
    }
    file.mapping.release(file.array.values);
  }
  return frame_;
}

// The dimensions after the rows' may have any shape with the right product. Any before it have size 1.
void DumpReader::read_row(const File& file, Site site, uint32_t position, size_t tokens, Row& row) const {
  const NpyArray& array = file.array;
  const size_t rows = row_of_.empty() ? tokens : row_of_.size();
  const size_t part = site.spans_positions() ? position + 1 : row.size();
  const size_t parts = row.size() / part;
  const size_t stride = site.spans_positions() ? tokens : part;
  const auto first_axis = std::find_if(array.shape.begin(), array.shape.end(), [](uint64_t size) { return size != 1; });
  if (array.size() != uint64_t{rows} * parts * stride || (rows != 1 && *first_axis != rows)) {
    throw Error(file.name + " has the shape " + shape_text(array.shape) + ", and this model and input need " +
                (site.spans_positions() ? shape_text({rows, parts, stride}) + ": positions, heads and tokens"
                                        : shape_text({rows, stride}) + ": positions and values"));
  }
  const size_t index = row_of_.empty() ? position : row_of_.at(position);
  const int shift = site.fraction_bits() - (array.is_float() ? 0 : fraction_bits(site));
  for (size_t i = 0; i < parts; ++i) {
    array.read((index * parts + i) * stride, shift, site.range_bits(), Span<int64_t>(row).slice(i * part, part));
  }
}

std::vector<std::string> DumpReader::unused() const {
  std::vector<std::string> names;
  for (const auto& [lower, name] : names_) {
    if (lower != kIdsName && lower != kPositionsName) names.push_back(name);
  }
  return names;
}

}  // namespace nf
