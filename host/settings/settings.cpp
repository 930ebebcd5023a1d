// host/settings/settings.cpp: parses numbers and names, and checks their ranges.
#include "host/settings/settings.h"

#include <algorithm>
#include <charconv>

#include "host/os/files.h"
#include "host/settings/millionths.h"
#include "host/text/token_ids.h"

namespace nf {
namespace {

// The flags that name a file to write, in every command.
constexpr std::string_view kOutputs[] = {"--output", "--prompt-cache", "--receipt", "--junit"};

}  // namespace

std::vector<Flag> flags_of(const std::vector<FlagGroup>& groups) {
  std::vector<Flag> flags;
  for (const FlagGroup& group : groups) flags.insert(flags.end(), group.flags.begin(), group.flags.end());
  return flags;
}

void Settings::refuse(const Flag& flag, const std::string& message) const {
  fail_in_place(flag, message);
  throw Error(message);
}

void Settings::refuse_value(const Flag& flag, const std::string& wanted) const {
  refuse(flag, flag.name() + " takes " + wanted + ", not \"" + printable(text(flag).value_or("")) + "\"");
}

std::vector<std::vector<Token>> Settings::id_lists(const Flag& flag) const {
  std::vector<std::vector<Token>> lists;
  try {
    for (const std::string& list : all(flag)) lists.push_back(parse_ids(list));
  } catch (const Error& error) {
    refuse(flag, error.what());
  }
  return lists;
}

std::optional<std::string> Settings::text(const Flag& flag) const {
  std::vector<std::string> values = all(flag);
  return values.empty() ? std::nullopt : std::optional(std::move(values.back()));
}

std::string Settings::required(const Flag& flag) const {
  if (const auto given = text(flag); given && !given->empty()) return *given;
  refuse(flag, subject_ + " needs " + flag.name() + " " + std::string(flag.value));
}

template <class Integer>
Integer Settings::integer(const Flag& flag, Integer fallback, Integer min_value, Integer max_value) const {
  const std::optional<std::string> given = text(flag);
  if (!given) return fallback;
  Integer value = 0;
  const char* const end = given->data() + given->size();
  const auto [stop, error] = std::from_chars(given->data(), end, value);
  if (error == std::errc{} && stop == end && value >= min_value && value <= max_value) return value;
  refuse_value(flag, "a whole number from " + std::to_string(min_value) + " to " + std::to_string(max_value));
}
template int32_t Settings::integer(const Flag&, int32_t, int32_t, int32_t) const;
template uint32_t Settings::integer(const Flag&, uint32_t, uint32_t, uint32_t) const;
template uint64_t Settings::integer(const Flag&, uint64_t, uint64_t, uint64_t) const;

Statistic Settings::real(const Flag& flag, Statistic fallback, uint32_t max_value) const {
  const std::optional<std::string> given = text(flag);
  if (!given) return fallback;
  Dyadic value;
  if (parse_real(*given, value) && value.mantissa >= 0 && !(Statistic::of({max_value, 0}) < Statistic::of(value))) {
    return Statistic::of(value);
  }
  refuse_value(flag, "a number from 0 to " + std::to_string(max_value));
}

uint32_t Settings::millionths(const Flag& flag, uint32_t fallback, uint32_t max_value) const {
  if (!has(flag)) return fallback;
  real(flag, {}, max_value);  // refuses a negative one
  return static_cast<uint32_t>(signed_millionths(flag, max_value));
}

int32_t Settings::signed_millionths(const Flag& flag, uint32_t max_value) const {
  if (const std::optional<int32_t> value = parse_millionths(text(flag).value_or("0"), max_value)) return *value;
  const std::string limit = std::to_string(max_value);
  refuse_value(flag, "a number from -" + limit + " to " + limit);
}

size_t Settings::choice(const Flag& flag, size_t fallback, Span<const char* const> names) const {
  const std::optional<std::string> given = text(flag);
  if (!given) return fallback;
  std::string listed;
  for (size_t i = 0; i < names.size(); ++i) {
    if (lower_case(*given) == names[i]) return i;
    listed.append(i == 0 ? "" : i + 1 == names.size() ? " or " : ", ").append(names[i]);
  }
  refuse_value(flag, listed);
}

void Settings::check_outputs(const std::vector<std::string>& inputs) const {
  for (const Flag& flag : flags_) {
    if (std::find(std::begin(kOutputs), std::end(kOutputs), flag.long_name) == std::end(kOutputs)) continue;
    const std::optional<std::string> output = text(flag);
    if (!output) continue;
    for (const std::string& input : inputs) check_distinct(*output, input);
    for (const Flag& other : flags_) {
      if (!other.is_local_path() || other.value == "DIR" || other.long_name == flag.long_name) continue;
      for (const std::string& path : all(other)) check_distinct(*output, path);
    }
  }
}

}  // namespace nf
