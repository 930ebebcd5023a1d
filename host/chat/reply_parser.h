// host/chat/reply_parser.h: splits a reply into reasoning, content and tool calls, as it comes.
#pragma once

#include "host/chat/tools/argument_writer.h"
#include "host/chat/tools/reply_form.h"
#include "tokenizer/decoder.h"

namespace nf {

struct ToolCall {
  std::string name;
  std::string arguments;  // a JSON object, or the start of one if the reply was cut
};

struct Reply {
  std::string reasoning, content;
  std::vector<ToolCall> calls;
};

struct ReplyDelta {
  enum class Kind : uint8_t { kReasoning, kContent, kCall, kArguments };

  Kind kind;
  std::string text;  // for kCall, the whole name of a new call
  size_t call = 0;   // its index, for kCall and kArguments
};

// The deltas add up to `reply()`, which does not depend on how the text is cut. Reasoning comes first, then content,
// and then each call in turn. The model must outlive the parser.
class ReplyParser {
 public:
  using Deltas = std::vector<ReplyDelta>;

  explicit ReplyParser(std::shared_ptr<const tools::ReplyForm> form);

  // Call these from the engine's `on_token` and `on_text`. It needs both, since a control token has no text.
  Deltas add_token(Token token);
  Deltas add_text(std::string_view text);
  // Gives what was held back as the possible start of a marker.
  Deltas finish();

  const Reply& reply() const { return reply_; }

 private:
  using SymbolView = tools::SymbolView;
  using Prefix = tools::Prefix;
  using CallLayout = tools::CallLayout;
  using RawValue = tools::RawValue;
  using Kind = ReplyDelta::Kind;
  enum class State : uint8_t { kStart, kReasoning, kAnswer, kContent, kBoundary, kKey, kValue, kAfterValue, kDone };

  void add_due_controls();
  Deltas advance();
  // These take what they can from the start of the text, and return whether the state has changed.
  bool step(SymbolView& text);
  bool read_start(SymbolView& text);
  bool read_reasoning(SymbolView& text);
  bool read_answer(SymbolView& text);
  bool read_content(SymbolView& text);
  bool read_boundary(SymbolView& text);
  bool read_key(SymbolView& text);
  bool read_raw_value(SymbolView& text);

  Prefix prefix(SymbolView text, SymbolView pattern) const;
  bool take_until(SymbolView& text, SymbolView marker, SymbolView& taken) const;
  Prefix find_head(SymbolView text, bool is_first, size_t& tool) const;
  void begin_call(size_t tool);
  void add_prose(ReplyDelta::Kind kind, SymbolView text);
  void add_delta(ReplyDelta::Kind kind, const std::string& text);
  bool enter(State state) {
    state_ = state;
    return true;
  }

  std::shared_ptr<const tools::ReplyForm> form_;
  Reply reply_;
  Deltas deltas_;
  State state_ = State::kStart;
  bool finishing_ = false;

  // Text can lag behind tokens, so a control token waits for the bytes that come before it.
  Decoder decoder_;
  size_t decoded_ = 0, received_ = 0;
  std::vector<std::pair<size_t, Token>> controls_;

  tools::Symbols pending_;  // not yet understood
  std::string blanks_;      // white space that is dropped if a marker follows
  bool has_reasoned_ = false;

  size_t tool_ = 0;
  tools::ArgumentWriter arguments_;
  tools::Symbols key_, value_;
  tools::RawValue raw_value_{};
};

}  // namespace nf
