// host/chat/tools/reply_form.h: what one reply may hold. Its grammar and its parser both follow this.
#pragma once

#include <memory>

#include "host/chat/tools/call_layout.h"
#include "host/json/json.h"

namespace nf::tools {

// A reply is reasoning, if any, and then content, calls, or content and calls.
struct ReplyForm {
  struct Tool {
    Symbols name;
    Json parameters;  // a schema, which lasts only until the grammar is made
    // A copy, for a layout in which only the schema tells a string from another value.
    std::optional<JsonDocument> kept{};
  };

  const Tokenizer* tokenizer = nullptr;
  Symbols reasoning_opening{}, reasoning_closing{}, content_opening{};  // as ReasoningMarkers::after gives them
  std::vector<Tool> tools{};                                            // those that may be called
  std::optional<CallLayout> layout{};                                   // if there are any
  std::vector<CallLayout::Head> first_heads{}, later_heads{};           // no later ones if there is to be one call
  bool must_call = false;
  bool calls_follow_content = false;
};

// `schema` is that of the content, or null.
std::string reply_grammar(const ReplyForm& form, const Json& schema);
// For a form with no tools, whose content matches this grammar.
std::string reply_grammar_around(const ReplyForm& form, std::string_view gbnf);

// For CallLayout::Values::kRaw: what bare text can be, as the value of this key.
enum class RawValue : uint8_t { kString, kOther, kEither };
RawValue raw_value_of(const Json& parameters, SymbolView key);
// Where it can be either: whether this text is to be taken as a string.
bool is_raw_string(const Json& parameters, SymbolView key, SymbolView text);

}  // namespace nf::tools
