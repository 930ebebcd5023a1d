// host/openai/assistant_turn.cpp: lays a turn out with the chat template, and feeds the reply to its parser.
#include "host/openai/assistant_turn.h"

namespace nf::openai {

bool read_effort(const Json& effort) {
  if (effort.string("none") != "none") effort.fail(R"(is supported only as "none": see "chat_template_kwargs")");
  return !effort.found();
}

ReplyParser prepare_turn(Call& call, Generation& generation, Messages messages, const char* field, const Json& schema,
                         bool thinking) {
  Fields& fields = call.fields;
  messages.variables = read_template_variables(fields.take("chat_template_kwargs"));
  if (schema.found()) schema.fail("is not supported");
  fields.refuse_others();
  fields.take(field);
  generation.add_prompt(call.models.chat(thinking).tokens(messages), field);
  return {};
}

Outcome ReplyReader::read(Generation& generation, const std::function<void(const ReplyDelta&)>& take) {
  size_t tokens = 0;
  const auto pass_on = [&](const std::vector<ReplyDelta>& deltas) {
    for (const ReplyDelta& delta : deltas) {
      if (delta.kind == ReplyDelta::Kind::kReasoning) reasoning_tokens_ = tokens;
      take(delta);
    }
  };
  Outcome outcome = generation.read_choice([&](const Progress& progress) {
    for (const Piece& piece : progress.pieces) {
      if (piece.token == kNoToken) {
        pass_on(parser_.add_text(piece.text));
        continue;
      }
      ++tokens;
    }
  });
  return outcome;
}

}  // namespace nf::openai
