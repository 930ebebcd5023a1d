// host/chat/reply_parser.cpp: a state machine that holds back only what may start a marker.
#include "host/chat/reply_parser.h"

#include <algorithm>

namespace nf {

ReplyParser::ReplyParser(std::shared_ptr<const tools::ReplyForm> form)
    : form_(std::move(form)), decoder_(*form_->tokenizer) {}

ReplyParser::Deltas ReplyParser::add_token(Token token) {
  if (form_->tokenizer->ends_generation(token)) return {};
  // This fails only for the padding rows of an embedding, which have no text.
  static_cast<void>(decoder_.push(token, [this](Text part) { decoded_ += part.size(); }));
  if (!form_->tokenizer->is_control(token)) return {};
  controls_.emplace_back(decoded_, token);
  add_due_controls();
  return advance();
}

void ReplyParser::add_due_controls() {
  for (; !controls_.empty() && controls_[0].first <= received_; controls_.erase(controls_.begin()))
    pending_ += tools::kFirstControl + static_cast<char32_t>(controls_[0].second);
}

ReplyParser::Deltas ReplyParser::add_text(std::string_view text) {
  while (!text.empty()) {
    const std::string_view part = text.substr(0, controls_.empty() ? text.size() : controls_[0].first - received_);
    pending_ += tools::symbols_of(part);
    received_ += part.size();
    text.remove_prefix(part.size());
    add_due_controls();
  }
  return advance();
}

ReplyParser::Deltas ReplyParser::finish() {
  finishing_ = true;
  deltas_ = advance();
  if (state_ == State::kContent) add_delta(Kind::kContent, blanks_);
  state_ = State::kDone;
  return std::exchange(deltas_, {});
}

ReplyParser::Deltas ReplyParser::advance() {
  SymbolView text = pending_;
  while (step(text)) continue;
  pending_ = tools::Symbols(text);
  add_delta(Kind::kArguments, arguments_.take_json());
  return std::exchange(deltas_, {});
}

bool ReplyParser::step(SymbolView& text) {
  switch (state_) {
    case State::kStart:
      return read_start(text);
    case State::kReasoning:
      return read_reasoning(text);
    case State::kAnswer:
      return read_answer(text);
    case State::kContent:
      return read_content(text);
    case State::kBoundary:
      return read_boundary(text);
    case State::kKey:
      return read_key(text);
    case State::kValue:
      if (form_->layout->values == CallLayout::Values::kRaw) return read_raw_value(text);
      return arguments_.read_value(text, *form_->layout) && enter(State::kAfterValue);
    case State::kAfterValue: {
      SymbolView skipped;
      return take_until(text, form_->layout->after_value, skipped) && enter(State::kBoundary);
    }
    default:
      text = {};
      return false;
  }
}

tools::Prefix ReplyParser::prefix(SymbolView text, SymbolView pattern) const {
  const Prefix found = Prefix::of(text, pattern);
  return finishing_ && found.answer == Prefix::kTooSoon ? Prefix{} : found;
}

// Takes the text that surely comes before the marker, and then the marker if it is there.
bool ReplyParser::take_until(SymbolView& text, SymbolView marker, SymbolView& taken) const {
  size_t at = 0;
  Prefix found = prefix(text, marker);
  while (found.answer == Prefix::kNo && at < text.size()) found = prefix(text.substr(++at), marker);
  taken = text.substr(0, at);
  text.remove_prefix(at + found.size);
  return found.answer == Prefix::kYes;
}

// One tool's name may start another's, so the longest head wins.
tools::Prefix ReplyParser::find_head(SymbolView text, bool is_first, size_t& tool) const {
  Prefix best;
  for (const CallLayout::Head& head : is_first ? form_->first_heads : form_->later_heads) {
    if (prefix(text, head.before).answer == Prefix::kNo) continue;
    for (size_t i = 0; i < form_->tools.size(); ++i) {
      const Prefix found = prefix(text, head.around(form_->tools[i].name));
      if (found.answer == Prefix::kTooSoon) return found;
      if (found.size <= best.size) continue;
      best = found;
      tool = i;
    }
  }
  return best;
}

bool ReplyParser::read_start(SymbolView& text) {
  if (form_->reasoning_closing.empty()) return enter(State::kAnswer);
  const SymbolView rest = tools::trim_start(text);
  const Prefix opening = prefix(rest, form_->reasoning_opening);
  if (opening.answer != Prefix::kYes) return opening.answer == Prefix::kNo && enter(State::kAnswer);
  text = rest.substr(opening.size);
  has_reasoned_ = true;
  return enter(State::kReasoning);
}

bool ReplyParser::read_reasoning(SymbolView& text) {
  SymbolView thoughts;
  const bool has_ended = take_until(text, form_->reasoning_closing, thoughts);
  add_prose(Kind::kReasoning, thoughts);
  if (has_ended) blanks_.clear();
  return has_ended && enter(State::kAnswer);
}

bool ReplyParser::read_answer(SymbolView& text) {
  const SymbolView rest = tools::trim_start(text);
  if (!form_->content_opening.empty()) {
    const Prefix opening = prefix(rest, form_->content_opening);
    if (opening.answer == Prefix::kYes) text = rest.substr(opening.size);
    if (opening.answer != Prefix::kNo) return opening.answer == Prefix::kYes && enter(State::kContent);
  }
  size_t tool = 0;
  const Prefix head = find_head(rest, true, tool);
  if (head.answer != Prefix::kYes)
    return head.answer == Prefix::kNo && enter(form_->must_call ? State::kDone : State::kContent);
  text = rest.substr(head.size);
  begin_call(tool);
  return true;
}

bool ReplyParser::read_content(SymbolView& text) {
  size_t at = form_->calls_follow_content ? 0 : text.size();
  size_t tool = 0;
  Prefix head;
  for (; at < text.size(); ++at) {
    head = find_head(text.substr(at), true, tool);
    if (head.answer != Prefix::kNo) break;
    const SymbolView before = form_->layout->before;
    // A call that was cut before its name ended is dropped.
    if (finishing_ &&
        text.substr(at).starts_with(before.substr(0, std::max<size_t>(tools::leading_tag(before).size(), 1)))) {
      add_prose(Kind::kContent, text.substr(0, at));
      return enter(State::kDone);
    }
  }
  add_prose(Kind::kContent, text.substr(0, at));
  text.remove_prefix(at + head.size);
  if (head.answer == Prefix::kYes) begin_call(tool);
  return head.answer == Prefix::kYes;
}

void ReplyParser::begin_call(size_t tool) {
  add_delta(Kind::kArguments, arguments_.take_json());
  add_delta(Kind::kCall, tools::text_of(form_->tools[tool].name));
  tool_ = tool;
  arguments_ = {};
  const bool is_json = form_->layout->values == CallLayout::Values::kJson;
  if (!is_json) arguments_.begin_members();
  key_.clear();
  enter(is_json ? State::kValue : State::kBoundary);
}

// Another call, the end of the calls, or another member.
bool ReplyParser::read_boundary(SymbolView& text) {
  const CallLayout& layout = *form_->layout;
  size_t tool = 0;
  const Prefix head = find_head(text, false, tool);
  const Prefix end = head.answer != Prefix::kNo ? head : prefix(text, layout.after);
  if (end.answer == Prefix::kTooSoon) return false;
  if (end.answer == Prefix::kYes || layout.values == CallLayout::Values::kJson) {
    arguments_.end_container();
    text.remove_prefix(end.size);
    if (head.answer != Prefix::kYes) return enter(State::kDone);
    begin_call(tool);
    return true;
  }
  const Prefix key = prefix(text, (key_.empty() ? tools::Symbols() : layout.comma) + layout.before_key);
  if (key.answer == Prefix::kTooSoon) return false;
  text.remove_prefix(key.size);
  key_.clear();
  return enter(key.answer == Prefix::kYes ? State::kKey : State::kDone);
}

bool ReplyParser::read_key(SymbolView& text) {
  SymbolView part;
  const bool has_ended = take_until(text, form_->layout->after_key, part);
  key_ += part;
  if (!has_ended) return false;
  arguments_.key(key_);
  if (form_->layout->values == CallLayout::Values::kRaw) {
    raw_value_ = tools::raw_value_of(form_->tools[tool_].kept->root(), key_);
    if (raw_value_ == RawValue::kString) arguments_.string_part({}, true, false);
  }
  return enter(State::kValue);
}

bool ReplyParser::read_raw_value(SymbolView& text) {
  SymbolView part;
  const bool has_ended = take_until(text, form_->layout->after_value, part);
  if (raw_value_ == RawValue::kString) {
    arguments_.string_part(part, false, has_ended);
    return has_ended && enter(State::kBoundary);
  }
  value_ += part;
  if (!has_ended) return false;
  if (raw_value_ == RawValue::kEither && tools::is_raw_string(form_->tools[tool_].kept->root(), key_, value_)) {
    arguments_.string_part(value_, true, true);
  } else {
    SymbolView whole = value_ += ' ';
    arguments_.read_value(whole, *form_->layout);
  }
  value_.clear();
  return enter(State::kBoundary);
}

// White space is dropped around reasoning, and before calls. Other content is left as it is.
void ReplyParser::add_prose(Kind kind, SymbolView text) {
  constexpr const char* kBlankBytes = " \t\n\r";
  const bool is_reasoning = kind == Kind::kReasoning;
  std::string prose = std::exchange(blanks_, {}) + tools::text_of(text);
  if (has_reasoned_ && (is_reasoning ? reply_.reasoning : reply_.content).empty())
    prose = prose.substr(std::min(prose.find_first_not_of(kBlankBytes), prose.size()));
  const size_t kept =
      is_reasoning || form_->calls_follow_content ? prose.find_last_not_of(kBlankBytes) + 1 : prose.size();
  blanks_ = prose.substr(kept);
  add_delta(kind, prose.substr(0, kept));
}

void ReplyParser::add_delta(Kind kind, const std::string& text) {
  if (text.empty()) return;
  if (kind == Kind::kCall) reply_.calls.push_back({text, ""});
  if (kind == Kind::kArguments) reply_.calls.back().arguments += text;
  if (kind == Kind::kReasoning) reply_.reasoning += text;
  if (kind == Kind::kContent) reply_.content += text;
  deltas_.push_back({kind, text, reply_.calls.empty() ? 0 : reply_.calls.size() - 1});
}

}  // namespace nf
