// host/chat/template_source.cpp: reads tokenizer.chat_template and its named kin, and checks a built-in format.
#include "host/chat/template_source.h"

#include <vector>

#include "host/chat/formats.h"
#include "host/os/error.h"
#include "host/text/utf8.h"

namespace nf {
namespace {

// Each template's name and text.
std::vector<std::pair<std::string, std::string_view>> stored_templates(const nf_model& model) {
  constexpr std::string_view kPrefix = "tokenizer.chat_template.";
  std::vector<std::pair<std::string, std::string_view>> templates;
  if (const Text usual = model.tokenizer.chat_template(); !usual.empty())
    templates.emplace_back("default", view(usual));
  for (const gguf::Entry& entry : model.files[0].entries()) {
    if (!view(entry.key).starts_with(kPrefix) || entry.type != gguf::ValueType::kString || entry.is_array) continue;
    const uint8_t* at = entry.values.data();
    const Text text = gguf::next_string(at);
    if (!text.empty()) templates.emplace_back(lower_case(view(entry.key).substr(kPrefix.size())), view(text));
  }
  return templates;
}

TemplateSource built_in(const ChatFormat& format, const Tokenizer& tokenizer) {
  const std::string name = std::string("the chat format ").append(format.name);
  for (const std::string_view marker : format.markers) {
    if (marker.empty() || tokenizer.find(marker) != kNoToken) continue;
    throw Error(std::string("the vocabulary lacks ").append(marker) + ", which " + name + " needs", Code::kUnsupported);
  }
  if (const std::string_view closer = format.markers[0]; !tokenizer.ends_generation(tokenizer.find(closer))) {
    throw Error(
        std::string("the file has ").append(closer) + " as ordinary text, and " + name + " ends a reply with it",
        Code::kUnsupported);
  }
  return {name, std::string(format.source), true};
}

}  // namespace

std::optional<TemplateSource> stored_template(const nf_model& model, std::string_view name) {
  for (const auto& [stored_name, text] : stored_templates(model)) {
    if (stored_name != name) continue;
    std::string label = "the chat template";
    if (name != "default") label.append(" ").append(printable(name));
    return TemplateSource{label, std::string(text)};
  }
  return {};
}

TemplateSource find_template(const nf_model& model, std::string_view name) {
  if (std::optional<TemplateSource> stored = stored_template(model, name)) return std::move(*stored);
  std::string names;
  for (const auto& stored : stored_templates(model)) names.append(stored.first).append(", ");
  for (const ChatFormat& format : chat_formats()) {
    if (format.name == name) return built_in(format, model.tokenizer);
    names.append(format.name).append(", ");
  }
  names = printable(names.substr(0, names.size() - 2));
  if (name == "default")
    throw Error("the model's chat template is missing: name a format, one of " + names, Code::kUnsupported);
  throw Error(std::string("the chat format ").append(printable(name)) + " is not one of " + names, Code::kBadArgument);
}

}  // namespace nf
