// host/embed/embedding_settings.cpp: declares and reads those flags.
#include "host/embed/embedding_settings.h"

#include "host/settings/input.h"

namespace nf {
namespace {

constexpr Flag kQuery{"-p", "--prompt", "TEXT", "the query"};
constexpr Flag kTextPrefix{"", "--prefix", "TEXT", R"(put this before each text, as E5 wants "query: ")"};
constexpr Flag kTruncate{"", "--truncate", "", "cut a text that is past the limit, which is otherwise an error"};
constexpr Flag kLengthLimit{"-c", "--ctx-size", "N", "lower the limit on a text's tokens, markers included"};
constexpr Flag kPooling{"", "--pooling", "KIND", "mean, cls or last (default: the file's)"};
constexpr Flag kDimensions{"", "--dimensions", "N", "keep the first N, for a model that was trained for that"};
constexpr Flag kNoNormalize{"", "--no-normalize", "", "do not scale to unit length"};

FlagGroup with_length_flags(std::string_view title, std::vector<Flag> flags) {
  flags.insert(flags.end(), {kTruncate, kLengthLimit, kSpecial});
  return {title, std::move(flags)};
}

FlagGroup engine_flags_without_context(const Flag& mode) {
  FlagGroup group = engine_flags(mode);
  std::erase_if(group.flags, [](const Flag& flag) { return flag.long_name == kLengthLimit.long_name; });
  return group;
}

}  // namespace

std::vector<FlagGroup> embed_flags(const Flag& mode) {
  std::vector<Flag> texts = kEmbeddedTexts.all();
  texts.push_back(kTextPrefix);
  return {model_flags(),
          with_length_flags("Texts", texts),
          {"Vectors", {kPooling, kDimensions, kNoNormalize}},
          engine_flags_without_context(mode)};
}

std::vector<FlagGroup> rerank_flags() {
  std::vector<Flag> texts{kQuery};
  for (const Flag& flag : kRankedTexts.all()) texts.push_back(flag);
  return {model_flags(), with_length_flags("Query and documents", texts), engine_flags_without_context(kMode)};
}

EmbedOptions read_embed_options(const Settings& settings) {
  constexpr auto kFirst = static_cast<size_t>(Pooling::kMean);
  const Span<const char* const> kinds{kPoolingNames + kFirst, static_cast<size_t>(Pooling::kRank) - kFirst};
  return {.pooling = settings.has(kPooling) ? static_cast<Pooling>(kFirst + settings.choice(kPooling, 0, kinds))
                                            : Pooling::kNone,
          .dimensions = settings.integer(kDimensions, 0U, 1U, UINT32_MAX),
          .unit = !settings.has(kNoNormalize)};
}

nf_context_options embedder_options(const Settings& settings, ConfiguredModel& loaded) {
  nf_context_options options = loaded.context_options(loaded.model(), UINT32_MAX, UINT32_MAX);
  if (!settings.has(kBatch)) options.batch = 0;
  return options;
}

Framing::Framing(const Settings& settings, bool ranks)
    : flags_((settings.has(kTruncate) ? uint32_t{NF_TRUNCATE} : 0) |
             (settings.has(kSpecial) ? uint32_t{NF_SPECIAL} : 0)),
      prefix_(settings.text(kTextPrefix).value_or("")) {
  if (!ranks) return;
  query_ = settings.text(kQuery);
  if (!query_) throw Error("no query: give -p TEXT");
}

FramedText Framing::frame(const Framer& framer, SourceText& source) const {
  if (!source.error.empty()) return {};
  try {
    if (source.ids && (query_ || !prefix_.empty()))
      throw Error(query_ ? "a document must be text, not ids" : "--prefix goes before text, not ids");
    if (source.ids) return framer.ids(*source.ids, flags_);
    return query_ ? framer.pair(*query_, source.text, flags_) : framer.text(prefix_ + source.text, flags_);
  } catch (const TooLong& error) {
    source.error = source.place + ": " + error.what() +
                   ((flags_ & NF_TRUNCATE) == 0 ? ": split it, or cut it with --truncate" : ": raise -c");
  } catch (const Error& error) {
    source.error = source.place + ": " + error.what();
  }
  return {};
}

}  // namespace nf
