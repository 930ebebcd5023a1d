// host/settings/configured_model.h: the model, thread pool and context options that the common settings ask for.
#pragma once

#include "host/hashing.h"
#include "host/json/json_writer.h"
#include "host/session.h"
#include "host/settings/settings.h"

namespace nf {

inline constexpr Flag kModel{"-m", "--model", "FILE", "a GGUF file"};
inline constexpr Flag kRepository{"-hf", "--hf-repo", "OWNER/NAME",
                                  "a model on Hugging Face, fetched once; :Q4_K_M after it picks a GGUF file, and "
                                  "@REVISION before that a commit"};
inline constexpr Flag kRepositoryFile{"-hff", "--hf-file", "FILE", "a GGUF file in that repository, by its name"};
inline constexpr Flag kOverrideKey{"", "--override-kv", "KEY=str:TEXT",
                                   "only tokenizer.ggml.pre=str:NAME, for a file that lacks its splitting rule"};
inline constexpr Flag kLongRopeFlag{"", "--long-rope", "",
                                    "Phi's RoPE factors for long contexts; they change every result"};
inline constexpr Flag kMode{"", "--mode", "MODE", "lossless (the default), w8a8 or hybrid"};
inline constexpr Flag kKernel{"", "--kernel", "NAME", "portable, avx2, ... (default: the fastest that this CPU runs)"};
inline constexpr Flag kThreads{"-t", "--threads", "N", "threads; 0 or -1 is one for each core (the default)"};
inline constexpr Flag kBatch{"-b", "--batch-size", "N", "the most tokens in one pass (default 256)"};
inline constexpr Flag kContextSize{"-c", "--ctx-size", "N",
                                   "tokens of context; 0 is the model's limit (default: what the job needs)"};

inline FlagGroup model_flags() {
  return {"Model", {kModel, kRepository, kRepositoryFile, kOverrideKey, kLongRopeFlag}};
}
// A command may give the mode and the context size its own help text.
inline FlagGroup engine_flags(const Flag& mode = kMode, const Flag& context_size = kContextSize) {
  return {"Engine (only the mode changes a result)", {mode, kKernel, kThreads, kBatch, context_size}};
}

uint32_t thread_count(const Settings& settings);
// Downloads a model that -hf names, unless it is in the cache.
std::string model_path(const Settings& settings, ThreadPool& pool);
// Hub::fetch, with the hub that the environment names.
std::string fetch_model(const std::string& repository, const std::string& file, ThreadPool& pool);
// hash_model, cached for as long as the files do not change.
Digest model_hash(const ModelFiles& files);

// Mode, kernels, threads, batch and context size, read and checked before the model is loaded.
class RuntimeOptions {
 public:
  explicit RuntimeOptions(const Settings& settings, Mode default_mode = Mode::kLossless,
                          std::optional<bool> long_rope = {});

  Mode mode() const { return mode_; }
  uint32_t threads() const { return threads_; }
  std::optional<uint32_t> given_capacity() const { return capacity_; }
  ThreadPool& pool() { return pool_; }
  nf_model_options model_options(uint32_t skip = 0);  // NF_SKIP_* bits
  // For a job that needs a context of `wanted` tokens, and evaluates at most `longest_input` of them in one call.
  nf_context_options context_options(const nf_model& model, uint64_t wanted, uint64_t longest_input);

 private:
  Mode mode_;
  bool long_rope_;
  std::string pre_tokenizer_;         // empty for the file's own
  const Kernels* kernels_ = nullptr;  // null for the fastest
  uint32_t batch_;
  std::optional<uint32_t> capacity_;
  uint32_t threads_;
  ThreadPool pool_;
};

enum class Encoders : uint8_t { kRefused, kAllowed };

// Throws if the model cannot run, or if one of the settings' outputs would replace its file.
void check_model(const LoadedModel& model, const Settings& settings, Encoders encoders);

// A model that is loaded, with the options for its contexts.
class ConfiguredModel : public RuntimeOptions {
 public:
  // For work that needs logits, so an encoder is an Error. `long_rope` stands in for the flag.
  explicit ConfiguredModel(const Settings& settings, Mode default_mode = Mode::kLossless,
                           std::optional<bool> long_rope = {})
      : ConfiguredModel(settings, Encoders::kRefused, default_mode, long_rope) {}
  ConfiguredModel(const Settings& settings, Encoders encoders, Mode default_mode = Mode::kLossless,
                  std::optional<bool> long_rope = {});

  const nf_model& model() const { return model_.handle(); }
  const ModelFiles& files() const { return model_.files(); }
  // An input of more tokens than a context may hold is an Error.
  void check_fits(uint64_t input);
  // A context for `input` tokens, which must fit, and up to `more` after them.
  Session open(uint64_t input, uint64_t more);
  // Prints a note if the mode can make no difference with this file, or -c passes the model's limit.
  void note_caveats() const;

  // "w8a8, avx2, 2 threads"
  std::string label(const ContextOptions& options) const;

 private:
  LoadedModel model_;
};

// Writes the members `mode`, `kernel` and `arithmetic_version`.
void describe_context(const ContextOptions& options, JsonWriter& json);

}  // namespace nf
