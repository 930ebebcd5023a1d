// host/text/suggestion.h: the hint that follows a misspelled name.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace nf {

// "; did you mean X?" if one of the names is close to the word, or else nothing.
std::string suggestion(std::string_view word, const std::vector<std::string_view>& names);

}  // namespace nf
