// gates/accuracy/distribution_job.cpp: measures each window, and concludes from the records.
#include "gates/accuracy/distribution_job.h"

#include "gates/accuracy/candidates_report.h"
#include "gguf/keys.h"
#include "host/hashing.h"
#include "host/os/progress.h"

namespace nf {
namespace {

constexpr Flag kMaxKl{"", "--max-kl", "X", "fail above this mean KL (default 0.01)"};
constexpr Flag kMaxKlP99{"", "--max-kl-p99", "X", "fail above this 99th-percentile KL (default 0.1)"};
constexpr Flag kMinTop1{"", "--min-top1", "X", "fail below this share of equal top tokens (default 0.9)"};
constexpr Flag kMaxRatio{"", "--max-ppl-ratio", "X", "fail above this ratio of perplexities (default 1.03)"};
constexpr Flag kMinRows{"", "--min-rows", "N", "fewer rows never pass (default 32)"};
constexpr Flag kSampleTemperature{"", "--temp", "X", "temperature of each row's sample (default 0.8)"};
constexpr Flag kSeed{"-s", "--seed", "N", "seed of those samples (default 0)"};
constexpr Flag kSaveLogits{"", "--save-logits", "", "also put each window's logits in --out, as .npy"};

using TakeRecord = std::function<void(const Json& record)>;

GateResult conclude(const GateOutput& output, const Json& job,
                    const std::function<void(const TakeRecord&)>& for_each_record) {
  const auto sum_up = [&](auto&& report) {
    for_each_record([&report](const Json& record) { report.add(record); });
    return report.finish();
  };
  return job["candidates"].found() ? sum_up(CandidatesReport(job, output)) : sum_up(DistributionReport(job, output));
}

bool counts_chunks(const Settings& settings) {
  return settings.has(kChunkCount) && !settings.is_minus_one(kChunkCount);
}

}  // namespace

FlagGroup distribution_limit_flags() { return {"Verdict", {kMaxKl, kMaxKlP99, kMinTop1, kMaxRatio, kMinRows}}; }
FlagGroup distribution_report_flags() { return {"Report", {kOut, kSaveLogits, kShard, kSampleTemperature, kSeed}}; }

Token bos_of(const nf_model& model) {
  return model.tokenizer_status.ok() && model.tokenizer.adds_bos() ? model.tokenizer.bos() : kNoToken;
}

uint32_t max_chunks(const Settings& settings) {
  return counts_chunks(settings) ? settings.integer(kChunkCount, 0U, 1U, UINT32_MAX) : UINT32_MAX;
}

std::vector<Window> read_chunks(const Settings& settings, size_t tokens, uint32_t chunk, uint32_t split) {
  const uint32_t chunks = max_chunks(settings);
  if (const uint64_t needed = uint64_t{chunks} * chunk; counts_chunks(settings) && needed > tokens) {
    throw Error("the text has " + std::to_string(tokens) + " tokens, and --chunks " + std::to_string(chunks) +
                " needs " + std::to_string(needed));
  }
  return chunk_windows(tokens, chunk, split, chunks);
}

void describe_model(const char* key, const ModelFiles& files, JsonWriter& job) {
  job.key(key).begin_object().member("name", view(gguf::Keys(files.parts()[0], "general").text("name", {})));
  job.member("sha256", to_hex(model_hash(files).bytes)).end_object();
}

DistributionJob::DistributionJob(const Gate& gate, const Settings& settings, const GateOutput& output)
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
}

Session DistributionJob::open(RuntimeOptions& options, const nf_model& model, Mode mode) const {
  uint64_t longest = 1;
  for (const Window& window : windows) longest = max(longest, window.inputs());
  if (const uint32_t limit = model.weights.config.context_length; longest > limit) {
    throw Error("a window needs " + std::to_string(longest) + " tokens of context, and the model holds " +
                std::to_string(limit) + ": give a smaller -c, or shorter --windows");
  }
  nf_context_options context = options.context_options(model, longest, longest);
  context.mode = static_cast<int32_t>(mode);
  return {model, context};
}

std::string DistributionJob::finish(JsonWriter& job) const {
  if (sides.reference->handle()->model->weights.config.long_rope) job.member("long_rope", true);
  Sha256 layout;
  for (const Window& window : windows) {
    for (const uint32_t field : {window.offset, window.prefix, window.rows, window.split}) layout.add_number(field);
  }
  job.member("arithmetic_version", kArithmeticVersion).member("tokens_sha256", to_hex(hash_row(sides.tokens).bytes));
  job.member("windows_sha256", to_hex(layout.finish().bytes)).member("seed", sides.sampling.seed);
  job.member("temperature", Statistic::ratio(sides.sampling.temperature, NF_MILLION).digits());
  limits_.write(job.key("limits"));
  return job.end_object().text();
}

void DistributionJob::measure(const std::function<void(const std::vector<std::string>& records)>& take) {
  check_tokens(sides.tokens, sides.reference->handle()->model->vocabulary());
  const Shard shard = output_.part();
  uint64_t done = 0;
  uint64_t total = 0;
  for (size_t i = 0; i < windows.size(); ++i) total += shard.owns(i) ? windows[i].inputs() : 0;
  ProgressLine progress(name_);
  sides.advanced = [&](uint64_t count) { progress.update(done += count, total); };
  for (size_t i = shard.index - 1; i < windows.size(); i += shard.count) take(sides.measure(i, windows[i]));
  sides.advanced = nullptr;
}

GateResult DistributionJob::run(const std::string& job) {
  const JsonDocument document(job, "job");
  const auto joined = [&document](const std::vector<std::string>& records) {
    if (!document.root()["candidates"].found()) return records[0];
    JsonWriter list;
    list.begin_array();
    for (const std::string& record : records) list.raw(record);
    return list.end_array().text();
  };
  GateResult result;
  if (output_.shard) {
    std::vector<std::string> all;
    measure([&](const auto& records) { all.push_back(joined(records)); });
    result = finish_gate(name_, merge_distribution, output_, job, windows.size(), all);
  } else {  // no record outlives its window
    result = conclude(output_, document.root(), [&](const TakeRecord& take) {
      measure([&](const auto& records) { take(JsonDocument(joined(records), "window").root()); });
    });
  }
  result.timings = timings();
  return result;
}

std::string DistributionJob::timings() const {
  const ContextOptions& options = sides.reference->sequence().options();
  JsonWriter json;
  json.begin_object().member("forward_seconds", sides.forward.seconds().places(3));
  json.member("statistics_seconds", sides.statistics.seconds().places(3));
  return json.member("kernel", options.kernels->name).member("threads", options.executor.workers).end_object().text();
}

GateResult merge_distribution(const GateOutput& output, const Json& job, const std::vector<Json>& records) {
  return conclude(output, job, [&records](const TakeRecord& take) {
    for (const Json& record : records) take(record);
  });
}

}  // namespace nf
