// host/serve/json_request.h: one line of `run --prompts`.
#pragma once

#include "host/serve/generation_settings.h"
#include "host/json/json.h"

namespace nf::cli {

// The line is a string, or an object whose keys override the command's flags. A fault is an Error that gives its place.
Request read_prompt_line(const Json& line, const Arguments& arguments, Engine& engine);

// What the user calls the line, as JSON. Empty if it has no "id".
std::string id_of(const Json& line);

// Throws the error again, as that of the line's prompt.
[[noreturn]] void blame_prompt(const Json& line, const Error& error);

}  // namespace nf::cli
