// host/settings/configured_model.cpp: loads the model, and sizes each context to its job.
#include "host/settings/configured_model.h"

#include <map>
#include <mutex>

#include "host/hub/hub.h"
#include "host/os/console.h"
#include "host/os/permissions.h"

namespace nf {

uint32_t thread_count(const Settings& settings) {
  const int32_t given = settings.integer(kThreads, 0, -1, int32_t{ThreadPool::kMaxThreads});
  return given > 0 ? static_cast<uint32_t>(given) : default_thread_count();
}

std::string model_path(const Settings& settings, ThreadPool& pool) {
  if (settings.has(kModel) == settings.has(kRepository)) {
    throw Error(std::string(settings.has(kModel) ? "two models" : "no model") +
                ": give either -m FILE or -hf OWNER/NAME");
  }
  if (settings.has(kModel)) {
    if (settings.has(kRepositoryFile)) throw Error("-hff names a file in a repository, so it goes with -hf, not -m");
    return settings.required(kModel);
  }
  return fetch_model(settings.required(kRepository), settings.text(kRepositoryFile).value_or(""), pool);
}

std::string fetch_model(const std::string& repository, const std::string& file, ThreadPool& pool) {
  const InputPermissions download_permissions;  // a download does not inherit a private prompt's permissions
  Hub hub = Hub::from_environment();
  hub.executor = pool.executor();
  return hub.fetch(repository, file);
}

Digest model_hash(const ModelFiles& files) {
  static std::mutex mutex;
  static std::map<std::vector<MappedFile::Identity>, Digest> known;
  std::vector<MappedFile::Identity> identities;
  for (const MappedFile& part : files.mappings()) identities.push_back(part.identity());
  const std::lock_guard lock(mutex);
  if (!known.contains(identities)) known[identities] = hash_model(files);
  return known[identities];
}

RuntimeOptions::RuntimeOptions(const Settings& settings, Mode default_mode, std::optional<bool> long_rope)
    : mode_(static_cast<Mode>(settings.choice(kMode, static_cast<size_t>(default_mode), kModeNames))),
      long_rope_(long_rope.value_or(settings.has(kLongRopeFlag))),
      batch_(settings.integer(kBatch, ContextOptions::kDefaultBatch, 1U, Config::kMaxContext)),
      threads_(thread_count(settings)),
      pool_(threads_) {
  if (const auto name = settings.text(kKernel)) check(find_kernels(*name, detect_cpu(), kernels_));
  if (settings.has(kContextSize)) capacity_ = settings.integer(kContextSize, 0U, 0U, Config::kMaxContext);
  if (const auto given = settings.text(kOverrideKey)) {
    constexpr std::string_view kKey = "tokenizer.ggml.pre=str:";
    if (!given->starts_with(kKey) || *given == kKey)
      settings.refuse(kOverrideKey,
                      "--override-kv takes only tokenizer.ggml.pre=str:NAME, not \"" + printable(*given) + "\"");
    pre_tokenizer_ = lower_case(given->substr(kKey.size()));
  }
}

nf_model_options RuntimeOptions::model_options(uint32_t skip) {
  return {skip, platform_of(pool_), pre_tokenizer_.c_str(), long_rope_ ? 1U : 0U};
}

nf_context_options RuntimeOptions::context_options(const nf_model& model, uint64_t wanted, uint64_t longest_input) {
  const uint32_t limit = model.weights.config.context_length;
  const auto sized = static_cast<uint32_t>(min<uint64_t>(wanted, limit));
  return {.mode = static_cast<int32_t>(mode_),
          .capacity = capacity_ == 0U ? limit : capacity_.value_or(sized),
          .batch = static_cast<uint32_t>(min<uint64_t>(batch_, max<uint64_t>(longest_input, 1))),
          .kernel = kernels_ != nullptr ? kernels_->name : nullptr,
          .platform = platform_of(pool_)};
}

void check_model(const LoadedModel& model, const Settings& settings, Encoders encoders) {
  settings.check_outputs(model.files().paths());
  check(model.handle().weights_status, model.files().paths()[0]);
  if (encoders == Encoders::kAllowed || !model.handle().weights.config.is_encoder()) return;
  throw Error(
      printable(model.files().paths()[0]) + " is an encoder, which cannot generate or give logits: use " +
          (model.handle().weights.pooling() == Pooling::kRank ? "nofloat rerank" : "nofloat embed, or gate embeddings"),
      Code::kBadArgument);
}

ConfiguredModel::ConfiguredModel(const Settings& settings, Encoders encoders, Mode default_mode,
                                 std::optional<bool> long_rope)
    : RuntimeOptions(settings, default_mode, long_rope), model_(model_path(settings, pool()), model_options()) {
  check_model(model_, settings, encoders);
}

void ConfiguredModel::check_fits(uint64_t input) {
  const uint32_t capacity = context_options(model(), input, input).capacity;
  if (input <= capacity) return;
  const uint32_t limit = model().weights.config.context_length;
  const char* const remedy = model().weights.config.short_rope_limit != 0 ? " without --long-rope" : "";
  throw Error("the input has " + std::to_string(input) + " tokens, and " +
              (input > limit ? "the model's context holds " + std::to_string(limit) + remedy
                             : "the context holds " + std::to_string(capacity) + ": raise -c, or leave it out"));
}

Session ConfiguredModel::open(uint64_t input, uint64_t more) {
  check_fits(input);
  return {model(), context_options(model(), input + more, input)};
}

void ConfiguredModel::note_caveats() const {
  const Config& config = model().weights.config;
  if (given_capacity() > config.context_length) {
    note("note: -c passes the " + std::to_string(config.context_length) + " tokens that the model was made for; " +
         (config.is_encoder() ? "that limit stays" : "beyond them, expect poor text"));
  }
  if (config.is_encoder() && config.labels != 0 && !model().weights.text_tensors->pooler.weight) {
    note(
        "note: this reranker's file lacks BERT's pooler, which llama.cpp's converter leaves out, so its scores are not "
        "the checkpoint's; run the checkpoint itself, with -hf or `nofloat convert`");
  }
  if (mode() == Mode::kLossless || model().weights.quantised_matrices != 0) return;
  note(
      "note: this file has no quantised matrix, so its products stay lossless; for the 8-bit path, run `nofloat "
      "convert " +
      printable(files().paths()[0]) + " -o q8_0.gguf --type q8_0`");
}

std::string ConfiguredModel::label(const ContextOptions& options) const {
  return std::string(kModeNames[static_cast<size_t>(options.mode)]) + ", " + options.kernels->name + ", " +
         count_text(threads(), "thread");
}

void describe_context(const ContextOptions& options, JsonWriter& json) {
  json.member("mode", kModeNames[static_cast<size_t>(options.mode)]).member("kernel", options.kernels->name);
  json.member("arithmetic_version", nf_arithmetic_version());
}

}  // namespace nf
