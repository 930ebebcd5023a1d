// cli/input.cpp: reads the input flags, and lists of ids.
#include "cli/input.h"

#include <charconv>

#include "host/files.h"

namespace nf::cli {

ChatChoice::ChatChoice(const Arguments& arguments)
    : format(lower_case(arguments.text(kChatFormat).value_or(""))), thinking(!arguments.has(kNoThinking)) {}

Chat ChatChoice::open(const nf_model& model) const try {
  return Chat(model, format, thinking);
} catch (const ApiError& failure) {
  if (!format.empty() || !model.tokenizer_status.ok()) throw;
  throw Error(std::string(failure.what()) + " (--chat-format NAME)");
}

std::vector<Token> Input::tokens(const nf_model& model) const {
  if (ids) return *ids;
  if (model.weights_status.ok() && !model.tokenizer_status.ok()) {
    char reason[sizeof nf_error::message];
    throw Error(std::string(describe(model.tokenizer_status, reason).data()) + "; the model can still run on --ids");
  }
  if (messages) return chat.open(model).tokens(messages->list());
  return tokenize(model, text, flags);
}

std::vector<Token> Input::prompt(const nf_model& model) const {
  std::vector<Token> result = tokens(model);
  if (result.empty()) throw Error("the input is empty, and the model needs at least one token to start from");
  return result;
}

std::vector<Input> read_inputs(const Arguments& arguments) {
  const uint32_t flags = arguments.has(kSpecial) ? NF_SPECIAL : 0;
  std::vector<Input> inputs;
  for (const std::string& text : arguments.all(kPrompt)) inputs.push_back({text, {}, flags});
  for (const std::string& path : arguments.all(kFile)) inputs.push_back({read_file(path), {}, flags});
  for (const std::string& list : arguments.all(kIds)) inputs.push_back({{}, parse_ids(list), flags});
  for (const std::string& path : arguments.all(kMessages)) {
    inputs.push_back({{}, {}, flags, Messages(JsonDocument::read(path).root()), ChatChoice(arguments)});
  }
  for (const Flag& flag : {kChatFormat, kNoThinking}) {
    if (arguments.has(flag) && !arguments.has(kMessages)) throw Error(flag.name() + " goes with --messages FILE");
  }
  return inputs;
}

Input read_input(const Arguments& arguments) {
  const size_t count = arguments.all(kPrompt).size() + arguments.all(kFile).size() + arguments.all(kIds).size() +
                       arguments.all(kMessages).size();
  if (count == 1) return std::move(read_inputs(arguments)[0]);
  throw Error(std::string(count == 0 ? "no input" : "more than one input") +
              ": give one of -p TEXT, -f FILE, --messages FILE and --ids 1,2,3");
}

std::vector<Token> parse_ids(std::string_view text) {
  constexpr std::string_view kSeparators = ",[] \t\r\n";
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  std::vector<Token> ids;
  for (size_t at = text.find_first_not_of(kSeparators); at < text.size();
       at = text.find_first_not_of(kSeparators, at)) {
    const std::string_view word = text.substr(at, text.find_first_of(kSeparators, at) - at);
    const auto [stop, error] = std::from_chars(word.data(), word.data() + word.size(), ids.emplace_back());
    if (error != std::errc{} || stop != word.data() + word.size() || ids.back() < 0) {
      throw Error("\"" + printable(word) + "\" is not a token id: ids are whole numbers, as in 1,2,3");
    }
    at += word.size();
  }
  return ids;
}

std::string format_ids(Span<const Token> ids) {
  std::string text;
  for (const Token id : ids) text.append(text.empty() ? "" : ",").append(std::to_string(id));
  return text;
}

std::string text_of(const nf_model& model, Span<const Token> tokens) {
  bool known = model.tokenizer_status.ok();
  for (const Token token : tokens) known = known && model.tokenizer.contains(token);
  return known ? detokenize(model, tokens, NF_NO_BOS | NF_SPECIAL) : format_ids(tokens);
}

}  // namespace nf::cli
