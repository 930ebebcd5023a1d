// host/chat/jinja/template.h: the Jinja of chat templates, with the settings that transformers gives it.
//
// A template is untrusted: it sees only its variables, and stays within its limits. Whatever is not implemented is an
// Error, never a guess.
#pragma once

#include "host/chat/jinja/syntax.h"

namespace nf::jinja {

// An Error's message starts "<name>, line <n>: ". Its code is kBadArgument if the template called raise_exception,
// kCancelled if the poll cancelled, and else kUnsupported.
class Template {
 public:
  Template(std::string_view source, std::string name);

  // Any number of threads may call it at once.
  String render(const Entries& variables, const Limits& limits = {}) const;

 private:
  [[noreturn]] void fail_at(uint32_t line, const Error& error) const;

  std::string name_;
  Node body_;
};

}  // namespace nf::jinja
