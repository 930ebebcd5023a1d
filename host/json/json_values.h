// host/json/json_values.h: the kinds of value that requests, receipts and reports share.
#pragma once

#include <vector>

#include "fixedpoint/sha256.h"
#include "host/json/json.h"
#include "tokenizer/token.h"

namespace nf {

// A value as JsonWriter would write it. Numbers keep their digits.
std::string to_text(const Json& value);
// 64 hexadecimal digits, in either case.
Digest read_digest(const Json& value);
std::vector<Token> read_ids(const Json& list);

}  // namespace nf
