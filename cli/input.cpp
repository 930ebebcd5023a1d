// cli/input.cpp: reads the input flags, and lists of ids.
#include "cli/input.h"

#include <algorithm>
#include <charconv>

#include "cli/terminal.h"
#include "host/files.h"
#include "host/saved_text.h"
#include "tokenizer/encoder.h"

namespace nf::cli {
namespace {

std::vector<Token> first_of(Span<const Token> tokens, uint64_t most) {
  return {tokens.begin(), tokens.begin() + min<uint64_t>(most, tokens.size())};
}

std::vector<Token> first_tokens(const Tokenizer& tokenizer, std::string_view text, uint32_t flags, size_t most) {
  const uint64_t scratch_size = Tokenizer::scratch_bytes(text.size());
  const Memory scratch = allocate(scratch_size);
  std::vector<Token> tokens(most);
  size_t count = 0;
  const EncodeOptions options{
      .add_special = (flags & NF_NO_BOS) == 0, .parse_special = (flags & NF_SPECIAL) != 0, .stop_when_full = true};
  check(tokenizer.encode(text, options, {scratch.get(), static_cast<size_t>(scratch_size)}, tokens, count));
  tokens.resize(count);
  return tokens;
}

}  // namespace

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
  if (model.tokenizer_status.ok() && most < model.tokenizer.max_tokens(text.size())) {
    return first_tokens(model.tokenizer, text, flags, static_cast<size_t>(most));
  }
  return tokenize(model, text, flags);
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
