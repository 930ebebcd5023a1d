// cli/bench.cpp: nofloat bench.
#include "gates/bench.h"

#include "cli/commands.h"
#include "cli/engine.h"
#include "cli/terminal.h"
#include "host/progress.h"

namespace nf::cli {
namespace {

constexpr Flag kPromptTokens{"-p", "--n-prompt", "N", "tokens of the prefill test; 0 leaves it out (default 512)"};
constexpr Flag kGeneratedTokens{"-n", "--n-gen", "N", "tokens of the decode test; 0 leaves it out (default 128)"};
constexpr Flag kDepth{"-d", "--n-depth", "N", "tokens in the cache before each test (default 0)"};
constexpr Flag kRepetitions{"-r", "--repetitions", "N", "timed runs of each test (default 5)"};

void add_speeds(JsonWriter& json, const std::string& test, const Speeds& speeds) {
  json.key(test + "_tps");
  if (speeds.samples.empty()) {
    json.null();
    return;
  }
  json.value(speeds.mean().places(2)).member(test + "_stddev", speeds.standard_deviation().places(2));
  json.key(test + "_samples").begin_array();
  for (const Statistic sample : speeds.samples) json.value(sample.places(2));
  json.end_array();
}

std::string row(const std::string& test, uint32_t tokens, const Speeds& speeds) {
  if (speeds.samples.empty()) return "";
  return padded(test + " " + std::to_string(tokens), 16) + speeds.mean().places(1) + " +- " +
         speeds.standard_deviation().places(1) + " tokens/s\n";
}

int run(const Arguments& arguments) {
  BenchOptions options;
  options.prompt = arguments.integer(kPromptTokens, options.prompt, 0U, Config::kMaxContext);
  options.generated = arguments.integer(kGeneratedTokens, options.generated, 0U, Config::kMaxContext);
  options.depth = arguments.integer(kDepth, options.depth, 0U, Config::kMaxContext);
  options.repetitions = arguments.integer(kRepetitions, options.repetitions, 1U, 100000U);
  if (options.prompt == 0 && options.generated == 0) throw Error("-p 0 and -n 0 leave nothing to time");

  Engine engine(arguments);
  const nf_context_options context =
      engine.context_options(engine.model(), options.capacity(), max(options.prompt, options.depth));
  if (context.capacity < options.capacity()) {
    throw Error("the tests need a context of " + std::to_string(options.capacity()) + " tokens, and it holds " +
                std::to_string(context.capacity) + ": lower -d, -p or -n");
  }
  const Session session(engine.model(), context);
  engine.note_idle_mode();
  BenchResult result;
  {
    ProgressLine progress("bench");
    options.progress = [&](uint64_t done, uint64_t total) { progress.update(done, total); };
    result = bench(session, options);
  }

  if (!arguments.has(kJson)) {
    print(engine.label(session) + ", depth " + std::to_string(options.depth) + "\n" +
          row("prefill", options.prompt, result.prefill) + row("decode", options.generated, result.decode));
    return kDone;
  }
  JsonWriter json;
  add_speeds(json.begin_object(), "prefill", result.prefill);
  add_speeds(json, "decode", result.decode);
  json.member("prompt_tokens", options.prompt)
      .member("generated_tokens", options.generated)
      .member("depth", options.depth);
  json.member("threads", engine.threads()).member("batch", session.sequence().options().batch);
  Engine::describe(session, json);
  print(json.end_object());
  return kDone;
}

}  // namespace

Command bench_command() {
  return {"bench",
          "Time prompts and generation, as llama-bench does",
          "(-m FILE | -hf OWNER/NAME) [flags]",
          {model_flags(), {"Tests", {kPromptTokens, kGeneratedTokens, kDepth, kRepetitions, kJson}}, engine_flags()},
          {"nofloat bench -m model.gguf --mode w8a8", "nofloat bench -m model.gguf -p 0 -n 64 -d 4096 -t 1 --json"},
          run};
}

}  // namespace nf::cli
