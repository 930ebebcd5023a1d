// host/hub/hub.h: models from a Hugging Face repository, fetched once into the user's cache.
#pragma once

#include <string>

#include "fixedpoint/executor.h"

namespace nf {

struct Hub {
  std::string endpoint = "https://huggingface.co";
  std::string token{};  // sent to the endpoint's host alone
  std::string cache{};  // a folder, which need not exist yet
  bool offline = false;
  bool show_progress = false;  // on standard error
  Executor executor{};         // for conversion

  // From HF_ENDPOINT, HF_TOKEN, HF_HUB_OFFLINE and NOFLOAT_CACHE, or the system's cache folder. Shows progress if
  // standard error is a terminal.
  static Hub from_environment();

  // The path of a whole GGUF file in the cache. `repository` is OWNER/NAME. `file` names a GGUF file there, or any part
  // of a split one; if it is empty, the repository's safetensors are converted to Q8_0. A cached model needs no
  // network.
  std::string fetch(const std::string& repository, const std::string& file = {}) const;
};

}  // namespace nf
