// host/os/files.h: reads whole files, and writes them whole or not at all.
#pragma once

#include <cstdio>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "host/os/error.h"
#include "host/os/partial_file.h"

namespace nf {

// A descriptor of a file, a pipe or, for "-", standard input, which the caller must close. A failure is an Error.
int open_input(const std::string& path);

// Every byte of a file, a pipe or, for "-", standard input. More than `limit` bytes is an error.
std::string read_file(const std::string& path, size_t limit = size_t{1} << 30);

// Throws if the two paths lead to one file, so that writing a result cannot destroy what it was made from. The
// input may be "-", or an output that does not exist yet.
void check_distinct(const std::string& output, const std::string& input);

enum class IfExists : uint8_t { kReplace, kFail };
// With kOfInputs, whoever may read a new file or the replaced one, within the limits of InputPermissions.
enum class Readers : uint8_t { kOfInputs, kOwner };

// Writes to a PartialFile, which takes the real name on `commit`, once it is on the disk. Until then whatever was at
// the path stays. A symbolic link is written through, and a device or a pipe is written directly. Nothing is
// given out once a watched file has changed.
class OutputFile {
 public:
  explicit OutputFile(const std::string& path, IfExists if_exists = IfExists::kReplace,
                      Readers readers = Readers::kOfInputs);

  void write(std::string_view bytes);
  void write(Bytes bytes) { write(view(bytes)); }
  void write(const std::string& bytes) { write(std::string_view(bytes)); }
  void write(const char* text) { write(std::string_view(text)); }
  // Replaces the first bytes, such as a header that counts what follows it. A pipe cannot do that.
  void overwrite_start(std::string_view bytes);
  void commit();

 private:
  std::string path_;
  std::optional<PartialFile> partial_;  // none when writing directly
  IfExists if_exists_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> stream_{nullptr, std::fclose};
};

void write_file(const std::string& path, std::string_view bytes, IfExists if_exists = IfExists::kReplace);

// Throws now what writing the file would throw after the work is done.
inline void check_writable(const std::string& path, IfExists if_exists) { const OutputFile discarded(path, if_exists); }

// Gives a finished file its real name, after making sure that its bytes are on the disk.
void publish_file(const std::string& finished, const std::string& path);

// Throws "cannot <action> <path>: <what errno says>".
[[noreturn]] void fail_on_file(std::string_view action, std::string_view path);

}  // namespace nf
