// host/chat/tools/call_layout.h: how a model writes tool calls, learned from how its template writes some.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "host/chat/tools/symbols.h"

namespace nf::tools {

// Calls are:  before NAME open ARGUMENTS (between NAME open ARGUMENTS)* after
// The arguments are a JSON object, or else members, with `comma` between them:
//             before_key KEY after_key VALUE after_value
struct CallLayout {
  enum class Values : uint8_t {
    kJson,
    kRaw,     // a string is bare text, and any other value is JSON
    kPython,  // literals
    kQuoted,  // a string is bare text between two `quote`s, and keys are bare at any depth
  };
  // What lies around a call's name.
  struct Head {
    Symbols before, open;

    Symbols around(const Symbols& name) const { return before + name + open; }
  };
  // Gives the text of a conversation that ends with this message of the assistant's, which is JSON; or nothing.
  using Render = std::function<std::optional<std::string>(const std::string& message)>;

  // The JSON list of the tools that its probes call.
  static const char* probe_tools();
  // Nothing if the calls are left out, or fit no such layout. `reasoning_end` may be empty.
  static std::optional<CallLayout> learn(const Render& render, const Tokenizer& tokenizer, SymbolView reasoning_end);

  // Calls that start with a bare bracket cannot be told from content, unless they start the reply.
  bool has_marker() const { return before[0] != '{' && !(before[0] == '[' && before.find('{') <= 2); }
  bool has(char32_t symbol) const { return (before + open + after).find(symbol) != Symbols::npos; }

  Symbols before{}, open{}, after{};
  std::optional<Symbols> between{};  // none if there is only ever one call
  std::vector<Head> other_heads{};   // that the model may also give its first call
  Values values = Values::kJson;
  Symbols before_key{}, after_key{}, after_value{}, comma{}, quote{};
  bool sorted_keys = false;
  std::string example{};  // one call, with the text of its control tokens
};

}  // namespace nf::tools
