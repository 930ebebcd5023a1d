// host/chat/template_source.h: finds a chat template's text, in the model's file or among the built-in formats.
#pragma once

#include <optional>
#include <string>

#include "runtime/handles.h"

namespace nf {

struct TemplateSource {
  std::string name;  // for messages
  std::string text;
  bool is_built_in = false;
};

// The file's template of that name, where "default" is its usual one.
std::optional<TemplateSource> stored_template(const nf_model& model, std::string_view name);
// The same, or else a built-in format that the vocabulary has the markers for. Anything else is an Error.
TemplateSource find_template(const nf_model& model, std::string_view name);

}  // namespace nf
