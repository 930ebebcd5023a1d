// gates/accuracy/distribution_job.cpp: the distribution and peer gates from their settings to their reports.
// They differ only in where the candidate's rows come from. Each window is one item of a sharded job.
#include <algorithm>

#include "gates/accuracy/distribution_gate.h"
#include "gates/accuracy/distribution_report.h"
#include "gates/gates.h"
#include "gguf/keys.h"
#include "host/hashing.h"
#include "host/os/progress.h"
#include "host/settings/configured_model.h"
#include "host/settings/input.h"

namespace nf {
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
constexpr Flag kSampleTemperature{"", "--temp", "X", "temperature of each row's sample (default 0.8)"};
constexpr Flag kSeed{"-s", "--seed", "N", "seed of those samples (default 0)"};
constexpr Flag kSaveLogits{"", "--save-logits", "", "also put each window's logits in --out, as .npy"};

GateResult conclude(const GateOutput& output, const Json& job, size_t windows,
                    const std::function<void(size_t, DistributionReport&, OutputFile*)>& add_window) {
  std::optional<OutputFile> rows;
  if (output.has_folder()) rows.emplace(output.path("rows.jsonl"), IfExists::kFail);
  DistributionReport report(job);
  for (size_t i = 0; i < windows; ++i) add_window(i, report, rows ? &*rows : nullptr);
  if (rows) rows->commit();
  return {report.verdict(), report.json(), report.summary(), report.table(), rows ? report.page() : "", {}};
}

GateResult merge(const GateOutput& output, const Json& job, const std::vector<Json>& records) {
  return conclude(output, job, records.size(),
                  [&](size_t i, DistributionReport& report, OutputFile* rows) { report.add(records[i], rows); });
}

// What the two gates do alike. Each fills in the sides, the windows and its part of the job.
class DistributionJob {
 public:
  DistributionJob(const Gate& gate, const Settings& settings, const GateOutput& output)
      : name_(gate.name), output_(output) {
    const DistributionLimits defaults;
    limits_ = {settings.real(kMaxKl, defaults.max_kl, UINT32_MAX),
               settings.real(kMaxKlP99, defaults.max_kl_p99, UINT32_MAX), settings.real(kMinTop1, defaults.min_top1, 1),
               settings.real(kMaxRatio, defaults.max_ratio, UINT32_MAX),
               settings.integer(kMinRows, defaults.min_rows, 1U, UINT32_MAX)};
    sides.sampling = NF_SAMPLING(settings.millionths(kSampleTemperature, 800000, 1000),
                                 settings.integer<uint64_t>(kSeed, 0, 0, UINT64_MAX));
    sides.hash_rows = output.has_folder() || output.shard;
    if (settings.has(kSaveLogits) && !output.has_folder()) throw Error("--save-logits needs --out DIR");
    if (settings.has(kSaveLogits)) sides.logits_prefix = output.path("window-");
    job.begin_object();
  }

  void add_model(const char* key, const ModelFiles& files, const Digest& hash) {
    job.key(key).begin_object().member("name", view(gguf::Keys(files.parts()[0], "general").text("name", {})));
    job.member("sha256", to_hex(hash.bytes)).end_object();
  }

  // Sized to the longest window.
  Session open(ConfiguredModel& loaded, const nf_model& model, Mode mode) const {
    uint64_t longest = 0;
    for (const Window& window : windows) longest = max(longest, window.inputs());
    if (const uint32_t limit = model.weights.config.context_length; longest > limit) {
      throw Error("a window needs " + std::to_string(longest) + " tokens of context, and the model holds " +
                  std::to_string(limit) + ": give a smaller -c, or shorter --windows");
    }
    nf_context_options options = loaded.context_options(model, longest, longest);
    options.mode = static_cast<int32_t>(mode);
    return {model, options};
  }

  GateResult run(const ConfiguredModel& loaded, const std::vector<Token>& tokens) {
    if (loaded.model().weights.config.long_rope) job.member("long_rope", true);
    check_tokens(tokens, loaded.model().vocabulary());
    sides.tokens = tokens;
    finish_job();
    const Shard shard = output_.part();
    uint64_t done = 0;
    uint64_t total = 0;
    for (size_t i = 0; i < windows.size(); ++i) total += shard.owns(i) ? windows[i].inputs() : 0;
    ProgressLine progress(name_);
    sides.advanced = [&](uint64_t count) { progress.update(done += count, total); };

    GateResult result;
    if (output_.shard) {
      std::vector<std::string> records;
      for (size_t i = shard.index - 1; i < windows.size(); i += shard.count)
        records.push_back(sides.measure(i, windows[i]));
      result = finish_gate(name_, merge, output_, job.text(), windows.size(), records);
    } else {  // no record outlives its window
      result = conclude(output_, JsonDocument(job.text(), "job").root(), windows.size(),
                        [this](size_t i, DistributionReport& report, OutputFile* rows) {
                          report.add(JsonDocument(sides.measure(i, windows[i]), "window").root(), rows);
                        });
    }
    JsonWriter timings;
    timings.begin_object().member("forward_seconds", sides.forward.seconds().places(3));
    timings.member("statistics_seconds", sides.statistics.seconds().places(3));
    timings.member("kernel", sides.reference->sequence().options().kernels->name).member("threads", loaded.threads());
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

  std::string_view name_;
  const GateOutput& output_;
  DistributionLimits limits_;
};

Token bos_of(const nf_model& model) {
  return model.tokenizer_status.ok() && model.tokenizer.adds_bos() ? model.tokenizer.bos() : kNoToken;
}

uint32_t chunk_size(const Settings& settings) { return settings.integer(kChunkSize, 512U, 3U, Config::kMaxContext); }
bool counts_chunks(const Settings& settings) { return settings.has(kChunks) && !settings.is_minus_one(kChunks); }
uint32_t max_chunks(const Settings& settings) {
  return counts_chunks(settings) ? settings.integer(kChunks, 0U, 1U, UINT32_MAX) : UINT32_MAX;
}
uint64_t end_of(const Window& window) { return window.offset + window.inputs() + 1; }  // its last target too

// How much of the text the windows can reach.
uint64_t tokens_wanted(const Settings& settings) {
  if (!settings.has(kWindows)) return uint64_t{max_chunks(settings)} * chunk_size(settings);
  uint64_t wanted = 0;
  for (const std::string& list : settings.all(kWindows)) {
    for (const Window& window : parse_windows(list)) wanted = max(wanted, end_of(window));
  }
  return wanted;
}

// Fewer chunks than were asked for are an Error.
std::vector<Window> read_chunks(const Settings& settings, size_t tokens, uint32_t chunk, uint32_t split) {
  const uint32_t chunks = max_chunks(settings);
  if (const uint64_t needed = uint64_t{chunks} * chunk; counts_chunks(settings) && needed > tokens) {
    throw Error("the text has " + std::to_string(tokens) + " tokens, and --chunks " + std::to_string(chunks) +
                " needs " + std::to_string(needed));
  }
  return chunk_windows(tokens, chunk, split, chunks);
}

std::vector<Window> read_windows(const Settings& settings, size_t tokens) {
  if (!settings.has(kWindows)) {
    const uint32_t chunk = chunk_size(settings);
    return read_chunks(settings, tokens, chunk, settings.integer(kSplit, chunk / 2, 1U, chunk - 2));
  }
  if (settings.has(kChunkSize) || settings.has(kChunks)) throw Error("give either --windows, or -c and --chunks");
  std::vector<Window> windows;
  for (const std::string& list : settings.all(kWindows)) {
    for (Window window : parse_windows(list)) {
      if (const uint64_t needed = end_of(window); needed > tokens) {
        throw Error("the text has " + std::to_string(tokens) + " tokens, and the window " + window.name() + " needs " +
                    std::to_string(needed));
      }
      window.split = settings.integer(kSplit, window.split, 1U, window.prefix);
      windows.push_back(window);
    }
  }
  return windows;
}

GateResult run_distribution(const Settings& settings, const GateOutput& output) {
  DistributionJob gate_job(distribution_gate(), settings, output);
  const Input input = as_corpus(read_input(settings), settings);
  ConfiguredModel loaded(settings, settings.has(kReference) ? Mode::kLossless : Mode::kW8a8);
  const nf_model& model = loaded.model();
  std::optional<LoadedModel> other;
  if (settings.has(kReference)) {
    other.emplace(settings.required(kReference), loaded.model_options());
    check(other->handle().weights_status, other->files().paths()[0]);
    check_same_vocabulary(other->handle(), model);
  }
  const std::vector<Token> tokens = input.tokens(model, tokens_wanted(settings));
  gate_job.windows = read_windows(settings, tokens.size());

  const bool fast = loaded.mode() != Mode::kLossless;
  const Session reference = gate_job.open(loaded, other ? other->handle() : model, Mode::kLossless);
  const Session candidate = gate_job.open(loaded, model, loaded.mode());
  std::optional<Session> lossless;
  if (other && fast) gate_job.sides.lossless = &lossless.emplace(gate_job.open(loaded, model, Mode::kLossless));
  gate_job.sides.reference = &reference;
  gate_job.sides.candidate = &candidate;
  gate_job.sides.bos = bos_of(model);

  const std::string mode = kModeNames[static_cast<size_t>(loaded.mode())];
  const Digest hash = model_hash(loaded.files());
  const Digest other_hash = other ? model_hash(other->files()) : hash;
  JsonWriter& job = gate_job.job;
  job.member("title", !other ? mode + " against lossless"
                      : fast ? "A file in " + mode + " against a reference file"
                             : "A file against a reference file");
  job.member("mode", mode);
  gate_job.add_model("model", loaded.files(), hash);
  if (other) gate_job.add_model("reference", other->files(), other_hash);
  if (fast || hash == other_hash) {
    job.member("idle_reason",
               other && !fast ? "the reference is the same file" : why_no_products(candidate.sequence()));
  }
  return gate_job.run(loaded, tokens);
}

// A base file brings its own text, which one that is given must start with.
std::vector<Token> base_file_tokens(const Settings& settings, const PeerLogits& peer, const nf_model& model) {
  if (settings.has(kPeerSplit)) throw Error("a base file fixes which rows are scored: leave out --split");
  std::optional<Input> input = optional_input(settings);
  if (!input) return peer.tokens();
  const std::vector<Token> given = as_corpus(std::move(*input), settings).tokens(model, peer.tokens().size());
  const auto theirs = std::mismatch(peer.tokens().begin(), peer.tokens().end(), given.begin(), given.end()).first;
  if (theirs == peer.tokens().end()) return peer.tokens();
  throw Error("the base file was made from another text: they differ at token " +
              std::to_string(theirs - peer.tokens().begin()));
}

GateResult run_peer(const Settings& settings, const GateOutput& output) {
  DistributionJob gate_job(peer_gate(), settings, output);
  const PeerLogits peer(settings.required(kLogits));
  ConfiguredModel loaded(settings);
  const nf_model& model = loaded.model();
  if (peer.width() != model.vocabulary()) {
    throw Error("the peer's rows have " + std::to_string(peer.width()) + " logits, and the model's vocabulary has " +
                std::to_string(model.vocabulary()));
  }
  std::vector<Token> tokens;
  if (const uint32_t chunk = peer.chunk(); chunk != 0) {
    tokens = base_file_tokens(settings, peer, model);
    gate_job.sides.bos = bos_of(model);
    gate_job.windows = read_chunks(settings, tokens.size(), chunk, chunk / 2);
  } else {
    if (settings.has(kChunks)) throw Error("--chunks goes with a base file: a .npy file is one sequence");
    tokens = read_input(settings).prompt(model);
    if (peer.rows() != tokens.size()) {
      throw Error("the peer has " + std::to_string(peer.rows()) + " rows, and the input has " +
                  std::to_string(tokens.size()) + " tokens: give the ids that the peer ran on, with --ids");
    }
    const auto size = static_cast<uint32_t>(tokens.size());
    const uint32_t split = settings.integer(kPeerSplit, 0U, 0U, size - 1);
    gate_job.windows = {{0, split + 1, size - split, size}};
  }
  const Session reference = gate_job.open(loaded, model, Mode::kLossless);
  gate_job.sides.reference = &reference;
  gate_job.sides.peer = &peer;
  gate_job.job.member("title", "Another engine against lossless");
  gate_job.add_model("model", loaded.files(), model_hash(loaded.files()));
  gate_job.job.member("logits_sha256", to_hex(peer.hash().bytes));
  return gate_job.run(loaded, tokens);
}

FlagGroup limit_flags() { return {"Verdict", {kMaxKl, kMaxKlP99, kMinTop1, kMaxRatio, kMinRows}}; }
FlagGroup report_flags() { return {"Report", {kOut, kSaveLogits, kShard, kSampleTemperature, kSeed}}; }

}  // namespace

const Gate& distribution_gate() {
  static const Gate kGate{.name = "gate distribution",
                          .groups = {model_flags(),
                                     input_flags(),
                                     {"Rows", {kReference, kChunkSize, kChunks, kSplit, kWindows}},
                                     limit_flags(),
                                     report_flags(),
                                     {engine_flags().title, {kTestedMode, kKernel, kThreads, kBatch}}},
                          .run = run_distribution,
                          .merge = merge};
  return kGate;
}

const Gate& peer_gate() {
  static const Gate kGate{.name = "gate peer",
                          .groups = {model_flags(),
                                     {"Input (a base file holds its own)", input_flags().flags},
                                     {"Rows", {kLogits, kChunks, kPeerSplit}},
                                     limit_flags(),
                                     report_flags(),
                                     {"Engine (none changes a result)", {kKernel, kThreads, kBatch}}},
                          .run = run_peer,
                          .merge = merge};
  return kGate;
}

}  // namespace nf
