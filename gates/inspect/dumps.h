// gates/inspect/dumps.h: a folder with a .npy file for each step, as trace writes it and diff reads it.
//
// A step's file is blk.<layer>.<step>.npy, or <step>.npy outside the layers, and has a row for each position. A step
// that spans positions is [rows, heads, tokens], with zeros after the row's own position. ids.npy holds the tokens, and
// positions.npy says which of them the rows belong to, if not all.
#pragma once

#include "gates/accuracy/npy.h"
#include "gates/inspect/recorder.h"
#include "host/os/mapped_file.h"

namespace nf {

class DumpWriter {
 public:
  // Values are written as int64, or exactly as float64. A folder that holds a .npy file already is an Error.
  DumpWriter(std::string folder, Span<const Token> tokens, Selection selection, bool as_floats);
  DumpWriter(const DumpWriter&) = delete;
  DumpWriter& operator=(const DumpWriter&) = delete;
  ~DumpWriter();

  void add(const StepFrame& frame);
  // Renames the files into place and returns their count. It is an Error if another writer got there first.
  size_t commit();

 private:
  struct File {
    const char* type;
    Shape shape;
  };

  void add_list(const std::string& name, const Row& values);
  void append(const std::string& name, const File& rows, Span<const int64_t> words);
  std::string partial_path(const std::string& name) const { return folder_ + "/" + name + ending_; }

  std::string folder_;
  std::string ending_;  // a suffix unique to this writer, in case another has the same folder
  Row tokens_;
  Selection selection_;
  bool as_floats_;
  std::map<std::string, File> files_;
};

class DumpReader {
 public:
  // Integers have `fraction_bits` after the point; in a step that is not listed, as many as nofloat's own.
  explicit DumpReader(const std::string& folder, std::map<Step, int> fraction_bits = {});

  // Empty if the folder does not say.
  const std::vector<Token>& tokens() const { return tokens_; }
  // An Error if the folder is known to be of other tokens.
  void check_tokens(Span<const Token> tokens) const;
  // The fewest significant bits that a file keeps of a small activation, near 2^-6. None if all the files that have
  // been read are in nofloat's own formats.
  std::optional<int> precision() const;
  // Reads the rows that `like` has, from a run of `tokens` tokens, into nofloat's Q formats. A value that is out of
  // range or not finite stays out of range. A different shape is an Error.
  const StepFrame& read(const StepFrame& like, size_t tokens);
  // The .npy files that have matched no step so far.
  std::vector<std::string> unused() const;

 private:
  struct File {
    std::string name;
    MappedFile mapping;
    NpyArray array;
  };

  Row read_list(const std::string& name) const;
  int fraction_bits(Site site) const;
  void read_row(const File& file, Site site, uint32_t position, size_t tokens, Row& row) const;

  std::string folder_;
  std::map<Step, int> fraction_bits_;
  std::map<std::string, std::string> names_;  // of the .npy files not yet opened, by their lower case
  std::map<Site, File> files_;
  std::vector<Token> tokens_;
  std::map<uint32_t, size_t> row_of_;  // by position; empty if each has a row
  StepFrame frame_;
};

}  // namespace nf
