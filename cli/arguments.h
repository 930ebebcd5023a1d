// cli/arguments.h: commands as tables of flags, and the parser that reads them.
#pragma once

#include "host/settings/settings.h"
#include "host/text/suggestion.h"

namespace nf::cli {

inline constexpr Flag kJson{"", "--json", "", "print one JSON object"};

class Arguments;

struct Command {
  std::string_view name;  // one or two words
  std::string_view summary;
  std::string_view usage;
  std::vector<FlagGroup> groups;
  std::vector<std::string_view> examples;
  int (*run)(const Arguments& arguments);  // returns the exit status
  std::string_view operand{};              // the name of the word that is not a flag; with "...", of any number
  std::string_view operand_flag{};         // the long name of a flag that is not typed, and reads as the operand
};

// The words after a command's name. A fault in parsing them is an Error that names the flag.
class Arguments : public Settings {
 public:
  Arguments(const Command& command, const std::vector<std::string>& words);

  bool wants_help() const { return wants_help_; }
  const std::vector<std::string>& operands() const;  // at least one
  const std::string& operand() const { return operands()[0]; }
  bool has_operand() const { return !operands_.empty(); }
  std::vector<std::string> all(const Flag& flag) const override;

 private:
  const Flag& find(const std::string& name) const;
  void add(const Flag& flag, const std::string& value);
  void read_escapes();

  const Command& command_;
  std::vector<std::pair<Flag, std::string>> given_;
  std::vector<std::string> operands_;
  bool wants_help_ = false;
};

std::string usage_of(const Command& command);
// Its own, and those that it takes for the sake of llama.cpp's users.
std::vector<FlagGroup> groups_of(const Command& command);
// By either name, or by another that llama.cpp has for it. Null if there is none.
const Flag* find_flag(const std::vector<Flag>& flags, const std::string& typed);

}  // namespace nf::cli
