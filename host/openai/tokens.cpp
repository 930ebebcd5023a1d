// host/openai/tokens.cpp: POST /tokenize and /detokenize, with the fields and defaults of llama-server.
#include "host/openai/call.h"

namespace nf::openai {
namespace {

const nf_model& model_named_in(Call& call) {
  const NamedModel& named = call.models.named_or_main(call.fields.take("model").string(""));
  call.check_model(named);
  return *named.model;
}

}  // namespace

std::string text_of_ids(const nf_model& model, std::vector<Token> ids) {
  std::erase_if(ids, [&](Token id) { return !model.tokenizer.contains(id); });
  return detokenize(model, ids, NF_SPECIAL);
}

std::string tokenize_text(Call& call) {
  Fields& fields = call.fields;
  const nf_model& model = model_named_in(call);
  const uint32_t bos = fields.flag("add_special") ? 0 : uint32_t{NF_NO_BOS};
  const uint32_t special = fields.flag("parse_special", true) ? uint32_t{NF_SPECIAL} : 0;
  fields.allow_only("with_pieces", "false");
  const std::string_view text = fields.take("content").string();
  fields.refuse_others();
  return JsonWriter().begin_object().key("tokens").array(tokenize(model, text, bos | special)).end_object().text();
}

std::string detokenize_ids(Call& call) {
  const nf_model& model = model_named_in(call);
  std::vector<Token> ids = read_tokens(call.fields.take("tokens"), model);
  call.fields.refuse_others();
  return JsonWriter().begin_object().member("content", text_of_ids(model, std::move(ids))).end_object().text();
}

}  // namespace nf::openai
