// host/chat/reasoning.h: the markers around a model's reasoning.
#pragma once

#include <string>

#include "tokenizer/tokenizer.h"

namespace nf {

struct ReasoningMarkers {
  // Those that the template writes, or else <think> if the vocabulary has it. All are empty if there are none.
  static ReasoningMarkers of(std::string_view template_text, const Tokenizer& tokenizer);
  // Those that are still to come in a reply to this prompt: no `opening` if it has opened the reasoning, and no
  // `closing` either if it has closed it.
  ReasoningMarkers after(Span<const Token> prompt, const Tokenizer& tokenizer) const;

  std::string_view opening{}, closing{};
  std::string_view content_opening{};  // where content has a marker too, as in gpt-oss
};

}  // namespace nf
