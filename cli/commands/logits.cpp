// cli/commands/logits.cpp: nofloat logits.
#include "cli/commands.h"
#include "cli/terminal.h"
#include "gates/accuracy/npy.h"
#include "gates/accuracy/scoring.h"
#include "host/os/progress.h"
#include "host/settings/configured_model.h"
#include "host/settings/input.h"

namespace nf::cli {
namespace {

constexpr Flag kLogitsOutput{"-o", "--output", "FILE", "the .npy file: int32, [tokens, vocabulary]; divide by 2^20"};
constexpr Flag kSplit{"", "--split", "N", "the tokens from position N on count as generated (default: none)"};

int run_logits(const Arguments& arguments) {
  const std::string path = arguments.required(kLogitsOutput);
  const uint32_t split = arguments.integer(kSplit, UINT32_MAX, 1U, Config::kMaxContext);
  const Input input = read_input(arguments);

  ConfiguredModel loaded(arguments);
  const std::vector<Token> tokens = input.prompt(loaded.model());
  const Session session = loaded.open(tokens.size(), 0);
  const uint32_t width = loaded.model().vocabulary();
  OutputFile file(path);
  write_npy_header(file, tokens.size(), width);
  {
    ProgressLine progress("logits");
    for_each_rows(session.sequence(), tokens, {.split = split}, [&](size_t position, Span<const int32_t> rows) {
      write_npy_values(file, rows);
      progress.update(position + rows.size() / width, tokens.size());
    });
  }
  file.commit();

  loaded.note_caveats();
  if (loaded.mode() == Mode::kHybrid && split >= tokens.size()) {
    note("note: every token counted as prompt, so hybrid ran as lossless; --split N marks the later ones as generated");
  }
  if (!arguments.has(kJson)) {
    note("wrote " + std::to_string(tokens.size()) + " rows of " + std::to_string(width) + " logits to " +
         printable(path));
    return kDone;
  }
  JsonWriter json;
  json.begin_object().key("ids").array(tokens).member("vocabulary", width).member("fraction_bits", kLogitFractionBits);
  json.member("digest", to_hex(session.sequence().digest().bytes));
  describe_context(session.sequence().options(), json);
  print(json.end_object());
  return kDone;
}

}  // namespace

Command logits_command() {
  return {"logits",
          "Write every position's logits to a NumPy file",
          "(-m FILE | -hf OWNER/NAME) (-p TEXT | -f FILE | --ids 1,2,3) -o FILE [flags]",
          {model_flags(), input_flags(), {"Output", {kLogitsOutput, kSplit, kJson}}, engine_flags()},
          {R"(nofloat logits -m model.gguf -p "The capital of France is" -o logits.npy)",
           "nofloat logits -m model.gguf -f text.txt --mode hybrid --split 100 -o logits.npy"},
          run_logits};
}

}  // namespace nf::cli
