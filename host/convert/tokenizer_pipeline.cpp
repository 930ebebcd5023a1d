// host/convert/tokenizer_pipeline.cpp: the known chains of normalizers, pre-tokenizers and post-processors.
#include "host/convert/tokenizer_pipeline.h"

#include <algorithm>
#include <vector>

namespace nf {
namespace {

// A pre-tokenizer as the patterns that it splits by, in turn.
struct KnownSplit {
  std::string_view name;
  std::string_view patterns[6];
  bool ignores_merges = false;
};

constexpr std::string_view kByteLevelPattern = "(ByteLevel's own)";
constexpr std::string_view kDigit = R"(\p{N})";
constexpr std::string_view kThreeDigitsPattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view kCasedLetters =
    "\\s?[A-Za-z\u00B5\u00C0-\u00D6\u00D8-\u00F6\u00F8-\u01BA\u01BC-\u01BF\u01C4-\u0293\u0295-\u02AF\u0370-\u0373"
    "\u0376\u0377\u037B-\u037D\u037F\u0386\u0388-\u038A\u038C\u038E-\u03A1\u03A3-\u03F5\u03F7-\u0481\u048A-\u052F"
    "\u0531-\u0556\u10A0-\u10C5\u13A0-\u13F5\u13F8-\u13FD\u1C90-\u1CBA\u1CBD-\u1CBF\u1D00-\u1D2B\u1D6B-\u1D77"
    "\u1D79-\u1D9A\u1E00-\u1F15\u1F18-\u1F1D\u1F20-\u1F45\u1F48-\u1F4D\u1F50-\u1F57\u1F59\u1F5B\u1F5D\u1F5F-\u1F7D"
    "\u1F80-\u1FB4\u1FB6-\u1FBC\u1FBE\u1FC2-\u1FC4\u1FC6-\u1FCC\u1FD0-\u1FD3\u1FD6-\u1FDB\u1FE0-\u1FEC\u1FF2-\u1FF4"
    "\u1FF6-\u1FFC\u2102\u2107\u210A-\u2113\u2115\u2119-\u211D\u2124\u2126\u2128\u212A-\u212D\u212F-\u2134\u2139"
    "\u213C-\u213F\u2145-\u2149\u214E\u2183\u2184\u2C00-\u2C7B\u2C7E-\u2CE4\u2CEB-\u2CEE\u2CF2\u2CF3\uA640-\uA66D"
    "\uA680-\uA69B\uA722-\uA76F\uA771-\uA787\uA78B-\uA78E\uAB70-\uABBF\uFB00-\uFB06\uFB13-\uFB17\uFF21-\uFF3A"
    "\uFF41-\uFF5A\U00010400-\U0001044F\U000104B0-\U000104D3\U000104D8-\U000104FB\U00010C80-\U00010CB2"
    "\U00010CC0-\U00010CF2\U000118A0-\U000118DF\U0001E900-\U0001E943]+";
constexpr std::string_view kIdeographs = "[\u4E00-\u9FA5\u0800-\u4E00\uAC00-\uD7FF]+";

constexpr KnownSplit kKnownSplits[] = {
    {"gpt-2", {kByteLevelPattern}},
    {"smollm", {kDigit, kByteLevelPattern}},
    {"qwen2",
     {R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)"}},
    {"llama-bpe", {kThreeDigitsPattern}, true},
    {"smaug-bpe", {kThreeDigitsPattern}},
    {"tekken",
     {R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|)"
      R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|)"
      R"(\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)"},
     true},
    {"deepseek-coder", {"[\r\n]", R"(\s?\p{L}+)", R"(\s?\p{P}+)", kIdeographs, kDigit}},
    // GGUF's rule keeps digits together, which changes nothing: this vocabulary has no merge between two of them.
    {"deepseek-llm",
     {"[\r\n]", kCasedLetters, "\\s?[!-/:-~\uFF01-\uFF0F\uFF1A-\uFF5E\u2018-\u201F\u3000-\u3002]+", R"(\s+$)",
      kIdeographs, kDigit}},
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

// The text of a template's special token, whose name there need not be that.
std::string_view special_text(const Json& step, const Json& item) {
  const std::string_view name = item["SpecialToken"]["id"].string();
  const Json tokens = step["special_tokens"][name]["tokens"];
  if (!tokens.found()) return name;
  if (tokens.size() != 1) tokens.fail("should hold one token");
  return tokens.at(0).string();
}

}  // namespace

std::vector<Json> normalizers(const Json& tokenizer) { return steps_of(tokenizer["normalizer"], "normalizers"); }
std::vector<Json> pre_tokenizers(const Json& tokenizer) {
  return steps_of(tokenizer["pre_tokenizer"], "pretokenizers");
}

bool is_step(const Json& step, std::string_view type) { return step["type"].string() == type; }

void refuse_step(const Json& step) {
  step["type"].fail("is " + printable(step["type"].string()) + ", and GGUF cannot express this step of the tokenizer");
}

bool is_byte_level(const Json& tokenizer) {
  const std::vector<Json> steps = pre_tokenizers(tokenizer);
  return !steps.empty() && is_step(steps.back(), "ByteLevel");
}

bool normalises_to_nfc(const Json& tokenizer) {
  const std::vector<Json> steps = normalizers(tokenizer);
  for (const Json& step : steps) {
    if (!is_step(step, "NFC")) refuse_step(step);
  }
  return !steps.empty();
}

std::string_view pre_tokenizer_name(const Json& tokenizer) {
  std::vector<std::string_view> patterns;
  for (const Json& step : pre_tokenizers(tokenizer)) {
    if (is_step(step, "ByteLevel")) {
      if (step["add_prefix_space"].boolean(false)) step["add_prefix_space"].fail("must be false");
      if (step["use_regex"].boolean(true)) patterns.push_back(kByteLevelPattern);
    } else if (is_step(step, "Digits") && step["individual_digits"].boolean(false)) {
      patterns.push_back(kDigit);
    } else if (is_step(step, "Split") && step["behavior"].string() == "Isolated" && step["pattern"]["Regex"].found()) {
      patterns.push_back(step["pattern"]["Regex"].string());
    } else {
      refuse_step(step);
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

SpacePrefix space_prefix_of(const Json& tokenizer) {
  bool marks_spaces = false;
  SpacePrefix prefix;
  for (const Json& step : normalizers(tokenizer)) {
    if (is_step(step, "Prepend") && step["prepend"].string() == kSpaceMark && !prefix.added) {
      prefix.added = true;
      // Such a token is sought with the prefix, in text that has one only at its start.
      for (const Json& token : tokenizer["added_tokens"]) {
        if (!token["normalized"].boolean(false) || token["special"].boolean(false)) continue;
        token["normalized"].fail("is set for " + printable(token["content"].string()) + ", which GGUF cannot express");
      }
    } else if (is_step(step, "Replace") && step["pattern"]["String"].string("") == " " &&
               step["content"].string() == kSpaceMark) {
      marks_spaces = true;
    } else {
      refuse_step(step);
    }
  }
  for (const Json& step : pre_tokenizers(tokenizer)) {
    if (is_step(step, "Metaspace") && step["replacement"].string() == kSpaceMark && !step["split"].boolean(true)) {
      marks_spaces = true;
      const std::string_view scheme = step["prepend_scheme"].string("always");
      if (scheme != "always" && scheme != "first" && scheme != "never") {
        step["prepend_scheme"].fail("should be always, first or never");
      }
      // After Prepend, every fragment starts with a space, and Metaspace adds no other.
      if (!prefix.added && scheme != "never" && step["add_prefix_space"].boolean(true))
        prefix = {true, std::string(scheme)};
    } else if (!is_step(step, "Split") || step["pattern"]["String"].string("") != " " || !marks_spaces ||
               step["invert"].boolean(false)) {
      refuse_step(step);  // Gemma splits at spaces when none is left
    }
  }
  if (!marks_spaces) tokenizer["pre_tokenizer"].fail("is neither byte-level nor in SentencePiece's style");
  if (const Json ignores = tokenizer["model"]["ignore_merges"]; ignores.boolean(false)) ignores.fail("must be false");
  return prefix;
}

std::optional<Frame> sequence_frame(const Json& tokenizer) {
  std::optional<Frame> frame;
  for (const Json& step : steps_of(tokenizer["post_processor"], "processors")) {
    if (is_step(step, "ByteLevel")) continue;  // it only trims offsets
    if (!is_step(step, "TemplateProcessing") || frame) refuse_step(step);
    frame.emplace();
    std::string_view* side = &frame->before;
    for (const Json& item : step["single"]) {
      if (!side->empty() && !item["Sequence"].found()) step["single"].fail("adds more than one token on a side");
      if (item["Sequence"].found()) {
        side = &frame->after;
      } else {
        *side = special_text(step, item);
      }
    }
  }
  return frame;
}

PairFrame pair_frame(const Json& tokenizer) {
  const Json stage = tokenizer["post_processor"];
  std::vector<Json> steps = steps_of(stage, "processors");
  std::erase_if(steps, [](const Json& step) { return is_step(step, "ByteLevel"); });
  if (steps.size() != 1) stage.fail("must have one step that adds special tokens");
  const Json& step = steps[0];
  if (const bool is_bert = is_step(step, "BertProcessing"); is_bert || is_step(step, "RobertaProcessing")) {
    return {{step["cls"].at(0).string(), step["sep"].at(0).string()}, is_bert ? "<A>B1>1" : "<A>>B>"};
  }
  PairFrame frame{.ends = sequence_frame(tokenizer).value_or(Frame{})};
  if (frame.ends.before.empty() || frame.ends.after.empty()) step["single"].fail("must add a token on each side");
  for (const Json& item : step["single"]) {
    if (item.at(0)["type_id"].count(0) != 0) step["single"].fail("must give every token the type 0");
  }
  for (const Json& item : step["pair"]) {
    if (item["Sequence"].found()) {
      frame.layout += item["Sequence"]["id"].string();
    } else {
      const std::string_view text = special_text(step, item);
      frame.layout += text == frame.ends.before ? '<' : text == frame.ends.after ? '>' : '?';
    }
    if (const uint32_t type = item.at(0)["type_id"].count(0); type != 0) frame.layout += std::to_string(type);
  }
  return frame;
}

}  // namespace nf
