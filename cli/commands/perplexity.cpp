// cli/commands/perplexity.cpp: nofloat perplexity.
#include "cli/commands.h"
#include "cli/terminal.h"
#include "gates/accuracy/scoring.h"
#include "host/os/progress.h"
#include "host/settings/configured_model.h"
#include "host/settings/input.h"
#include "host/timing.h"

namespace nf::cli {
namespace {

constexpr Flag kChunkSize{"-c", "--ctx-size", "N", "tokens in a chunk (default 512)"};
constexpr Flag kChunks{"", "--chunks", "N", "score only the first N chunks; -1 is all (the default)"};
constexpr Flag kSplit{"", "--split", "N", "score from position N of each chunk, as generated (default: half of -c)"};

int run_perplexity(const Arguments& arguments) {
  PerplexityOptions options;
  options.chunk = arguments.integer(kChunkSize, options.chunk, 3U, Config::kMaxContext);
  options.split = arguments.integer(kSplit, options.chunk / 2, 1U, options.chunk - 2);
  options.max_chunks =
      arguments.is_minus_one(kChunks) ? UINT32_MAX : arguments.integer(kChunks, UINT32_MAX, 1U, UINT32_MAX);
  const Input input = as_corpus(read_input(arguments), arguments);

  ConfiguredModel loaded(arguments);
  const nf_model& model = loaded.model();
  if (const uint32_t limit = model.weights.config.context_length; options.chunk > limit) {
    throw Error("chunks of " + std::to_string(options.chunk) + " tokens pass the model's context: give -c " +
                std::to_string(limit) + " or less");
  }
  if (model.tokenizer_status.ok() && model.tokenizer.adds_bos()) options.bos = model.tokenizer.bos();
  const std::vector<Token> tokens = input.tokens(model, uint64_t{options.max_chunks} * options.chunk);
  const Session session = loaded.open(options.chunk, 0);
  Perplexity result;
  Timing timing;
  timing.add(0, [&] {
    ProgressLine progress("perplexity");
    options.progress = [&](uint64_t done, uint64_t total) { progress.update(done, total); };
    result = measure_perplexity(session.sequence(), tokens, options);
  });

  if (arguments.has(kJson)) {
    JsonWriter json;
    json.begin_object()
        .member("perplexity", to_digits(result.value, 12))
        .member("mean_nll", result.mean_nll.digits(12));
    json.member("chunks", result.chunks).member("chunk_tokens", options.chunk).member("rows", result.rows);
    describe_context(session.sequence().options(), json);
    print(json.end_object());
  } else {
    print(std::string("perplexity ") + to_places(result.value, 4) + " over " + std::to_string(result.rows) +
          " tokens, in " + count_text(result.chunks, "chunk") + " of " + std::to_string(options.chunk) + "\n");
  }
  loaded.note_caveats();
  timing.tokens = result.chunks * options.chunk;
  note(std::string() + timing.seconds().places(2) + " s, " + timing.tokens_per_second().places(1) + " tokens/s (" +
       loaded.label(session.sequence().options()) + ")");
  return kDone;
}

}  // namespace

Command perplexity_command() {
  return {"perplexity",
          "Measure perplexity on a text, by llama.cpp's method",
          "(-m FILE | -hf OWNER/NAME) -f FILE [flags]",
          {model_flags(),
           input_flags(),
           {"Scoring", {kChunkSize, kChunks, kSplit, kJson}},
           {engine_flags().title, {kMode, kKernel, kThreads, kBatch}}},
          {"nofloat perplexity -m model.gguf -f wiki.test.raw --chunks 2",
           "nofloat perplexity -m model.gguf -f wiki.test.raw --mode w8a8 --json"},
          run_perplexity};
}

}  // namespace nf::cli
