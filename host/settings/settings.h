// host/settings/settings.h: typed reads of named settings, whether they come from the command line or from JSON.
//
// A setting is declared once, as a Flag, and read once, with its range and default. cli/arguments.h supplies values
// from argv, and json_settings.h from an object whose keys are the long names.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "host/os/error.h"
#include "host/statistic.h"
#include "host/text/utf8.h"
#include "tokenizer/token.h"

namespace nf {

struct Flag {
  enum Use : uint8_t {
    kOnce,     // a second value that differs is an error
    kRepeats,  // every value counts
    kEscapes,  // the same, and a value typed with \n, \r or \t counts both as typed and with those characters
  };

  std::string_view short_name;  // may be empty
  std::string_view long_name;
  std::string_view value;  // what the help calls it: empty for a switch, FILE or DIR for a path, 1,2,3 for ids
  std::string_view help;
  Use use = kOnce;

  std::string name() const { return std::string(short_name.empty() ? long_name : short_name); }
  std::string_view key() const { return long_name.substr(2); }  // in JSON
  bool is_switch() const { return value.empty(); }
  bool is_local_path() const { return (value == "FILE" || value == "DIR") && long_name != "--hf-file"; }
  bool takes_ids() const { return value == "1,2,3"; }
  bool takes_object() const { return value == "JSON" || long_name == "--logit-bias"; }  // in JSON
};

struct FlagGroup {
  std::string_view title;
  std::vector<Flag> flags;
};

std::vector<Flag> flags_of(const std::vector<FlagGroup>& groups);

// A bad value is an Error that names the flag and, in JSON, gives the value's place.
class Settings {
 public:
  virtual ~Settings() = default;

  // Each value as it was written. A switch that is on has one, which is empty.
  virtual std::vector<std::string> all(const Flag& flag) const = 0;
  // Each value of a flag that takes token ids.
  virtual std::vector<std::vector<Token>> id_lists(const Flag& flag) const;
  virtual bool has(const Flag& flag) const { return !all(flag).empty(); }
  // Throws the message as a fault of the flag's value.
  [[noreturn]] void refuse(const Flag& flag, const std::string& message) const;

  std::optional<std::string> text(const Flag& flag) const;
  std::string required(const Flag& flag) const;
  // Whether it is -1, which for llama.cpp means all, off or automatic.
  bool is_minus_one(const Flag& flag) const { return text(flag) == "-1"; }
  template <class Integer>
  Integer integer(const Flag& flag, Integer fallback, Integer min_value, Integer max_value) const;
  // A decimal from 0 to `max_value`.
  Statistic real(const Flag& flag, Statistic fallback, uint32_t max_value) const;
  uint32_t millionths(const Flag& flag, uint32_t fallback, uint32_t max_value) const;
  // From -max_value to max_value, and 0 if it is not given.
  int32_t signed_millionths(const Flag& flag, uint32_t max_value) const;
  // The index of a name, in either letter case.
  size_t choice(const Flag& flag, size_t fallback, Span<const char* const> names) const;

  // Throws if a flag that names a file to write leads to the same file as another flag, or as one of `inputs`.
  void check_outputs(const std::vector<std::string>& inputs = {}) const;

 protected:
  // `subject` is what takes the flags, for messages: "gate peer".
  Settings(std::string_view subject, std::vector<Flag> flags) : subject_(subject), flags_(std::move(flags)) {}
  const std::vector<Flag>& flags() const { return flags_; }

 private:
  // A source that knows where the flag's value was written throws the message with that place.
  virtual void fail_in_place(const Flag& /*flag*/, const std::string& /*message*/) const {}
  [[noreturn]] void refuse_value(const Flag& flag, const std::string& wanted) const;

  std::string subject_;
  std::vector<Flag> flags_;
};

}  // namespace nf
