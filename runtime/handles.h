// runtime/handles.h: what the C API's handles hold.
#pragma once

#include "runtime/generate/generate.h"
#include "tokenizer/tokenizer.h"

// A model file's two halves, either of which may be missing.
struct nf_model {
  static constexpr uint32_t kOpen = 0x6C646F6D;

  // `parts` are the parts of a split file, or the one file, and must outlive the model.
  nf::Status plan(nf::Span<const nf::gguf::File> parts, const nf_model_options& options, nf::Arena& arena);
  // After a plan that fitted its arena. The two halves may load at the same time, and `finish` follows both.
  nf::Status load_weights(nf::Span<const nf::gguf::File> parts, const nf_platform& platform);
  void load_tokenizer();
  nf::Status finish(nf::Span<const nf::gguf::File> parts);

  uint32_t vocabulary() const { return weights_status.ok() ? weights.config.vocabulary : tokenizer.size(); }
  bool ends_generation(nf::Token token) const;
  nf::EncodeOptions encode_options(uint32_t flags) const;  // those of nf_tokenize

  uint32_t tag = 0;              // kOpen once it may be used
  void* owner = nullptr;         // set by the hosted helper that made it
  const void* loader = nullptr;  // the LoadedModel that holds it, if one does
  nf::gguf::File file;           // for nf_model_open, whose caller has only bytes
  nf::Span<const nf::gguf::File> files;
  nf::Poll poll;
  nf::Model weights;
  nf::Status weights_status;  // why the half is missing, if it is
  nf::Tokenizer tokenizer;
  nf::Status tokenizer_status;
  nf::Token declared_ends[3] = {nf::kNoToken, nf::kNoToken, nf::kNoToken};  // these serve without a tokenizer
  nf::Bytes suppressed;  // the ids that are never sampled, as little-endian int32
};

struct nf_context {
  static constexpr uint32_t kOpen = 0x74786574;

  nf_context() = default;
  nf_context(const nf_context&) = delete;
  nf_context& operator=(const nf_context&) = delete;
  // A context and its drafter may be destroyed in either order.
  ~nf_context() {
    if constexpr (nf::kHasVectorKernels) {
      if (drafts_for != nullptr) drafts_for->set_drafter(nullptr);
      set_drafter(nullptr);
    }
  }

  // With a forward pass of its own, or in one that it shares with other contexts.
  nf::Status plan(const nf_model& opened, const nf::ContextOptions& options, nf::Arena& arena);
  void plan(const nf_model& opened, nf::Forward& shared, uint32_t capacity, nf::Arena& arena);
  // Reads the whole model file, the first time only.
  nf::Status find_fingerprint();
  // Null, or a context that check_drafter accepts.
  void set_drafter(nf_context* other);

  uint32_t tag = 0;
  bool busy = false;  // inside a call, and so perhaps inside one of its callbacks
  void* owner = nullptr;
  const nf_model* model = nullptr;
  nf::Forward forward;  // unused if it shares one
  nf::Sequence sequence;
  nf::Span<nf::Sampler> sampler;  // one
  nf::Follower follower;
  nf::Generator generator;
  uint64_t fingerprint = 0;  // of the model; 0 until a saved state needs it
  // These three are null in a build with no vector kernels, which never drafts.
  nf::ModelDrafter* model_drafter = nullptr;  // holds the draft, even with no draft model
  nf_context* drafter = nullptr;
  nf_context* drafts_for = nullptr;
};

namespace nf {

Status check_handle(const nf_model* model);
Status check_handle(const nf_context* context);
// Whether the second may draft for the first.
Status check_drafter(const nf_model& target, const nf_model& drafter);
Status check_drafter(const nf_context& target, const nf_context& drafter);
// Checks the options, and fills in their defaults.
Status read_options(const nf_model& model, const nf_context_options& options, ContextOptions& chosen);
// An error that names the argument unless `given`.
Status require(bool given, const char* argument);
// An error that names the token's `role` unless it is in the vocabulary.
Status check_id(const nf_model& model, Token token, const char* role);
// Fills `error`, if there is one of each, and returns the status's code.
nf_code report(const Status& status, nf_error* error);

// Marks the contexts as busy, and counts those that it has marked.
Status hold(Span<nf_context* const> contexts, size_t& held);

// For a call that may change the contexts, and so may not be made from inside another.
template <class Body>
nf_code change(Span<nf_context* const> contexts, nf_error* error, Body body) {
  size_t held = 0;
  Status status = hold(contexts, held);
  if (status.ok()) status = body();
  for (nf_context* context : contexts.first(held)) context->busy = false;
  return report(status, error);
}

template <class Body>
nf_code change(nf_context* context, nf_error* error, Body body) {
  return change({&context, 1}, error, body);
}

template <class Options>
Options or_defaults(const Options* options) {
  return options != nullptr ? *options : Options{};
}

}  // namespace nf
