// host/settings/input.h: the text or ids that a command works on.
#pragma once

#include "cli/arguments.h"
#include "host/chat/chat.h"

namespace nf::cli {

inline constexpr Flag kPrompt{"-p", "--prompt", "TEXT", "this text, exactly as given"};
inline constexpr Flag kFile{"-f", "--file", "FILE", "the bytes of this file; - is standard input"};
inline constexpr Flag kIds{"", "--ids", "1,2,3", "these token ids, with no BOS added"};
inline constexpr Flag kSpecial{"", "--special", "", "control tokens in the text count as such"};
inline constexpr Flag kMessages{"", "--messages", "FILE", "a conversation: a JSON list of roles and contents"};
inline constexpr Flag kChatFormat{"", "--chat-format", "NAME",
                                  "chatml, llama3, gemma, deepseek2 or deepseek3 (default: the model's)"};
inline constexpr Flag kNoThinking{"", "--no-thinking", "", "ask a model that reasons to answer at once"};

// With Flag::kRepeats, for a command that takes any number of inputs.
FlagGroup input_flags(Flag::Use use = Flag::kOnce);

// What the flags say of the chat format.
struct ChatChoice {
  ChatChoice() = default;
  explicit ChatChoice(const Arguments& arguments);
  Chat open(const nf_model& model) const;

  std::string format;  // empty for the model's own
  bool thinking = true;
};

struct Input {
  std::string text;
  std::optional<std::vector<Token>> ids;  // instead of the text
  uint32_t flags = 0;                     // for nf_tokenize
  std::optional<Messages> messages{};     // instead of the text
  ChatChoice chat{};

  // The first `most` of them. The rest of a text costs nothing.
  std::vector<Token> tokens(const nf_model& model, uint64_t most = UINT64_MAX) const;
  // The same, but no token at all is an Error.
  std::vector<Token> prompt(const nf_model& model, uint64_t most = UINT64_MAX) const;
};

// Every -p, then every -f, then every --ids, then every --messages.
std::vector<Input> read_inputs(const Arguments& arguments);
// For a command that takes exactly one.
Input read_input(const Arguments& arguments);
// For one that has an input of its own.
std::optional<Input> optional_input(const Arguments& arguments);

// Ids between commas or white space, with or without brackets around them. With the name of a file, a fault gives
// its line and column.
std::vector<Token> parse_ids(std::string_view text, std::string_view file = {});
std::string format_ids(Span<const Token> ids);
// Control tokens show. Ids stand in for text that the model cannot give.
std::string text_of(const nf_model& model, Span<const Token> tokens);

}  // namespace nf::cli
