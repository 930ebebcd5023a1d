// host/settings/input.cpp: reads the input settings, and tokenizes what they name.
#include "host/settings/input.h"

#include "host/os/console.h"
#include "host/os/files.h"
#include "host/text/saved_text.h"
#include "tokenizer/encoder.h"

namespace nf {
namespace {

std::vector<Token> first_of(Span<const Token> tokens, uint64_t max_tokens) {
  return {tokens.begin(), tokens.begin() + min<uint64_t>(max_tokens, tokens.size())};
}

size_t count_inputs(const Settings& settings) {
  size_t count = 0;
  for (const Flag& flag : {kPrompt, kFile, kIds, kMessages}) count += settings.all(flag).size();
  return count;
}

void check_chat_flags(const Settings& settings) {
  for (const Flag& flag : kChatFlags) {
    if (settings.has(flag) && !settings.has(kMessages)) throw Error(flag.name() + " goes with --messages FILE");
  }
}

}  // namespace

FlagGroup input_flags(Flag::Use use) {
  const auto source = [use](Flag flag) {
    flag.use = use;
    return flag;
  };
  FlagGroup group{"Input", {source(kPrompt), source(kFile), source(kIds), kSpecial, source(kMessages)}};
  group.flags.insert(group.flags.end(), std::begin(kChatFlags), std::end(kChatFlags));
  return group;
}

ChatOptions read_chat_options(const Settings& settings) {
  ChatOptions options{.format = settings.text(kChatFormat).value_or(""), .thinking = !settings.has(kNoThinking)};
  if (const std::optional<std::string> path = settings.text(kChatTemplateFile)) {
    if (settings.has(kChatFormat)) throw Error("two chat templates: give either --chat-format or --chat-template-file");
    options.source = {printable(*path), std::string(utf8_text(read_file(*path, jinja::kMaxSourceBytes), *path))};
  }
  if (const std::optional<std::string> json = settings.text(kChatVariables))
    options.variables = read_template_variables(JsonDocument(*json, kChatVariables.long_name).root());
  return options;
}

Chat open_chat(const nf_model& model, const ChatOptions& options) try {
  return Chat(model, options);
} catch (const Error& failure) {
  if (!options.format.empty() || options.source || !model.tokenizer_status.ok()) throw;
  throw Error(std::string(failure.what()) + " (--chat-format NAME, or --chat-template-file FILE)");
}

std::vector<Token> Input::tokens(const nf_model& model, uint64_t max_tokens) const {
  if (ids) return first_of(*ids, max_tokens);
  if (model.weights_status.ok() && !model.tokenizer_status.ok()) {
    char reason[sizeof nf_error::message];
    throw Error(std::string(describe(model.tokenizer_status, reason).data()) + "; the model can still run on --ids");
  }
  if (messages) {
    const Chat opened = open_chat(model, chat);
    const ChatPrompt prompt = opened.render(*messages);
    if (!prompt.unheeded.empty()) note("note: " + prompt.unheeded + ", so `run` refuses this conversation");
    return first_of(opened.encode(prompt.text), max_tokens);
  }
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    note("note: the input starts as UTF-16 does, and the model gets its bytes as they are: for text, save it as UTF-8");
  }
  return tokenize(model, text, flags, max_tokens);
}

std::vector<Token> Input::prompt(const nf_model& model, uint64_t max_tokens) const {
  std::vector<Token> result = messages && model.tokenizer_status.ok()
                                  ? first_of(open_chat(model, chat).tokens(*messages), max_tokens)
                                  : tokens(model, max_tokens);
  if (result.empty()) throw Error("the input is empty, and the model needs at least one token to start from");
  return result;
}

std::vector<Input> read_inputs(const Settings& settings) {
  const uint32_t flags = settings.has(kSpecial) ? NF_SPECIAL : 0;
  std::vector<Input> inputs;
  for (const std::string& text : settings.all(kPrompt)) inputs.push_back({text, {}, flags});
  for (const std::string& path : settings.all(kFile))
    inputs.push_back({read_file(path, tokenizer::Encoder::kMaxTextBytes), {}, flags});
  for (std::vector<Token>& ids : settings.id_lists(kIds)) inputs.push_back({{}, std::move(ids), flags});
  for (const std::string& path : settings.all(kMessages)) {
    inputs.push_back({{}, {}, flags, Messages::read(JsonDocument::read(path).root()), read_chat_options(settings)});
  }
  check_chat_flags(settings);
  return inputs;
}

Input read_input(const Settings& settings) {
  const size_t count = count_inputs(settings);
  if (count == 1) return std::move(read_inputs(settings)[0]);
  throw Error(std::string(count == 0 ? "no input" : "more than one input") +
              ": give one of -p TEXT, -f FILE, --messages FILE and --ids 1,2,3");
}

Input as_corpus(Input input, const Settings& settings) {
  if (settings.has(kFile) && input.text.ends_with('\n')) input.text.pop_back();
  return input;
}

std::optional<Input> optional_input(const Settings& settings) {
  if (count_inputs(settings) != 0) return read_input(settings);
  check_chat_flags(settings);
  return {};
}

std::string text_of(const nf_model& model, Span<const Token> tokens) {
  bool known = model.tokenizer_status.ok();
  for (const Token token : tokens) known = known && model.tokenizer.contains(token);
  return known ? detokenize(model, tokens, NF_NO_BOS | NF_SPECIAL) : format_ids(tokens);
}

}  // namespace nf
