// gates/inspect/inspect_settings.cpp: reads lists of layers, steps and positions.
#include "gates/inspect/inspect_settings.h"

#include <algorithm>
#include <charconv>

#include "gates/inspect/probe.h"
#include "host/text/suggestion.h"

namespace nf {
namespace {

// The words between commas or spaces, in lower case, of every use of the flag.
std::vector<std::string> words_of(const Settings& settings, const Flag& flag) {
  constexpr std::string_view kSeparators = ", \t\r\n";
  std::vector<std::string> words;
  for (const std::string& list : settings.all(flag)) {
    for (size_t at = 0; (at = list.find_first_not_of(kSeparators, at)) < list.size(); at += words.back().size()) {
      words.push_back(lower_case(list.substr(at, list.find_first_of(kSeparators, at) - at)));
    }
  }
  if (words.empty() && settings.has(flag)) throw Error(flag.name() + " needs a list that is not empty");
  return words;
}

std::set<uint32_t> numbers_of(const Settings& settings, const Flag& flag, size_t count) {
  std::set<uint32_t> numbers;
  for (const std::string& word : words_of(settings, flag)) {
    const auto number = [count](std::string_view text) {
      size_t value = count - 1;
      const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), value);
      return text == "last" || (error == std::errc{} && stop == text.data() + text.size()) ? value : count;
    };
    const size_t dash = word.find('-');
    const size_t first = number(word.substr(0, dash));
    const size_t last = dash == std::string::npos ? first : number(word.substr(dash + 1));
    if (first > last || last >= count) {
      throw Error(flag.name() + " takes numbers and ranges from 0 to " + std::to_string(count - 1) +
                  ", or last, not \"" + printable(word) + "\"");
    }
    for (size_t i = first; i <= last; ++i) numbers.insert(static_cast<uint32_t>(i));
  }
  return numbers;
}

}  // namespace

Step step_named(std::string_view name) {
  const std::vector<std::string_view> names(std::begin(kStepNames), std::end(kStepNames));
  const auto found = std::find(names.begin(), names.end(), lower_case(name));
  if (found != names.end()) return static_cast<Step>(found - names.begin());
  std::string listed;
  for (const std::string_view known : names) listed.append(listed.empty() ? "" : ", ").append(known);
  throw Error("there is no step \"" + printable(name) + "\": the steps are " + listed + suggestion(name, names));
}

Selection read_selection(const Settings& settings, const Model& model, size_t tokens) {
  Selection selection{.layers = numbers_of(settings, kLayers, model.config.layers),
                      .positions = numbers_of(settings, kPositions, tokens)};
  for (const std::string& word : words_of(settings, kSteps)) selection.steps.insert(step_named(word));
  return selection;
}

std::vector<Token> unrelated_tokens(const nf_model& model) {
  std::vector<Token> tokens(32);
  for (size_t i = 0; i < tokens.size(); ++i) tokens[i] = static_cast<Token>(i * model.vocabulary() / tokens.size());
  if (model.tokenizer_status.ok()) tokens = tokenize(model, kUnrelatedWords);
  tokens.resize(min<size_t>(tokens.size(), model.weights.config.context_length));
  return tokens;
}

Runner runner_for(const Settings& settings, ConfiguredModel& loaded, Span<const Token> tokens) {
  check_tokens(tokens, loaded.model().vocabulary());
  const auto half = static_cast<uint32_t>(divide_up<size_t>(tokens.size(), 2));
  return {loaded.model().weights, loaded.open(tokens.size(), 0).sequence().options(),
          settings.integer(kHybridSplit, half, 1U, Config::kMaxContext)};
}

}  // namespace nf
