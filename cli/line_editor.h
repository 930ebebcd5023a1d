// cli/line_editor.h: edits a message at a terminal, with history. The terminal is changed only during `edit`.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace nf::cli {

class LineEditor {
 public:
  // Whether the next message can be edited. It cannot on a dumb terminal or a Windows console, which edit lines
  // themselves, or if a whole line was typed ahead.
  bool is_due() const;
  // After a prompt that is two columns wide. A pasted line break stays in the text. False at the end of the input.
  bool edit(std::string_view prompt, std::string& text);

 private:
  std::vector<std::string> history_;
  std::string unread_;  // what came after the last message
};

}  // namespace nf::cli
