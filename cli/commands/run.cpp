// cli/commands/run.cpp: nofloat run.
#include "cli/commands/run.h"

#include <future>

#include "cli/commands.h"
#include "cli/reply.h"
#include "cli/terminal.h"
#include "host/os/files.h"
#include "host/serve/completion_json.h"
#include "host/serve/json_request.h"
#include "host/serve/receipt.h"
#include "host/settings/input.h"

namespace nf::cli {
namespace {

void print_result(const Arguments& arguments, const ConfiguredModel& loaded, const Completion& run,
                  uint32_t wanted_capacity) {
  const Sequence& sequence = run.sequence();
  if (arguments.has(kJson)) {
    JsonWriter json;
    describe(run, json.begin_object());
    if (arguments.has(kPromptCache)) json.member("cached_tokens", run.reused);
    print(json.end_object());
  }
  note_cut_reply(run, wanted_capacity);
  std::string speeds = std::to_string(run.prompt_size) + " prompt tokens" +
                       (run.reused != 0 ? " (" + std::to_string(run.reused) + " cached)" : "") + " at " +
                       run.prefill.tokens_per_second().places(1) + "/s, " + std::to_string(run.ids().size()) +
                       " generated";
  if (run.decode.tokens != 0) speeds = speeds + " at " + run.decode.tokens_per_second().places(1) + "/s";
  note(speeds + draft_summary(run.drafts()) + " (" + loaded.label(sequence.options()) + "); digest " +
       to_hex({sequence.digest().bytes, 8}));
}

int run_prompt(const Arguments& arguments) {
  Request request = read_request(arguments);  // with --prompts too, where a bad flag is not the failure of each line
  if (arguments.has(kPrompts)) {
    const auto read_line = [&](const Json& line, ConfiguredModel& loaded) {
      return read_json_request(line, arguments, request.constraint, loaded);
    };
    return run_prompts(arguments, read_line, request.constraint);
  }
  if (arguments.has(kParallel)) throw Error("-np goes with --prompts FILE");
  const Input input = read_input(arguments);
  if (arguments.has(kReceipt)) check_writable(arguments.required(kReceipt), IfExists::kFail);

  ConfiguredModel loaded(arguments);
  set_prompt(request, input, loaded);
  const uint64_t max_batch = request.prompt.size() + request.draft;  // no pass needs buffers for more
  RequestEngine requests(loaded.model(), loaded.context_options(loaded.model(), request.positions_needed(), max_batch),
                         1);
  add_draft_model(arguments, loaded, requests);
  loaded.note_caveats();
  std::future<Digest> sha256;
  if (arguments.has(kReceipt)) sha256 = std::async(std::launch::async, hash_model, std::cref(loaded.files()));

  reply(requests, request, !arguments.has(kJson), [&](const Completion& run) {
    const bool output_open = run.stop_reason != NF_STOP_CALLER;
    if (arguments.has(kReceipt)) {
      if (!output_open) throw Error("standard output closed before the text ended, so no receipt was written");
      const Receipt receipt = Receipt::of(run, sha256.get());
      write_file(arguments.required(kReceipt), receipt.json(), IfExists::kFail);
    }
    if (output_open) print_result(arguments, loaded, run, requests.limits().capacity);
  });
  return kDone;
}

}  // namespace

Command run_command() {
  return {"run",
          "Continue a text, or many",
          "(-m FILE | -hf OWNER/NAME) (-p TEXT | -f FILE | --messages FILE | --ids 1,2,3 | --prompts FILE) [flags]",
          {model_flags(),
           input_flags(),
           {"Many prompts", {kPrompts, kParallel}},
           {"Generation", {kRunCount, kIgnoreEos, kStop, kStopIds, kPromptCache}},
           constraint_flags(),
           {"Output", {kLogprobs, kPromptLogprobs, kReceipt, kJson}},
           draft_flags(),
           sampling_flags(),
           engine_flags()},
          {R"(nofloat run -hf HuggingFaceTB/SmolLM2-135M-Instruct -p "The capital of France is" -n 12)",
           "nofloat run -m model.gguf -f prompt.txt --mode w8a8 --temp 0.8 -s 7 --json",
           "nofloat run -m model.gguf --messages chat.json --json-schema-file person.json",
           "nofloat run -m model.gguf -md small.gguf -f prompt.txt",
           "nofloat run -m model.gguf --messages chat.json --prompt-cache chat.state",
           "nofloat run -m model.gguf --prompts prompts.jsonl -n 64 > results.jsonl"},
          run_prompt};
}

}  // namespace nf::cli
