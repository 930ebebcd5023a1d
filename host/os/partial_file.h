// host/os/partial_file.h: a temporary output file, which is never mistaken for a whole one, and is cleaned up after a
// kill.
#pragma once

#include <string>
#include <string_view>

namespace nf {

// The path with an ending, after its name is cut short enough for any file system to take that.
std::string with_ending(const std::string& path, const std::string& ending);

// ".<a random number><ending>", so that writers of one name keep apart.
std::string random_ending(std::string_view ending);

// Where the system can make a file with no name, as Linux does on its own file systems, a kill leaves nothing.
// Elsewhere it leaves "<destination>.<number>.nofloat-partial", which the next write to that destination removes.
class PartialFile {
 public:
  // In the destination's folder. A failure is an Error that names the destination.
  PartialFile(std::string destination, int mode);
  PartialFile(const PartialFile&) = delete;
  PartialFile& operator=(const PartialFile&) = delete;
  ~PartialFile();  // removes it, unless it has been renamed

  // Open for writing until `finish`.
  int descriptor() const { return descriptor_; }
  // Returns a path by which it can be renamed.
  const std::string& finish();

 private:
  std::string destination_;
  std::string path_;  // empty while it has no name
  int descriptor_ = -1;
};

}  // namespace nf
