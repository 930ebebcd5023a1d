// host/chat/reasoning.cpp: the table of reasoning markers.
#include "host/chat/reasoning.h"

#include <algorithm>

namespace nf {
namespace {

constexpr ReasoningMarkers kReasoningMarkers[] = {
    {"<|channel|>analysis<|message|>", "<|end|><|start|>assistant", "<|channel|>final<|message|>"},
    {"<|channel>thought", "<channel|>"},
    {"[THINK]", "[/THINK]"},
    {"<seed:think>", "</seed:think>"},
    {"<think>", "</think>"},
};
constexpr size_t kTailTokens = 24;  // enough for a marker in single bytes, and some white space

}  // namespace

ReasoningMarkers ReasoningMarkers::of(std::string_view template_text, const Tokenizer& tokenizer) {
  const auto is_written = [&](std::string_view marker) { return template_text.find(marker) != std::string_view::npos; };
  for (const ReasoningMarkers& markers : kReasoningMarkers) {
    if (is_written(markers.opening) || (markers.content_opening.empty() && is_written(markers.closing))) return markers;
  }
  const ReasoningMarkers& usual = std::end(kReasoningMarkers)[-1];
  return tokenizer.is_special(tokenizer.find(usual.closing)) ? usual : ReasoningMarkers{};
}

ReasoningMarkers ReasoningMarkers::after(Span<const Token> prompt, const Tokenizer& tokenizer) const {
  if (closing.empty()) return {};
  const Span<const Token> tail = prompt.from(prompt.size() - std::min(prompt.size(), kTailTokens));
  size_t size = 0;
  static_cast<void>(tokenizer.decode(tail, {.show_special = true}, {}, size));  // only measures
  std::string text(size, ' ');
  static_cast<void>(tokenizer.decode(tail, {.show_special = true}, text, size));
  text.resize(text.find_last_not_of(" \t\n\r") + 1);
  if (text.ends_with(opening)) return {"", closing, content_opening};
  return content_opening.empty() && text.ends_with(closing) ? ReasoningMarkers{} : *this;
}

}  // namespace nf
