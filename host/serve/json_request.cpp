// host/serve/json_request.cpp: reads a line's prompt, and its own settings over the defaults.
#include "host/serve/json_request.h"

#include "host/json/json_keys.h"
#include "host/json/json_values.h"
#include "host/settings/input.h"
#include "host/settings/json_settings.h"

namespace nf {
namespace {

// The member that holds the input, or the line itself if it is a string.
Json source_of(const Json& line) {
  if (line.is_string()) return line;
  if (!line.is_object()) line.fail("should be a string or an object");
  Json source;
  for (const Flag& flag : {kPrompt, kIds, kMessages}) {
    const Json member = member_of(line, flag.key());
    if (member.found() && source.found()) member.fail("is a second input: give only one");
    if (member.found()) source = member;
  }
  if (!source.found()) line.fail(R"(should have a "prompt", "ids" or "messages")");
  return source;
}

bool has_key(const Json& line, const Flag& flag) { return line.is_object() && member_of(line, flag.key()).found(); }

}  // namespace

Input read_line_input(const Json& line, const Settings& settings) {
  const Json source = source_of(line);
  const std::string key = plain_key(source.key());
  const uint32_t flags = settings.has(kSpecial) ? NF_SPECIAL : 0;
  if (key == kIds.key()) return {{}, read_ids(source), flags};
  if (key == kMessages.key()) return {{}, {}, flags, Messages::read(source), read_chat_options(settings)};
  return {std::string(source.string()), {}, flags};
}

JsonSettings read_line_settings(const Json& line, std::vector<Flag> flags) {
  flags.insert(flags.begin(), kSpecial);
  const Names keys = flag_keys(flags, {"id", kPrompt.key(), kIds.key(), kMessages.key()});
  const JsonSettings::Members members = members_of(line.is_object() ? line : Json(), keys, "a prompt");
  source_of(line);
  for (const Flag& flag : flags) {
    const auto found = members.find(std::string(flag.key()));
    const bool is_number = flag.value == "N" || flag.value == "X";
    if (is_number && found != members.end() && found->second.is_array()) found->second.fail("should be a number");
    if (flag.is_local_path() && found != members.end() && found->second.is_string() && found->second.string() == "-")
      found->second.fail("should name a file, and not standard input");
  }
  return {"a prompt", std::move(flags), members};
}

RequestLine read_request_line(const Json& line, const Settings& defaults, const nf_model& model,
                              const std::vector<Flag>& more_flags) {
  std::vector<Flag> flags = request_flags();
  flags.insert(flags.end(), {kLogprobs, kPromptLogprobs});
  flags.insert(flags.end(), more_flags.begin(), more_flags.end());
  JsonSettings settings = read_line_settings(line, flags);
  settings.fall_back_on(defaults, kConstraintFlags);
  if (has_key(line, kChoice) && !settings.has(kChoice)) settings.refuse(kChoice, "there is no choice in the list");

  Request request = read_request(settings);
  check_named_tokens(settings, request, model);
  return {std::move(request), read_line_input(line, settings)};
}

Request read_json_request(const Json& line, const Settings& defaults, const ConstraintSpec& default_constraint,
                          ConfiguredModel& loaded) {
  auto [request, input] = read_request_line(line, defaults, loaded.model());
  if (request.constraint.empty()) request.constraint = default_constraint;
  try {
    set_prompt(request, input, loaded);
  } catch (const Error& error) {
    blame_prompt(line, error);
  }
  return std::move(request);
}

Request read_json_scoring(const Json& line, const Settings& defaults, ConfiguredModel& loaded) {
  JsonSettings settings = read_line_settings(line, {kContinuation, kContinuationIds});
  const auto gives = [](const Settings& source) { return source.has(kContinuation) || source.has(kContinuationIds); };
  const bool has_own = has_key(line, kContinuation) || has_key(line, kContinuationIds);
  if (has_own ? !gives(settings) : !gives(defaults)) line.fail(R"(should have a "continuation", or a list of them)");
  const Continuations continuations = Continuations::read(has_own ? settings : defaults);
  settings.fall_back_on(defaults);
  const Input input = read_line_input(line, settings);
  try {
    return scoring_request(input, continuations, loaded);
  } catch (const Error& error) {
    blame_prompt(line, error);
  }
}

std::string id_of(const Json& line) {
  if (!line.is_object()) return {};
  const Json id = member_of(line, "id");
  return id.absent() ? "" : to_text(id);
}

void blame_prompt(const Json& line, const Error& error) {
  source_of(line).fail(std::string("cannot run: ") + error.what());
}

}  // namespace nf
