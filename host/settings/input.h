// host/settings/input.h: the text or ids that a command works on.
#pragma once

#include "host/chat/chat.h"
#include "host/settings/settings.h"
#include "host/text/token_ids.h"

namespace nf {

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
  explicit ChatChoice(const Settings& settings);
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

  // The first `max_tokens` of them. The rest of a text costs nothing.
  std::vector<Token> tokens(const nf_model& model, uint64_t max_tokens = UINT64_MAX) const;
  // The same, but no token at all is an Error.
  std::vector<Token> prompt(const nf_model& model, uint64_t max_tokens = UINT64_MAX) const;
};

// Every -p, then every -f, then every --ids, then every --messages.
std::vector<Input> read_inputs(const Settings& settings);
// For a command that takes exactly one.
Input read_input(const Settings& settings);
// For one that has a built-in input to use when none is given.
std::optional<Input> optional_input(const Settings& settings);

// Drops a file's last line break, as llama-perplexity does.
Input as_corpus(Input input, const Settings& settings);

// The tokens as text, with control tokens spelled out. Ids stand in for text that the model cannot give.
std::string text_of(const nf_model& model, Span<const Token> tokens);

}  // namespace nf
