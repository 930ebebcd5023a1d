// host/embed/embedding_settings.h: the flags of embedding and reranking, which commands, the gate and suites share.
#pragma once

#include "host/embed/text_embedder.h"
#include "host/embed/text_source.h"
#include "host/settings/configured_model.h"

namespace nf {

inline constexpr TextFlags kEmbeddedTexts{
    "text",
    {"-p", "--prompt", "TEXT", "this text; it may be repeated", Flag::kRepeats},
    {"-f", "--file", "FILE", "this whole file as one text; it may be repeated", Flag::kRepeats},
    Flag{"", "--ids", "1,2,3", "these token ids, with no marker added; it may be repeated", Flag::kRepeats},
    {"", "--prompts", "FILE",
     R"(JSON lines: each a string, or an object with "text" and any "id"; - is standard input)"},
    {"", "--lines", "FILE", "a text on each line; - is standard input"}};
inline constexpr TextFlags kRankedTexts{
    "document",
    {"", "--document", "TEXT", "this document; it may be repeated", Flag::kRepeats},
    {"", "--document-file", "FILE", "this whole file as one document; it may be repeated", Flag::kRepeats},
    std::nullopt,
    {"", "--documents", "FILE", kEmbeddedTexts.records.help},
    {"", "--document-lines", "FILE", "a document on each line; - is standard input"}};

// Each has the model, the texts, the options that change a result, and the engine.
std::vector<FlagGroup> embed_flags(const Flag& mode = kMode);
std::vector<FlagGroup> rerank_flags();

EmbedOptions read_embed_options(const Settings& settings);
// With the mode, kernels, threads, batch and length limit that the settings ask for.
nf_context_options embedder_options(const Settings& settings, ConfiguredModel& loaded);
inline TextEmbedder make_embedder(const Settings& settings, ConfiguredModel& loaded) {
  return {loaded.model(), embedder_options(settings, loaded)};
}

// What the settings add to each text, and what they do with one that is too long.
class Framing {
 public:
  // With `ranks`, each text is a document, and is paired with the query.
  Framing(const Settings& settings, bool ranks);

  // A fault sets the source's `error`, and then the result is empty.
  FramedText frame(const Framer& framer, SourceText& source) const;

 private:
  uint32_t flags_;
  std::string prefix_;
  std::optional<std::string> query_;
};

}  // namespace nf
