// host/settings/configured_model.cpp: loads the model, and sizes each context to its job.
#include "host/settings/configured_model.h"

#include <map>
#include <mutex>

#include "cli/terminal.h"
#include "host/hub/hub.h"
#include "host/os/permissions.h"

namespace nf::cli {

uint32_t thread_count(const Arguments& arguments) {
  const int32_t given = arguments.integer(kThreads, 0, -1, int32_t{ThreadPool::kMaxThreads});
  return given > 0 ? static_cast<uint32_t>(given) : default_thread_count();
}

std::string model_path(const Arguments& arguments, ThreadPool& pool) {
  if (arguments.has(kModel) == arguments.has(kRepository)) {
    throw Error(std::string(arguments.has(kModel) ? "two models" : "no model") +
                ": give either -m FILE or -hf OWNER/NAME");
  }
  if (arguments.has(kModel)) {
    if (arguments.has(kRepositoryFile)) throw Error("-hff names a file in a repository, so it goes with -hf, not -m");
    return arguments.required(kModel);
  }
  const InputPermissions apart;  // what is fetched holds nothing of the prompt
  Hub hub = Hub::from_environment();
  hub.executor = pool.executor();
  return hub.fetch(arguments.required(kRepository), arguments.text(kRepositoryFile).value_or(""));
}

Digest model_hash(const ModelFiles& files) {
  static std::mutex mutex;
  static std::map<std::vector<MappedFile::Identity>, Digest> known;
  std::vector<MappedFile::Identity> stamps;
  for (const MappedFile& part : files.mappings()) stamps.push_back(part.identity());
  const std::lock_guard lock(mutex);
  if (!known.contains(stamps)) known[stamps] = hash_model(files);
  return known[stamps];
}

Settings::Settings(const Arguments& arguments, Mode default_mode)
    : mode_(static_cast<Mode>(arguments.choice(kMode, static_cast<size_t>(default_mode), kModeNames))),
      batch_(arguments.integer(kBatch, ContextOptions::kDefaultBatch, 1U, Config::kMaxContext)),
      threads_(thread_count(arguments)),
      pool_(threads_) {
  if (const auto name = arguments.text(kKernel)) check(find_kernels(*name, detect_cpu(), kernels_));
  if (arguments.has(kContextSize)) capacity_ = arguments.integer(kContextSize, 0U, 0U, Config::kMaxContext);
  if (const auto given = arguments.text(kOverrideKey)) {
    constexpr std::string_view kKey = "tokenizer.ggml.pre=str:";
    if (!given->starts_with(kKey) || *given == kKey)
      throw Error("--override-kv takes only tokenizer.ggml.pre=str:NAME, not \"" + printable(*given) + "\"");
    pre_tokenizer_ = lower_case(given->substr(kKey.size()));
  }
}

nf_model_options Settings::model_options(uint32_t skip) { return {skip, platform_of(pool_), pre_tokenizer_.c_str()}; }

nf_context_options Settings::context_options(const nf_model& model, uint64_t wanted, uint64_t longest_input) {
  const uint32_t limit = model.weights.config.context_length;
  const auto sized = static_cast<uint32_t>(min<uint64_t>(wanted, limit));
  return {.mode = static_cast<int32_t>(mode_),
          .capacity = capacity_ == 0U ? limit : capacity_.value_or(sized),
          .batch = static_cast<uint32_t>(min<uint64_t>(batch_, max<uint64_t>(longest_input, 1))),
          .kernel = kernels_ != nullptr ? kernels_->name : nullptr,
          .platform = platform_of(pool_)};
}

Engine::Engine(const Arguments& arguments, Mode default_mode)
    : Settings(arguments, default_mode), model_(model_path(arguments, pool()), model_options()) {
  arguments.check_outputs(files().paths());
  check(model().weights_status, files().paths()[0]);
}

void Engine::check_fits(uint64_t input) {
  const uint32_t capacity = context_options(model(), input, input).capacity;
  if (input <= capacity) return;
  const uint32_t limit = model().weights.config.context_length;
  throw Error("the input has " + std::to_string(input) + " tokens, and " +
              (input > limit ? "the model's context holds " + std::to_string(limit)
                             : "the context holds " + std::to_string(capacity) + ": raise -c, or leave it out"));
}

Session Engine::open(uint64_t input, uint64_t more) {
  check_fits(input);
  return {model(), context_options(model(), input + more, input)};
}

void Engine::note_caveats() const {
  if (const uint32_t limit = model().weights.config.context_length; given_capacity() > limit) {
    note("note: -c passes the " + std::to_string(limit) +
         " tokens that the model was made for; beyond them, expect poor text");
  }
  if (mode() == Mode::kLossless || model().weights.quantised_matrices != 0) return;
  note(
      "note: this file has no quantised matrix, so its products stay lossless; for the 8-bit path, run `nofloat "
      "convert " +
      printable(files().paths()[0]) + " -o q8_0.gguf --type q8_0`");
}

std::string Engine::label(const ContextOptions& options) const {
  return std::string(kModeNames[static_cast<size_t>(options.mode)]) + ", " + options.kernels->name + ", " +
         std::to_string(threads()) + (threads() == 1 ? " thread" : " threads");
}

void Engine::describe(const ContextOptions& options, JsonWriter& json) {
  json.member("mode", kModeNames[static_cast<size_t>(options.mode)]).member("kernel", options.kernels->name);
  json.member("arithmetic_version", nf_arithmetic_version());
}

}  // namespace nf::cli
