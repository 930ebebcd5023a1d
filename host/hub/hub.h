// host/hub/hub.h: models from a Hugging Face repository, fetched once into the user's cache.
#pragma once

#include <chrono>
#include <functional>
#include <string>
#include <thread>

#include "fixedpoint/executor.h"
#include "host/os/console.h"

namespace nf {

struct Hub {
  std::string endpoint = "https://huggingface.co";
  std::string token{};         // sent to the endpoint's host alone
  std::string cache{};         // a folder, which need not exist yet
  std::string shared_cache{};  // huggingface_hub's, which is only read
  bool offline = false;
  bool show_progress = false;  // on standard error
  Executor executor{};         // for conversion
  std::function<void(std::string_view)> tell = note;
  std::function<void(uint32_t)> wait = [](uint32_t seconds) {
    std::this_thread::sleep_for(std::chrono::seconds(seconds));
  };

  // From NOFLOAT_CACHE, and the variables and the token file of huggingface_hub. Shows progress if standard error is a
  // terminal.
  static Hub from_environment();

  // The path of a whole GGUF file in the cache. `name` and `file` are a ModelName's. If they choose no file, the
  // repository's safetensors are converted to Q8_0, or else one of its GGUF files is picked. A cached model needs no
  // network.
  std::string fetch(const std::string& name, const std::string& file = {}) const;
};

}  // namespace nf
