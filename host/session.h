// host/session.h: models and contexts of the C API that own their files, memory and threads.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "host/model_files.h"
#include "host/os/memory.h"
#include "host/os/thread_pool.h"
#include "runtime/handles.h"

namespace nf {

// A failed call of the C API, with its code.
class ApiError : public Error {
 public:
  explicit ApiError(const nf_error& error, std::string_view subject = {});
  const nf_error& error() const { return error_; }

 private:
  nf_error error_;
};

// Calls a function of the C API, and throws if it fails.
template <class Function, class... Arguments>
void call_api(Function function, Arguments... arguments) {
  nf_error error;
  if (function(arguments..., &error) != NF_OK) throw ApiError(error);
}

// Throws an ApiError unless the status is ok.
void check_api(const Status& status, std::string_view subject = {});

// Calls plan(arena) to measure, and again to carve the memory that it returns.
template <class Plan>
Memory allocate_and_plan(Plan plan) {
  Arena measured;
  check_api(plan(measured));
  Memory memory = allocate(measured.needed());
  Arena arena(memory.get(), static_cast<size_t>(measured.needed()));
  check_api(plan(arena));
  return memory;
}

// The pool must outlive whatever is given the platform.
nf_platform platform_of(ThreadPool& pool);

class LoadedModel {
 public:
  explicit LoadedModel(const std::string& path, const nf_model_options& options = {});
  LoadedModel(const LoadedModel&) = delete;
  LoadedModel& operator=(const LoadedModel&) = delete;

  nf_model& handle() { return handle_; }
  const nf_model& handle() const { return handle_; }
  const ModelFiles& files() const { return files_; }
  // What nf_model_size would state.
  uint64_t arena_bytes() const { return arena_bytes_; }
  // Built by the first call, on any thread.
  const nf_token_index* token_index() const;

 private:
  ModelFiles files_;
  uint64_t arena_bytes_ = 0;
  Memory memory_;
  nf_model handle_;
  mutable std::mutex index_mutex_;
  mutable Memory index_memory_;
  mutable nf_token_index* index_ = nullptr;
};

using EncodeInto = std::function<Status(Span<uint8_t> scratch, Span<Token> out, size_t& count)>;
// Calls `encode`, which acts as Tokenizer::encode, with small buffers first and larger ones if it asks. It gets room
// for at most `max_count` tokens.
std::vector<Token> encode_with_retries(const Tokenizer& tokenizer, uint64_t text_bytes, uint64_t max_count,
                                       const EncodeInto& encode);

// The first `max_count` tokens of a text. Scratch grows with the longest word, not with the whole text.
std::vector<Token> tokenize(const Tokenizer& tokenizer, std::string_view text, EncodeOptions options,
                            uint64_t max_count = UINT64_MAX);
// Likewise, with the flags and the errors of nf_tokenize.
std::vector<Token> tokenize(const nf_model& model, std::string_view text, uint32_t flags = 0,
                            uint64_t max_count = UINT64_MAX);
std::string detokenize(const nf_model& model, Span<const Token> tokens, uint32_t flags = 0);

// How many rows of logits to ask for at a time: a batch, up to 64 MiB.
size_t rows_at_once(const Sequence& context);

// A context in an arena of its own.
class Session {
 public:
  Session(const nf_model& model, const nf_context_options& options);
  // A context that shares the scratch of `forward` with others.
  Session(const nf_model& model, Forward& forward, uint32_t capacity);

  nf_context* handle() const { return handle_.get(); }
  Sequence& sequence() const { return handle_->sequence; }
  std::string save() const;

 private:
  Memory memory_;
  std::unique_ptr<nf_context> handle_ = std::make_unique<nf_context>();
};

}  // namespace nf
