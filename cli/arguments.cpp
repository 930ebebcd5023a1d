// cli/arguments.cpp: parses flags, suggests the right one, and lays out the help.
#include "cli/arguments.h"

#include <algorithm>
#include <charconv>
#include <numeric>

#include "cli/terminal.h"
#include "host/os/files.h"

namespace nf::cli {
namespace {

// The flags that name a file to write, in every command.
constexpr std::string_view kOutputs[] = {"--output", "--prompt-cache", "--receipt", "--junit"};

// Insertions, deletions, replacements and swaps of neighbours.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::vector<size_t>> cost(a.size() + 1, std::vector<size_t>(b.size() + 1));
  std::iota(cost[0].begin(), cost[0].end(), size_t{0});
  for (size_t i = 1; i <= a.size(); ++i) {
    cost[i][0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      cost[i][j] =
          std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1, cost[i - 1][j - 1] + (a[i - 1] != b[j - 1] ? 1 : 0)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        cost[i][j] = min(cost[i][j], cost[i - 2][j - 2] + 1);
    }
  }
  return cost[a.size()][b.size()];
}

std::string bare(std::string_view name) {
  return lower_case(name.substr(min(name.find_first_not_of('-'), name.size()), 40));
}

std::string usage_of(const Command& command) {
  return std::string("nofloat ").append(command.name).append(" ").append(command.usage);
}

[[noreturn]] void refuse(const Flag& flag, const std::string& wanted, const std::string& given) {
  throw Error(flag.name() + " takes " + wanted + ", not \"" + printable(given) + "\"");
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

std::string suggestion(std::string_view word, const std::vector<std::string_view>& names) {
  const std::string typed = bare(word);
  std::string best;
  size_t least = typed.size() / 3 + 1;
  for (const std::string_view name : names) {
    const std::string known = bare(name);
    const bool abbreviates =
        min(typed.size(), known.size()) >= 3 && (known.starts_with(typed) || typed.starts_with(known));
    const size_t distance = min(edit_distance(typed, known), abbreviates ? size_t{1} : SIZE_MAX);
    if (distance >= least || name.empty()) continue;
    least = distance;
    best = "; did you mean " + std::string(name) + "?";
  }
  return best;
}

Arguments::Arguments(const Command& command, const std::vector<std::string>& words, From from) : command_(command) {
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
      if (flag.value.empty() && attached) throw Error(flag.name() + " takes no value");
      if (!flag.value.empty() && !attached && i + 1 == words.size()) {
        throw Error(flag.name() + " needs a value: " + flag.name().append(" ").append(flag.value));
      }
      add(flag, flag.value.empty() ? "" : attached ? word.substr(equals + 1) : words[++i], from);
    }
  }
  if (!wants_help_) check_outputs();
}

void Arguments::add(const Flag& flag, const std::string& value, From from) {
  if (const auto earlier = flag.use == Flag::kOnce ? text(flag) : std::nullopt) {
    if (*earlier == value) return;
    throw Error(flag.name() + " is given twice, as \"" + printable(*earlier) + "\" and as \"" + printable(value) +
                "\": " + std::string(command_.name) + " takes only one");
  }
  given_.emplace_back(flag.long_name, value);
  if (flag.use != Flag::kEscapes || from != From::kShell) return;
  if (std::string meant = unescaped(value); meant != value) given_.emplace_back(flag.long_name, std::move(meant));
}

const Flag& Arguments::find(const std::string& name) const {
  std::vector<std::string_view> names{"--help"};
  for (const FlagGroup& group : command_.groups) {
    for (const Flag& flag : group.flags) {
      if (name == flag.short_name || name == flag.long_name) return flag;
      names.insert(names.end(), {flag.short_name, flag.long_name});
    }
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
  std::vector<std::string> values;
  for (const auto& [name, value] : given_) {
    if (name == flag.long_name) values.push_back(value);
  }
  return values;
}

std::optional<std::string> Arguments::text(const Flag& flag) const {
  return has(flag) ? std::optional(all(flag).back()) : std::nullopt;
}

std::string Arguments::required(const Flag& flag) const {
  if (const auto given = text(flag); given && !given->empty()) return *given;
  throw Error(std::string(command_.name) + " needs " + flag.name() + " " + std::string(flag.value));
}

template <class Integer>
Integer Arguments::integer(const Flag& flag, Integer fallback, Integer least, Integer most) const {
  const std::optional<std::string> given = text(flag);
  if (!given) return fallback;
  Integer value = 0;
  const char* const end = given->data() + given->size();
  const auto [stop, error] = std::from_chars(given->data(), end, value);
  if (error == std::errc{} && stop == end && value >= least && value <= most) return value;
  refuse(flag, "a whole number from " + std::to_string(least) + " to " + std::to_string(most), *given);
}
template int32_t Arguments::integer(const Flag&, int32_t, int32_t, int32_t) const;
template uint32_t Arguments::integer(const Flag&, uint32_t, uint32_t, uint32_t) const;
template uint64_t Arguments::integer(const Flag&, uint64_t, uint64_t, uint64_t) const;

Statistic Arguments::real(const Flag& flag, Statistic fallback, uint32_t most) const {
  const std::optional<std::string> given = text(flag);
  if (!given) return fallback;
  Dyadic value;
  if (parse_real(*given, value) && value.mantissa >= 0 && !(Statistic::of({most, 0}) < Statistic::of(value))) {
    return Statistic::of(value);
  }
  refuse(flag, "a number from 0 to " + std::to_string(most), *given);
}

uint32_t Arguments::millionths(const Flag& flag, uint32_t fallback, uint32_t most) const {
  constexpr int kBits = 48;
  if (!has(flag)) return fallback;
  const int64_t value = round_shift_saturating(real(flag, {}, most).raw, Statistic::kBits - kBits);
  return static_cast<uint32_t>(multiply_saturating(value, 1000000, kBits));
}

size_t Arguments::choice(const Flag& flag, size_t fallback, Span<const char* const> names) const {
  const std::optional<std::string> given = text(flag);
  if (!given) return fallback;
  std::string listed;
  for (size_t i = 0; i < names.size(); ++i) {
    if (lower_case(*given) == names[i]) return i;
    listed.append(i == 0 ? "" : i + 1 == names.size() ? " or " : ", ").append(names[i]);
  }
  refuse(flag, listed, *given);
}

void Arguments::check_outputs(const std::vector<std::string>& inputs) const {
  for (const auto& [name, output] : given_) {
    if (std::find(std::begin(kOutputs), std::end(kOutputs), name) == std::end(kOutputs)) continue;
    for (const std::string& input : inputs) check_distinct(output, input);
    for (const std::string& operand : operands_) check_distinct(output, operand);
    for (const auto& [other, path] : given_) {
      const bool is_local_file = find(std::string(other)).value == "FILE" && other != "--hf-file";
      if (is_local_file && other != name) check_distinct(output, path);
    }
  }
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
