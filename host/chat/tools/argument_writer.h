// host/chat/tools/argument_writer.h: writes a call's arguments as JSON, as the model's own notation for them comes in.
#pragma once

#include <set>
#include <utility>
#include <vector>

#include "host/chat/tools/call_layout.h"

namespace nf::tools {

// Of two members with one key, it keeps the first.
class ArgumentWriter {
 public:
  // For a layout that marks each member in its own way. `key` and `end_container` then do the rest.
  void begin_members();
  void key(SymbolView name);
  void end_container();
  void string_part(SymbolView text, bool is_first, bool is_last);

  // Takes from the start of `text` what it can of one value, in the layout's notation. True once that has ended.
  bool read_value(SymbolView& text, const CallLayout& layout);

  std::string take_json() { return std::exchange(json_, {}); }

 private:
  struct Container {
    bool is_object;
    bool wants_key = is_object;
    bool muted = false;  // within a repeated member
    std::set<std::string> keys{};
  };

  bool wants_key() const { return !open_.empty() && open_.back().wants_key; }
  void begin_object();
  void put(std::string_view json);
  void put_key(const std::string& json);
  bool read_in_string(SymbolView& text, bool has_escapes);
  bool read_outside_string(SymbolView& text, const CallLayout& layout);
  bool read_word(SymbolView& text);

  std::string json_;
  std::vector<Container> open_;
  size_t depth_ = 0;         // how many of those lie around the value that is read
  size_t muted_ = 0;         // how many are muted
  Symbols closing_quote_;    // within a string
  std::string key_;          // so far
  bool ended_part_ = false;  // the last symbols that were read ended a value, at some depth
};

}  // namespace nf::tools
