// cli/keyboard.h: messages from standard input, and Ctrl-C.
#pragma once

#include <string>

#include "cli/line_editor.h"

namespace nf::cli {

class Keyboard {
 public:
  Keyboard();

  // Whether someone is typing at a terminal, as against a pipe or a file.
  bool is_live() const { return live_; }
  // The next line that is not blank, without its ending or a byte-order mark. At a terminal it is edited after a
  // prompt, and has several lines if they are pasted or end in a backslash. False at the end of the input.
  bool read_message(std::string& text);

 private:
  bool live_;
  LineEditor editor_;
};

// While one that is armed lives, Ctrl-C makes `poll` cancel the work instead of ending the program.
class Interruption {
 public:
  explicit Interruption(bool armed);
  Interruption(const Interruption&) = delete;
  Interruption& operator=(const Interruption&) = delete;
  ~Interruption();

  static int poll(void* unused);

 private:
  bool armed_;
};

}  // namespace nf::cli
