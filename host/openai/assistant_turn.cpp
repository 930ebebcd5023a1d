// host/openai/assistant_turn.cpp: lays a turn out with the chat template, and feeds the reply to its parser.
#include "host/openai/assistant_turn.h"

#include "host/chat/json_value.h"
#include "host/chat/turn.h"
#include "host/schema/schema.h"

namespace nf::openai {
namespace {

// A level reaches the model as the template's `reasoning_effort`. One that ignores it can take only the default.
void pass_effort(const Json& effort, const Chat& chat, Messages& messages) {
  const std::string_view level = effort.string("none");
  if (level == "none") return;
  if (!among({"minimal", "low", "medium", "high", "xhigh", "max"}, level))
    effort.fail("should be none, minimal, low, medium, high, xhigh or max");
  const auto sample_with = [&chat](const char32_t* value) {
    Messages sample{.list = {Message::of(Role::kUser, "Hello")}};
    put(sample.variables, U"reasoning_effort", value);
    return chat.render(sample).text;
  };
  if (sample_with(U"low") != sample_with(U"high")) {
    put(messages.variables, U"reasoning_effort", template_value(effort, kFromMessage));
  } else if (level != "medium") {
    effort.fail(R"(is supported only as "none" or "medium", since the model's template has no levels of effort)");
  }
}

// A fault is that of the first of these that fails without the later ones: the messages, the schema and the tools.
Turn lay_out(const Chat& chat, const TurnFields& turn, const TurnOptions& options, Fields& fields) try {
  return chat.turn(turn.messages, options);
} catch (const Error&) {
  fields.take(turn.messages_field);
  chat.turn(turn.messages, {});
  fields.take(turn.schema_field);
  if (turn.schema.found()) schema_grammar(turn.schema);
  fields.take(options.tools.found()                              ? "tools"
              : options.choice == TurnOptions::Choice::kRequired ? "tool_choice"
                                                                 : turn.schema_field);
  throw;
}

}  // namespace

ReplyParser prepare_turn(Call& call, Generation& generation, TurnFields turn) {
  Fields& fields = call.fields;
  fields.take(turn.effort_field);
  const Chat& chat = call.models.chat(turn.effort.string("") != "none");
  turn.messages.variables = read_template_variables(fields.take("chat_template_kwargs"));
  fields.take(turn.effort_field);
  pass_effort(turn.effort, chat, turn.messages);
  fields.flag("add_generation_prompt");
  fields.flag("continue_final_message");
  turn.messages.chosen_ending = read_ending(fields.object());
  fields.flag("parallel_tool_calls");
  fields.take("tools");
  fields.take("tool_choice");
  TurnOptions options = TurnOptions::read(fields.object());
  options.schema = turn.schema;
  fields.refuse_others();

  Turn laid_out = lay_out(chat, turn, options, fields);
  const bool is_free = laid_out.grammar.empty();
  generation.constrain(std::move(laid_out.grammar), turn.schema.found() ? turn.schema_field : "tools");
  if (ConstraintSpec& own = generation.request().constraint; is_free && !own.empty())
    own = chat.after_reasoning(std::move(own), laid_out.prompt, turn.messages.ending());
  generation.add_prompt(std::move(laid_out.prompt), turn.messages_field);
  return std::move(laid_out.parser);
}

Outcome ReplyReader::read(Generation& generation, const std::function<void(const ReplyDelta&)>& take) {
  size_t tokens = 0;
  const auto pass_on = [&](const std::vector<ReplyDelta>& deltas) {
    for (const ReplyDelta& delta : deltas) {
      if (delta.kind == ReplyDelta::Kind::kReasoning) reasoning_tokens_ = tokens;
      take(delta);
    }
  };
  Outcome outcome = generation.read_choice([&](const Piece& piece) {
    if (piece.token == kNoToken) return pass_on(parser_.add_text(piece.text));
    ++tokens;
    if (!piece.logprobs.empty() && !model_.ends_generation(piece.token)) logprobs_.push_back(piece.logprobs[0]);
    pass_on(parser_.add_token(piece.token));
  });
  pass_on(parser_.finish());
  return outcome;
}

}  // namespace nf::openai
