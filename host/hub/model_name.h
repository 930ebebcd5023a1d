// host/hub/model_name.h: a model on the Hub as people type it, and the file that such a name means.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace nf {

// OWNER/NAME[@REVISION][:TAG], or with :FILE.gguf. No part can lead outside a folder that it is joined to.
struct ModelName {
  std::string repository;
  std::string revision = "main";  // a branch, a git tag or a commit
  std::string tag{};              // in lower case, such as q4_k_m
  std::string file{};

  // A `named_file` wins over a tag, as in llama.cpp.
  explicit ModelName(std::string_view text, const std::string& named_file = {});

  std::string text() const;
  // The revision as one step of an address or a path.
  std::string revision_step() const;
};

// The GGUF file that llama.cpp picks for a tag: the first whose name holds it as a word. With no tag it tries Q4_K_M,
// then Q8_0, then any. Empty if there is none.
std::string pick_model(const std::vector<std::string>& files, const std::string& tag);

// Escapes all but letters, digits and "/-._~".
std::string url_path(std::string_view path);

}  // namespace nf
