// host/jobs/array_jobs.cpp: logits, embed and rerank, which run in parts between the request engine's steps.
#include <algorithm>

#include "host/jobs/job_runner.h"
#include "host/json/json_values.h"
#include "host/serve/json_request.h"

namespace nf {
namespace {

constexpr Flag kArrayFormat{"", "--format", "NAME", ""};
constexpr Flag kLastRows{"", "--last", "N", ""};

// Runs `work` on as many tokens as fit a turn, after `depth` earlier ones. It returns how many it took.
template <class Work>
void run_paced(PromptPacer& pacer, uint32_t depth, Work work) {
  const auto begin = std::chrono::steady_clock::now();
  const auto taken = static_cast<uint32_t>(work(pacer.tokens(false, depth)));
  pacer.record(taken, depth, std::chrono::steady_clock::now() - begin);
}

// Of a command's flags, those that are about the texts and the result, and neither give texts nor open the model.
std::vector<Flag> own_flags(const std::vector<FlagGroup>& groups, const TextFlags& texts) {
  std::vector<Flag> flags = flags_of(groups);
  const Names others = flag_keys(flags_of({model_flags(), engine_flags(), {"", texts.all()}}));
  std::erase_if(flags, [&](const Flag& flag) { return among(others, flag.key()); });
  return flags;
}

// A list of texts. All are framed before any is run, so that a bad one fails the job early.
class TextBatches {
 public:
  TextBatches(JsonDocument document, const Json& list, Framing framing)
      : document_(std::move(document)), list_(list), next_(list.begin()), framing_(std::move(framing)) {
    if (!list.is_array()) list.fail("should be a list");
  }

  // Returns whether any was left to frame.
  bool frame_some(const Framer& framer) {
    constexpr size_t kBytesInPart = size_t{1} << 20;
    if (next_ == list_.end()) return false;
    for (const size_t start = (*next_).range().first; next_ != list_.end(); ++next_) {
      const Json text = *next_;
      if (text.range().first - start >= kBytesInPart) break;
      SourceText source{place_of(framed_.size())};
      if (!text.is_string() && !text.is_array()) throw Error(source.place + " should be a text");
      if (text.is_string()) source.text = text.string();
      if (text.is_array()) source.ids = read_ids(text);
      framed_.push_back(framing_.frame(framer, source));
      if (!source.error.empty()) throw Error(source.error);
    }
    return true;
  }

  // Calls `run` with the next texts, whose results it adds to `digests`. Returns whether any are left.
  template <class Run>
  bool run_some(PromptPacer& pacer, Run run) try {
    run_paced(pacer, 0, [&](size_t room) {
      size_t tokens = 0;
      size_t end = digests.size();
      while (end < framed_.size() && tokens < room) tokens += framed_[end++].ids.size();
      run(Span<const FramedText>(framed_).first(end).from(digests.size()));
      return tokens;
    });
    return digests.size() < framed_.size();
  } catch (const InputError& error) {
    throw Error(place_of(digests.size() + error.index()) + ": " + error.what(), error.code());
  }

  // Adds the members `digests` and `tokens`, and those of the context.
  JobEvent result(JsonWriter& json, const TextEmbedder& embedder) const {
    json.key("digests").begin_array();
    for (const Digest& digest : digests) json.value(to_hex(digest.bytes));
    json.end_array().key("tokens").begin_array();
    for (const FramedText& text : framed_) json.value(text.ids.size());
    describe_context(embedder.options(), json.end_array());
    return {NF_EVENT_RESULT, json.end_object().text()};
  }

  std::vector<Digest> digests;

 private:
  std::string place_of(size_t index) const { return plain_key(list_.key()) + "[" + std::to_string(index) + "]"; }

  JsonDocument document_;
  Json list_;
  Json::Iterator next_;
  Framing framing_;
  std::vector<FramedText> framed_;
};

void describe_rows(size_t columns, VectorFormat format, int fraction_bits, JsonWriter& json) {
  json.member("dimensions", columns).member("format", kVectorFormatNames[static_cast<size_t>(format)]);
  if (format == VectorFormat::kFixed) json.member("fraction_bits", fraction_bits);
}

}  // namespace

void JobRunner::logits(const Call& call) {
  require_decoder();
  JsonSettings settings = read_line_settings(call.request, {kArrayFormat, kLastRows});
  settings.fall_back_on(*settings_);
  const auto format = static_cast<VectorFormat>(settings.choice(kArrayFormat, 0, kVectorFormatNames));
  if (format == VectorFormat::kInt8) settings.refuse(kArrayFormat, "logits are float32 or fixed");
  const uint32_t last = settings.integer(kLastRows, UINT32_MAX, 1U, UINT32_MAX);
  std::vector<Token> tokens = read_line_input(call.request, settings).prompt(loaded_.model());
  loaded_.check_fits(tokens.size());

  const size_t first_row = tokens.size() - min<size_t>(last, tokens.size());
  struct Run {
    Session session;
    std::vector<int32_t> rows{};  // kept between parts, since fresh pages cost more than the head
  };
  const auto run = std::make_shared<std::optional<Run>>();
  queue_.submit(call.job, [this, &job = call.job, tokens = std::move(tokens), first_row, format, run] {
    if (!*run) run->emplace(Run{loaded_.open(tokens.size(), 0)});
    Sequence& sequence = (*run)->session.sequence();
    std::vector<int32_t>& rows = (*run)->rows;
    const size_t width = loaded_.model().vocabulary();
    run_paced(pacer_, sequence.size(), [&](size_t room) {
      const size_t begin = sequence.size();
      const size_t end = std::min({begin + room, max(begin, first_row) + rows_at_once(sequence), tokens.size()});
      rows.resize((end - std::clamp(first_row, begin, end)) * width);
      check_api(sequence.evaluate(Span<const Token>(tokens).first(end).from(begin), Origin::kPrompt, rows));
      return end - begin;
    });
    for (const int32_t* row = rows.data(); row != rows.data() + rows.size(); row += width)
      job.emit({NF_EVENT_ROWS, vector_bytes({{row, row + width}, kLogitFractionBits}, format)});
    if (sequence.size() < tokens.size()) return true;
    JsonWriter json;
    json.begin_object().key("ids").array(tokens).member("digest", to_hex(sequence.digest().bytes));
    describe_rows(width, format, kLogitFractionBits, json);
    describe_context(sequence.options(), json);
    job.emit({NF_EVENT_RESULT, json.end_object().text()});
    return false;
  });
}

void JobRunner::embed(const Call& call) {
  std::vector<Flag> flags = own_flags(embed_flags(), kEmbeddedTexts);
  flags.push_back(kArrayFormat);
  const JsonSettings settings("embed", flags, members_of(call.request, flag_keys(flags, {"texts"}), "embed"));
  const auto format = static_cast<VectorFormat>(settings.choice(kArrayFormat, 0, kVectorFormatNames));
  const EmbedOptions options = read_embed_options(settings);
  TextEmbedder& model = embedder();
  model.check_embed(options);

  TextBatches texts(call.document, member_of(call.request, "texts"), Framing(settings, false));
  queue_.submit(call.job, [this, &job = call.job, &model, texts = std::move(texts), options, format]() mutable {
    const auto run = [&](Span<const FramedText> some) {
      std::string rows;
      for (const Embedding& vector : model.embed(some, options)) {
        rows += vector_bytes(vector, format);
        texts.digests.push_back(vector.digest);
      }
      if (!rows.empty()) job.emit({NF_EVENT_ROWS, std::move(rows)});
    };
    if (texts.frame_some(model) || texts.run_some(pacer_, run)) return true;
    JsonWriter json;
    describe_rows(model.dimensions(options), format, options.fraction_bits(), json.begin_object());
    job.emit(texts.result(json, model));
    return false;
  });
}

void JobRunner::rerank(const Call& call) {
  const std::vector<Flag> flags = own_flags(rerank_flags(), kRankedTexts);
  const JsonSettings settings("rerank", flags, members_of(call.request, flag_keys(flags, {"documents"}), "rerank"));
  TextEmbedder& model = embedder();
  model.check_rank();

  TextBatches pairs(call.document, member_of(call.request, "documents"), Framing(settings, true));
  JsonWriter json;
  json.begin_object().key("scores").begin_array();
  queue_.submit(call.job, [this, &job = call.job, &model, pairs = std::move(pairs), json]() mutable {
    const auto run = [&](Span<const FramedText> some) {
      for (const Relevance& relevance : model.rank(some)) {
        json.value(score_text(relevance.score));
        pairs.digests.push_back(relevance.digest);
      }
    };
    if (pairs.frame_some(model) || pairs.run_some(pacer_, run)) return true;
    job.emit(pairs.result(json.end_array(), model));
    return false;
  });
}

}  // namespace nf
