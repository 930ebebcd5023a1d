// host/chat/jinja/template.cpp: parses and renders, and gives a failure its line.
#include "host/chat/jinja/template.h"

#include "host/chat/jinja/interpreter.h"

namespace nf::jinja {

Template::Template(std::string_view source, std::string name) : name_(std::move(name)) {
  if (source.size() > kMaxSourceBytes) fail(name_ + " is larger than 1 MiB");
  uint32_t line = 1;
  try {
    body_ = parse(source, line);
  } catch (const Error& error) {
    fail_at(line, error);
  }
}

String Template::render(const Entries& variables, const Limits& limits) const {
  uint32_t line = 1;
  try {
    const Budget budget(limits);
    return Interpreter(variables, limits.output, line).capture(body_);
  } catch (const Error& error) {
    fail_at(line, error);
  }
}

void Template::fail_at(uint32_t line, const Error& error) const {
  fail(std::string(name_).append(", line ").append(std::to_string(line)).append(": ").append(error.what()),
       error.code());
}

}  // namespace nf::jinja
