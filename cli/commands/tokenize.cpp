// cli/commands/tokenize.cpp: nofloat tokenize.
#include <utility>

#include "cli/commands.h"
#include "cli/terminal.h"
#include "host/settings/configured_model.h"
#include "host/settings/input.h"

namespace nf::cli {
namespace {

constexpr Flag kNoBos{"", "--no-bos", "", "add no BOS, whatever the file asks"};
constexpr Flag kAddEos{"", "--add-eos", "", "the text is a whole document: add EOS, if the file asks for it"};
constexpr Flag kDecode{"", "--decode", "", "turn ids, from --ids or listed in the text, into their bytes"};

int run_tokenize(const Arguments& arguments) {
  Input input = read_input(arguments);
  const bool decodes = arguments.has(kDecode);
  if (input.ids && !decodes) throw Error("--ids are tokens already: add --decode to get their text");
  if (input.messages && arguments.has(kNoBos)) throw Error("with --messages, the chat format decides on BOS");
  if (arguments.has(kAddEos) && (decodes || input.messages)) throw Error("--add-eos goes with a text to tokenize");
  if (decodes && !input.ids && !input.messages) {
    input.ids = parse_ids(std::exchange(input.text, {}), arguments.text(kFile).value_or(""));
  }
  if (!decodes && arguments.has(kNoBos)) input.flags |= NF_NO_BOS;

  RuntimeOptions runtime(arguments);
  const LoadedModel model(model_path(arguments, runtime.pool()), runtime.model_options(NF_SKIP_WEIGHTS));
  std::vector<Token> ids = input.tokens(model.handle());
  const Tokenizer& tokenizer = model.handle().tokenizer;
  const bool is_closed = tokenizer.closes_texts() && !arguments.has(kNoBos);
  if (arguments.has(kAddEos) && tokenizer.adds_eos() && !is_closed) ids.push_back(tokenizer.eos());
  const std::string text = decodes ? detokenize(model.handle(), ids, input.flags) : "";
  if (arguments.has(kJson)) {
    JsonWriter json;
    json.begin_object().key("ids").array(ids);
    if (decodes) json.member("text", text);
    print(json.end_object());
  } else if (decodes) {
    print_model_text(text);
  } else {
    print(format_ids(ids) + "\n");
  }
  return kDone;
}

}  // namespace

Command tokenize_command() {
  return {
      "tokenize",
      "Turn text into token ids, or ids into text",
      "(-m FILE | -hf OWNER/NAME) (-p TEXT | -f FILE | --decode --ids 1,2,3) [flags]",
      {model_flags(), input_flags(), {"Options", {kNoBos, kAddEos, kDecode, kThreads, kJson}}},
      {R"(nofloat tokenize -m model.gguf -p "Hello world")", "nofloat tokenize -m model.gguf --decode --ids 19556,905"},
      run_tokenize};
}

}  // namespace nf::cli
