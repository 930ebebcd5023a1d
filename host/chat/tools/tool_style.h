// host/chat/tools/tool_style.h: what a template can do with tools, and plain text for what it cannot.
#pragma once

#include "host/chat/jinja/template.h"
#include "host/chat/messages.h"
#include "host/chat/reasoning.h"
#include "host/chat/tools/call_layout.h"

namespace nf::tools {

class ToolStyle {
 public:
  // Nothing if the template refuses the messages.
  using Render = std::function<std::optional<jinja::String>(const Messages&)>;

  ToolStyle(const Render& render, const Tokenizer& tokenizer, const ReasoningMarkers& reasoning);

  const CallLayout& layout() const { return layout_; }
  // Rewrites whatever the template would leave out or refuse. `knows_calls` is false if it is another template than
  // the one that was probed.
  void adapt(Messages& messages, bool knows_calls) const;

 private:
  void describe_tools(Messages& messages) const;

  CallLayout layout_;
  jinja::Template calls_;  // writes calls for a template that does not
  bool takes_tools_ = false, takes_calls_ = false, takes_results_ = false, takes_system_ = false;
};

}  // namespace nf::tools
