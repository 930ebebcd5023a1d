// host/http/api_keys.h: API keys, as a flag, a variable or a file lists them.
#pragma once

#include <string>
#include <vector>

namespace nf::http {

// Keys between commas. A list with none is an Error that names its source, lest an unset shell variable go unseen.
std::vector<std::string> keys_in_list(std::string_view list, std::string_view source);
// Likewise with one on each line, and comments after #.
std::vector<std::string> keys_in_file(const std::string& path);

}  // namespace nf::http
