// host/serve/json_request.cpp: reads a line's keys as the flags that they are named after.
#include "host/serve/json_request.h"

#include "host/settings/input.h"
#include "host/json/json_keys.h"
#include "host/serve/receipt.h"
#include "gates/report/shard.h"

namespace nf::cli {
namespace {

using Words = std::vector<std::string>;

std::string key_of(const Flag& flag) { return std::string(flag.long_name.substr(2)); }

// The member that holds the input, or the line itself if it is a string.
Json source_of(const Json& line) {
  if (line.is_string()) return line;
  if (!line.is_object()) line.fail("should be a string or an object");
  Json source;
  for (const Flag& flag : {kPrompt, kIds, kMessages}) {
    const Json member = member_of(line, key_of(flag));
    if (member.found() && source.found()) member.fail("is a second input: give only one");
    if (member.found()) source = member;
  }
  if (!source.found()) line.fail(R"(should have a "prompt", "ids" or "messages")");
  return source;
}

Input input_of(const Json& source, bool special, const Arguments& arguments) {
  const std::string key = plain_key(source.key());
  if (key == key_of(kIds)) return {{}, read_ids(source), 0};
  if (key == key_of(kMessages)) return {{}, {}, 0, Messages(source), ChatChoice(arguments)};
  return {std::string(source.string()), {}, special ? uint32_t{NF_SPECIAL} : 0};
}

// What the command line would hold for the flag: its own values, unless the line gives some.
Words words_for(const Flag& flag, const Json& given, const Arguments& arguments) {
  const std::string name(flag.long_name);
  if (flag.value.empty()) return given.boolean(arguments.has(flag)) ? Words{name} : Words{};
  if (given.is_array() && name == kStop.long_name) {
    for (const Json element : given) element.string();
  } else if (given.is_array() && name != kStopIds.long_name) {
    given.fail("should be a number");
  }
  Words words = given.found() ? values_of(given) : arguments.all(flag);
  for (std::string& word : words) word.insert(0, name + "=");
  return words;
}

}  // namespace

Request read_prompt_line(const Json& line, const Arguments& arguments, Engine& engine) {
  const std::vector<Flag> flags = request_flags();
  Names keys{"id", "prompt", "ids", "messages", "special"};
  for (const Flag& flag : flags) keys.push_back(flag.long_name.substr(2));
  std::map<std::string, Json> members = members_of(line.is_object() ? line : Json(), keys, "a prompt");
  const Json source = source_of(line);

  Words words;
  for (const Flag& flag : flags) {
    const Json& given = members[key_of(flag)];
    const Words own = words_for(flag, given, arguments);
    try {
      if (given.found()) read_request(Arguments(arguments.command(), own, Arguments::From::kJson));
    } catch (const Error& error) {
      given.fail(std::string("is refused: ") + error.what());
    }
    words.insert(words.end(), own.begin(), own.end());
  }
  Request request = read_request(Arguments(arguments.command(), words, Arguments::From::kJson));
  const Input input = input_of(source, members["special"].boolean(arguments.has(kSpecial)), arguments);
  try {
    request.prompt = input.prompt(engine.model());
    engine.check_fits(request.prompt.size());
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

}  // namespace nf::cli
