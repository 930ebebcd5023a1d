// cli/commands/trace.cpp: nofloat trace.
#include "gates/inspect/trace.h"

#include "cli/commands.h"
#include "cli/terminal.h"
#include "gates/inspect/inspect_settings.h"
#include "host/os/progress.h"

namespace nf::cli {
namespace {

constexpr Flag kEachPosition{"", "--each-position", "", "a line for each position, instead of one for all"};
constexpr Flag kFolder{"", "--out", "DIR", "also write each step as a .npy file: int64, in Q24 (logits in Q20)"};
constexpr Flag kFloats{"", "--float", "", "write those files as float64, which is exact too"};

int run_trace(const Arguments& arguments) {
  if (arguments.has(kFloats) && !arguments.has(kFolder)) throw Error("--float needs --out DIR");
  const Input input = read_input(arguments);
  ConfiguredModel loaded(arguments);
  const std::vector<Token> tokens = input.prompt(loaded.model());
  const Runner runner = runner_for(arguments, loaded, tokens);
  const Selection selection = read_selection(arguments, runner.model, tokens.size());
  std::optional<DumpWriter> dumps;
  if (arguments.has(kFolder)) dumps.emplace(arguments.required(kFolder), tokens, selection, arguments.has(kFloats));

  const Trace result = [&] {
    ProgressLine progress("trace");
    return trace(runner, tokens,
                 {selection, arguments.has(kEachPosition), dumps ? &*dumps : nullptr,
                  [&](uint64_t done, uint64_t total) { progress.update(done, total); }});
  }();
  if (dumps) note("wrote " + std::to_string(dumps->commit()) + " files to " + printable(arguments.required(kFolder)));
  loaded.note_caveats();
  if (arguments.has(kJson)) {
    JsonWriter json;
    json.begin_object().key("ids").array(tokens).member("mode", kModeNames[static_cast<size_t>(loaded.mode())]);
    json.member("arithmetic_version", kArithmeticVersion);
    if (result.overflow) json.member("error", result.overflow->message);
    result.write(json.key("steps"));
    print(json.end_object());
  } else {
    print(plain_text(result.table()));
  }
  if (result.overflow) throw Error(result.overflow->message);
  return kDone;
}

}  // namespace

Command trace_command() {
  return {"trace",
          "Show the values at each step of each layer",
          "(-m FILE | -hf OWNER/NAME) (-p TEXT | -f FILE | --ids 1,2,3) [flags]",
          {model_flags(),
           input_flags(),
           {"Trace", {kLayers, kSteps, kPositions, kEachPosition, kHybridSplit, kFolder, kFloats, kJson}},
           engine_flags()},
          {R"(nofloat trace -m model.gguf -p "The capital of France is" --layer 0 --position last)",
           "nofloat trace -m model.gguf -f text.txt --step ffn_residual,logits --out dumps"},
          run_trace};
}

}  // namespace nf::cli
