// host/text/token_ids.h: lists of token ids as text.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "host/os/error.h"
#include "tokenizer/token.h"

namespace nf {

// Ids between commas or white space, with or without brackets around them. With the name of a file, a fault gives
// its line and column.
std::vector<Token> parse_ids(std::string_view text, std::string_view file = {});
std::string format_ids(Span<const Token> ids);

}  // namespace nf
