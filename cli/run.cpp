// cli/run.cpp: nofloat run.
#include <exception>

#include "cli/commands.h"
#include "cli/engine.h"
#include "cli/input.h"
#include "cli/terminal.h"
#include "gates/timing.h"

namespace nf::cli {
namespace {

constexpr Flag kCount{"-n", "--n-predict", "N", "the most tokens to generate; -1 for no limit (default 256)"};
constexpr Flag kIgnoreEos{"", "--ignore-eos", "", "never pick a token that ends generation"};
constexpr Flag kStop{"", "--stop", "TEXT", "end before this text; may be repeated"};
constexpr Flag kStopIds{"", "--stop-ids", "1,2,3", "end at any of these tokens too"};
constexpr Flag kTemperature{"", "--temp", "X", "temperature (default 0, which is greedy)"};
constexpr Flag kRepeatPenalty{"", "--repeat-penalty", "X", "penalty on the last 64 tokens (default 1, which is off)"};
constexpr Flag kTopK{"", "--top-k", "N", "keep the N likeliest tokens; 0 is off (default 40)"};
constexpr Flag kTopP{"", "--top-p", "X", "keep the likeliest that add up to X; 1 is off (default 0.95)"};
constexpr Flag kMinP{"", "--min-p", "X", "keep those at least X times as likely as the top; 0 is off (default 0.05)"};
constexpr Flag kSeed{"-s", "--seed", "N", "seed of the draws (default 0)"};

constexpr const char* kStopReasons[] = {"eos", "length", "stop", "context_full", "closed"};

nf_sampling read_sampling(const Arguments& arguments) {
  nf_sampling sampling =
      NF_SAMPLING(arguments.millionths(kTemperature, 0, 1000), arguments.integer<uint64_t>(kSeed, 0, 0, UINT64_MAX));
  sampling.ignore_eos = arguments.has(kIgnoreEos) ? 1 : 0;
  sampling.top_k = arguments.integer(kTopK, sampling.top_k, 0U, UINT32_MAX);
  sampling.top_p = arguments.millionths(kTopP, sampling.top_p, 1);
  if (sampling.top_p == 0) sampling.top_k = 1;  // as in llama.cpp, where 0 is not off
  sampling.min_p = arguments.millionths(kMinP, sampling.min_p, 1);
  sampling.repeat_penalty = arguments.millionths(kRepeatPenalty, 0, 1000);
  if (arguments.has(kRepeatPenalty) && sampling.repeat_penalty == 0)
    throw Error("--repeat-penalty must be above 0; 1 turns it off");
  return sampling;
}

// Streams the reply, or gathers it for JSON. A model with no tokenizer replies in ids.
class Reply {
 public:
  explicit Reply(bool streamed) : streamed_(streamed) {}

  int32_t generate(const Session& session, nf_generation generation) {
    generation.user = this;
    if (session.handle()->model->tokenizer_status.ok()) {
      generation.on_text = [](void* self, const char* text, size_t size) {
        return static_cast<Reply*>(self)->add({text, size});
      };
    } else {
      generation.on_token = [](void* self, nf_token token) {
        auto& reply = *static_cast<Reply*>(self);
        return reply.add(std::string(reply.text_.empty() ? "" : ",").append(std::to_string(token)));
      };
    }
    int32_t reason = 0;
    nf_error error;
    const nf_code code = nf_generate(session.handle(), &generation, &reason, &error);
    if (failure_) std::rethrow_exception(failure_);
    if (streamed_ && (code == NF_OK || !text_.empty())) print("\n");
    if (code != NF_OK) throw ApiError(error);
    return reason;
  }

  const std::string& text() const { return text_; }

 private:
  // No exception may pass through the core.
  int add(std::string_view text) try {
    text_ += text;
    return !streamed_ || print_model_text(text) ? 0 : 1;
  } catch (...) {
    failure_ = std::current_exception();
    return 1;
  }

  bool streamed_;
  std::string text_;
  std::exception_ptr failure_;
};

int run(const Arguments& arguments) {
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

  Engine engine(arguments);
  const std::vector<Token> prompt = input.prompt(engine.model());
  const Session session = engine.open(prompt.size(), static_cast<uint32_t>(count));
  engine.note_idle_mode();

  Timing prefill;
  prefill.add(prompt.size(), [&] {
    const int32_t* row = nullptr;
    call_api(nf_evaluate, session.handle(), prompt.data(), prompt.size(), NF_PROMPT, nullptr, size_t{0});
    if (count != 0) call_api(nf_logits, session.handle(), &row);
  });
  Reply reply(!arguments.has(kJson));
  int32_t reason = NF_STOP_LENGTH;
  Timing decode;
  if (count != 0) decode.add(0, [&] { reason = reply.generate(session, generation); });
  if (reason == NF_STOP_CALLER) return kDone;

  nf_context_info info;
  call_api(nf_context_describe, session.handle(), &info);
  const Span<const Token> ids{info.tokens + prompt.size(), info.size - prompt.size()};
  if (arguments.has(kJson)) {
    JsonWriter json;
    json.begin_object().key("prompt_ids").array(prompt).key("ids").array(ids).key("text");
    engine.model().tokenizer_status.ok() ? json.value(reply.text()) : json.null();
    json.member("stop_reason", kStopReasons[reason]).member("digest", to_hex(info.digest));
    Engine::describe(session, json);
    print(json.end_object());
  }
  if (reason == NF_STOP_CONTEXT_FULL)
    note("note: stopped because the context of " + std::to_string(info.capacity) + " tokens is full");
  decode.tokens = ids.empty() ? 0 : ids.size() - 1;  // the first comes from the prompt's pass
  std::string speeds = std::to_string(prompt.size()) + " prompt tokens at " + prefill.tokens_per_second().places(1) +
                       "/s, " + std::to_string(ids.size()) + " generated";
  if (decode.tokens != 0) speeds = speeds + " at " + decode.tokens_per_second().places(1) + "/s";
  note(speeds + " (" + engine.label(session) + "); digest " + to_hex({info.digest, 8}));
  return kDone;
}

}  // namespace

Command run_command() {
  return {"run",
          "Continue a text",
          "(-m FILE | -hf OWNER/NAME) (-p TEXT | -f FILE | --ids 1,2,3) [flags]",
          {model_flags(),
           input_flags(),
           {"Generation", {kCount, kIgnoreEos, kStop, kStopIds, kJson}},
           {"Sampling, in this order", {kRepeatPenalty, kTopK, kTopP, kMinP, kTemperature, kSeed}},
           engine_flags()},
          {R"(nofloat run -hf HuggingFaceTB/SmolLM2-135M-Instruct -p "The capital of France is" -n 12)",
           "nofloat run -m model.gguf -f prompt.txt --mode w8a8 --temp 0.8 -s 7 --json"},
          run};
}

}  // namespace nf::cli
