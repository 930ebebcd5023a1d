// host/settings/input.cpp: reads the input flags, and lists of ids.
#include "host/settings/input.h"

#include <algorithm>
#include <charconv>

#include "cli/terminal.h"
#include "host/os/files.h"
#include "host/text/saved_text.h"
#include "tokenizer/encoder.h"

namespace nf::cli {
namespace {

std::vector<Token> first_of(Span<const Token> tokens, uint64_t most) {
  return {tokens.begin(), tokens.begin() + min<uint64_t>(most, tokens.size())};
}

size_t count_inputs(const Arguments& arguments) {
  size_t count = 0;
  for (const Flag& flag : {kPrompt, kFile, kIds, kMessages}) count += arguments.all(flag).size();
  return count;
}

void check_chat_flags(const Arguments& arguments) {
  for (const Flag& flag : {kChatFormat, kNoThinking}) {
    if (arguments.has(flag) && !arguments.has(kMessages)) throw Error(flag.name() + " goes with --messages FILE");
  }
}

}  // namespace

FlagGroup input_flags(Flag::Use use) {
  const auto source = [use](Flag flag) {
    flag.use = use;
    return flag;
  };
  return {"Input",
          {source(kPrompt), source(kFile), source(kIds), kSpecial, source(kMessages), kChatFormat, kNoThinking}};
}

ChatChoice::ChatChoice(const Arguments& arguments)
    : format(lower_case(arguments.text(kChatFormat).value_or(""))), thinking(!arguments.has(kNoThinking)) {}

Chat ChatChoice::open(const nf_model& model) const try {
  return Chat(model, format, thinking);
} catch (const ApiError& failure) {
  if (!format.empty() || !model.tokenizer_status.ok()) throw;
  throw Error(std::string(failure.what()) + " (--chat-format NAME)");
}

std::vector<Token> Input::tokens(const nf_model& model, uint64_t most) const {
  if (ids) return first_of(*ids, most);
  if (model.weights_status.ok() && !model.tokenizer_status.ok()) {
    char reason[sizeof nf_error::message];
    throw Error(std::string(describe(model.tokenizer_status, reason).data()) + "; the model can still run on --ids");
  }
  if (messages) return first_of(chat.open(model).tokens(messages->list()), most);
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    note("note: the input starts as UTF-16 does, and the model gets its bytes as they are: for text, save it as UTF-8");
  }
  return tokenize(model, text, flags, most);
}

std::vector<Token> Input::prompt(const nf_model& model, uint64_t most) const {
  std::vector<Token> result = tokens(model, most);
  if (result.empty()) throw Error("the input is empty, and the model needs at least one token to start from");
  return result;
}

std::vector<Input> read_inputs(const Arguments& arguments) {
  const uint32_t flags = arguments.has(kSpecial) ? NF_SPECIAL : 0;
  std::vector<Input> inputs;
  for (const std::string& text : arguments.all(kPrompt)) inputs.push_back({text, {}, flags});
  for (const std::string& path : arguments.all(kFile))
    inputs.push_back({read_file(path, tokenizer::Encoder::kMaxTextBytes), {}, flags});
  for (const std::string& list : arguments.all(kIds)) inputs.push_back({{}, parse_ids(list), flags});
  for (const std::string& path : arguments.all(kMessages)) {
    inputs.push_back({{}, {}, flags, Messages(JsonDocument::read(path).root()), ChatChoice(arguments)});
  }
  check_chat_flags(arguments);
  return inputs;
}

Input read_input(const Arguments& arguments) {
  const size_t count = count_inputs(arguments);
  if (count == 1) return std::move(read_inputs(arguments)[0]);
  throw Error(std::string(count == 0 ? "no input" : "more than one input") +
              ": give one of -p TEXT, -f FILE, --messages FILE and --ids 1,2,3");
}

std::optional<Input> optional_input(const Arguments& arguments) {
  if (count_inputs(arguments) != 0) return read_input(arguments);
  check_chat_flags(arguments);
  return {};
}

std::vector<Token> parse_ids(std::string_view text, std::string_view file) {
  const auto separates = [](char c) {
    return c == ',' || c == ' ' || c == '[' || c == ']' || (c >= '\t' && c <= '\r');
  };
  text = utf8_text(text, file.empty() ? "the ids" : file);
  const char* const end = text.data() + text.size();
  std::vector<Token> ids;
  for (const char* at = text.data(); (at = std::find_if_not(at, end, separates)) != end;) {
    const auto [stop, error] = std::from_chars(at, end, ids.emplace_back());
    if (error != std::errc{} || (stop != end && !separates(*stop)) || ids.back() < 0) {
      const std::string place = file.empty() ? "" : place_in(text, static_cast<size_t>(at - text.data()), file) + ": ";
      throw Error(place + "\"" + printable({at, std::find_if(at, end, separates)}) +
                  "\" is not a token id: ids are whole numbers, as in 1,2,3");
    }
    at = stop;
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
