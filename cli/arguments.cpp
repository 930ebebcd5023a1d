// cli/arguments.cpp: parses flags, suggests the right one, and lays out the help.
#include "cli/arguments.h"

#include "cli/terminal.h"

namespace nf::cli {
namespace {

std::string usage_of(const Command& command) {
  return std::string("nofloat ").append(command.name).append(" ").append(command.usage);
}

// A doubled backslash starts no escape, and stays as it is.
std::string unescaped(std::string_view text) {
  std::string result;
  for (size_t i = 0; i < text.size(); ++i) {
    const char escape = text[i] == '\\' && i + 1 < text.size() ? text[i + 1] : '\0';
    const size_t which = std::string_view("nrt\\").find(escape);
    constexpr const char* kMeanings[] = {"\n", "\r", "\t", "\\\\"};
    if (which == std::string_view::npos) {
      result += text[i];
    } else {
      result += kMeanings[which];
      ++i;
    }
  }
  return result;
}

}  // namespace

Arguments::Arguments(const Command& command, const std::vector<std::string>& words)
    : Settings(command.name, flags_of(command.groups)), command_(command) {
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
    } else if (word == "-h" || word == "--help") {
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
  if (!wants_help_) check_outputs(operands_);
}

void Arguments::add(const Flag& flag, const std::string& value) {
  if (const auto earlier = flag.use == Flag::kOnce ? text(flag) : std::nullopt) {
    if (*earlier == value) return;
    throw Error(flag.name() + " is given twice, as \"" + printable(*earlier) + "\" and as \"" + printable(value) +
                "\": " + std::string(command_.name) + " takes only one");
  }
  given_.emplace_back(flag.long_name, value);
  if (flag.use != Flag::kEscapes) return;
  if (std::string meant = unescaped(value); meant != value) given_.emplace_back(flag.long_name, std::move(meant));
}

const Flag& Arguments::find(const std::string& name) const {
  std::vector<std::string_view> names{"--help"};
  for (const Flag& flag : flags()) {
    if (name == flag.short_name || name == flag.long_name) return flag;
    names.insert(names.end(), {flag.short_name, flag.long_name});
  }
  const std::string hint = suggestion(name, names);
  const std::string command(command_.name);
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
  for (const auto& [name, value] : given_) {
    if (name == flag.long_name) values.push_back(value);
  }
  return values;
}

std::string help_for(const Command& command) {
  std::string text =
      std::string(command.summary) + "\n\n" + styled("Usage:", Style::kBold) + " " + usage_of(command) + "\n";
  for (const FlagGroup& group : command.groups) {
    text += heading(group.title);
    for (const Flag& flag : group.flags) {
      std::string names = flag.short_name.empty() ? "" : std::string(flag.short_name) + ", ";
      names.append(flag.long_name).append(" ").append(flag.value);
      text.append("  ").append(padded(names, 28)).append(flag.help).append("\n");
    }
  }
  text += heading("Examples");
  for (const std::string_view example : command.examples) text.append("  ").append(example).append("\n");
  return text;
}

}  // namespace nf::cli
