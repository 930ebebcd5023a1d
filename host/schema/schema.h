// host/schema/schema.h: compiles a JSON schema to a grammar, as docs/schemas.md describes.
#pragma once

#include "host/json/json.h"

namespace nf {

// GBNF that matches only JSON that is valid under the schema, laid out as {"a": 1, "b": [2, 3]}. `schema` may lie
// inside a larger document, and "#" is then `schema` itself. A keyword that cannot be enforced is an Error that gives
// its name and place, with Code::kUnsupported; a malformed schema has Code::kBadArgument.
std::string schema_grammar(const Json& schema);
// `name`, such as a path, is for messages.
std::string schema_grammar(std::string_view text, std::string_view name);

}  // namespace nf
