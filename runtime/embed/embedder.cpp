// runtime/embed/embedder.cpp: packs texts into passes, pools their outputs, and finishes each vector or score.
#include "runtime/embed/embedder.h"

#include "fixedpoint/elementary.h"

namespace nf {
namespace {

constexpr uint32_t kShortText = 8;  // tokens; shorter texts do not fill a batch

// Takes room for the keys and values of one text. No layer reads another's, so they all share the same bytes.
const KvHead* plan_heads(const Config& config, const ContextOptions& options, uint32_t tokens, Arena& arena) {
  if (options.is_fast_encoder(config)) return nullptr;
  uint32_t count = 0;
  for (uint32_t layer = 0; layer < config.layers; ++layer)
    for_cache_heads(config.describe(layer), [&count](const KvHead& /*head*/) { ++count; });
  const Span<KvHead> heads = arena.take<KvHead>(count);
  const Arena start = arena;
  count = 0;
  for (uint32_t layer = 0; layer < config.layers; ++layer) {
    Arena own = start;
    for_cache_heads(config.describe(layer), [&](KvHead head) {
      head.plan(options.cache_codes(), tokens, own);
      if (!heads.empty()) heads[count++] = head;
    });
    if (own.needed() > arena.needed()) arena = own;
  }
  return heads.data();
}

Status check_layers(const Config& config) {
  if (config.architecture == nullptr) return {Code::kBadArgument, "the model was not planned"};
  if (config.recurrent_mixer == nullptr && config.caching_layers == config.layers) return {};
  return {Code::kUnsupported, "this {name} model cannot embed or rank: use a model that was made for that",
          config.architecture->name};
}

// x / |x|, from Q24 to Q30. Zeros stay zeros.
void scale_to_unit(const Kernels& kernels, Span<int64_t> x) {
  Wide squares{};
  for (const int64_t value : x) squares += multiply(value, value);
  if (squares == Wide{}) return;
  const int dropped = max(bit_width(squares) - 60, 0);
  Dyadic factor = rsqrt({static_cast<int64_t>((squares >> dropped).low), dropped});
  factor.exponent += kUnitFractionBits;
  kernels.scale(x.data(), factor, x.size());
}

Digest digest_of(Mode mode, const EmbedOptions& options, Span<const Token> tokens, uint32_t second,
                 Span<const int32_t> values) {
  Sha256 hash;
  hash.add_number(kArithmeticVersion);
  const uint8_t settings[] = {static_cast<uint8_t>(mode), static_cast<uint8_t>(options.pooling),
                              static_cast<uint8_t>(options.fraction_bits())};
  hash.add(settings);
  hash.add_number(static_cast<uint32_t>(tokens.size()));
  hash.add_number(second);
  hash.add_numbers(tokens);
  hash.add_numbers(values);
  return hash.finish();
}

// The first position of type 1, or the text's size if it has none.
uint32_t second_of(const Config& config, const TokenText& text) {
  return static_cast<uint32_t>(config.token_types > 1 && text.second != 0 ? text.second : text.tokens.size());
}

}  // namespace

Status Embedder::plan(const Model& model, const ContextOptions& options, Arena& arena) {
  const Config& config = model.config;
  *this = {};
  NF_TRY(check_layers(config));
  if (const uint32_t limit = min(config.context_length, kMaxTokens); options.capacity > limit) {
    return {.code = Code::kBadArgument,
            .what = "a text of {a} tokens is too long: this model takes {b} at most",
            .a = options.capacity,
            .b = limit};
  }
  NF_TRY(forward_.plan_for_texts(model, options, arena));
  batch_ = min(options.batch, forward_.options().batch);

  const uint32_t texts = divide_up(batch_, kShortText);
  const auto bytes_for = [&](uint32_t tokens) {
    Arena measured;
    plan_heads(config, options, tokens, measured);
    return measured.needed();
  };
  pasts_ = arena.take<TextPast>(texts);
  past_memory_ = arena.take<uint8_t>(max(bytes_for(options.capacity), texts * bytes_for(kShortText)));
  Buffers buffers(arena, texts);
  pooled_ = buffers.take(config.width);
  hidden_ = buffers.take(max(config.width, config.dense_size));
  return {};
}

Status Embedder::check_embed(const Model& model, const EmbedOptions& options) {
  NF_TRY(check_layers(model.config));
  if (options.pooling >= Pooling::kRank) return {Code::kBadArgument, "a vector's pooling is mean, cls or last"};
  const Pooling pooling = options.pooling != Pooling::kNone ? options.pooling : model.pooling();
  if (pooling == Pooling::kRank) {
    return {Code::kBadArgument,
            "this model scores pairs of texts, and makes no vectors: use `nofloat rerank` (nf_rerank)"};
  }
  if (pooling == Pooling::kNone) {
    return {Code::kBadArgument,
            "this model's file names no pooling: use an embedding model, or say how this one was trained with "
            "--pooling mean, cls or last"};
  }
  if (options.dimensions <= model.dimensions()) return {};
  return {.code = Code::kBadArgument,
          .what = "{a} dimensions are too many: this model has {b}",
          .a = options.dimensions,
          .b = model.dimensions()};
}

Status Embedder::check_rerank(const Model& model) {
  const uint32_t labels = model.config.labels;
  if (labels == 0) {
    return {Code::kBadArgument,
            "this model has no ranking head: use a reranker, or compare the vectors of `nofloat embed` (nf_embed)"};
  }
  if (labels <= 2) return {};
  return {.code = Code::kUnsupported,
          .what = "this model is a classifier with {a} labels: use a reranker, which has one or two",
          .a = labels};
}

Status Embedder::check_room(size_t texts, uint32_t dimensions, size_t values) {
  const uint64_t needed = uint64_t{dimensions} * texts;
  if (needed <= values) return {};
  return {.code = Code::kArenaTooSmall,
          .what = "the results have {a} values, and there is room for {b}",
          .a = needed,
          .b = values};
}

Status Embedder::check(const TokenText& text) const {
  if (text.tokens.size() > options().capacity) {
    const char* what = options().capacity == model().config.context_length
                           ? "the text has {a} tokens, and this model takes {b} at most"
                           : "the text has {a} tokens, and the embedder's capacity is {b}";
    return {.code = Code::kContextFull, .what = what, .a = text.tokens.size(), .b = options().capacity};
  }
  if (text.second > text.tokens.size()) {
    return {.code = Code::kBadArgument,
            .what = "the second text starts at token {a}, and the pair has only {b}",
            .a = text.second,
            .b = text.tokens.size()};
  }
  for (size_t position = 0; position < text.tokens.size(); ++position) {
    if (static_cast<uint32_t>(text.tokens[position]) < model().config.vocabulary) continue;
    return {.code = Code::kBadArgument,
            .what = "the token at position {a} is not one of the model's {b}",
            .a = position,
            .b = model().config.vocabulary};
  }
  return {};
}

Status Embedder::embed(Span<const TokenText> texts, const EmbedOptions& options, Span<int32_t> values,
                       Span<Digest> digests) {
  done_ = 0;
  NF_TRY(check_embed(model(), options));
  EmbedOptions chosen = options;
  if (chosen.pooling == Pooling::kNone) chosen.pooling = model().pooling();
  if (chosen.dimensions == 0) chosen.dimensions = model().dimensions();
  return run({texts, chosen, values, digests});
}

Status Embedder::rerank(Span<const TokenText> texts, Span<int32_t> scores, Span<Digest> digests) {
  done_ = 0;
  NF_TRY(check_rerank(model()));
  return run({texts, {Pooling::kRank, 1, false}, scores, digests});
}

Status Embedder::run(const Job& job) {
  NF_TRY(check_room(job.texts.size(), job.options.dimensions, job.values.size()));
  if (!job.digests.empty() && job.digests.size() < job.texts.size())
    return {Code::kBadArgument, "there are fewer digests than texts"};

  // After a range error the texts go one by one, so that the error is the first bad text's own.
  bool alone = false;
  while (done_ < job.texts.size()) {
    NF_TRY(check(job.texts[done_]));
    const uint32_t count = pack(alone ? job.texts.slice(done_, 1) : job.texts.from(done_), job.options.pooling);
    const Status status = run_pass(job, count);
    if (status.code == Code::kOutOfRange && count > 1) {
      alone = true;
    } else {
      NF_TRY(status);
    }
  }
  return {};
}

// Fills a pass with the first text, which is good, and as many more as fit. Returns how many it took.
uint32_t Embedder::pack(Span<const TokenText> texts, Pooling pooling) {
  const Config& config = model().config;
  if (pooling == Pooling::kRank) pooling = config.is_encoder() ? Pooling::kFirst : Pooling::kLast;
  forward_.start(options().mode == Mode::kW8a8 ? Precision::kEightBit : Precision::kLossless);
  Arena memory(past_memory_.data(), past_memory_.size());
  uint32_t count = 0;
  for (; count < min(texts.size(), pasts_.size()); ++count) {
    const TokenText& text = texts[count];
    if (count != 0 && (!check(text).ok() || forward_.pass().tokens() + text.tokens.size() > batch_)) break;
    const auto size = static_cast<uint32_t>(text.tokens.size());
    pasts_[count] = {
        {plan_heads(config, options(), size, memory)}, size, second_of(config, text), forward_.pass().tokens()};
    if (!memory.fits()) break;
    for (uint32_t position = 0; position < size; ++position) {
      const bool is_output = pooling == Pooling::kMean || position == (pooling == Pooling::kFirst ? 0 : size - 1);
      forward_.pass().add({position, text.tokens[position], is_output, &pasts_[count], nullptr});
    }
  }
  return count;
}

Status Embedder::run_pass(const Job& job, uint32_t count) {
  NF_TRY(forward_.run());
  eight_bit_products_ += forward_.eight_bit_products();
  pool(count);
  NF_TRY(apply_head(job.options.pooling, count));
  for (uint32_t text = 0; text < count; ++text) NF_TRY(write_result(job, pooled_[text]));
  return {};
}

// The mean of each text's outputs, from their exact sum.
void Embedder::pool(uint32_t count) {
  const Pass& pass = forward_.pass();
  uint32_t token = 0;
  for (uint32_t text = 0; text < count; ++text) {
    const Span<int64_t> sum(pooled_[text], pooled_.width);
    fill(sum.data(), sum.size(), 0);
    int64_t outputs = 0;
    for (; token < pass.tokens() && pass.row(token).past == &pasts_[text]; ++token) {
      if (!pass.row(token).is_output) continue;
      pass.kernels().add(sum.data(), pass.normed[token], sum.size());
      ++outputs;
    }
    if (outputs <= 1) continue;
    for (int64_t& value : sum) {
      const int64_t raised = value + outputs / 2;
      value = raised / outputs - (raised % outputs < 0 ? 1 : 0);
    }
  }
}

// Takes the pooled vectors through the ranking head or any dense layers, as a lossless pass with a row for each text.
Status Embedder::apply_head(Pooling pooling, uint32_t count) {
  const Config& config = model().config;
  if (!kPoolingBuilt || (pooling != Pooling::kRank && config.dense_size == 0)) return {};
  Pass& pass = forward_.pass();
  pass.start(Precision::kLossless);
  for (uint32_t text = 0; text < count; ++text) pass.add({0, 0, true, &pasts_[text], nullptr});
  const auto project = [&pass](const Weights& weights, Vectors x, Vectors out) {
    pass.project(Stage::kHead, x.part(0, weights.weight.columns),
                 {weights, out.part(0, weights.weight.rows), Step::kOutputNorm});
  };
  const TextTensors& tensors = *model().text_tensors;
  if (pooling != Pooling::kRank) {
    project(tensors.dense_up, pooled_, hidden_);
    project(tensors.dense_down, hidden_, pooled_);
  } else {
    const bool has_pooler = static_cast<bool>(tensors.pooler.weight);
    if (has_pooler) project(tensors.pooler, pooled_, hidden_);
    pass.for_tokens([&](uint32_t text, Pass::Worker& /*worker*/) {
      for (uint32_t i = 0; i < config.width; ++i)
        hidden_[text][i] = has_pooler ? tanh(hidden_[text][i]) : pooled_[text][i];
    });
    project(tensors.classifier, hidden_, pooled_);
  }
  pass.mark_stage(Stage::kOutside);
  if (pass.status().code != Code::kOutOfRange) return pass.status();
  return {Code::kOutOfRange, "a value is out of range in the layers that follow the pooling"};
}

// For text number `done_`, which it then counts.
Status Embedder::write_result(const Job& job, int64_t* vector) {
  const Config& config = model().config;
  const Kernels& kernels = *options().kernels;
  const TokenText& text = job.texts[done_];
  const Span<int64_t> kept(vector, job.options.dimensions);
  // Of two labels, the relevant one is an encoder's second and a decoder's first, which is "yes".
  if (job.options.pooling == Pooling::kRank && config.labels == 2)
    kept[0] = config.is_encoder() ? vector[1] - vector[0] : vector[0] - vector[1];
  if (text.tokens.empty()) fill(kept.data(), kept.size(), 0);
  if (job.options.unit) {
    scale_to_unit(kernels, kept);
  } else {
    for (int64_t& value : kept) value = round_shift(value, kFractionBits - kLogitFractionBits);
  }
  if (kernels.magnitudes(kept.data(), kept.size()) > INT32_MAX)
    return {Code::kOutOfRange, "a score or an unscaled value is out of range, at 2048 or more"};
  const Span<int32_t> values = job.values.slice(done_ * kept.size(), kept.size());
  kernels.narrow(kept.data(), values.data(), kept.size());
  if (!job.digests.empty())
    job.digests[done_] = digest_of(options().mode, job.options, text.tokens, second_of(config, text), values);
  ++done_;
  return {};
}

}  // namespace nf
