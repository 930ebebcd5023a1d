// cli/commands/run.cpp: nofloat run.
#include "cli/commands/run.h"

#include <future>

#include "cli/commands.h"
#include "cli/input.h"
#include "cli/request.h"
#include "cli/terminal.h"
#include "gates/receipt/receipt.h"
#include "host/timing.h"
#include "host/os/files.h"
#include "host/serve/prompt_cache.h"

namespace nf::cli {
namespace {

int run(const Arguments& arguments) {
  if (arguments.has(kPrompts)) return run_prompts(arguments);
  if (arguments.has(kParallel)) throw Error("-np goes with --prompts FILE");
  Request request = read_request(arguments);
  const Input input = read_input(arguments);
  if (arguments.has(kReceipt)) const OutputFile writable(arguments.required(kReceipt), IfExists::kFail);

  Engine engine(arguments);
  const std::vector<Token>& prompt = request.prompt = input.prompt(engine.model());
  engine.check_fits(prompt.size());
  const uint64_t longest_pass = max<uint64_t>(prompt.size(), request.draft + 1);
  const nf_context_options options = engine.context_options(engine.model(), request.most_tokens(), longest_pass);
  const Session session =
      engine.given_capacity() ? Session(engine.model(), options) : open_within_memory(engine.model(), options, request);
  call_api(nf_limit_draft, session.handle(), request.draft);
  engine.note_caveats();
  std::future<Digest> model_hash;
  if (arguments.has(kReceipt)) model_hash = std::async(std::launch::async, hash_model, std::cref(engine.files()));

  Timing prefill;
  uint32_t cached = 0;
  prefill.add(prompt.size(), [&] {
    const int32_t* row = nullptr;
    if (arguments.has(kPromptCache)) {
      cached = evaluate_cached(session, prompt, arguments.required(kPromptCache));
    } else {
      call_api(nf_evaluate, session.handle(), prompt.data(), prompt.size(), NF_PROMPT, nullptr, size_t{0});
    }
    if (request.count != 0) call_api(nf_logits, session.handle(), &row);
  });
  Reply reply(!arguments.has(kJson));
  int32_t reason = NF_STOP_LENGTH;
  std::vector<const char*> stop_pointers;
  Timing decode;
  if (request.count != 0) decode.add(0, [&] { reason = reply.generate(session, request.generation(stop_pointers)); });
  const Sequence& sequence = session.sequence();
  if (arguments.has(kReceipt)) {
    if (reason == NF_STOP_CALLER)
      throw Error("standard output closed before the text ended, so no receipt was written");
    const Receipt receipt = Receipt::of(*session.handle(), prompt.size(), request.sampling, model_hash.get());
    write_file(arguments.required(kReceipt), receipt.json(), IfExists::kFail);
  }
  if (reason == NF_STOP_CALLER) return kDone;

  if (arguments.has(kJson)) {
    JsonWriter json;
    describe({session, prompt.size(), reply.text(), reason}, json.begin_object());
    if (arguments.has(kPromptCache)) json.member("cached_tokens", cached);
    print(json.end_object());
  }
  if (reason == NF_STOP_CONTEXT_FULL) {
    note("note: stopped because the context of " + std::to_string(sequence.size()) + " tokens is full" +
         (sequence.size() < options.capacity ? ", and the system gave no memory for a larger one" : ""));
  }
  const size_t generated = sequence.size() - prompt.size();
  decode.tokens = generated == 0 ? 0 : generated - 1;  // the first comes from the prompt's pass
  std::string speeds = std::to_string(prompt.size()) + " prompt tokens" +
                       (cached != 0 ? " (" + std::to_string(cached) + " cached)" : "") + " at " +
                       prefill.tokens_per_second().places(1) + "/s, " + std::to_string(generated) + " generated";
  if (decode.tokens != 0) speeds = speeds + " at " + decode.tokens_per_second().places(1) + "/s";
  note(speeds + Drafts::of(session).clause() + " (" + engine.label(session) + "); digest " +
       to_hex({sequence.digest().bytes, 8}));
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
           {"Generation", {kRunCount, kIgnoreEos, kStop, kStopIds, kDraft, kPromptCache, kReceipt, kJson}},
           sampling_flags(),
           engine_flags()},
          {R"(nofloat run -hf HuggingFaceTB/SmolLM2-135M-Instruct -p "The capital of France is" -n 12)",
           "nofloat run -m model.gguf -f prompt.txt --mode w8a8 --temp 0.8 -s 7 --json",
           "nofloat run -m model.gguf --messages chat.json --prompt-cache chat.state",
           "nofloat run -m model.gguf --prompts prompts.jsonl -n 64 > results.jsonl"},
          run};
}

}  // namespace nf::cli
