// host/chat/formats.h: the chat templates that are built in, for a file that lacks one.
#pragma once

#include <string_view>

#include "fixedpoint/span.h"

namespace nf {

struct ChatFormat {
  std::string_view name;
  std::string_view markers[3];  // the first ends a reply
  std::string_view source;      // beside the usual variables, it reads the file's `add_bos_token`
};

Span<const ChatFormat> chat_formats();

}  // namespace nf
