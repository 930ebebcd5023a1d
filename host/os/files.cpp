// host/os/files.cpp: reading and writing through the C library.
#include "host/os/files.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>
#include <system_error>

#include "host/os/descriptor.h"
#include "host/os/file_watch.h"
#include "host/os/permissions.h"
#include "host/os/streams.h"

#ifdef _WIN32
#include <io.h>
#endif

namespace nf {
namespace {

namespace fs = std::filesystem;

#ifdef _WIN32
constexpr int kOpenFlags = O_BINARY;
int flush_to_disk(int descriptor) { return _commit(descriptor); }
int duplicate(int descriptor) { return dup(descriptor); }
#else
constexpr int kOpenFlags = O_CLOEXEC;
int flush_to_disk(int descriptor) { return fsync(descriptor); }
int duplicate(int descriptor) { return fcntl(descriptor, F_DUPFD_CLOEXEC, 0); }
#endif

using OpenFile = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

OpenFile stream_of(int descriptor, const char* mode) {
  return {descriptor < 0 ? nullptr : fdopen(descriptor, mode), std::fclose};
}

OpenFile open_stream(const std::string& path, int flags, const char* mode) {
  return stream_of(open(path.c_str(), flags | kOpenFlags, 0666), mode);
}

[[noreturn]] void fail(std::string_view action, std::string_view path, std::error_code reason) {
  throw Error("cannot " + std::string(action) + " " + printable(path) + ": " + reason.message());
}

// Where a write to the path lands, even if its links lead to nothing yet.
fs::path through_links(const std::string& path) {
  constexpr int kMaxLinks = 40;
  fs::path end = path;
  std::error_code ignored;
  for (int links = 0; fs::is_symlink(end, ignored); ++links) {
    if (links == kMaxLinks) fail("write", path, std::make_error_code(std::errc::too_many_symbolic_link_levels));
    end = end.parent_path() / fs::read_symlink(end);
  }
  return end;
}

// Unlike renaming, it fails if another process took the name.
void take_free_name(const std::string& finished, const std::string& path, std::error_code& error) {
  std::error_code ignored;
  fs::create_hard_link(finished, path, error);
  if (!error) {
    fs::remove(finished, ignored);
    return;
  }
  // FAT and some network mounts have no hard links. There an empty file holds the name until the renaming.
  if (!open_stream(path, O_WRONLY | O_CREAT | O_EXCL, "wb")) fail_on_file("write", path);
  fs::rename(finished, path, error);
  if (error) fs::remove(path, ignored);
}

void take_name(const std::string& finished, const std::string& path, IfExists if_exists) {
  std::error_code error;
  if_exists == IfExists::kReplace ? fs::rename(finished, path, error) : take_free_name(finished, path, error);
  if (error) fail("write", path, error);
}

// The last step before a file takes its name.
void seal(const OpenFile& stream, const std::string& path) {
  if (!stream || std::fflush(stream.get()) != 0) fail_on_file("write", path);
  InputPermissions::narrow(fileno(stream.get()));
  if (flush_to_disk(fileno(stream.get())) != 0) fail_on_file("write", path);
}

}  // namespace

void fail_on_file(std::string_view action, std::string_view path) {
  fail(action, path, {errno, std::generic_category()});
}

int open_input(const std::string& path) {
  const int descriptor = path == "-" ? duplicate(STDIN_FILENO) : open(path.c_str(), O_RDONLY | kOpenFlags);
  if (descriptor < 0) fail_on_file("read", path);
  InputPermissions::add(descriptor);
  return descriptor;
}

std::string read_file(const std::string& path, size_t limit) {
  const Descriptor file(open_input(path));
  const auto check_size = [&](uintmax_t size) {
    if (size > limit) throw Error(printable(path) + " is over the limit of " + std::to_string(limit) + " bytes");
  };
  std::string bytes;
  std::error_code no_size;
  if (const uintmax_t size = fs::file_size(path, no_size); path != "-" && !no_size) {
    check_size(size);
    bytes.reserve(static_cast<size_t>(size));
  }
  for (std::string chunk; !(chunk = read_chunk(file.get(), path)).empty(); bytes += chunk) {
    check_size(bytes.size() + chunk.size());
  }
  return bytes;
}

void check_distinct(const std::string& output, const std::string& input) {
  std::error_code absent;
  const auto place = [&absent](const std::string& path) {
    return fs::weakly_canonical(fs::absolute(through_links(path), absent), absent);
  };
  const bool same =
      fs::exists(output, absent)
          ? fs::is_regular_file(output, absent) && fs::equivalent(output, input == "-" ? "/dev/stdin" : input, absent)
          : input != "-" && !place(output).empty() && place(output) == place(input);
  if (same) throw Error("the output " + printable(output) + " is also an input or another output: choose another name");
}

OutputFile::OutputFile(const std::string& path, IfExists if_exists, Readers readers)
    : path_(path), if_exists_(if_exists) {
  if (path.empty()) throw Error("the name of the output file is empty");
  if (path == "-") throw Error("this output must be a file, and - is not one: give a name");
  std::error_code error;
  const fs::file_status existing = fs::status(path, error);
  if (error == std::errc::filename_too_long) fail("write", path, error);
  if (fs::exists(existing) && !fs::is_regular_file(existing)) {
    stream_ = open_stream(path, O_WRONLY, "wb");
    if (!stream_) fail_on_file("write", path);
    return;
  }
  if (fs::exists(existing)) {
    if (if_exists == IfExists::kFail) fail("write", path, std::make_error_code(std::errc::file_exists));
    if (access(path.c_str(), W_OK) != 0) fail_on_file("write", path);  // renaming would ignore its protection
  }
  path_ = through_links(path).string();
  const int allowed = readers == Readers::kOwner ? 0700 : 0777;
  const int mode = fs::exists(existing) ? 0600 : InputPermissions::widest_mode() & allowed;
  stream_ = stream_of(duplicate(partial_.emplace(path_, mode).descriptor()), "wb");
  if (!stream_) fail_on_file("write", path);
  if (fs::exists(existing)) inherit_permissions(partial_->descriptor(), path_.c_str(), allowed);
  InputPermissions::narrow(partial_->descriptor());
}

void OutputFile::write(std::string_view bytes) {
  if (!partial_) check_mapped_files();
  if (!bytes.empty() && std::fwrite(bytes.data(), bytes.size(), 1, stream_.get()) != 1) fail_on_file("write", path_);
}

void OutputFile::overwrite_start(std::string_view bytes) {
  if (std::fseek(stream_.get(), 0, SEEK_SET) != 0) fail_on_file("go back to the header of", path_);
  write(bytes);
  if (fseeko(stream_.get(), 0, SEEK_END) != 0) fail_on_file("write", path_);
}

void OutputFile::commit() {
  check_mapped_files();
  if (partial_) seal(stream_, path_);
  if (std::fclose(stream_.release()) != 0) fail_on_file("write", path_);
  if (partial_) take_name(partial_->finish(), path_, if_exists_);
  partial_.reset();
}

void write_file(const std::string& path, std::string_view bytes, IfExists if_exists) {
  OutputFile file(path, if_exists);
  file.write(bytes);
  file.commit();
}

void publish_file(const std::string& finished, const std::string& path) {
  check_mapped_files();
  seal(open_stream(finished, O_WRONLY, "wb"), path);
  take_name(finished, path, IfExists::kReplace);
}

}  // namespace nf
