// host/openai/models.cpp: loads each model, and finds what it can do.
#include "host/openai/models.h"

#include <algorithm>

#include "host/http/message.h"
#include "host/settings/input.h"

namespace nf::openai {
namespace {

NamedModel named(const nf_model& model) {
  std::string name(view(gguf::Keys(model.files[0], "general").text("name", {})));
  std::ranges::replace(name, ' ', '-');
  return {&model, name.empty() ? "model" : name};
}

[[noreturn]] void refuse_lacking(const char* kind, const char* flag) {
  throw http::Refusal(404, std::string("this server holds no model that ") + kind + ": start it with " + flag,
                      "model_not_found", "model");
}

}  // namespace

Models::Models(const Settings& settings)
    : draft_(read_draft(settings)), loaded_(settings), main_(named(loaded_.model())) {
  check_api(loaded_.model().tokenizer_status, loaded_.files().paths()[0]);
  if (settings.has(kAlias)) main_ = {main_.model, settings.required(kAlias), true};
  fingerprint_.append("nofloat-").append(std::to_string(nf_arithmetic_version())).append("-");
  fingerprint_.append(kModeNames[static_cast<size_t>(loaded_.mode())]);
  open_generator(settings);
  loaded_.note_caveats();
}

void Models::open_generator(const Settings& settings) {
  engine_.reset(new RequestEngine(make_request_engine(loaded_, read_parallel(settings))));  // NOLINT: it cannot move
  add_draft_model(settings, loaded_, *engine_);
  ChatOptions options = read_chat_options(settings);
  try {
    chat_.emplace(open_chat(loaded_.model(), options));
  } catch (const Error& error) {
    if (std::ranges::any_of(kChatFlags, [&](const Flag& flag) { return settings.has(flag); })) throw;
    why_no_chat_ = error.what();  // it still continues texts
    return;
  }
  options.thinking = false;
  chat_without_thinking_.emplace(loaded_.model(), options);
}

std::vector<std::string> Models::names() const { return {main_.name}; }

const NamedModel& Models::generator() const {
  if (!engine_) refuse_lacking("generates text", "one as -m");
  return main_;
}

const Chat& Models::chat(bool thinking) const {
  if (!chat_) throw http::Refusal(400, why_no_chat_, "no_chat_template", "model");
  return thinking ? *chat_ : *chat_without_thinking_;
}

}  // namespace nf::openai
