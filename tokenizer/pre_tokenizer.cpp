// tokenizer/pre_tokenizer.cpp: each rule's regular expressions, as plain loops that take linear time.
#include "tokenizer/pre_tokenizer.h"

#include "tokenizer/selection.h"
#include "tokenizer/unicode.h"

namespace nf::tokenizer {
namespace {

using namespace unicode;

// Sets of characters.
using Set = bool (*)(uint32_t code);

template <Classes Members>
NF_INLINE bool in(uint32_t code) {
  return (class_of(code) & Members) != 0;
}

struct Range {
  uint32_t first;
  uint32_t last;
};

// The ranges are sorted. White space is never a member, as in llama.cpp.
template <const auto& Ranges>
bool within(uint32_t code) {
  const auto range = last_not_above<Range>(Ranges, code, [](const Range& each) { return each.first; });
  return code >= range.first && code <= range.last && !in<kWhite>(code);
}

constexpr Range kDigits[] = {{'0', '9'}};
constexpr Range kAsciiLetters[] = {{'A', 'Z'}, {'a', 'z'}};
constexpr Range kKanaAndHan[] = {{0x3040, 0x30FF}, {0x4E00, 0x9FA5}};
constexpr Range kAsianScripts[] = {{0x800, 0x9FA5}, {0xAC00, 0xD7FF}};
constexpr Range kHan[] = {{0x2E80, 0x2E99},   {0x2E9B, 0x2EF3},   {0x2F00, 0x2FD5},   {0x3005, 0x3005},
                          {0x3007, 0x3007},   {0x3021, 0x3029},   {0x3038, 0x303B},   {0x3400, 0x4DBF},
                          {0x4E00, 0x9FFF},   {0xF900, 0xFA6D},   {0xFA70, 0xFAD9},   {0x16FE2, 0x16FE3},
                          {0x16FF0, 0x16FF1}, {0x20000, 0x2A6DF}, {0x2A700, 0x2B739}, {0x2B740, 0x2B81D},
                          {0x2B820, 0x2CEA1}, {0x2CEB0, 0x2EBE0}, {0x2EBF0, 0x2EE5D}, {0x2F800, 0x2FA1D},
                          {0x30000, 0x3134A}, {0x31350, 0x323AF}};
// These two are DeepSeek's own lists. The first takes in the ASCII letters too.
constexpr Range kListedPunctuation[] = {{0x21, 0x2F},     {0x3A, 0x7E},     {0x2018, 0x201F},
                                        {0x3000, 0x3002}, {0xFF01, 0xFF0F}, {0xFF1A, 0xFF5E}};
constexpr Range kCasedLetters[] = {
    {0x41, 0x5A},       {0x61, 0x7A},       {0xB5, 0xB5},       {0xC0, 0xD6},       {0xD8, 0xF6},
    {0xF8, 0x1BA},      {0x1BC, 0x1BF},     {0x1C4, 0x293},     {0x295, 0x2AF},     {0x370, 0x373},
    {0x376, 0x377},     {0x37B, 0x37D},     {0x37F, 0x37F},     {0x386, 0x386},     {0x388, 0x38A},
    {0x38C, 0x38C},     {0x38E, 0x3A1},     {0x3A3, 0x3F5},     {0x3F7, 0x481},     {0x48A, 0x52F},
    {0x531, 0x556},     {0x10A0, 0x10C5},   {0x13A0, 0x13F5},   {0x13F8, 0x13FD},   {0x1C90, 0x1CBA},
    {0x1CBD, 0x1CBF},   {0x1D00, 0x1D2B},   {0x1D6B, 0x1D77},   {0x1D79, 0x1D9A},   {0x1E00, 0x1F15},
    {0x1F18, 0x1F1D},   {0x1F20, 0x1F45},   {0x1F48, 0x1F4D},   {0x1F50, 0x1F57},   {0x1F59, 0x1F59},
    {0x1F5B, 0x1F5B},   {0x1F5D, 0x1F5D},   {0x1F5F, 0x1F7D},   {0x1F80, 0x1FB4},   {0x1FB6, 0x1FBC},
    {0x1FBE, 0x1FBE},   {0x1FC2, 0x1FC4},   {0x1FC6, 0x1FCC},   {0x1FD0, 0x1FD3},   {0x1FD6, 0x1FDB},
    {0x1FE0, 0x1FEC},   {0x1FF2, 0x1FF4},   {0x1FF6, 0x1FFC},   {0x2102, 0x2102},   {0x2107, 0x2107},
    {0x210A, 0x2113},   {0x2115, 0x2115},   {0x2119, 0x211D},   {0x2124, 0x2124},   {0x2126, 0x2126},
    {0x2128, 0x2128},   {0x212A, 0x212D},   {0x212F, 0x2134},   {0x2139, 0x2139},   {0x213C, 0x213F},
    {0x2145, 0x2149},   {0x214E, 0x214E},   {0x2183, 0x2184},   {0x2C00, 0x2C7B},   {0x2C7E, 0x2CE4},
    {0x2CEB, 0x2CEE},   {0x2CF2, 0x2CF3},   {0xA640, 0xA66D},   {0xA680, 0xA69B},   {0xA722, 0xA76F},
    {0xA771, 0xA787},   {0xA78B, 0xA78E},   {0xAB70, 0xABBF},   {0xFB00, 0xFB06},   {0xFB13, 0xFB17},
    {0xFF21, 0xFF3A},   {0xFF41, 0xFF5A},   {0x10400, 0x1044F}, {0x104B0, 0x104D3}, {0x104D8, 0x104FB},
    {0x10C80, 0x10CB2}, {0x10CC0, 0x10CF2}, {0x118A0, 0x118DF}, {0x1E900, 0x1E943}};

constexpr Classes kOther = kUnclassed | kMark | kPunctuation | kSymbol;

bool is_punctuation_or_ascii_symbol(uint32_t code) {
  return in<kPunctuation>(code) || (code < 0x80 && in<kSymbol>(code));
}
bool is_punctuation_or_operator(uint32_t code) { return code != '`' && is_punctuation_or_ascii_symbol(code); }
bool is_newline_or_slash(uint32_t code) { return code == '/' || in<kNewline>(code); }
// Marks, and letters that have no case, are in both sets.
bool may_be_upper(uint32_t code) { return in<kLetter | kMark>(code) && case_of(code) != Case::kLower; }
bool may_be_lower(uint32_t code) { return in<kLetter | kMark>(code) && case_of(code) != Case::kUpper; }
template <Set Has>
bool unless_han(uint32_t code) {
  return Has(code) && (code < kHan[0].first || !within<kHan>(code));
}

// Regex building blocks. Each takes a start offset and returns an end offset: `optional` is X?, and `run` is X*.
struct Scanner {
  Text text;
  Pacer& pacer;

  template <Set Has>
  NF_INLINE size_t optional(size_t at) const {
    if (at == text.size()) return at;
    const Character character = first_character(text.from(at));
    return Has(character.code) ? at + character.size : at;
  }

  template <Set Has>
  NF_INLINE size_t up_to(size_t max_count) const {
    size_t at = optional<Has>(0);
    for (size_t count = 1; count < max_count && at != 0; ++count) at = optional<Has>(at);
    return at;
  }

  // Most text is ASCII, which the inner loop takes a few bytes at a time.
  template <Set Has>
  NF_INLINE size_t run(size_t at) const {
    for (;;) {
      const size_t start = at;
      const size_t limit = min(at + 32, text.size());
      for (; at < limit && static_cast<uint8_t>(text[at]) < 0x80; ++at) {
        if (!Has(static_cast<uint8_t>(text[at]))) return at;
      }
      const size_t next = optional<Has>(at);
      if (next == at || !pacer.spend(2 * (next - start))) return next;
      at = next;
    }
  }

  // The rest are whole regex alternatives, which start at offset 0 and return 0 if they do not match.
  template <Set Has>
  NF_INLINE size_t run_after(size_t lead) const {
    const size_t end = run<Has>(lead);
    return end == lead ? 0 : end;
  }

  template <Set Has>
  NF_INLINE size_t spaced_run() const {
    return run_after<Has>(text[0] == ' ' ? 1 : 0);
  }

  template <Set Has, Set Newline = in<kNewline>>
  NF_INLINE size_t spaced_run_and_newlines() const {
    const size_t end = spaced_run<Has>();
    return end == 0 ? 0 : run<Newline>(end);
  }

  // Upper* Lower+, with backtracking: if no lower-case letter follows, it ends at the last character in both sets.
  template <Set Upper, Set Lower>
  NF_INLINE size_t lower_case_run_after(size_t lead) const {
    size_t at = lead;
    size_t end = 0;
    for (size_t next = 0; (next = optional<Upper>(at)) != at && pacer.spend(16); at = next) {
      if (optional<Lower>(at) != at) end = next;
    }
    return max(end, run_after<Lower>(at));
  }

  // Lead? Upper* Lower+ | Lead? Upper+ Lower*
  template <Set Upper = may_be_upper, Set Lower = may_be_lower>
  NF_INLINE size_t cased_word() const {
    const size_t lead = optional<in<kOther | kBlank>>(0);
    size_t size = lower_case_run_after<Upper, Lower>(lead);
    if (size == 0) size = optional<in<kMark>>(0);  // a mark that could not lead a word is one itself
    return size != 0 ? size : run_after<Upper>(lead);
  }

  // 's, 't, 'm, 'd, 're, 've or 'll.
  NF_INLINE size_t contraction(bool any_case) const {
    if (text[0] != '\'') return 0;
    const auto letter = [&](size_t at) { return at < text.size() ? text[at] | (any_case ? 0x20 : 0) : 0; };
    const int first = letter(1);
    if (first == 's' || first == 't' || first == 'm' || first == 'd') return 2;
    return ((first == 'r' || first == 'v') && letter(2) == 'e') || (first == 'l' && letter(2) == 'l') ? 3 : 0;
  }

  // The same in any case, in which Unicode counts the long s. The older rules keep llama.cpp's reading, without it.
  NF_INLINE size_t folded_contraction() const { return text.starts_with("'\u017F") ? 3 : contraction(true); }

  NF_INLINE size_t with_contraction(size_t word) const {
    return word == 0 || word == text.size() ? word : word + Scanner{text.from(word), pacer}.folded_contraction();
  }

  // \s+(?!\S)|\s+, which leaves a last space to the next word. With `to_newline`, \s*[\r\n]+ is tried first.
  NF_INLINE size_t white_space(bool to_newline) const {
    size_t last = 0;
    size_t end = 0;
    size_t line_end = 0;
    for (size_t next = 0; (next = optional<in<kWhite>>(end)) != end && pacer.spend(2 * (next - end)); end = next) {
      last = end;
      if (text[last] == '\n' || text[last] == '\r') line_end = next;
    }
    if (to_newline && line_end != 0) return line_end;
    return last == 0 || end == text.size() ? end : last;
  }
};

// A pattern gives the size of its match at the start of the text, or 0.
using Pattern = size_t (*)(const Scanner& scan);

// The pass that cuts out each match of a pattern. What lies between two matches is a piece too.
template <Pattern Match>
size_t cut(Text text, Pacer& pacer) {
  size_t at = 0;
  do {
    const size_t size = Match({text.from(at), pacer});
    if (size != 0) return at == 0 ? size : at;
    at += first_character(text.from(at)).size;
  } while (at < text.size() && pacer.spend(8));
  return at;
}

template <Set Has>
NF_INLINE size_t run_of(const Scanner& scan) {
  return scan.run<Has>(0);
}

template <size_t MaxCount, Set Has>
NF_INLINE size_t up_to(const Scanner& scan) {
  return scan.up_to<Has>(MaxCount);
}

template <Set Has>
NF_INLINE size_t white_led_run_of(const Scanner& scan) {
  return scan.run_after<Has>(scan.optional<in<kWhite>>(0));
}

NF_INLINE size_t three_digits(const Scanner& scan) { return scan.up_to<within<kDigits>>(3) == 3 ? 3 : 0; }

NF_INLINE size_t gpt2_word(const Scanner& scan) {
  size_t size = scan.spaced_run<in<kLetter>>();
  if (size == 0) size = scan.contraction(false);
  if (size == 0) size = scan.spaced_run<in<kOther>>();
  if (size == 0) size = scan.spaced_run<in<kNumber>>();
  return size != 0 ? size : scan.white_space(false);
}

template <size_t MaxDigits>
NF_INLINE size_t qwen_word(const Scanner& scan) {
  size_t size = scan.contraction(true);
  if (size == 0) size = scan.run_after<in<kLetter>>(scan.optional<in<kOther | kBlank>>(0));
  if (size == 0) size = scan.up_to<in<kNumber>>(MaxDigits);
  if (size == 0) size = scan.spaced_run_and_newlines<in<kOther>>();
  return size != 0 ? size : scan.white_space(true);
}

NF_INLINE size_t qwen35_word(const Scanner& scan) {
  size_t size = scan.folded_contraction();
  if (size == 0) size = scan.run_after<in<kLetter | kMark>>(scan.optional<in<(kOther & ~kMark) | kBlank>>(0));
  if (size == 0) size = scan.up_to<in<kNumber>>(1);
  if (size == 0) size = scan.spaced_run_and_newlines<in<(kOther & ~kMark)>>();
  return size != 0 ? size : scan.white_space(true);
}

NF_INLINE size_t seed_coder_word(const Scanner& scan) {
  size_t size = scan.folded_contraction();
  if (size == 0) size = scan.run_after<in<kLetter>>(scan.optional<in<kOther | kBlank>>(0));
  if (size == 0) size = scan.up_to<in<kNumber>>(1);
  if (size == 0) size = scan.spaced_run<in<kOther>>();
  return size != 0 ? size : scan.white_space(true);
}

NF_INLINE size_t minicpm5_word(const Scanner& scan) {
  const size_t size = scan.folded_contraction();
  return size != 0 ? size : qwen_word<3>(scan);
}

NF_INLINE size_t tekken_word(const Scanner& scan) {
  size_t size = scan.cased_word();
  if (size == 0) size = scan.up_to<in<kNumber>>(1);
  if (size == 0) size = scan.spaced_run_and_newlines<in<kOther>, is_newline_or_slash>();
  return size != 0 ? size : scan.white_space(true);
}

NF_INLINE size_t gpt4o_word(const Scanner& scan) {
  size_t size = scan.with_contraction(scan.cased_word());
  if (size == 0) size = scan.up_to<in<kNumber>>(3);
  if (size == 0) size = scan.spaced_run_and_newlines<in<kOther>, is_newline_or_slash>();
  return size != 0 ? size : scan.white_space(true);
}

NF_INLINE size_t kimi_word(const Scanner& scan) {
  size_t size = scan.run<within<kHan>>(0);
  if (size == 0) size = scan.with_contraction(scan.cased_word<unless_han<may_be_upper>, unless_han<may_be_lower>>());
  if (size == 0) size = scan.up_to<in<kNumber>>(3);
  if (size == 0) size = scan.spaced_run_and_newlines<in<kOther>>();
  return size != 0 ? size : scan.white_space(true);
}

NF_INLINE size_t deepseek_word(const Scanner& scan) {
  const auto first = static_cast<uint8_t>(scan.text[0]);
  size_t size = first < 0x80 && in<kPunctuation | kSymbol>(first) ? scan.run_after<within<kAsciiLetters>>(1) : 0;
  if (size == 0) size = scan.run_after<in<kLetter | kMark>>(scan.optional<in<kUnclassed | kNumber | kBlank>>(0));
  if (size == 0) size = scan.spaced_run_and_newlines<in<kPunctuation | kSymbol>>();
  return size != 0 ? size : scan.white_space(true);
}

// Cuts off the white space that ends the text. As a pattern it would take quadratic time on a run that does not.
size_t cut_final_white_space(Text text, Pacer& pacer) {
  size_t end = 0;
  for (size_t at = 0; at < text.size() && pacer.spend(4);) {
    const Character character = first_character(text.from(at));
    at += character.size;
    if (!in<kWhite>(character.code)) end = at;
  }
  return end == 0 ? text.size() : end;
}

constexpr Rule kAllRules[] = {
    {"gpt-2,phi-2,mpt,olmo,jais,trillion,granite-docling,exaone4,gigachat,a.x-4.0,mellum,roberta-bpe",
     {cut<gpt2_word>}},
    {"smollm,starcoder,refact,command-r,codeshell,exaone,minerva-7b,mellum2",
     {cut<up_to<1, in<kNumber>>>, cut<gpt2_word>}},
    {"qwen2,deepseek-r1-qwen,stablelm2,megrez,hunyuan,solar-open,kormo,f2llmv2,grok-2", {cut<qwen_word<1>>}},
    {"qwen35", {cut<qwen35_word>}},
    {"seed-coder", {cut<seed_coder_word>}},
    {.names = "minicpm5", .passes = {cut<up_to<3, in<kNumber>>>, cut<minicpm5_word>}, .ignore_merges = true},
    {.names = "llama-bpe,llama3,llama-v3,falcon3,falcon-h1,midm-2.0,lfm2",
     .passes = {cut<qwen_word<3>>},
     .ignore_merges = true,
     .adds_bos = true},
    {.names = "tekken,pixtral", .passes = {cut<tekken_word>}, .ignore_merges = true, .adds_bos = true},
    {"gpt-4o,llama4,kanana2,talkie,minimax-m2", {cut<gpt4o_word>}},
    {"kimi-k2", {cut<kimi_word>}},
    {"dbrx,smaug-bpe", {cut<qwen_word<3>>}},
    {.names = "glm4,glm5", .passes = {cut<qwen_word<3>>}, .ignore_merges = true, .has_bos = false},
    {.names = "chatglm-bpe", .passes = {cut<qwen_word<3>>}, .has_bos = false},
    {"deepseek-v3,hunyuan-dense,joyai-llm",
     {cut<up_to<3, in<kNumber>>>, cut<run_of<within<kKanaAndHan>>>, cut<deepseek_word>}},
    {"deepseek-llm",
     {cut<up_to<1, in<kNewline>>>, cut<white_led_run_of<within<kCasedLetters>>>,
      cut<white_led_run_of<within<kListedPunctuation>>>, cut_final_white_space, cut<run_of<within<kAsianScripts>>>,
      cut<run_of<in<kNumber>>>}},
    {"deepseek-coder",
     {cut<up_to<1, in<kNewline>>>, cut<white_led_run_of<in<kLetter>>>, cut<white_led_run_of<in<kPunctuation>>>,
      cut<run_of<within<kAsianScripts>>>, cut<up_to<1, in<kNumber>>>}},
    {"falcon", {cut<run_of<is_punctuation_or_ascii_symbol>>, cut<gpt2_word>, cut<three_digits>}},
    {"default", {cut<run_of<is_punctuation_or_operator>>, cut<gpt2_word>, cut<run_of<in<kNumber>>>, cut<three_digits>}},
};

constexpr size_t kBuiltCount = [] {
  size_t count = 0;
  for (const Rule& rule : kAllRules) count += tokenizer::is_built(first_name(rule.names)) ? 1U : 0U;
  return count;
}();

// Only this table reaches the binary, so a rule that is left out costs nothing.
struct BuiltRules {
  Rule rules[max<size_t>(kBuiltCount, 1)]{};

  constexpr BuiltRules() {
    size_t count = 0;
    for (const Rule& rule : kAllRules) {
      if (tokenizer::is_built(first_name(rule.names))) rules[count++] = rule;
    }
  }
};
constexpr BuiltRules kBuilt;

struct KnownMerges {
  uint32_t count;
  uint32_t bytes;
  const char* rule;
};

constexpr KnownMerges kKnownMerges[] = {
    {280147, 5204765, "llama-bpe"}, {151387, 2731548, "qwen2"},       {50000, 806304, "gpt-2"},
    {50009, 806647, "mpt"},         {48872, 783795, "starcoder"},     {48900, 808677, "smollm"},
    {64784, 1044601, "falcon"},     {99757, 1805739, "deepseek-llm"}, {31757, 525410, "deepseek-coder"}};

}  // namespace

Text rule_name_for(uint32_t merge_count, size_t merge_bytes) {
  for (const KnownMerges& known : kKnownMerges) {
    if (known.count == merge_count && known.bytes == merge_bytes) return known.rule;
  }
  return {};
}

const Rule* find_rule(Text name) {
  for (const Rule& rule : kBuilt.rules) {
    if (lists(rule.names, name)) return &rule;
  }
  return nullptr;
}

}  // namespace nf::tokenizer
