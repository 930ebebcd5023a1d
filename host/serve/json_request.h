// host/serve/json_request.h: a request written as JSON, such as one line of `run --prompts`.
#pragma once

#include "host/json/json.h"
#include "host/serve/generation_settings.h"
#include "host/settings/json_settings.h"

namespace nf {

// The line is a string, or an object whose keys override the defaults. A fault is an Error that gives its place.
// `default_constraint` is that of the defaults, which is read only once.
Request read_json_request(const Json& line, const Settings& defaults, const ConstraintSpec& default_constraint,
                          ConfiguredModel& loaded);
// The same for a line of `score --prompts`.
Request read_json_scoring(const Json& line, const Settings& defaults, ConfiguredModel& loaded);

// The parts of those two, for other kinds of line.

// The line's own settings. Its keys must be these flags and one input.
JsonSettings read_line_settings(const Json& line, std::vector<Flag> flags);
Input read_line_input(const Json& line, const Settings& settings);

struct RequestLine {
  Request request;  // with no prompt yet
  Input input;
};
RequestLine read_request_line(const Json& line, const Settings& defaults, const nf_model& model,
                              const std::vector<Flag>& more_flags = {});

// What the user calls the line, as JSON. Empty if it has no "id".
std::string id_of(const Json& line);

// Throws the error again, as that of the line's prompt.
[[noreturn]] void blame_prompt(const Json& line, const Error& error);

}  // namespace nf
