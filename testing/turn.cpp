// testing/turn.cpp: makes turns, walks their grammars and checks their parsers.
#include "testing/turn.h"

#include "host/schema/shapes.h"
#include "runtime/grammar/repeated_keys.h"

namespace nf {
namespace {

FileBytes vocabulary_file(const std::string& source, std::vector<std::string> markers, TokenKind kind) {
  MadeUpVocabulary vocabulary = MadeUpVocabulary::bpe();
  vocabulary.texts["tokenizer.chat_template"] = source;
  vocabulary.ids["eos_token_id"] = static_cast<uint32_t>(vocabulary.add("</s>", TokenKind::kControl));
  vocabulary.ids["bos_token_id"] = static_cast<uint32_t>(vocabulary.add("<s>", TokenKind::kControl));
  markers.insert(markers.begin(), {"<|im_start|>", "<|im_end|>"});
  for (const std::string& marker : markers) {
    if (std::ranges::find(vocabulary.tokens, marker) == vocabulary.tokens.end()) vocabulary.add(marker, kind);
  }
  const std::string bytes = vocabulary.file();
  return {bytes.begin(), bytes.end()};
}

std::string summary_of(const Reply& reply) {
  std::string text = std::string(reply.reasoning).append("|").append(reply.content);
  for (const ToolCall& call : reply.calls) text.append("|").append(call.name).append(call.arguments);
  return text;
}

void expect_same(const Reply& a, const Reply& b, const char* claim) {
  if (summary_of(a) != summary_of(b))
    throw std::logic_error(
        std::string(claim).append(", but got ").append(summary_of(a)).append(" and ").append(summary_of(b)));
}

}  // namespace

std::string with_calls(const std::string& calls, const std::string& ending) {
  return std::string("{{ tools|tojson if tools }}{% for m in messages %}")
      .append("<|im_start|>{{ m.role }}\n{{ m.content or '' }}{% if m.tool_calls %}")
      .append(calls)
      .append("{% endif %}<|im_end|>\n{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n")
      .append(ending)
      .append("{% endif %}");
}

std::string each_call(const std::string& call, const std::string& joint) {
  return std::string("{% for t in m.tool_calls %}{% set c = t.function %}")
      .append(call)
      .append("{{ '")
      .append(joint)
      .append("' if not loop.last }}{% endfor %}");
}

bool keeps_to(const Json& schema, const std::string& json) {
  std::optional<JsonDocument> value;
  error_of([&] { value.emplace(json, "reply"); });
  schema::Budget budget;
  return value && schema::Shapes(schema, budget).admits({schema}, value->root(), schema::Reading::kWide);
}

TestTurn::TestTurn(const std::string& source, const std::vector<std::string>& markers, TokenKind kind)
    : disk_(vocabulary_file(source, markers, kind)) {}

void TestTurn::ask(const std::string& fields, const std::string& messages) {
  const JsonDocument request(std::string("{").append(fields).append("}"), "r");
  TurnOptions options = TurnOptions::read(request.root());
  options.schema = request.root()["schema"];
  const Messages conversation = Messages::read(JsonDocument(messages, "m").root());
  ending_ = conversation.ending();
  turn_.emplace(chat_.turn(conversation, options));
  distinct_keys_ = wants_distinct_keys(turn_->grammar);
  constraint_.reset();
  if (turn_->grammar.empty()) return;
  const std::string failure = error_of([&] { constraint_.emplace(tokenizer(), turn_->grammar); });
  if (!constraint_) throw std::logic_error("the grammar should compile, but " + failure);
}

void TestTurn::constrain_after_reasoning(const ConstraintSpec& constraint) {
  const ConstraintSpec spec = chat_.after_reasoning(constraint, turn_->prompt, ending_);
  nf_constraint_options options{};
  if (!spec.start_after.empty()) options.start_after = spec.start_after.c_str();
  if (!spec.opening.empty()) options.opening = spec.opening.c_str();
  options.start_gap = spec.start_gap;
  constraint_.emplace(tokenizer(), spec.grammar, options);
}

Reply TestTurn::parse(const Tokens& tokens, size_t lag) const {
  ReplyParser parser = turn_->parser;
  Reply sum;
  const auto add = [&](const ReplyParser::Deltas& deltas) {
    for (const auto& [kind, text, call] : deltas) {
      using Kind = ReplyDelta::Kind;
      if (kind == Kind::kCall) sum.calls.push_back({text, ""});
      if (kind == Kind::kArguments) sum.calls.at(call).arguments += text;
      if (kind == Kind::kReasoning) sum.reasoning += text;
      if (kind == Kind::kContent) sum.content += text;
    }
  };
  Decoder decoder(tokenizer());
  std::string text;
  for (size_t i = 0; i < tokens.size() && !tokenizer().ends_generation(tokens[i]); ++i) {
    add(parser.add_token(tokens[i]));
    check(decoder.push(tokens[i], [&](Text part) { text += view(part); }));
    if ((i + 1) % lag == 0) add(parser.add_text(std::exchange(text, {})));
  }
  add(parser.add_text(text.append(view(decoder.finish()))));
  add(parser.finish());
  expect_same(sum, parser.reply(), "the deltas should add up to the reply");
  return sum;
}

Reply TestTurn::parse(const Tokens& tokens) const {
  Reply streamed = parse(tokens, 1);
  for (const size_t lag : {size_t{3}, SIZE_MAX})
    expect_same(streamed, parse(tokens, lag), "it should not matter how the text is cut");
  return streamed;
}

std::string TestTurn::parts_so_far(const std::string& text) const { return summary_of(parse(tokens_of(text))); }

std::optional<Reply> TestTurn::random_reply(const std::string& wish, std::mt19937& random) {
  constexpr size_t kMostFreeTokens = 200;
  constexpr std::string_view kClosing = "\"\"'':]}<\\,1\n";
  const Tokens wished = tokens_of(wish);
  constraint_->reset();
  Tokens reply;
  const auto takes = [&](Token token) {
    if (tokenizer().ends_generation(token) || (distinct_keys_ && repeats_key(tokenizer(), reply, token))) return false;
    const Status status = constraint_->advance(token);
    if (status.code != Code::kBadArgument) check(status);
    return status.code == Code::kOk;
  };
  while (reply.size() < wished.size() || !constraint_->may_end()) {
    if (reply.size() == wished.size() + kMostFreeTokens) return {};
    Token token = random() % 4 == 0 ? static_cast<Token>(256 + random() % (tokenizer().size() - 256))
                                    : kClosing[random() % kClosing.size()];
    if (reply.size() < wished.size()) token = wished[reply.size()];
    for (Tokens allowed; !takes(token); std::erase(allowed, token)) {
      if (allowed.empty()) {
        allowed = constraint_->allowed();
        std::erase_if(allowed, [&](Token each) { return each == token || tokenizer().ends_generation(each); });
      }
      if (allowed.empty() && constraint_->may_end()) return parse(reply);
      if (allowed.empty()) throw std::logic_error("a reply should always be able to go on: " + text_of(reply));
      token = random() % 4 == 0 ? allowed.back() : allowed[random() % allowed.size()];
    }
    reply.push_back(token);
  }
  return parse(reply);
}

}  // namespace nf
