// cli/arguments.cpp: parses flags, and suggests the right one.
#include "cli/arguments.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include "cli/llama_flags.h"

namespace nf::cli {
namespace {

// Unless `fully`, only \n, \r and \t change. Either way a doubled backslash starts no escape.
std::string unescaped(std::string_view text, bool fully) {
  std::string result;
  for (size_t i = 0; i < text.size(); ++i) {
    const char escape = text[i] == '\\' && i + 1 < text.size() ? text[i + 1] : '\0';
    const size_t which = std::string_view("nrt\\'\"").find(escape);
    const std::string_view digits = text.substr(min(i + 2, text.size()), 2);
    uint8_t byte = 0;
    if (which != std::string_view::npos) {
      if (!fully && which >= 3) result += '\\';
      result += "\n\r\t\\'\""[which];
      ++i;
    } else if (fully && escape == 'x' &&
               std::from_chars(digits.data(), digits.data() + digits.size(), byte, 16).ptr - digits.data() == 2) {
      result += static_cast<char>(byte);
      i += 3;
    } else {
      result += text[i];
    }
  }
  return result;
}

// llama.cpp takes --top_k for --top-k.
std::string with_dashes(std::string name) {
  std::replace(name.begin(), name.end(), '_', '-');
  return name;
}

}  // namespace

std::string usage_of(const Command& command) {
  return std::string("nofloat ").append(command.name).append(" ").append(command.usage);
}

std::vector<FlagGroup> groups_of(const Command& command) {
  std::vector<FlagGroup> groups = command.groups;
  if (FlagGroup more = llama_flags(flags_of(groups)); !more.flags.empty()) groups.push_back(std::move(more));
  return groups;
}

const Flag* find_flag(const std::vector<Flag>& flags, const std::string& typed) {
  const std::string own = with_dashes(typed);
  for (const std::string_view name : {std::string_view(own), our_spelling(own)}) {
    for (const Flag& flag : flags) {
      if (!name.empty() && (name == flag.short_name || name == flag.long_name)) return &flag;
    }
  }
  return nullptr;
}

Arguments::Arguments(const Command& command, const std::vector<std::string>& words)
    : Settings(command.name, flags_of(groups_of(command))), command_(command) {
  bool after_dashes = false;
  for (size_t i = 0; i < words.size() && !wants_help_; ++i) {
    const std::string& word = words[i];
    const bool takes_operand = !command.operand.empty() && (operands_.empty() || command.operand.ends_with("..."));
    if ((after_dashes && takes_operand) || word.size() < 2 || word[0] != '-') {
      if (!takes_operand)
        throw Error("unexpected argument \"" + printable(word) + "\": the usage is " + usage_of(command));
      operands_.push_back(word);
    } else if (word == "--") {
      after_dashes = true;
    } else if (word == "-h" || word == "--help" || word == "--usage") {
      wants_help_ = true;
    } else {
      const size_t equals = word.find('=');
      const Flag& flag = find(word.substr(0, equals));
      const bool attached = equals != std::string::npos;
      if (flag.is_switch() && attached) throw Error(flag.name() + " takes no value");
      if (!flag.is_switch() && !attached && i + 1 == words.size()) {
        throw Error(flag.name() + " needs a value: " + flag.name().append(" ").append(flag.value));
      }
      add(flag, flag.is_switch() ? "" : attached ? word.substr(equals + 1) : words[++i]);
    }
  }
  if (wants_help_) return;
  if (text(kGpuLayers).value_or("0") != "0") throw Error("-ngl takes only 0, since all runs on the CPU: leave it out");
  read_escapes();
  check_outputs(operands_);
}

void Arguments::add(const Flag& flag, const std::string& value) {
  if (const auto earlier = flag.use == Flag::kOnce ? text(flag) : std::nullopt) {
    if (*earlier == value) return;
    throw Error(flag.name() + " is given twice, as \"" + printable(*earlier) + "\" and as \"" + printable(value) +
                "\": " + std::string(command_.name) + " takes only one");
  }
  given_.emplace_back(flag, value);
}

void Arguments::read_escapes() {
  const bool fully = has(kEscape);
  if (fully && has(kNoEscape)) throw Error("-e contradicts --no-escape");
  const bool also = !fully && !has(kNoEscape);
  for (const auto& [flag, value] : std::exchange(given_, {})) {
    if (fully && flag.long_name == "--file")
      throw Error("-e is for typed text, and -f gives a file's bytes as they are");
    given_.emplace_back(flag, fully && flag.value == "TEXT" ? unescaped(value, true) : value);
    if (also && flag.use == Flag::kEscapes && unescaped(value, false) != value)
      given_.emplace_back(flag, unescaped(value, false));
  }
}

const Flag& Arguments::find(const std::string& name) const {
  if (const Flag* flag = find_flag(flags(), name)) return *flag;
  const std::string command(command_.name);
  if (const std::string_view why = why_lacking(with_dashes(name)); !why.empty())
    throw Error((command + " lacks llama.cpp's " + printable(name) + ": ").append(why));
  std::vector<std::string_view> names{"--help"};
  for (const Flag& flag : flags()) names.insert(names.end(), {flag.short_name, flag.long_name});
  const std::string hint = suggestion(name, names);
  throw Error(command + " has no flag " + printable(name) +
              (hint.empty() ? "; see nofloat " + command + " --help" : hint));
}

const std::vector<std::string>& Arguments::operands() const {
  if (!operands_.empty()) return operands_;
  throw Error(std::string(command_.name) + " needs a " + std::string(command_.operand) + ": the usage is " +
              usage_of(command_));
}

std::vector<std::string> Arguments::all(const Flag& flag) const {
  if (flag.long_name == command_.operand_flag) return operands();
  std::vector<std::string> values;
  for (const auto& [given, value] : given_) {
    if (given.long_name == flag.long_name) values.push_back(value);
  }
  return values;
}

}  // namespace nf::cli
