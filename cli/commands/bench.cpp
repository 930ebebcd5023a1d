// cli/commands/bench.cpp: nofloat bench.
#include "gates/bench/bench.h"

#include <numeric>

#include "cli/commands.h"
#include "cli/terminal.h"
#include "gates/bench/machine_limits.h"
#include "gates/bench/slow_matrices.h"
#include "gates/embedding/embedding_bench.h"
#include "host/embed/embedding_settings.h"
#include "host/os/progress.h"
#include "host/serve/generation_settings.h"
#include "runtime/model/workload.h"

namespace nf::cli {
namespace {

constexpr Flag kPromptTokens{"-p", "--n-prompt", "N", "tokens of the prefill test; 0 leaves it out (default 512)"};
constexpr Flag kGeneratedTokens{"-n", "--n-gen", "N", "tokens of the decode test; 0 leaves it out (default 128)"};
constexpr Flag kDepth{"-d", "--n-depth", "N", "tokens in the cache before each test (default 0)"};
constexpr Flag kSequences{"-np", "--parallel", "N",
                          "sequences that decode together, or an encoder's texts; the rate is their total (default 1)"};
constexpr Flag kRepetitions{"-r", "--repetitions", "N", "timed runs of each test (default 5)"};
constexpr Flag kStages{"", "--stages", "", "show each stage's share of the time"};
constexpr Flag kLimits{"", "--limits", "", "also measure how fast this machine can read the file, and multiply"};

// Calls show(name, percentage) for each stage, if they were timed.
template <class Show>
void for_stages(const Speeds& speeds, Show show) {
  const uint64_t total = std::accumulate(speeds.stages.begin(), speeds.stages.end(), uint64_t{0});
  for (size_t i = 0; total != 0 && i < speeds.stages.size(); ++i) {
    show(kStageNames[i], Statistic::ratio(static_cast<int64_t>(100 * speeds.stages[i]), total).places(1));
  }
}

void add_limits(JsonWriter& json, const MachineLimits& limits, const Workload& work) {
  json.key("limits").begin_object().member("read_gbps", limits.bytes_read.places(1));
  json.member("byte_multiply_gps", limits.byte_multiplies.places(1));
  json.member("word_multiply_gps", limits.word_multiplies.places(1));
  json.member("bytes_per_token", work.bytes).member("multiplies_per_token", work.multiplies).end_object();
}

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
  if (speeds.stages == StageTimes{}) return;
  json.key(test + "_stage_percent").begin_object();
  for_stages(speeds, [&](const char* name, const Numeral& share) { json.member(name, share); });
  json.end_object();
}

std::string row(const std::string& test, uint32_t tokens, const Speeds& speeds) {
  if (speeds.samples.empty()) return "";
  std::string text = padded(test + " " + std::to_string(tokens), 16) + speeds.mean().places(1) + " +- " +
                     speeds.standard_deviation().places(1) + " tokens/s\n";
  for_stages(speeds, [&](const char* name, const Numeral& share) { text += "  " + padded(name, 28) + share + "%\n"; });
  return text;
}

// What the tests of a decoder and of an encoder share.
class BenchReport {
 public:
  BenchReport(const Arguments& arguments, ConfiguredModel& loaded, const ContextOptions& context)
      : as_json_(arguments.has(kJson)), loaded_(loaded), context_(context) {
    loaded.note_caveats();
    for (const SlowMatrix& slow : slow_matrices(loaded.model().weights, context))
      note("note: " + slow.name + " is slow: " + slow.describe());
    if (arguments.has(kLimits))
      limits_ = measure_limits(*context.kernels, loaded.pool().executor(), loaded.files().parts().back().bytes());
  }

  void show(const BenchOptions& options, uint32_t sequences, const BenchResult& result,
            const std::string& title) const {
    if (!as_json_) {
      print(loaded_.label(context_) + title + "\n" + row("prefill", options.prompt, result.prefill) +
            row("decode", options.generated, result.decode));
      if (!limits_) return;
      print(padded("limits", 16) + limits_->bytes_read.places(1) + " GB/s read; " + limits_->byte_multiplies.places(0) +
            " G 8-bit or " + limits_->word_multiplies.places(0) + " G 16-bit multiply-adds a second\n");
      return;
    }
    JsonWriter json;
    add_speeds(json.begin_object(), "prefill", result.prefill);
    add_speeds(json, "decode", result.decode);
    json.member("prompt_tokens", options.prompt).member("generated_tokens", options.generated);
    json.member("depth", options.depth).member("sequences", sequences);
    json.member("threads", loaded_.threads()).member("batch", context_.batch);
    if (limits_) add_limits(json, *limits_, workload_of(loaded_.model().weights));
    describe_context(context_, json);
    print(json.end_object());
  }

 private:
  bool as_json_;
  const ConfiguredModel& loaded_;
  const ContextOptions& context_;
  std::optional<MachineLimits> limits_;
};

void bench_encoder(const Arguments& arguments, ConfiguredModel& loaded, BenchOptions options, uint32_t texts) {
  if ((arguments.has(kGeneratedTokens) && options.generated != 0) || options.depth != 0 || options.prompt == 0)
    throw Error(
        "an encoder cannot generate, and keeps no cache: give it only -p, the tokens of a text, and -np, the texts");
  TextEmbedder embedder = make_embedder(arguments, loaded);
  if (!arguments.has(kPromptTokens)) options.prompt = min(options.prompt, embedder.max_tokens());
  options.generated = 0;
  const BenchReport report(arguments, loaded, embedder.options());
  BenchResult result;
  {
    ProgressLine progress("bench");
    options.progress = [&](uint64_t done, uint64_t total) { progress.update(done, total); };
    result.prefill = bench_texts(embedder, loaded.model().vocabulary(), texts, options);
  }
  report.show(options, texts, result, std::string(", ").append(count_text(texts, "text")));
}

int run_bench(const Arguments& arguments) {
  BenchOptions options;
  options.prompt = arguments.integer(kPromptTokens, options.prompt, 0U, Config::kMaxContext);
  options.generated = arguments.integer(kGeneratedTokens, options.generated, 0U, Config::kMaxContext);
  options.depth = arguments.integer(kDepth, options.depth, 0U, Config::kMaxContext);
  options.repetitions = arguments.integer(kRepetitions, options.repetitions, 1U, 100000U);
  const uint32_t sequences = read_parallel(arguments, 1);
  options.by_stage = arguments.has(kStages);
  if (options.prompt == 0 && options.generated == 0) throw Error("-p 0 and -n 0 leave nothing to time");

  ConfiguredModel loaded(arguments, Encoders::kAllowed);
  if (loaded.model().weights.config.is_encoder()) {
    bench_encoder(arguments, loaded, options, sequences);
    return kDone;
  }
  nf_context_options context = loaded.context_options(loaded.model(), max(options.capacity(), sequences),
                                                      max(max(options.prompt, options.depth), sequences));
  if (context.capacity < options.capacity()) {
    throw Error("the tests need a context of " + std::to_string(options.capacity()) + " tokens, and it holds " +
                std::to_string(context.capacity) + ": lower -d, -p or -n");
  }
  std::vector<Session> sessions;
  for (; sessions.size() < sequences; context.batch = 1) sessions.emplace_back(loaded.model(), context);
  const BenchReport report(arguments, loaded, sessions[0].sequence().options());
  BenchResult result;
  {
    ProgressLine progress("bench");
    options.progress = [&](uint64_t done, uint64_t total) { progress.update(done, total); };
    result = bench(sessions, options);
  }
  report.show(options, sequences, result,
              std::string(", depth ") + std::to_string(options.depth) +
                  (sequences != 1 ? ", " + std::to_string(sequences) + " sequences decoding" : ""));
  return kDone;
}

}  // namespace

Command bench_command() {
  return {
      "bench",
      "Time prompts and generation, as llama-bench does",
      "(-m FILE | -hf OWNER/NAME) [flags]",
      {model_flags(),
       {"Tests", {kPromptTokens, kGeneratedTokens, kDepth, kSequences, kRepetitions, kStages, kLimits, kJson}},
       engine_flags()},
      {"nofloat bench -m model.gguf --mode w8a8", "nofloat bench -m model.gguf -p 0 -n 64 -d 4096 -t 1 --json",
       "nofloat bench -m model.gguf --mode w8a8 -p 0 -np 8", "nofloat bench -m encoder.gguf --mode w8a8 -p 128 -np 64"},
      run_bench};
}

}  // namespace nf::cli
