// gates/accuracy/files_job.cpp: `gate distribution` from its settings to its job: a mode, a file, or several files.
#include <deque>

#include "gates/accuracy/distribution_job.h"
#include "gates/gates.h"
#include "gates/report/about.h"
#include "gates/report/report_folder.h"
#include "host/settings/input.h"

namespace nf {
namespace {

constexpr Flag kTestedMode{"", "--mode", "MODE", "the mode under test (default: w8a8, or lossless with --reference)"};
constexpr Flag kReference{"", "--reference", "FILE", "another file of the same model, to compare with"};
constexpr Flag kPick{"", "--pick", "smallest", "pass if any file does, and name the smallest that does"};
constexpr Flag kChunkSize{"-c", "--ctx-size", "N", "tokens in a chunk (default 512)"};
constexpr Flag kWindows{"", "--windows", "O:P:R,...", "offset:prefix:rows in tokens, instead of chunks; or long",
                        Flag::kRepeats};
constexpr Flag kSplit{"", "--split", "N", "score from position N of each chunk, as generated (default: half of -c)"};

uint32_t chunk_size(const Settings& settings) { return settings.integer(kChunkSize, 512U, 3U, Config::kMaxContext); }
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

std::vector<Window> read_windows(const Settings& settings, size_t tokens) {
  if (!settings.has(kWindows)) {
    const uint32_t chunk = chunk_size(settings);
    return read_chunks(settings, tokens, chunk, settings.integer(kSplit, chunk / 2, 1U, chunk - 2));
  }
  if (settings.has(kChunkSize) || settings.has(kChunkCount)) throw Error("give either --windows, or -c and --chunks");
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

// Every -m, and then every -hf.
std::vector<std::string> candidate_paths(const Settings& settings, ThreadPool& pool) {
  std::vector<std::string> paths = settings.all(kModel);
  const std::vector<std::string> repositories = settings.all(kRepository);
  const bool is_one = paths.size() + repositories.size() <= 1;
  if ((!is_one || settings.has(kPick)) && !settings.has(kReference))
    throw Error(std::string(is_one ? "--pick needs" : "several models need") +
                " --reference FILE, the file to compare with");
  if (is_one) return {model_path(settings, pool)};
  if (settings.has(kRepositoryFile)) throw Error("-hff names one file: for several, give each as -hf OWNER/NAME:TYPE");
  for (const std::string& repository : repositories) paths.push_back(fetch_model(repository, "", pool));
  return paths;
}

// The models and contexts of a job, which stay where they are.
class Sides {
 public:
  Sides(const Settings& settings, RuntimeOptions& options) : options_(options) {
    for (const std::string& path : candidate_paths(settings, options.pool())) load(path, settings, candidates_);
    if (!settings.has(kReference)) return;
    load(settings.required(kReference), settings, other_);
    for (const LoadedModel& candidate : candidates_) {
      try {
        check_same_vocabulary(reference().handle(), candidate.handle());
      } catch (const Error& error) {
        throw Error(printable(candidate.files().paths()[0]) + ": " + error.what());
      }
    }
  }

  const std::deque<LoadedModel>& candidates() const { return candidates_; }
  const LoadedModel& reference() const { return has_other() ? other_[0] : candidates_[0]; }

  // Adds the contexts to the job, whose windows are known.
  void open(DistributionJob& job) {
    const auto session = [&](const LoadedModel& model, Mode mode) {
      return &sessions_.emplace_back(job.open(options_, model.handle(), mode));
    };
    job.sides.reference = session(reference(), Mode::kLossless);
    for (const LoadedModel& model : candidates_) {
      job.sides.candidates.push_back({.session = session(model, options_.mode()),
                                      .lossless = has_other() && is_fast() ? session(model, Mode::kLossless) : nullptr,
                                      .logits_prefix = job.sides.logits_prefix});
    }
  }

  // As DistributionReport takes it.
  std::string job_of(size_t index, const DistributionJob& job) const {
    const ModelFiles& files = candidates_[index].files();
    const std::string mode = kModeNames[static_cast<size_t>(options_.mode())];
    JsonWriter json;
    json.begin_object().member("title", !has_other() ? mode + " against lossless"
                                        : is_fast()  ? "A file in " + mode + " against a reference file"
                                                     : "A file against a reference file");
    describe_model("model", files, json.member("mode", mode));
    if (has_other()) describe_model("reference", reference().files(), json);
    if (is_fast() || model_hash(files) == model_hash(reference().files())) {
      json.member("idle_reason", has_other() && !is_fast()
                                     ? "the reference is the same file"
                                     : why_no_products(job.sides.candidates[index].session->sequence()));
    }
    return job.finish(json);
  }

 private:
  bool has_other() const { return !other_.empty(); }
  bool is_fast() const { return options_.mode() != Mode::kLossless; }

  void load(const std::string& path, const Settings& settings, std::deque<LoadedModel>& models) {
    check_model(models.emplace_back(path, options_.model_options()), settings, Encoders::kRefused);
  }

  RuntimeOptions& options_;
  std::deque<LoadedModel> candidates_;
  std::deque<LoadedModel> other_;  // the reference, if it is another file
  std::deque<Session> sessions_;
};

GateResult run_distribution(const Settings& settings, const GateOutput& output) {
  constexpr const char* kRules[] = {"smallest"};
  const char* const rule = kRules[settings.choice(kPick, 0, kRules)];
  DistributionJob job(distribution_gate(), settings, output);
  const Input input = as_corpus(read_input(settings), settings);
  RuntimeOptions options(settings, settings.has(kReference) ? Mode::kLossless : Mode::kW8a8);
  Sides sides(settings, options);
  const nf_model& model = sides.candidates()[0].handle();
  const std::vector<Token> tokens = input.tokens(model, tokens_wanted(settings));
  job.windows = read_windows(settings, tokens.size());
  job.sides.tokens = tokens;
  job.sides.bos = bos_of(model);
  sides.open(job);
  if (sides.candidates().size() == 1 && !settings.has(kPick)) return job.run(sides.job_of(0, job));

  if (!job.sides.logits_prefix.empty() && output.shard)
    throw Error("--save-logits on several files cannot go with --shard");
  JsonWriter json;
  json.begin_object();
  if (settings.has(kPick)) json.member("pick", rule);
  json.key("candidates").begin_array();
  for (size_t i = 0; i < sides.candidates().size(); ++i) {
    const ModelFiles& files = sides.candidates()[i].files();
    const FileFacts facts(files);
    const std::string folder = inner_folder(i + 1, file_name(files.paths()[0]));
    if (!job.sides.logits_prefix.empty()) job.sides.candidates[i].logits_prefix = output.path(folder + "/window-");
    json.begin_object().member("file", files.paths()[0]).member("folder", folder).member("type", facts.type);
    json.member("bytes", facts.bytes).key("job").raw(sides.job_of(i, job)).end_object();
  }
  return job.run(json.end_array().end_object().text());
}

FlagGroup candidate_flags() {
  FlagGroup group{"Model (with --reference, -m and -hf may be repeated)", model_flags().flags};
  for (Flag& flag : group.flags) {
    if (flag.key() == kModel.key() || flag.key() == kRepository.key()) flag.use = Flag::kRepeats;
  }
  group.flags.insert(group.flags.end(), {kReference, kPick});
  return group;
}

}  // namespace

const Gate& distribution_gate() {
  static const Gate kGate{.name = "gate distribution",
                          .groups = {candidate_flags(),
                                     input_flags(),
                                     {"Rows", {kChunkSize, kChunkCount, kSplit, kWindows}},
                                     distribution_limit_flags(),
                                     distribution_report_flags(),
                                     {engine_flags().title, {kTestedMode, kKernel, kThreads, kBatch}}},
                          .run = run_distribution,
                          .merge = merge_distribution};
  return kGate;
}

}  // namespace nf
