// gates/accuracy/distribution_job.cpp: nofloat gate distribution, and gate peer, which differs only in where its rows
// come from.
#include <algorithm>

#include "cli/commands.h"
#include "host/settings/configured_model.h"
#include "gates/report/gate.h"
#include "host/settings/input.h"
#include "gates/accuracy/distribution_gate.h"
#include "gates/accuracy/distribution_report.h"
#include "gguf/keys.h"
#include "host/hashing.h"
#include "host/os/progress.h"

namespace nf::cli {
namespace {

constexpr Flag kTestedMode{"", "--mode", "MODE", "the mode under test (default: w8a8, or lossless with --reference)"};
constexpr Flag kReference{"", "--reference", "FILE", "another file of the same model, to compare with"};
constexpr Flag kLogits{"", "--logits", "FILE", "a .npy file of [tokens, vocabulary], or llama-perplexity's base file"};
constexpr Flag kChunkSize{"-c", "--ctx-size", "N", "tokens in a chunk (default 512)"};
constexpr Flag kChunks{"", "--chunks", "N", "score only the first N chunks; -1 is all (the default)"};
constexpr Flag kWindows{"", "--windows", "O:P:R,...", "offset:prefix:rows in tokens, instead of chunks; or long",
                        Flag::kRepeats};
constexpr Flag kSplit{"", "--split", "N", "score from position N of each chunk, as generated (default: half of -c)"};
constexpr Flag kPeerSplit{"", "--split", "N", "score a .npy file from position N (default 0)"};
constexpr Flag kMaxKl{"", "--max-kl", "X", "fail above this mean KL (default 0.01)"};
constexpr Flag kMaxKlP99{"", "--max-kl-p99", "X", "fail above this 99th-percentile KL (default 0.1)"};
constexpr Flag kMinTop1{"", "--min-top1", "X", "fail below this share of equal top tokens (default 0.9)"};
constexpr Flag kMaxRatio{"", "--max-ppl-ratio", "X", "fail above this ratio of perplexities (default 1.03)"};
constexpr Flag kMinRows{"", "--min-rows", "N", "fewer rows never pass (default 32)"};
constexpr Flag kTemperature{"", "--temp", "X", "temperature of each row's sample (default 0.8)"};
constexpr Flag kSeed{"-s", "--seed", "N", "seed of those samples (default 0)"};
constexpr Flag kSaveLogits{"", "--save-logits", "", "also put each window's logits in --out, as .npy"};

GateResult conclude(const Arguments& arguments, const Json& job, size_t windows,
                    const std::function<void(size_t, DistributionReport&, OutputFile*)>& add_window) {
  std::optional<OutputFile> rows;
  if (arguments.has(kOut)) rows.emplace(out_path(arguments, "rows.jsonl"), IfExists::kFail);
  DistributionReport report(job);
  for (size_t i = 0; i < windows; ++i) add_window(i, report, rows ? &*rows : nullptr);
  if (rows) rows->commit();
  return {report.verdict(), report.json(), report.summary(), report.table(), rows ? report.page() : "", {}};
}

GateResult merge(const Arguments& arguments, const Json& job, const std::vector<Json>& records) {
  return conclude(arguments, job, records.size(),
                  [&](size_t i, DistributionReport& report, OutputFile* rows) { report.add(records[i], rows); });
}

// What the two gates do alike. Each fills in the sides, the windows and its part of the job.
class Comparison {
 public:
  explicit Comparison(const Arguments& arguments) : arguments_(arguments) {
    const DistributionLimits usual;
    limits_ = {arguments.real(kMaxKl, usual.max_kl, UINT32_MAX),
               arguments.real(kMaxKlP99, usual.max_kl_p99, UINT32_MAX), arguments.real(kMinTop1, usual.min_top1, 1),
               arguments.real(kMaxRatio, usual.max_ratio, UINT32_MAX),
               arguments.integer(kMinRows, usual.min_rows, 1U, UINT32_MAX)};
    sides.sampling = NF_SAMPLING(arguments.millionths(kTemperature, 800000, 1000),
                                 arguments.integer<uint64_t>(kSeed, 0, 0, UINT64_MAX));
    sides.hash_rows = arguments.has(kOut) || arguments.has(kShard);
    if (arguments.has(kSaveLogits) && !arguments.has(kOut)) throw Error("--save-logits needs --out DIR");
    if (arguments.has(kSaveLogits)) sides.logits_prefix = out_path(arguments, "window-");
    job.begin_object();
  }

  void add_model(const char* key, const ModelFiles& files, const Digest& hash) {
    job.key(key).begin_object().member("name", view(gguf::Keys(files.parts()[0], "general").text("name", {})));
    job.member("sha256", to_hex(hash.bytes)).end_object();
  }

  // Sized to the longest window.
  Session open(Engine& engine, const nf_model& model, Mode mode) const {
    uint64_t longest = 0;
    for (const Window& window : windows) longest = max(longest, window.inputs());
    if (const uint32_t limit = model.weights.config.context_length; longest > limit) {
      throw Error("a window needs " + std::to_string(longest) + " tokens of context, and the model holds " +
                  std::to_string(limit) + ": give a smaller -c, or shorter --windows");
    }
    nf_context_options options = engine.context_options(model, longest, longest);
    options.mode = static_cast<int32_t>(mode);
    return {model, options};
  }

  GateResult run(const Engine& engine, const std::vector<Token>& tokens) {
    check_tokens(tokens, engine.model().vocabulary());
    sides.tokens = tokens;
    finish_job();
    const Shard shard = shard_of(arguments_);
    uint64_t done = 0;
    uint64_t total = 0;
    for (size_t i = 0; i < windows.size(); ++i) total += shard.owns(i) ? windows[i].inputs() : 0;
    ProgressLine progress(arguments_.command().name);
    sides.advanced = [&](uint64_t count) { progress.update(done += count, total); };

    GateResult result;
    if (arguments_.has(kShard)) {
      std::vector<std::string> records;
      for (size_t i = shard.index - 1; i < windows.size(); i += shard.count)
        records.push_back(sides.measure(i, windows[i]));
      result = finish_gate(arguments_, job.text(), windows.size(), records);
    } else {  // no record outlives its window
      result = conclude(arguments_, JsonDocument(job.text(), "job").root(), windows.size(),
                        [this](size_t i, DistributionReport& report, OutputFile* rows) {
                          report.add(JsonDocument(sides.measure(i, windows[i]), "window").root(), rows);
                        });
    }
    JsonWriter timings;
    timings.begin_object().member("forward_seconds", sides.forward.seconds().places(3));
    timings.member("statistics_seconds", sides.statistics.seconds().places(3));
    timings.member("kernel", sides.reference->sequence().options().kernels->name).member("threads", engine.threads());
    result.timings = timings.end_object().text();
    return result;
  }

  Lockstep sides;
  std::vector<Window> windows;
  JsonWriter job;

 private:
  void finish_job() {
    Sha256 layout;
    for (const Window& window : windows) {
      for (const uint32_t field : {window.offset, window.prefix, window.rows, window.split}) layout.add_number(field);
    }
    job.member("arithmetic_version", kArithmeticVersion).member("tokens_sha256", to_hex(hash_row(sides.tokens).bytes));
    job.member("windows_sha256", to_hex(layout.finish().bytes)).member("seed", sides.sampling.seed);
    job.member("temperature", Statistic::ratio(sides.sampling.temperature, NF_MILLION).digits());
    limits_.write(job.key("limits"));
    job.end_object();
  }

  const Arguments& arguments_;
  DistributionLimits limits_;
};

Token bos_of(const nf_model& model) {
  return model.tokenizer_status.ok() && model.tokenizer.adds_bos() ? model.tokenizer.bos() : kNoToken;
}

Input as_corpus(Input input, const Arguments& arguments) {
  if (arguments.has(kFile) && input.text.ends_with('\n')) input.text.pop_back();  // as llama-perplexity does
  return input;
}

uint32_t chunk_size(const Arguments& arguments) { return arguments.integer(kChunkSize, 512U, 3U, Config::kMaxContext); }
bool counts_chunks(const Arguments& arguments) { return arguments.has(kChunks) && !arguments.is_minus_one(kChunks); }
uint32_t most_chunks(const Arguments& arguments) {
  return counts_chunks(arguments) ? arguments.integer(kChunks, 0U, 1U, UINT32_MAX) : UINT32_MAX;
}
uint64_t end_of(const Window& window) { return window.offset + window.inputs() + 1; }  // its last target too

// How much of the text the windows can reach.
uint64_t tokens_wanted(const Arguments& arguments) {
  if (!arguments.has(kWindows)) return uint64_t{most_chunks(arguments)} * chunk_size(arguments);
  uint64_t wanted = 0;
  for (const std::string& list : arguments.all(kWindows)) {
    for (const Window& window : parse_windows(list)) wanted = max(wanted, end_of(window));
  }
  return wanted;
}

// Fewer chunks than were asked for are an Error.
std::vector<Window> read_chunks(const Arguments& arguments, size_t tokens, uint32_t chunk, uint32_t split) {
  const uint32_t chunks = most_chunks(arguments);
  if (const uint64_t needed = uint64_t{chunks} * chunk; counts_chunks(arguments) && needed > tokens) {
    throw Error("the text has " + std::to_string(tokens) + " tokens, and --chunks " + std::to_string(chunks) +
                " needs " + std::to_string(needed));
  }
  return chunk_windows(tokens, chunk, split, chunks);
}

std::vector<Window> read_windows(const Arguments& arguments, size_t tokens) {
  if (!arguments.has(kWindows)) {
    const uint32_t chunk = chunk_size(arguments);
    return read_chunks(arguments, tokens, chunk, arguments.integer(kSplit, chunk / 2, 1U, chunk - 2));
  }
  if (arguments.has(kChunkSize) || arguments.has(kChunks)) throw Error("give either --windows, or -c and --chunks");
  std::vector<Window> windows;
  for (const std::string& list : arguments.all(kWindows)) {
    for (Window window : parse_windows(list)) {
      if (const uint64_t needed = end_of(window); needed > tokens) {
        throw Error("the text has " + std::to_string(tokens) + " tokens, and the window " + window.name() + " needs " +
                    std::to_string(needed));
      }
      window.split = arguments.integer(kSplit, window.split, 1U, window.prefix);
      windows.push_back(window);
    }
  }
  return windows;
}

GateResult gate_distribution(const Arguments& arguments) {
  Comparison comparison(arguments);
  const Input input = as_corpus(read_input(arguments), arguments);
  Engine engine(arguments, arguments.has(kReference) ? Mode::kLossless : Mode::kW8a8);
  const nf_model& model = engine.model();
  std::optional<LoadedModel> other;
  if (arguments.has(kReference)) {
    other.emplace(arguments.required(kReference), engine.model_options());
    check(other->handle().weights_status, other->files().paths()[0]);
    check_same_vocabulary(other->handle(), model);
  }
  const std::vector<Token> tokens = input.tokens(model, tokens_wanted(arguments));
  comparison.windows = read_windows(arguments, tokens.size());

  const bool fast = engine.mode() != Mode::kLossless;
  const Session reference = comparison.open(engine, other ? other->handle() : model, Mode::kLossless);
  const Session candidate = comparison.open(engine, model, engine.mode());
  std::optional<Session> middle;
  if (other && fast) comparison.sides.middle = &middle.emplace(comparison.open(engine, model, Mode::kLossless));
  comparison.sides.reference = &reference;
  comparison.sides.candidate = &candidate;
  comparison.sides.bos = bos_of(model);

  const std::string mode = kModeNames[static_cast<size_t>(engine.mode())];
  const Digest hash = model_hash(engine.files());
  const Digest other_hash = other ? model_hash(other->files()) : hash;
  JsonWriter& job = comparison.job;
  job.member("title", !other ? mode + " against lossless"
                      : fast ? "A file in " + mode + " against a reference file"
                             : "A file against a reference file");
  job.member("mode", mode);
  comparison.add_model("model", engine.files(), hash);
  if (other) comparison.add_model("reference", other->files(), other_hash);
  if (fast || hash == other_hash) {
    job.member("idle_reason",
               other && !fast ? "the reference is the same file" : why_no_products(candidate.sequence()));
  }
  return comparison.run(engine, tokens);
}

// A base file brings its own text, which one that is given must start with.
std::vector<Token> base_file_tokens(const Arguments& arguments, const PeerLogits& peer, const nf_model& model) {
  if (arguments.has(kPeerSplit)) throw Error("a base file fixes which rows are scored: leave out --split");
  std::optional<Input> input = optional_input(arguments);
  if (!input) return peer.tokens();
  const std::vector<Token> given = as_corpus(std::move(*input), arguments).tokens(model, peer.tokens().size());
  const auto theirs = std::mismatch(peer.tokens().begin(), peer.tokens().end(), given.begin(), given.end()).first;
  if (theirs == peer.tokens().end()) return peer.tokens();
  throw Error("the base file was made from another text: they differ at token " +
              std::to_string(theirs - peer.tokens().begin()));
}

GateResult gate_peer(const Arguments& arguments) {
  Comparison comparison(arguments);
  const PeerLogits peer(arguments.required(kLogits));
  Engine engine(arguments);
  const nf_model& model = engine.model();
  if (peer.width() != model.vocabulary()) {
    throw Error("the peer's rows have " + std::to_string(peer.width()) + " logits, and the model's vocabulary has " +
                std::to_string(model.vocabulary()));
  }
  std::vector<Token> tokens;
  if (const uint32_t chunk = peer.chunk(); chunk != 0) {
    tokens = base_file_tokens(arguments, peer, model);
    comparison.sides.bos = bos_of(model);
    comparison.windows = read_chunks(arguments, tokens.size(), chunk, chunk / 2);
  } else {
    if (arguments.has(kChunks)) throw Error("--chunks goes with a base file: a .npy file is one sequence");
    tokens = read_input(arguments).prompt(model);
    if (peer.rows() != tokens.size()) {
      throw Error("the peer has " + std::to_string(peer.rows()) + " rows, and the input has " +
                  std::to_string(tokens.size()) + " tokens: give the ids that the peer ran on, with --ids");
    }
    const auto size = static_cast<uint32_t>(tokens.size());
    const uint32_t split = arguments.integer(kPeerSplit, 0U, 0U, size - 1);
    comparison.windows = {{0, split + 1, size - split, size}};
  }
  const Session oracle = comparison.open(engine, model, Mode::kLossless);
  comparison.sides.reference = &oracle;
  comparison.sides.peer = &peer;
  comparison.job.member("title", "Another engine against lossless");
  comparison.add_model("model", engine.files(), model_hash(engine.files()));
  comparison.job.member("logits_sha256", to_hex(peer.hash().bytes));
  return comparison.run(engine, tokens);
}

FlagGroup limit_flags() { return {"Verdict", {kMaxKl, kMaxKlP99, kMinTop1, kMaxRatio, kMinRows}}; }
FlagGroup report_flags() { return {"Report", {kOut, kSaveLogits, kShard, kJson, kTemperature, kSeed}}; }

}  // namespace

Command gate_distribution_command() {
  return {.name = "gate distribution",
          .summary = "Measure what a mode or a quantised file loses on a text",
          .usage = "(-m FILE | -hf OWNER/NAME) -f FILE [--reference FILE] [flags]",
          .groups = {model_flags(),
                     input_flags(),
                     {"Rows", {kReference, kChunkSize, kChunks, kSplit, kWindows}},
                     limit_flags(),
                     report_flags(),
                     {engine_flags().title, {kTestedMode, kKernel, kThreads, kBatch}}},
          .examples = {"nofloat gate distribution -m q8_0.gguf -f wiki.test.raw --chunks 8 --out report",
                       "nofloat gate distribution -m q4_0.gguf --reference bf16.gguf -f wiki.test.raw --windows long"},
          .run = run_gate,
          .gate = gate_distribution,
          .merge = merge};
}

Command gate_peer_command() {
  return {.name = "gate peer",
          .summary = "Measure another engine's logits against the lossless path",
          .usage = "(-m FILE | -hf OWNER/NAME) --logits FILE [--ids 1,2,3] [flags]",
          .groups = {model_flags(),
                     {"Input (a base file holds its own)", input_flags().flags},
                     {"Rows", {kLogits, kChunks, kPeerSplit}},
                     limit_flags(),
                     report_flags(),
                     {"Engine (none changes a result)", {kKernel, kThreads, kBatch}}},
          .examples = {"nofloat gate peer -m model.gguf --logits base.kld --out report",
                       "nofloat gate peer -m model.gguf --logits logits.npy -f prompt.txt --max-kl 1e-6"},
          .run = run_gate,
          .gate = gate_peer,
          .merge = merge};
}

}  // namespace nf::cli
