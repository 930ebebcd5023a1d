// cli/arguments.h: commands as tables of flags, and the parser and help that read them.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "host/statistic.h"
#include "host/text/utf8.h"

namespace nf {
class Json;
}

namespace nf::cli {

struct Flag {
  enum Use : uint8_t {
    kOnce,     // a second value that differs is an error
    kRepeats,  // every value counts
    kEscapes,  // the same, and a value typed with \n, \r or \t counts both as typed and with those characters
  };

  std::string_view short_name;  // may be empty
  std::string_view long_name;
  std::string_view value;  // what the help calls it; empty for a switch
  std::string_view help;
  Use use = kOnce;

  std::string name() const { return std::string(short_name.empty() ? long_name : short_name); }
};

struct FlagGroup {
  std::string_view title;
  std::vector<Flag> flags;
};

class Arguments;
struct GateResult;

struct Command {
  std::string_view name;  // one or two words
  std::string_view summary;
  std::string_view usage;
  std::vector<FlagGroup> groups;
  std::vector<std::string_view> examples;
  int (*run)(const Arguments& arguments);  // returns the exit status
  std::string_view operand{};              // the name of the word that is not a flag; with "...", of any number
  // For gates, as cli/gate.h describes.
  GateResult (*gate)(const Arguments& arguments) = nullptr;
  GateResult (*merge)(const Arguments& arguments, const Json& job, const std::vector<Json>& records) = nullptr;
};

// Every fault, in parsing and in each look-up, is an Error that names the flag.
class Arguments {
 public:
  // JSON has escapes of its own, so words that come from it are taken as they are.
  enum class From : uint8_t { kShell, kJson };

  Arguments(const Command& command, const std::vector<std::string>& words, From from = From::kShell);

  bool wants_help() const { return wants_help_; }
  const Command& command() const { return command_; }
  const std::vector<std::string>& operands() const;  // at least one
  const std::string& operand() const { return operands()[0]; }
  bool has_operand() const { return !operands_.empty(); }
  bool has(const Flag& flag) const { return !all(flag).empty(); }
  std::vector<std::string> all(const Flag& flag) const;
  std::optional<std::string> text(const Flag& flag) const;
  // Whether it is -1, which for llama.cpp means all, off or automatic.
  bool is_minus_one(const Flag& flag) const { return text(flag) == "-1"; }
  std::string required(const Flag& flag) const;

  template <class Integer>
  Integer integer(const Flag& flag, Integer fallback, Integer least, Integer most) const;
  // A decimal from 0 to `most`, which is a whole number.
  Statistic real(const Flag& flag, Statistic fallback, uint32_t most) const;
  uint32_t millionths(const Flag& flag, uint32_t fallback, uint32_t most) const;
  // The index of a name, in either letter case.
  size_t choice(const Flag& flag, size_t fallback, Span<const char* const> names) const;
  // Throws if a flag that names a file to write leads to the same file as another flag, an operand, or one of `inputs`.
  void check_outputs(const std::vector<std::string>& inputs = {}) const;

 private:
  const Flag& find(const std::string& name) const;
  void add(const Flag& flag, const std::string& value, From from);

  const Command& command_;
  std::vector<std::pair<std::string_view, std::string>> given_;  // by long name
  std::vector<std::string> operands_;
  bool wants_help_ = false;
};

std::string help_for(const Command& command);

// "; did you mean X?" if one of the names is close to the word, or else nothing.
std::string suggestion(std::string_view word, const std::vector<std::string_view>& names);

}  // namespace nf::cli
