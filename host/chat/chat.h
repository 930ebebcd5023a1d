// host/chat/chat.h: conversations, from messages through a chat template to tokens.
#pragma once

#include <mutex>

#include "host/chat/jinja/template.h"
#include "host/chat/markers.h"
#include "host/chat/messages.h"
#include "host/chat/reasoning.h"
#include "host/chat/template_source.h"
#include "host/constraint.h"
#include "host/session.h"

namespace nf {

struct Turn;
struct TurnOptions;
namespace tools {
class ToolStyle;
}

struct ChatOptions {
  std::string format{};                    // one of the file's templates or a built-in format; empty for the file's own
  std::optional<TemplateSource> source{};  // instead of either
  jinja::Entries variables{};              // a conversation's own go before these
  bool thinking = true;
};

struct ChatPrompt {
  jinja::String text;    // marked by Source
  std::string unheeded;  // a complaint, if the template leaves out the tools or cannot turn reasoning off
};

// Each failure is an Error with a code. The model must outlive this, and threads may share it.
class Chat {
 public:
  explicit Chat(const nf_model& model, ChatOptions options = {});

  ChatPrompt render(const Messages& messages) const;
  std::vector<Token> encode(jinja::View text) const { return markers_.encode(text, false, model_.poll); }
  // Both of those, for a prompt that is to be answered. So what is unheeded is an Error.
  std::vector<Token> tokens(const Messages& messages) const { return encode(heeded(messages)); }
  // Evaluates the messages. A sequence that is not empty is taken to end with a reply, and stays as it is but for the
  // reply's end token. A failure leaves it unchanged.
  void prompt(nf_context* context, const Messages& messages) const;

  // These two are in turn.cpp. The first is in place of `tokens`, for a reply that may call tools or has a schema. What
  // the template would leave out goes in as plain text.
  Turn turn(Messages messages, const TurnOptions& options) const;
  // The constraint, changed so that a reply to this prompt may reason first, if the model does. It is not for a Turn's
  // grammar, which allows that already.
  ConstraintSpec after_reasoning(ConstraintSpec constraint, Span<const Token> prompt, Messages::Ending ending) const;

 private:
  // It takes a dozen renderings, so it waits until it is needed.
  struct Learned {
    std::mutex mutex;
    std::shared_ptr<const tools::ToolStyle> style;
  };

  const tools::ToolStyle& tool_style() const;
  ReasoningMarkers reasoning_after(Span<const Token> prompt, Messages::Ending ending) const;
  jinja::Entries variables_for(const Messages& messages, bool thinking) const;
  jinja::String run(const Messages& messages, bool thinking) const;
  jinja::String run_to_continue(Messages messages) const;
  bool stop_thinking(const Messages& messages, jinja::String& text) const;
  jinja::String heeded(const Messages& messages) const;
  std::vector<Token> tokens_after_reply(Messages messages) const;
  void reserve_markers();

  const nf_model& model_;
  ChatOptions options_;
  TemplateSource source_;
  jinja::Template template_;
  std::optional<TemplateSource> tool_use_;  // the file's other template, for conversations with tools
  Markers markers_;
  jinja::Entries special_tokens_;  // `bos_token` and its kin
  ReasoningMarkers reasoning_;
  std::shared_ptr<Learned> learned_ = std::make_shared<Learned>();
};

}  // namespace nf
