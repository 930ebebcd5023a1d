// host/openai/models.h: the models that a server holds, as its settings name them.
#pragma once

#include "host/chat/chat.h"
#include "host/embed/text_embedder.h"
#include "host/serve/generation_settings.h"

namespace nf::openai {

inline constexpr Flag kAlias{"-a", "--alias", "NAME", "the name of the model of -m; requests must then give it"};
inline constexpr Flag kCacheRam{"-cram", "--cache-ram", "N",
                                "MiB for keeping more than -np conversations, for their next turns (default 1024)"};
inline constexpr Flag kEmbedModel{"", "--model-embed", "FILE", "a model for /v1/embeddings, beside that of -m"};
inline constexpr Flag kEmbedRepository{"", "--hf-repo-embed", "OWNER/NAME", "the same, fetched as -hf does"};
inline constexpr Flag kRerankModel{"", "--model-rerank", "FILE", "a model for /v1/rerank, beside that of -m"};
inline constexpr Flag kRerankRepository{"", "--hf-repo-rerank", "OWNER/NAME", "the same, fetched as -hf does"};

struct NamedModel {
  const nf_model* model = nullptr;
  std::string name{};  // from the file's keys, not its path, so that every replica gives the same
  bool is_alias = false;
  std::unique_ptr<TextEmbedder> embedder{};  // if it embeds or ranks. Only the scheduler's thread may run it
};

// What is const here may be used from any thread. A model that is asked for and not held is a Refusal.
class Models {
 public:
  explicit Models(const Settings& settings);

  std::vector<std::string> names() const;
  // That of -m.
  const NamedModel& main() const { return held_.front(); }
  bool generates() const { return engine_ != nullptr; }
  const NamedModel& generator() const;
  const NamedModel& embedder() const { return pooling(false); }
  const NamedModel& reranker() const { return pooling(true); }
  const NamedModel& named_or_main(std::string_view name) const;
  const Chat& chat(bool thinking) const;

  // Null if the main model generates nothing.
  RequestEngine* engine() { return engine_.get(); }
  uint32_t capacity() const { return engine_->limits().capacity; }
  uint32_t draft() const { return draft_; }
  // Whatever besides the model and the request decides a result.
  const std::string& fingerprint() const { return fingerprint_; }
  // It reads the whole file, the first time only.
  Digest sha256() const { return model_hash(loaded_.files()); }

 private:
  void open_generator(const Settings& settings);
  void add_beside(const Settings& settings, const Flag& file, const Flag& repository, bool ranks);
  const NamedModel& pooling(bool ranks) const;

  uint32_t draft_;
  ConfiguredModel loaded_;
  std::list<LoadedModel> others_;
  std::vector<NamedModel> held_;  // that of -m first
  std::string fingerprint_;
  std::unique_ptr<RequestEngine> engine_;
  std::optional<Chat> chat_, chat_without_thinking_;
  std::string why_no_chat_;
};

}  // namespace nf::openai
