// host/json/json_keys.h: JSON objects whose keys are long flags, as in a suite or a file of prompts.
#pragma once

#include <map>
#include <vector>

#include "host/json/json.h"

namespace nf {

using Names = std::vector<std::string_view>;

bool among(const Names& names, std::string_view name);
// "max_KL" and "--max-kl" are both "max-kl".
std::string plain_key(std::string_view key);
// An object's members by their plain keys. One that is not known is an Error, which says that it is no key of `place`.
std::map<std::string, Json> members_of(const Json& object, const Names& known, const std::string& place);
Json member_of(const Json& object, std::string_view key);

}  // namespace nf
