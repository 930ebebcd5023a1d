// gates/report/about.h: the words in which a page says what was run.
#pragma once

#include "gates/report/page.h"
#include "host/model_files.h"
#include "host/settings/settings.h"

namespace nf {

// A model's file, as one would tell it from the same model's others.
struct FileFacts {
  explicit FileFacts(const ModelFiles& files);

  std::string name;  // of the model
  std::string type;  // its label, such as Q4_K_M, or else the type that holds most of its values
  uint64_t bytes = 0;
};

// The last part of a path. A page has no more, since it may be published.
std::string file_name(const std::string& path);
// Without the user, password and query that it may hold.
std::string public_address(std::string_view url);

// A name and a text for each value of these flags, but for those that change no result.
Table describe_settings(const std::vector<Flag>& flags, const Settings& settings);

}  // namespace nf
