// host/openai/models.h: the models that a server holds, as its settings name them.
#pragma once

#include "host/chat/chat.h"
#include "host/serve/generation_settings.h"

namespace nf::openai {

inline constexpr Flag kAlias{"-a", "--alias", "NAME", "the name of the model of -m; requests must then give it"};

struct NamedModel {
  const nf_model* model = nullptr;
  std::string name{};  // from the file's keys, not its path, so that every replica gives the same
  bool is_alias = false;
};

// What is const here may be used from any thread. A model that is asked for and not held is a Refusal.
class Models {
 public:
  explicit Models(const Settings& settings);

  std::vector<std::string> names() const;
  // That of -m.
  const NamedModel& main() const { return main_; }
  const NamedModel& generator() const;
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

  uint32_t draft_;
  ConfiguredModel loaded_;
  NamedModel main_;
  std::string fingerprint_;
  std::unique_ptr<RequestEngine> engine_;
  std::optional<Chat> chat_, chat_without_thinking_;
  std::string why_no_chat_;
};

}  // namespace nf::openai
