// host/session.cpp: measures each handle's arena, and allocates that much.
#include "host/session.h"

#include <algorithm>
#include <future>

namespace nf {

ApiError::ApiError(const nf_error& error, std::string_view subject)
    : Error((subject.empty() ? "" : printable(subject) + ": ") + error.message, static_cast<Code>(error.code)),
      error_(error) {}

void check_api(const Status& status, std::string_view subject) {
  if (nf_error error; report(status, &error) != NF_OK) throw ApiError(error, subject);
}

nf_platform platform_of(ThreadPool& pool) {
  const Executor executor = pool.executor();
  return {executor.parallel_for, executor.user, executor.workers, nullptr, nullptr};
}

LoadedModel::LoadedModel(const std::string& path, const nf_model_options& options) : files_(path) {
  const auto check_file = [&path](const Status& status) { check_api(status, path); };
  Arena measured;
  check_file(nf_model().plan(files_.parts(), options, measured));
  memory_ = allocate(measured.needed());
  Arena arena(memory_.get(), static_cast<size_t>(measured.needed()));
  check_file(handle_.plan(files_.parts(), options, arena));
  // The tokenizer loads on one thread, so it does that beside the weights. A poll must stay on the caller's thread.
  const bool in_parallel = options.skip == 0 && options.platform.workers > 1 && options.platform.poll == nullptr;
  auto tokenizer =
      std::async(in_parallel ? std::launch::async : std::launch::deferred, [this] { handle_.load_tokenizer(); });
  check_file(handle_.load_weights(files_.parts(), options.platform));
  tokenizer.get();
  check_file(handle_.finish(files_.parts()));
  measured.take<nf_model>(1);
  arena_bytes_ = measured.needed();
  handle_.loader = this;
}

const nf_token_index* LoadedModel::token_index() const {
  const std::lock_guard lock(index_mutex_);
  if (index_ != nullptr) return index_;
  size_t size = 0;
  call_api(nf_token_index_size, &handle_, &size);
  index_memory_ = allocate(size);
  call_api(nf_token_index_open, &handle_, index_memory_.get(), size, &index_);
  return index_;
}

std::vector<Token> encode_with_retries(const Tokenizer& tokenizer, uint64_t text_bytes, uint64_t max_count,
                                       const EncodeInto& encode) {
  // The first try fits any text up to this size, and ordinary text of any size.
  constexpr uint64_t kSmallText = 1 << 18;
  const uint64_t full_scratch = Tokenizer::scratch_bytes(text_bytes);
  uint64_t scratch_size = Tokenizer::scratch_bytes(min(text_bytes, kSmallText));
  uint64_t capacity = min(max_count, tokenizer.max_tokens(min(text_bytes, kSmallText + text_bytes / 3)));
  for (;;) {
    const Memory scratch = allocate(scratch_size);
    const Memory output = allocate(capacity * sizeof(Token));
    const Span<Token> tokens{reinterpret_cast<Token*>(output.get()), static_cast<size_t>(capacity)};
    size_t count = 0;
    const Status status = encode({scratch.get(), static_cast<size_t>(scratch_size)}, tokens, count);
    if (status.ok()) return {tokens.begin(), tokens.begin() + count};
    const uint64_t more_scratch = max(status.a, min(2 * scratch_size, full_scratch));
    if (status.code == Code::kArenaTooSmall && more_scratch > scratch_size) {
      scratch_size = more_scratch;
    } else if (status.code == Code::kContextFull) {
      capacity = min<uint64_t>(max_count, count);
    } else {
      check_api(status);
    }
  }
}

std::vector<Token> tokenize(const Tokenizer& tokenizer, std::string_view text, EncodeOptions options,
                            uint64_t max_count) {
  const auto encode = [&](Span<uint8_t> scratch, Span<Token> out, size_t& count) {
    options.stop_when_full = out.size() == max_count;
    return tokenizer.encode(text, options, scratch, out, count);
  };
  return encode_with_retries(tokenizer, text.size(), max_count, encode);
}

std::vector<Token> tokenize(const nf_model& model, std::string_view text, uint32_t flags, uint64_t max_count) {
  Token ends[2];
  size_t count = 0;
  call_api(nf_tokenize, &model, "", size_t{0}, flags, nullptr, size_t{0}, ends, size_t{2}, &count);  // only checks
  return tokenize(model.tokenizer, text, model.encode_options(flags), max_count);
}

std::string detokenize(const nf_model& model, Span<const Token> tokens, uint32_t flags) {
  size_t size = 0;
  nf_detokenize(&model, tokens.data(), tokens.size(), flags, nullptr, 0, &size, nullptr);  // only measures
  std::string text(size, '\0');
  call_api(nf_detokenize, &model, tokens.data(), tokens.size(), flags, text.data(), text.size(), &size);
  return text;
}

size_t rows_at_once(const Sequence& context) {
  constexpr size_t kMaxLogitBytes = size_t{64} << 20;
  const size_t fitting = kMaxLogitBytes / sizeof(int32_t) / context.model().config.vocabulary;
  return std::clamp<size_t>(fitting, 1, context.options().batch);
}

Session::Session(const nf_model& model, const nf_context_options& options) {
  ContextOptions chosen;
  check_api(read_options(model, options, chosen));
  memory_ = allocate_and_plan([&](Arena& arena) { return handle_->plan(model, chosen, arena); });
}

Session::Session(const nf_model& model, Forward& forward, uint32_t capacity) {
  memory_ = allocate_and_plan([&](Arena& arena) {
    handle_->plan(model, forward, capacity, arena);
    return Status{};
  });
}

std::string Session::save() const {
  size_t size = 0;
  call_api(nf_save, handle(), nullptr, size_t{0}, &size);
  std::string state(size, '\0');
  call_api(nf_save, handle(), state.data(), state.size(), &size);
  return state;
}

}  // namespace nf
