// host/chat/turn.h: one turn of the assistant's, with tools or a schema: its prompt, its grammar and its parser.
#pragma once

#include "host/chat/chat.h"
#include "host/chat/reply_parser.h"

namespace nf {

// Its JSON must outlive the call of Chat::turn.
struct TurnOptions {
  enum class Choice : uint8_t { kAuto, kNone, kRequired };

  // Reads "tools", "tool_choice" and "parallel_tool_calls", as Chat Completions or Responses has them.
  static TurnOptions read(const Json& request);

  Json tools{};  // a list in either API's form, or null
  Choice choice = Choice::kAuto;
  std::string name{};    // with kRequired, the one tool to call, once
  bool parallel = true;  // whether a reply may hold more than one call
  Json schema{};         // of the content, or null
};

struct Turn {
  std::vector<Token> prompt;
  std::string grammar;  // for the whole reply, reasoning included. Empty if it has no tools and no schema
  ReplyParser parser;   // copy it for each reply
};

}  // namespace nf
