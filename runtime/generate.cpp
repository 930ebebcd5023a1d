// runtime/generate.cpp: picks, appends and streams tokens until there is a reason to stop.
#include "runtime/generate.h"

#include "runtime/stop_strings.h"
#include "tokenizer/decoder.h"

namespace nf {
namespace {

constexpr int32_t kGoOn = -1;

// The sampler, with its options checked and its bans found.
class Picker {
 public:
  Picker(nf_context& context, const nf_sampling& sampling) : context_(context), sampling_(sampling) {}

  Status prepare() {
    const uint32_t searched = sampling_.ignore_eos != 0 ? context_.model->vocabulary() : 0;
    for (Token token = 0; static_cast<uint32_t>(token) < searched; ++token) {
      if (!context_.model->ends_generation(token)) continue;
      if (banned_count_ == Sampler::kMostBanned) {
        return {.code = Code::kUnsupported, .what = "cannot ignore more than {a} end tokens", .a = banned_count_};
      }
      banned_[banned_count_++] = token;
    }
    return check_sampling(sampling_);
  }

  Status pick(Token& token) {
    Context& sequence = context_.sequence;
    Span<const int32_t> logits;
    NF_TRY(sequence.top_logits(Sampler::ranks_read(sampling_, banned_count_), logits));
    token = context_.sampler[0].pick(*sequence.options().kernels, logits, sequence.tokens(), sampling_,
                                     {banned_, banned_count_}, sequence.options().executor.poll);
    return token != kNoToken ? Status{} : Status{Code::kCancelled, "cancelled"};
  }

 private:
  nf_context& context_;
  nf_sampling sampling_;
  Token banned_[Sampler::kMostBanned];
  size_t banned_count_ = 0;
};

// Takes tokens to the caller's callbacks, through the decoder and the stop strings.
class Stream {
 public:
  Stream(const nf_model& model, const nf_generation& generation)
      : model_(model),
        generation_(generation),
        decoder_(model.tokenizer),
        stops_({generation.stop_strings, generation.stop_string_count}) {}

  Status check() const {
    NF_TRY(require(generation_.stop_strings != nullptr || generation_.stop_string_count == 0, "stop_strings"));
    NF_TRY(require(generation_.stop_tokens != nullptr || generation_.stop_token_count == 0, "stop_tokens"));
    for (const Token token : stop_tokens()) {
      if (static_cast<uint32_t>(token) < model_.vocabulary()) continue;
      return {.code = Code::kBadArgument,
              .what = "the stop id {a} is outside the vocabulary of {b}",
              .a = static_cast<uint32_t>(token),
              .b = model_.vocabulary()};
    }
    if (needs_text()) NF_TRY(model_.tokenizer_status);
    return stops_.check();
  }

  Status push(Token token) {
    if (generation_.on_token != nullptr && generation_.on_token(generation_.user, token) != 0) stop(NF_STOP_CALLER);
    bool ends = model_.ends_generation(token);
    for (const Token other : stop_tokens()) ends = ends || token == other;
    if (ends) stop(NF_STOP_EOS);
    // An embedding may be padded with rows that have no text.
    if (ends || !needs_text() || !model_.tokenizer.contains(token)) return {};
    return decoder_.push(token, [this](Text part) { filter(part); });
  }

  void finish() {
    if (!needs_text()) return;
    filter(decoder_.finish());
    emit(stops_.held());
  }

  // The first reason stands.
  void stop(int32_t reason) { reason_ = reason_ == kGoOn ? reason : reason_; }
  int32_t reason() const { return reason_; }

 private:
  Span<const Token> stop_tokens() const { return {generation_.stop_tokens, generation_.stop_token_count}; }
  bool needs_text() const { return generation_.on_text != nullptr || generation_.stop_string_count != 0; }

  void filter(Text part) {
    stops_.push(part, [this](Text released) { emit(released); });
    if (stops_.found()) stop(NF_STOP_STRING);
  }

  void emit(Text text) {
    if (text.empty() || generation_.on_text == nullptr || declined_) return;
    declined_ = generation_.on_text(generation_.user, text.data(), text.size()) != 0;
    if (declined_) stop(NF_STOP_CALLER);
  }

  const nf_model& model_;
  const nf_generation& generation_;
  Decoder decoder_;
  StopStrings stops_;
  int32_t reason_ = kGoOn;
  bool declined_ = false;  // the caller wants no more text
};

Status step(Context& sequence, Picker& picker, Stream& stream) {
  Token token = kNoToken;
  NF_TRY(picker.pick(token));
  NF_TRY(sequence.append(token, Origin::kGenerated));
  return stream.push(token);
}

}  // namespace

Status sample(nf_context& context, const nf_sampling& sampling, Token& token) {
  Picker picker(context, sampling);
  NF_TRY(picker.prepare());
  return picker.pick(token);
}

Status generate(nf_context& context, const nf_generation& generation, int32_t& stop_reason) {
  Picker picker(context, generation.sampling);
  Stream stream(*context.model, generation);
  NF_TRY(picker.prepare());
  NF_TRY(stream.check());

  Context& sequence = context.sequence;
  Status status;
  for (uint32_t count = 0; status.ok() && stream.reason() == kGoOn; ++count) {
    if (count != 0 && count == generation.max_tokens) {
      stream.stop(NF_STOP_LENGTH);
    } else if (sequence.size() == sequence.options().capacity) {
      stream.stop(NF_STOP_CONTEXT_FULL);
    } else {
      status = step(sequence, picker, stream);
    }
  }
  stream.finish();
  if (status.ok()) stop_reason = stream.reason();
  return status;
}

}  // namespace nf
