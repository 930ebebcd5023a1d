// host/chat/chat.cpp: what transformers' apply_chat_template does around a template.
#include "host/chat/chat.h"

#include <algorithm>

#include "host/text/utf8.h"

namespace nf {
namespace {

using jinja::String;
using jinja::View;

// The text by which transformers finds the end of a message that goes on. Some templates look for it.
constexpr View kContinueTag = U"CONTINUE_FINAL_MESSAGE_TAG ";
constexpr View kEarlierReply = U"EARLIER_REPLY";

// It draws out the markers that a template puts together from parts.
constexpr const char* kSample = R"({"tools": [{"type": "function", "function": {"name": "f", "description": "a",
  "parameters": {"type": "object", "properties": {"x": {"type": "string", "description": "a"}}, "required": ["x"]}}}],
  "messages": [{"role": "user", "content": "a"}, {"role": "assistant", "content": "", "reasoning_content": "a",
  "tool_calls": [{"id": "123456789", "type": "function", "function": {"name": "f", "arguments": {"x": "a"}}}]},
  {"role": "tool", "tool_call_id": "123456789", "name": "f", "content": "a"}]})";

TemplateSource choose_source(const nf_model& model, const ChatOptions& options) {
  check_api(model.tokenizer_status);
  if (options.source) return *options.source;
  return find_template(model, options.format.empty() ? "default" : lower_case(options.format));
}

bool ends_with_own(View text, View tag) {
  text = jinja::strip(text, jinja::kRight);
  return text.ends_with(tag) && jinja::mark_of(text.back()) == kFromTemplate;
}

// The first part of the conversation of which the text has nothing, or null.
const char* left_out(const Messages& messages, View text) {
  bool seen[kSources] = {};
  for (const char32_t c : text) seen[jinja::mark_of(c)] = true;
  for (const auto& [source, what] :
       {std::pair(kFromTool, R"("tools")"), {kFromCall, R"("tool_calls")"}, {kFromResult, "the results of tools"}}) {
    if (!seen[source] && messages.has(source)) return what;
  }
  return nullptr;
}

}  // namespace

Chat::Chat(const nf_model& model, ChatOptions options)
    : model_(model),
      options_(std::move(options)),
      source_(choose_source(model, options_)),
      template_(source_.text, source_.name),
      markers_(model.tokenizer),
      reasoning_(ReasoningMarkers::of(source_.text, model.tokenizer)) {
  if (!options_.source && options_.format.empty()) tool_use_ = stored_template(model, "tool_use");
  const Tokenizer& tokenizer = model.tokenizer;
  gguf::Keys keys(model.files[0], "tokenizer.ggml");
  const auto id = [&](Text key) { return static_cast<Token>(keys.count(key, UINT32_MAX)); };
  for (const auto& [name, token] : {std::pair(U"bos_token", tokenizer.bos()),
                                    {U"eos_token", tokenizer.eos()},
                                    {U"pad_token", id("padding_token_id")},
                                    {U"unk_token", id("unknown_token_id")}}) {
    if (markers_.may_mark(token)) special_tokens_.emplace_back(name, jinja::decode(view(tokenizer.stored(token))));
  }
  if (source_.is_built_in) special_tokens_.emplace_back(U"add_bos_token", tokenizer.adds_bos());
  reserve_markers();
}

void Chat::reserve_markers() {
  markers_.reserve(jinja::decode(source_.text));
  if (tool_use_) markers_.reserve(jinja::decode(tool_use_->text));
  for (const auto& [name, text] : special_tokens_) {
    if (text.is_string()) markers_.reserve(text.string());
  }
  if (!model_.tokenizer.has_user_defined()) return;
  const Messages sample = Messages::read(JsonDocument(kSample, "").root());
  jinja::Entries variables = variables_for(sample, true);
  put(variables, U"messages", sample.as_value({}));
  try {
    markers_.reserve(template_.render(variables, {.steps = 100000}));
  } catch (const Error&) {
    return;  // it takes no tools
  }
}

// `messages` is left to be put in. Of two with one name, the template sees the first.
jinja::Entries Chat::variables_for(const Messages& messages, bool thinking) const {
  jinja::Entries variables{{U"messages", {}},
                           {U"tools", messages.tools},
                           {U"add_generation_prompt", messages.ending() == Messages::Ending::kNewTurn}};
  if (!options_.thinking) variables.insert(variables.end(), {{U"enable_thinking", thinking}, {U"thinking", thinking}});
  for (const jinja::Entries* more : {&messages.variables, &options_.variables, &special_tokens_})
    variables.insert(variables.end(), more->begin(), more->end());
  variables.emplace_back(U"documents", jinja::Value::none());
  return variables;
}

// If the template refuses the tool calls as transformers gives them, it is tried on their other dialects.
String Chat::run(const Messages& messages, bool thinking) const {
  std::optional<jinja::Template> for_tools;
  if (tool_use_ && messages.has(kFromTool)) for_tools.emplace(tool_use_->text, tool_use_->name);
  jinja::Entries variables = variables_for(messages, thinking);
  const auto run_in = [&](Messages::Dialect dialect) {
    put(variables, U"messages", messages.as_value(dialect));
    return (for_tools ? *for_tools : template_).render(variables, {.poll = model_.poll});
  };
  try {
    return run_in({});
  } catch (const Error& first) {
    for (const Messages::Dialect dialect : {Messages::Dialect{true, false}, {false, true}, {true, true}}) {
      if (first.code() == Code::kCancelled || !messages.differs_in(dialect)) continue;
      try {
        return run_in(dialect);
      } catch (const Error& error) {
        if (error.code() == Code::kCancelled) throw;
      }
    }
    throw;
  }
}

String Chat::run_to_continue(Messages messages) const {
  std::optional<String>& content = messages.list.back().content;
  content = content.value_or(U"").append(kContinueTag);
  const String text = run(messages, false);
  const size_t end = text.rfind(jinja::strip(kContinueTag));
  if (end == String::npos || jinja::mark_of(text[end]) != kFromTemplate)
    throw Error(source_.name + " leaves out the last message, so it cannot go on", Code::kBadArgument);
  const View kept = View(text).substr(0, end);
  return String(View(text).substr(end).starts_with(kContinueTag) ? kept : jinja::strip(kept, jinja::kRight));
}

// Makes sure that the reply which the text opens has no reasoning. False if the template has some that it cannot stop.
bool Chat::stop_thinking(const Messages& messages, String& text) const {
  if (ends_with_own(text, U"<think>")) text += U"</think>";
  if (ends_with_own(text, U"</think>") || text != run(messages, true)) return true;
  const std::string source = lower_case(source_.text);
  if (source.find("</think>") != std::string::npos || model_.tokenizer.is_special(model_.tokenizer.find("<think>"))) {
    text += U"<think>\n\n</think>\n\n";
    return true;
  }
  return source.find("think") == std::string::npos && source.find("reasoning") == std::string::npos;
}

ChatPrompt Chat::render(const Messages& messages) const {
  if (messages.list.empty()) throw Error("the conversation has no messages", Code::kBadArgument);
  const Messages::Ending ending = messages.ending();
  ChatPrompt prompt{ending == Messages::Ending::kContinued ? run_to_continue(messages) : run(messages, false), {}};
  if (!options_.thinking && ending == Messages::Ending::kNewTurn && !stop_thinking(messages, prompt.text))
    prompt.unheeded = source_.name + " has no way to turn reasoning off";
  if (const char* const what = left_out(messages, prompt.text)) prompt.unheeded = source_.name + " leaves out " + what;
  return prompt;
}

String Chat::heeded(const Messages& messages) const {
  ChatPrompt prompt = render(messages);
  if (!prompt.unheeded.empty()) throw Error(prompt.unheeded, Code::kUnsupported);
  return std::move(prompt.text);
}

// What the template writes after a reply, found by giving it a stand-in for the turns so far.
std::vector<Token> Chat::tokens_after_reply(Messages messages) const {
  messages.chosen_ending = messages.ending();
  messages.list.insert(messages.list.begin(), {{Role::kUser, U"Hello"}, {Role::kAssistant, String(kEarlierReply)}});
  const String text = heeded(messages);
  const size_t at = text.find(kEarlierReply);
  const auto is_own = [](char32_t c) { return jinja::mark_of(c) == kFromTemplate; };
  if (at == String::npos || !std::ranges::all_of(View(text).substr(0, at + 1), is_own)) {
    throw Error(source_.name + " cannot put these messages after a reply: rewind, and give the whole conversation",
                Code::kBadArgument);
  }
  return markers_.encode(View(text).substr(at + kEarlierReply.size()), true, model_.poll);
}

void Chat::prompt(nf_context* context, const Messages& messages) const {
  Sequence& sequence = context->sequence;
  const std::vector<Token> turn = sequence.size() == 0 ? tokens(messages) : tokens_after_reply(messages);
  const bool ended = sequence.size() != 0 && model_.ends_generation(sequence.tokens().back());
  const auto evaluate = [&] { return ended ? sequence.replace_last(turn) : sequence.evaluate(turn, Origin::kPrompt); };
  if (nf_error error; change(context, &error, evaluate) != NF_OK) throw ApiError(error);
}

}  // namespace nf
