// host/chat/tools/call_layout.cpp: renders probe calls, and cuts the layout out from around their names and values.
#include "host/chat/tools/call_layout.h"

#include <algorithm>
#include <vector>

#include "host/os/error.h"

namespace nf::tools {
namespace {

using Pieces = std::vector<Symbols>;

constexpr SymbolView kProbeName = U"TOOL_NAME";
constexpr SymbolView kProbeContent = U"CONTENT";
constexpr SymbolView kProbeIds[] = {U"123456780", U"123456781"};

size_t shared_start(SymbolView a, SymbolView b) {
  return static_cast<size_t>(std::mismatch(a.begin(), a.end(), b.begin(), b.end()).first - a.begin());
}

void replace_all(Symbols& text, SymbolView old, SymbolView with) {
  Symbols result;
  size_t done = 0;
  for (size_t at = text.find(old); at != Symbols::npos; at = text.find(old, done)) {
    result.append(text, done, at - done).append(with);
    done = at + old.size();
  }
  text = result.append(text, done);
}

class Prober {
 public:
  Prober(const CallLayout::Render& render, const Tokenizer& tokenizer, SymbolView reasoning_end)
      : render_(render),
        tokenizer_(tokenizer),
        reasoning_end_(reasoning_end),
        plain_(symbols_of(render(R"({"role": "assistant", "content": "CONTENT"})").value_or(""), tokenizer)) {}

  // What the model would write for calls with these arguments, or nothing.
  Symbols written(std::initializer_list<const char*> arguments) const {
    std::string message = R"({"role": "assistant", "tool_calls": [)";
    size_t count = 0;
    for (const char* each : arguments) {
      message.append(count != 0 ? ", " : "").append(R"({"id": ")").append(text_of(kProbeIds[count]));
      message.append(R"(", "type": "function", "function": {"name": "TOOL_NAME", "arguments": )")
          .append(each)
          .append("}}");
      ++count;
    }
    const Symbols whole = symbols_of(render_(message += "]}").value_or(""), tokenizer_);
    SymbolView text = SymbolView(whole).substr(start_of_message(whole));
    if (const size_t at = text.find(reasoning_end_); at < text.find(kProbeName))
      text.remove_prefix(at + reasoning_end_.size());
    const size_t content = plain_.find(kProbeContent);
    const SymbolView turn_end =
        content != Symbols::npos ? SymbolView(plain_).substr(content + kProbeContent.size()) : U"";
    const auto is_end = [&](char32_t symbol) {
      return symbol >= kFirstControl && tokenizer_.ends_generation(static_cast<Token>(symbol - kFirstControl));
    };
    if (const auto* const end = std::find_if(text.data(), text.data() + text.size(), is_end);
        end != text.data() + text.size()) {
      text = {text.data(), end};
    } else if (text.ends_with(turn_end)) {
      text.remove_suffix(turn_end.size());
    }
    return Symbols(trim_end(trim_start(text)));
  }

  std::string with_control_text(SymbolView symbols) const {
    std::string text;
    for (const char32_t symbol : symbols)
      text += symbol >= kFirstControl ? std::string(view(tokenizer_.stored(static_cast<Token>(symbol - kFirstControl))))
                                      : text_of({&symbol, 1});
    return text;
  }

 private:
  // It is where the text leaves that of a message with content, or the start of the tag in which it does.
  size_t start_of_message(SymbolView whole) const {
    const size_t content = plain_.find(kProbeContent);
    const size_t shared = std::min(shared_start(whole, plain_), content);
    const size_t bracket = whole.substr(0, shared).find_last_of(U"<>");
    return shared != content && bracket != Symbols::npos && whole[bracket] == '<' ? bracket : shared;
  }

  const CallLayout::Render& render_;
  const Tokenizer& tokenizer_;
  SymbolView reasoning_end_;
  Symbols plain_;
};

// What lies around the words, which must each come once, in order. Empty if they do not.
Pieces cut_around(Symbols text, std::initializer_list<SymbolView> words) {
  for (const SymbolView id : kProbeIds) replace_all(text, id, {&kCallId, 1});
  for (const char32_t* index : {U":0", U":1"})
    replace_all(text, Symbols(kProbeName) + index, Symbols(kProbeName) + U':' + kCallIndex);
  Pieces pieces;
  size_t done = 0;
  for (const SymbolView word : words) {
    const size_t at = text.find(word, done);
    if (at == Symbols::npos) return {};
    pieces.push_back(text.substr(done, at - done));
    done = at + word.size();
  }
  pieces.push_back(text.substr(done));
  const auto repeats_name = [](const Symbols& piece) { return piece.find(kProbeName) != Symbols::npos; };
  return std::ranges::any_of(pieces, repeats_name) ? Pieces{} : pieces;
}

// What comes after the name, the first key, the first value and the last value, when the values are numbers.
struct Joints {
  Symbols name, key, value, last;
};

// `empty` follows the name of a call with no arguments, and `string` is around a lone key and its string.
bool learn_members(const Joints& after, const Symbols& empty, const Pieces& string, CallLayout& layout) {
  layout.open = after.name.substr(0, shared_start(after.name, empty));
  layout.before_key = after.name.substr(layout.open.size());
  layout.after_key = after.key;
  layout.after_value = after.value.substr(0, shared_start(after.value, after.last));
  layout.after = after.last.substr(layout.after_value.size());
  const Symbols joint = after.value.substr(layout.after_value.size());
  if (!joint.ends_with(layout.before_key) || empty != layout.open + layout.after || !string[2].starts_with(after.key))
    return false;
  layout.comma = joint.substr(0, joint.size() - layout.before_key.size());
  layout.quote = string[2].substr(after.key.size());
  layout.values = layout.quote.empty()                            ? CallLayout::Values::kRaw
                  : layout.quote == U"'" || layout.quote == U"\"" ? CallLayout::Values::kPython
                                                                  : CallLayout::Values::kQuoted;
  const bool values_end = !layout.quote.empty() || !trim_start(layout.after_value).empty();
  return string[3] == layout.quote + after.last && values_end && !layout.after_key.empty() && !layout.after.empty();
}

}  // namespace

const char* CallLayout::probe_tools() {
  return R"([{"type": "function", "function": {"name": "TOOL_NAME", "description": "a", "parameters": {"type": "object",
    "properties": {"KEY": {"type": "string", "description": "a"}}, "required": []}}}])";
}

std::optional<CallLayout> CallLayout::learn(const Render& render, const Tokenizer& tokenizer,
                                            SymbolView reasoning_end) {
  const Prober prober(render, tokenizer, reasoning_end);
  const Symbols example = prober.written({R"({"KEY": "VALUE"})"});
  const Pieces string = cut_around(example, {kProbeName, U"KEY", U"VALUE"});
  if (string.empty() || string[0].empty() || !(is_text(string[0][0]) || string[0][0] >= kFirstControl)) return {};
  CallLayout layout{.before = string[0], .example = prober.with_control_text(example)};

  const Symbols two_keys = prober.written({R"({"KEY_B": 777, "KEY_A": 777})"});
  layout.sorted_keys = two_keys.find(U"KEY_A") < two_keys.find(U"KEY_B");
  const Pieces numbers = cut_around(two_keys, {kProbeName, layout.sorted_keys ? U"KEY_A" : U"KEY_B", U"777",
                                               layout.sorted_keys ? U"KEY_B" : U"KEY_A", U"777"});
  const Pieces empty = cut_around(prober.written({"{}"}), {kProbeName});
  if (numbers.empty() || empty.empty()) return {};
  const Joints after{numbers[1], numbers[2], numbers[3], numbers[5]};
  if (after.name.ends_with(U"{\"") && trim_end(after.key) == U"\":" && after.last.starts_with('}')) {
    layout.open = after.name.substr(0, after.name.size() - 2);
    layout.after = after.last.substr(1);
  } else if (!learn_members(after, empty[1], string, layout)) {
    return {};
  }
  if (!layout.has_marker() && !std::ranges::all_of(layout.before + layout.open, is_text)) return {};

  const Pieces two_calls = cut_around(prober.written({"{}", "{}"}), {kProbeName, kProbeName});
  const Symbols first = layout.open + (layout.values == Values::kJson ? U"{}" : U"");
  if (!two_calls.empty() && two_calls[1].starts_with(first) && two_calls[1] != first)
    layout.between = two_calls[1].substr(first.size());
  return layout;
}

}  // namespace nf::tools
