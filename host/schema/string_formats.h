// host/schema/string_formats.h: the values of `format`, as regular expressions.
#pragma once

#include "host/schema/regex.h"

namespace nf::schema {

// The usual texts of a format, all of which are valid. None holds a quote, a backslash, `<` or white space.
struct StringFormat {
  Regex regex;  // anchored at both ends
  // Host names and addresses limit the length of their parts. Either of these two bounds keeps within that.
  uint32_t most_repeats = Count::kUnbounded;  // of each * and +
  uint32_t most_characters = Count::kUnbounded;
};

// Whether any string will do, as for "password".
bool is_annotation_format(std::string_view name);
// One that is not known is refused.
StringFormat string_format(const Json& keyword);

}  // namespace nf::schema
