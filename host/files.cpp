// host/files.cpp: reading and writing through the C library.
#include "host/files.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <random>
#include <system_error>

#ifdef _WIN32
#include <io.h>
#endif

namespace nf {
namespace {

namespace fs = std::filesystem;

#ifdef _WIN32
constexpr int kOpenFlags = O_BINARY;
void make_binary(std::FILE* stream) { _setmode(_fileno(stream), O_BINARY); }
int flush_to_disk(int descriptor) { return _commit(descriptor); }
#else
constexpr int kOpenFlags = O_CLOEXEC;
void make_binary(std::FILE* /*stream*/) {}
int flush_to_disk(int descriptor) { return fsync(descriptor); }
#endif

using Stream = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

Stream open_stream(const std::string& path, int flags, const char* mode) {
  const int descriptor = open(path.c_str(), flags | kOpenFlags, 0666);
  return {descriptor < 0 ? nullptr : fdopen(descriptor, mode), std::fclose};
}

[[noreturn]] void fail(std::string_view action, std::string_view path, std::error_code reason) {
  throw Error("cannot " + std::string(action) + " " + printable(path) + ": " + reason.message());
}

}  // namespace

void fail_on_file(std::string_view action, std::string_view path) {
  fail(action, path, {errno, std::generic_category()});
}

std::string read_file(const std::string& path, size_t limit) {
  const Stream opened = path == "-" ? Stream(nullptr, std::fclose) : open_stream(path, O_RDONLY, "rb");
  std::FILE* stream = path == "-" ? stdin : opened.get();
  if (stream == nullptr) fail_on_file("read", path);
  make_binary(stream);
  const auto check_size = [&](uintmax_t size) {
    if (size > limit) throw Error(printable(path) + " is over the limit of " + std::to_string(limit) + " bytes");
  };
  std::string bytes;
  std::error_code no_size;
  if (const uintmax_t size = fs::file_size(path, no_size); opened && !no_size) {
    check_size(size);
    bytes.reserve(static_cast<size_t>(size));
  }
  char chunk[1 << 16];
  while (std::feof(stream) == 0) {
    const size_t size = std::fread(chunk, 1, sizeof(chunk), stream);
    if (std::ferror(stream) != 0) fail_on_file("read", path);
    check_size(bytes.size() + size);
    bytes.append(chunk, size);
  }
  return bytes;
}

void check_distinct(const std::string& output, const std::string& input) {
  std::error_code absent;
  if (fs::is_regular_file(output, absent) && fs::equivalent(output, input, absent)) {
    throw Error("the output " + printable(output) + " is also an input: choose another name");
  }
}

OutputFile::OutputFile(const std::string& path, IfExists if_exists) : path_(path), if_exists_(if_exists) {
  if (path.empty()) throw Error("the name of the output file is empty");
  if (path == "-") throw Error("this output must be a file, and - is not one: give a name");
  std::error_code ignored;
  const fs::file_status existing = fs::status(path, ignored);
  if (fs::exists(existing) && !fs::is_regular_file(existing)) {
    stream_ = open_stream(path, O_WRONLY, "wb");
    if (!stream_) fail_on_file("write", path);
    return;
  }
  if (fs::exists(existing)) {
    if (if_exists == IfExists::kFail) fail("write", path, std::make_error_code(std::errc::file_exists));
    if (access(path.c_str(), W_OK) != 0) fail_on_file("write", path);  // renaming would ignore its protection
    if (fs::is_symlink(path, ignored)) path_ = fs::canonical(path).string();
  }
  partial_path_ = path_ + "." + std::to_string(std::random_device{}()) + ".partial";
  stream_ = open_stream(partial_path_, O_WRONLY | O_CREAT | O_EXCL, "wb");
  if (!stream_) fail_on_file("write", path);
  if (fs::exists(existing)) fs::permissions(partial_path_, existing.permissions() | fs::perms::owner_write, ignored);
}

OutputFile::~OutputFile() {
  stream_.reset();
  std::error_code ignored;
  if (!partial_path_.empty()) fs::remove(partial_path_, ignored);
}

void OutputFile::write(std::string_view bytes) {
  if (!bytes.empty() && std::fwrite(bytes.data(), bytes.size(), 1, stream_.get()) != 1) fail_on_file("write", path_);
}

void OutputFile::commit() {
  if (std::fclose(stream_.release()) != 0) fail_on_file("write", path_);
  if (!partial_path_.empty()) publish_file(partial_path_, path_, if_exists_);
  partial_path_.clear();
}

void write_file(const std::string& path, std::string_view bytes, IfExists if_exists) {
  OutputFile file(path, if_exists);
  file.write(bytes);
  file.commit();
}

void publish_file(const std::string& finished, const std::string& path, IfExists if_exists) {
  if (const Stream stream = open_stream(finished, O_WRONLY, "wb");
      !stream || flush_to_disk(fileno(stream.get())) != 0) {
    fail_on_file("write", path);
  }
  std::error_code error;
  if (if_exists == IfExists::kReplace) {
    fs::rename(finished, path, error);
  } else {
    fs::create_hard_link(finished, path, error);  // unlike renaming, it fails if another process took the name
    if (!error) fs::remove(finished, error);
  }
  if (error) fail("write", path, error);
}

}  // namespace nf
