// host/chat/json_value.h: JSON as a template sees it.
#pragma once

#include "host/chat/jinja/value.h"
#include "host/json/json.h"

namespace nf {

// What Python's json.loads gives, with this mark on every string and key.
jinja::Value template_value(const Json& json, jinja::Mark mark);

}  // namespace nf
