// cli/commands/score.cpp: nofloat score.
#include "cli/commands.h"
#include "cli/commands/run.h"
#include "cli/reply.h"
#include "cli/terminal.h"
#include "host/serve/completion_json.h"
#include "host/serve/json_request.h"

namespace nf::cli {
namespace {

constexpr Flag kScoreJobs{"", "--prompts", "FILE",
                          "inputs with their continuations, as JSON lines or a list; - is standard input"};
constexpr Flag kScoreParallel{"-np", "--parallel", "N", "how many inputs, and continuations, run at once (default 8)"};

void print_scores(const Completion& scored) {
  std::string lines;
  for (const nf_continuation& score : scored.scores) {
    lines.append(to_places(score.logprob, NF_LOGPROB_FRACTION_BITS, 6).c_str());
    lines.append(score.greedy != 0 ? "\tgreedy\t" : "\t-\t");
    lines.append(json_string(text_of(*scored.context.model, {score.tokens, score.count}))).append("\n");
  }
  print(lines);
}

int score(const Arguments& arguments) {
  if (arguments.has(kScoreJobs)) {
    if (arguments.has(kContinuation) || arguments.has(kContinuationIds)) Continuations::read(arguments);
    return run_prompts(arguments, [&](const Json& line, ConfiguredModel& loaded) {
      return read_json_scoring(line, arguments, loaded);
    });
  }
  const Input input = read_input(arguments);
  const Continuations continuations = Continuations::read(arguments);
  const uint32_t parallel = read_parallel(arguments);

  ConfiguredModel loaded(arguments);
  Request request = scoring_request(input, continuations, loaded);
  RequestEngine requests = make_request_engine(loaded, parallel);
  loaded.note_caveats();
  reply(requests, std::move(request), false, [&](const Completion& scored) {
    if (arguments.has(kJson)) {
      JsonWriter json;
      describe(scored, json.begin_object());
      print(json.end_object());
    } else {
      print_scores(scored);
    }
    note(std::to_string(scored.prompt_size) + " prompt tokens in " + scored.prefill.seconds().places(3) +
         " s, and their continuations in " + scored.decode.seconds().places(3) + " s (" +
         loaded.label(requests.limits()) + ")");
  });
  return kDone;
}

}  // namespace

Command score_command() {
  return {
      "score",
      "Give the log-probability of each continuation of a text",
      "(-m FILE | -hf OWNER/NAME) (-p TEXT --continuation TEXT... | --prompts FILE) [flags]",
      {model_flags(),
       input_flags(),
       {"Scoring", {kContinuation, kContinuationIds, kScoreJobs, kScoreParallel, kJson}},
       engine_flags()},
      {R"(nofloat score -m model.gguf -p "The capital of France is" --continuation " Paris" --continuation " Rome")",
       "nofloat score -m model.gguf --prompts questions.jsonl > scores.jsonl"},
      score};
}

}  // namespace nf::cli
