// host/model_files.h: a model on disk, as its mapped and checked GGUF parts.
#pragma once

#include <string>
#include <vector>

#include "gguf/reader.h"
#include "host/os/mapped_file.h"

namespace nf {

// The names of all the parts, in order, for a name like "<prefix>-00002-of-00003.gguf". Any other name stands alone.
std::vector<std::string> part_names(const std::string& name);

class ModelFiles {
 public:
  // `path` is a GGUF file, or any part of a split one. For anything else the Error says what it is and what to do.
  explicit ModelFiles(const std::string& path);

  // The first holds the model's metadata. They stay where they are when this object is moved.
  Span<const gguf::File> parts() const { return parts_; }
  const std::vector<MappedFile>& mappings() const { return mappings_; }
  const std::vector<std::string>& paths() const { return paths_; }

 private:
  void add(const std::string& path);

  std::vector<std::string> paths_;
  std::vector<MappedFile> mappings_;
  std::vector<gguf::File> parts_;
};

}  // namespace nf
