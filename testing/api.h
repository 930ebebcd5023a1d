// testing/api.h: OpenAI's API on a seeded model, called without HTTP.
#pragma once

#include "host/openai/api.h"
#include "host/settings/json_settings.h"
#include "testing/chat.h"
#include "testing/files.h"

namespace nf::openai {

struct RecordingCaller : Caller {
  void check() override {}
  void stream(std::string_view more) override { events += more; }
  void add_header(std::string_view /*name*/, std::string_view /*value*/) override {}

  std::string events;
};

// Returns the settings that serve them.
inline std::string write_encoders(const ScratchFolder& folder) {
  Recipe recipe{.architecture = "bert", .layers = 1, .context_length = 24};
  folder.write("embed.gguf", view(Bytes(seeded_file(recipe))));
  recipe.pooling = Pooling::kRank;
  folder.write("rank.gguf", view(Bytes(seeded_file(recipe))));
  return R"("model-embed": "embed.gguf", "model-rerank": "rank.gguf")";
}

class TestApi {
 public:
  // `settings` are members of a JSON object, in which paths lie in the folder. Its model is `file`.
  TestApi(const ScratchFolder& folder, const FileBytes& file, const std::string& settings, ApiOptions options = {})
      : models_(load(folder, file, settings)), api_(*models_, std::move(options)) {}

  Api& api() { return api_; }
  const nf_model& model() const { return *models_->main().model; }
  // The body, or the events of a stream.
  std::string post(std::string_view path, const std::string& body) {
    RecordingCaller caller;
    const std::optional<std::string> answer = api_.post(path, body, caller);
    return answer.value_or(caller.events);
  }

 private:
  static std::unique_ptr<Models> load(const ScratchFolder& folder, const FileBytes& file, const std::string& settings) {
    folder.write("served.gguf", view(Bytes(file)));
    const JsonDocument document(R"({"model": "served.gguf", "threads": 1, )" + settings + "}", "settings");
    JsonSettings::Members members;
    for (const Json member : document.root()) members[std::string(member.key())] = member;
    return std::make_unique<Models>(JsonSettings("serve", {}, members, folder.path()));
  }

  std::unique_ptr<Models> models_;
  Api api_;
};

}  // namespace nf::openai
