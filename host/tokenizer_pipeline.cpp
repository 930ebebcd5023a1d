// host/tokenizer_pipeline.cpp: the known chains of normalizers, pre-tokenizers and post-processors.
#include "host/tokenizer_pipeline.h"

#include <algorithm>
#include <vector>

namespace nf {
namespace {

// A pre-tokenizer as the patterns that it splits by, in turn.
struct KnownSplit {
  std::string_view name;
  std::string_view patterns[5];
  bool ignores_merges = false;
};

constexpr std::string_view kByteLevelPattern = "(ByteLevel's own)";
constexpr std::string_view kDigit = R"(\p{N})";
constexpr std::string_view kThreeDigitsPattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";

constexpr KnownSplit kKnownSplits[] = {
    {"gpt-2", {kByteLevelPattern}},
    {"smollm", {kDigit, kByteLevelPattern}},
    {"qwen2",
     {R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)"}},
    {"llama-bpe", {kThreeDigitsPattern}, true},
    {"glm4", {kThreeDigitsPattern}},
    {"deepseek-coder",
     {"[\r\n]", R"(\s?\p{L}+)", R"(\s?\p{P}+)", "[\u4E00-\u9FA5\u0800-\u4E00\uAC00-\uD7FF]+", kDigit}},
    {"deepseek-v3",
     {R"(\p{N}{1,3})", "[\u4E00-\u9FA5\u3040-\u309F\u30A0-\u30FF]+",
      R"([!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+)"
      "|[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+| ?[\\p{P}\\p{S}]+[\r\n]*|\\s*[\r\n]+|\\s+(?!\\S)|\\s+"}},
};

// A stage is null, one step, or a Sequence with its steps in `list`.
std::vector<Json> steps_of(const Json& stage, std::string_view list) {
  if (!stage.found()) return {};
  if (stage["type"].string() != "Sequence") return {stage};
  std::vector<Json> steps;
  for (const Json& part : stage[list]) {
    for (const Json& step : steps_of(part, list)) steps.push_back(step);
  }
  return steps;
}
std::vector<Json> normalizers(const Json& tokenizer) { return steps_of(tokenizer["normalizer"], "normalizers"); }
std::vector<Json> pre_tokenizers(const Json& tokenizer) {
  return steps_of(tokenizer["pre_tokenizer"], "pretokenizers");
}

bool is(const Json& step, std::string_view type) { return step["type"].string() == type; }

[[noreturn]] void refuse(const Json& step) {
  step["type"].fail("is " + printable(step["type"].string()) + ", and GGUF cannot express this step of the tokenizer");
}

}  // namespace

bool is_byte_level(const Json& tokenizer) {
  const std::vector<Json> steps = pre_tokenizers(tokenizer);
  return !steps.empty() && is(steps.back(), "ByteLevel");
}

std::string_view pre_tokenizer_name(const Json& tokenizer) {
  for (const Json& step : normalizers(tokenizer)) {
    if (!is(step, "NFC")) refuse(step);  // which GGUF omits: it changes no text that is already composed
  }
  std::vector<std::string_view> patterns;
  for (const Json& step : pre_tokenizers(tokenizer)) {
    if (is(step, "ByteLevel")) {
      if (step["add_prefix_space"].boolean(false)) step["add_prefix_space"].fail("must be false");
      if (step["use_regex"].boolean(true)) patterns.push_back(kByteLevelPattern);
    } else if (is(step, "Digits") && step["individual_digits"].boolean(false)) {
      patterns.push_back(kDigit);
    } else if (is(step, "Split") && step["behavior"].string() == "Isolated" && step["pattern"]["Regex"].found()) {
      patterns.push_back(step["pattern"]["Regex"].string());
    } else {
      refuse(step);
    }
  }
  patterns.resize(std::max(patterns.size(), std::size(kKnownSplits[0].patterns)));
  const bool ignores_merges = tokenizer["model"]["ignore_merges"].boolean(false);
  for (const KnownSplit& known : kKnownSplits) {
    const bool same =
        std::equal(patterns.begin(), patterns.end(), std::begin(known.patterns), std::end(known.patterns));
    if (same && known.ignores_merges == ignores_merges) return known.name;
  }
  tokenizer["pre_tokenizer"].fail(std::string("splits text by a rule that is not known") +
                                  (ignores_merges ? " together with ignore_merges" : ""));
}

bool adds_space_prefix(const Json& tokenizer) {
  bool marks_spaces = false;
  bool adds_prefix = false;
  for (const Json& step : normalizers(tokenizer)) {
    if (is(step, "Prepend") && step["prepend"].string() == kSpaceMark) {
      adds_prefix = true;
    } else if (is(step, "Replace") && step["pattern"]["String"].string("") == " " &&
               step["content"].string() == kSpaceMark) {
      marks_spaces = true;
    } else {
      refuse(step);
    }
  }
  for (const Json& step : pre_tokenizers(tokenizer)) {
    if (is(step, "Metaspace") && step["replacement"].string() == kSpaceMark && !step["split"].boolean(true)) {
      marks_spaces = true;
      adds_prefix =
          adds_prefix || (step["prepend_scheme"].string("always") != "never" && step["add_prefix_space"].boolean(true));
    } else if (!is(step, "Split") || step["pattern"]["String"].string("") != " " || !marks_spaces) {
      refuse(step);  // Gemma splits at spaces when none is left
    }
  }
  if (!marks_spaces) tokenizer["pre_tokenizer"].fail("is neither byte-level nor in SentencePiece's style");
  if (const Json ignores = tokenizer["model"]["ignore_merges"]; ignores.boolean(false)) ignores.fail("must be false");
  return adds_prefix;
}

std::optional<Frame> sequence_frame(const Json& tokenizer) {
  std::optional<Frame> frame;
  for (const Json& step : steps_of(tokenizer["post_processor"], "processors")) {
    if (is(step, "ByteLevel")) continue;  // it only trims offsets
    if (!is(step, "TemplateProcessing") || frame) refuse(step);
    frame.emplace();
    std::string_view* side = &frame->before;
    for (const Json& item : step["single"]) {
      if (!side->empty() && !item["Sequence"].found()) step["single"].fail("adds more than one token on a side");
      if (item["Sequence"].found()) {
        side = &frame->after;
      } else {
        *side = item["SpecialToken"]["id"].string();
      }
    }
  }
  return frame;
}

}  // namespace nf
