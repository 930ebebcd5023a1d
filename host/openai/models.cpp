// host/openai/models.cpp: loads each model, and finds what it can do.
#include "host/openai/models.h"

#include <algorithm>

#include "host/embed/embedding_settings.h"
#include "host/http/message.h"
#include "host/settings/input.h"

namespace nf::openai {
namespace {

// The longest that a step should keep running replies waiting for a prompt. A slow step may take twice that.
constexpr std::chrono::milliseconds kPromptPause{100};

NamedModel named(const nf_model& model) {
  gguf::Keys keys(model.files[0], "general");
  std::string name(view(keys.text("name", {})));
  std::ranges::replace(name, ' ', '-');
  if (!name.empty()) return {&model, name};
  const Pooling pooling = model.weights.pooling();
  const char* const task = pooling == Pooling::kNone ? "" : pooling == Pooling::kRank ? "-rerank" : "-embed";
  return {&model, std::string(view(keys.text("architecture", {}))).append(task)};
}

[[noreturn]] void refuse_lacking(const char* kind, std::string_view flag) {
  throw http::Refusal(
      404, std::string("this server holds no model that ").append(kind).append(": start it with ").append(flag),
      "model_not_found", "model");
}

}  // namespace

Models::Models(const Settings& settings) : draft_(read_draft(settings)), loaded_(settings, Encoders::kAllowed) {
  const nf_model& model = loaded_.model();
  check_api(model.tokenizer_status, loaded_.files().paths()[0]);
  NamedModel& first =
      held_.emplace_back(settings.has(kAlias) ? NamedModel{&model, settings.required(kAlias), true} : named(model));
  if (model.weights.pooling() != Pooling::kNone)
    first.embedder = std::make_unique<TextEmbedder>(model, embedder_options(settings, loaded_));
  fingerprint_.append("nofloat-").append(std::to_string(nf_arithmetic_version())).append("-");
  fingerprint_.append(kModeNames[static_cast<size_t>(loaded_.mode())]);
  if (!model.weights.config.is_encoder()) open_generator(settings);
  add_beside(settings, kEmbedModel, kEmbedRepository, false);
  add_beside(settings, kRerankModel, kRerankRepository, true);
  loaded_.note_caveats();
}

void Models::open_generator(const Settings& settings) {
  engine_.reset(new RequestEngine(make_request_engine(loaded_, read_parallel(settings))));  // NOLINT: it cannot move
  engine_->limit_pause(kPromptPause);
  engine_->keep_finished(uint64_t{settings.integer(kCacheRam, 1024U, 0U, UINT32_MAX)} << 20);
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

void Models::add_beside(const Settings& settings, const Flag& file, const Flag& repository, bool ranks) {
  if (!settings.has(file) && !settings.has(repository)) return;
  if (settings.has(file) && settings.has(repository))
    throw Error("two models: give either " + file.name() + " or " + repository.name());
  const std::string path =
      settings.has(file) ? settings.required(file) : fetch_model(settings.required(repository), "", loaded_.pool());
  nf_model_options plain{};  // the flags for loading are those of -m
  plain.platform = platform_of(loaded_.pool());
  const nf_model& model = others_.emplace_back(path, plain).handle();
  check_api(model.weights_status, path);
  check_api(model.tokenizer_status, path);
  check_api(ranks ? Embedder::check_rerank(model.weights) : Embedder::check_embed(model.weights, {}), path);
  nf_context_options options = embedder_options(settings, loaded_);
  options.capacity = 0;  // -c is for the model of -m
  held_.emplace_back(named(model)).embedder = std::make_unique<TextEmbedder>(model, options);
}

std::vector<std::string> Models::names() const {
  std::vector<std::string> names;
  for (const NamedModel& model : held_) {
    if (std::ranges::count(names, model.name) == 0) names.push_back(model.name);
  }
  return names;
}

const NamedModel& Models::named_or_main(std::string_view name) const {
  const auto found = std::ranges::find(held_, name, &NamedModel::name);
  return found != held_.end() ? *found : main();
}

// One that is held for the purpose goes before that of -m.
const NamedModel& Models::pooling(bool ranks) const {
  for (auto model = held_.rbegin(); model != held_.rend(); ++model) {
    if (model->embedder && model->embedder->ranks() == ranks) return *model;
  }
  refuse_lacking(ranks ? "ranks documents" : "makes embeddings", (ranks ? kRerankModel : kEmbedModel).long_name);
}

const NamedModel& Models::generator() const {
  if (!generates()) refuse_lacking("generates text", "one as -m");
  return main();
}

const Chat& Models::chat(bool thinking) const {
  if (!chat_) throw http::Refusal(400, why_no_chat_, "no_chat_template", "model");
  return thinking ? *chat_ : *chat_without_thinking_;
}

}  // namespace nf::openai
