// cli/run.cpp: nofloat run.
#include "cli/run.h"

#include <future>

#include "cli/commands.h"
#include "cli/engine.h"
#include "cli/generation.h"
#include "cli/input.h"
#include "cli/terminal.h"
#include "gates/receipt.h"
#include "gates/timing.h"
#include "host/files.h"
#include "host/prompt_cache.h"

namespace nf::cli {
namespace {

constexpr Flag kCount{"-n", "--n-predict", "N", "the most tokens to generate; -1 for no limit (default 256)"};
constexpr Flag kStop{"", "--stop", "TEXT", "end before this text; may be repeated"};
constexpr Flag kStopIds{"", "--stop-ids", "1,2,3", "end at any of these tokens too"};
constexpr Flag kPromptCache{"", "--prompt-cache", "FILE",
                            "keep the prompt's state here, and reuse what later ones share"};

constexpr const char* kStopReasons[] = {"eos", "length", "stop", "context_full", "closed"};

}  // namespace

int run_text(const Arguments& arguments, const RunReader& reader) {
  const int32_t count = arguments.integer(kCount, 256, -1, INT32_MAX);
  const std::vector<std::string> stops = arguments.all(kStop);
  std::vector<const char*> stop_strings(stops.size());
  for (size_t i = 0; i < stops.size(); ++i) stop_strings[i] = stops[i].c_str();
  std::string stop_list;
  for (const std::string& list : arguments.all(kStopIds)) stop_list.append(list).append(",");
  const std::vector<Token> stop_ids = parse_ids(stop_list);
  const nf_generation generation{static_cast<uint32_t>(max(count, 0)),
                                 read_sampling(arguments),
                                 stop_strings.data(),
                                 stop_strings.size(),
                                 stop_ids.data(),
                                 stop_ids.size(),
                                 nullptr,
                                 nullptr,
                                 nullptr};
  const Input input = read_input(arguments);
  if (arguments.has(kReceipt)) const OutputFile writable(arguments.required(kReceipt), IfExists::kFail);

  Engine engine(arguments);
  const std::vector<Token> prompt = input.prompt(engine.model());
  const Session session = engine.open(prompt.size(), static_cast<uint32_t>(count));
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
    if (count != 0) call_api(nf_logits, session.handle(), &row);
  });
  Reply reply(!arguments.has(kJson) && !reader);
  int32_t reason = NF_STOP_LENGTH;
  Timing decode;
  if (count != 0) decode.add(0, [&] { reason = reply.generate(session, generation); });
  if (arguments.has(kReceipt)) {
    const Receipt receipt = Receipt::of(session.sequence(), prompt.size(), generation.sampling, model_hash.get());
    write_file(arguments.required(kReceipt), receipt.json(), IfExists::kFail);
  }
  if (reader) reader(session, prompt.size(), reply.text());
  if (reader || reason == NF_STOP_CALLER) return kDone;

  nf_context_info info;
  call_api(nf_context_describe, session.handle(), &info);
  const Span<const Token> ids{info.tokens + prompt.size(), info.size - prompt.size()};
  if (arguments.has(kJson)) {
    JsonWriter json;
    json.begin_object().key("prompt_ids").array(prompt).key("ids").array(ids).key("text");
    engine.model().tokenizer_status.ok() ? json.value(reply.text()) : json.null();
    json.member("stop_reason", kStopReasons[reason]).member("digest", to_hex(info.digest));
    if (arguments.has(kPromptCache)) json.member("cached_tokens", cached);
    Engine::describe(session, json);
    print(json.end_object());
  }
  if (reason == NF_STOP_CONTEXT_FULL)
    note("note: stopped because the context of " + std::to_string(info.capacity) + " tokens is full");
  decode.tokens = ids.empty() ? 0 : ids.size() - 1;  // the first comes from the prompt's pass
  std::string speeds = std::to_string(prompt.size()) + " prompt tokens" +
                       (cached != 0 ? " (" + std::to_string(cached) + " cached)" : "") + " at " +
                       prefill.tokens_per_second().places(1) + "/s, " + std::to_string(ids.size()) + " generated";
  if (decode.tokens != 0) speeds = speeds + " at " + decode.tokens_per_second().places(1) + "/s";
  note(speeds + " (" + engine.label(session) + "); digest " + to_hex({info.digest, 8}));
  return kDone;
}

Command run_command() {
  return {"run",
          "Continue a text",
          "(-m FILE | -hf OWNER/NAME) (-p TEXT | -f FILE | --messages FILE | --ids 1,2,3) [flags]",
          {model_flags(),
           input_flags(),
           {"Generation", {kCount, kIgnoreEos, kStop, kStopIds, kPromptCache, kReceipt, kJson}},
           sampling_flags(),
           engine_flags()},
          {R"(nofloat run -hf HuggingFaceTB/SmolLM2-135M-Instruct -p "The capital of France is" -n 12)",
           "nofloat run -m model.gguf -f prompt.txt --mode w8a8 --temp 0.8 -s 7 --json",
           "nofloat run -m model.gguf --messages chat.json --prompt-cache chat.state"},
          [](const Arguments& arguments) { return run_text(arguments, {}); }};
}

}  // namespace nf::cli
