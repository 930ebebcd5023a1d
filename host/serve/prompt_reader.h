// host/serve/prompt_reader.h: cuts the file of `run --prompts` into the JSON text of each prompt.
#pragma once

#include <deque>

#include "host/text/line_reader.h"

namespace nf {

// A prompt is a line, or an object indented over several. A file that starts with [ is one list of them.
class PromptReader {
 public:
  static constexpr size_t kMaxBytes = size_t{1} << 26;  // of a prompt, or of a list

  struct Entry {
    std::string text;  // empty for a blank line; longer than kMaxBytes if it was cut
    uint64_t line;     // on which it starts
  };

  // "-" is standard input.
  explicit PromptReader(const std::string& path)
      : lines_(path, kMaxBytes), name_(path == "-" ? "standard input" : path) {}

  const std::string& name() const { return name_; }
  // Whether `next` can start without waiting for the writer of a pipe.
  bool ready() { return !listed_.empty() || lines_.ready(); }
  // False at the end. A file that is not UTF-8, or a list that is not JSON, is an Error.
  bool next(Entry& entry);

 private:
  void read_list(Entry first);

  LineReader lines_;
  std::string name_;
  bool started_ = false;
  std::deque<Entry> listed_;
};

}  // namespace nf
