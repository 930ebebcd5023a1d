// host/convert/checkpoint.h: a Hugging Face checkpoint, as a source for the converter.
#pragma once

#include "host/convert/convert_source.h"

namespace nf {

// The files beside config.json and the weights that conversion reads, where they exist.
inline constexpr const char* kCheckpointExtras[] = {
    "tokenizer.json",          "tokenizer.model",        "tokenizer_config.json", "added_tokens.json",
    "special_tokens_map.json", "generation_config.json", "chat_template.jinja",   "chat_template.json"};

ConvertSource open_checkpoint(const std::string& folder);

}  // namespace nf
