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

Input input_of(const Json& source, const Settings& settings) {
  const std::string key = plain_key(source.key());
  if (key == kIds.key()) return {{}, read_ids(source), 0};
  if (key == kMessages.key()) return {{}, {}, 0, Messages::read(source), read_chat_options(settings)};
  return {std::string(source.string()), {}, settings.has(kSpecial) ? uint32_t{NF_SPECIAL} : 0};
}

// Only the stops may be lists.
void check_scalars(const JsonSettings::Members& members, const std::vector<Flag>& flags) {
  for (const Flag& flag : flags) {
    const auto found = members.find(std::string(flag.key()));
    if (flag.use != Flag::kOnce || flag.is_switch() || found == members.end()) continue;
    if (found->second.is_array()) found->second.fail("should be a number");
  }
}

}  // namespace

Request read_json_request(const Json& line, const Settings& defaults, ConfiguredModel& loaded) {
  std::vector<Flag> flags = request_flags();
  flags.insert(flags.begin(), kSpecial);
  Names keys{"id", kPrompt.key(), kIds.key(), kMessages.key()};
  for (const Flag& flag : flags) keys.push_back(flag.key());
  const JsonSettings::Members members = members_of(line.is_object() ? line : Json(), keys, "a prompt");
  const Json source = source_of(line);
  check_scalars(members, flags);
  JsonSettings settings("a prompt", flags, members);
  settings.fall_back_on(defaults);

  Request request = read_request(settings);
  const uint32_t vocabulary = loaded.model().vocabulary();
  for (const Token stop : request.stop_tokens) {
    if (static_cast<uint32_t>(stop) < vocabulary) continue;
    settings.refuse(kStopIds, "the stop id " + std::to_string(stop) + " is outside the vocabulary of " +
                                  std::to_string(vocabulary));
  }
  const Input input = input_of(source, settings);
  try {
    request.prompt = input.prompt(loaded.model());
    loaded.check_fits(request.prompt.size());
  } catch (const Error& error) {
    blame_prompt(line, error);
  }
  return request;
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
