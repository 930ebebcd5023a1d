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
                                  "chatml, llama3, gemma, deepseek2, deepseek3, or one of the file's named templates"};
inline constexpr Flag kChatTemplateFile{"", "--chat-template-file", "FILE", "a Jinja template, instead of the model's"};
inline constexpr Flag kChatVariables{"", "--chat-template-kwargs", "JSON", "an object of variables for the template"};
inline constexpr Flag kNoThinking{"", "--no-thinking", "", "ask a model that reasons to answer at once"};
inline constexpr Flag kChatFlags[] = {kChatFormat, kChatTemplateFile, kChatVariables, kNoThinking};

// With Flag::kRepeats, for a command that takes any number of inputs.
FlagGroup input_flags(Flag::Use use = Flag::kOnce);

// What kChatFlags say.
ChatOptions read_chat_options(const Settings& settings);
// Its errors name the flags that may help.
Chat open_chat(const nf_model& model, const ChatOptions& options);

struct Input {
  std::string text;
  std::optional<std::vector<Token>> ids;  // instead of the text
  uint32_t flags = 0;                     // for nf_tokenize
  std::optional<Messages> messages{};     // instead of the text
  ChatOptions chat{};

  // The first `max_tokens` of them. The rest of a text costs nothing.
  std::vector<Token> tokens(const nf_model& model, uint64_t max_tokens = UINT64_MAX) const;
  // The same, but no token at all is an Error, and so is a conversation that its template does not heed.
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
