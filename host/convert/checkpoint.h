// host/convert/checkpoint.h: a Hugging Face checkpoint, as a source for the converter.
#pragma once

#include "host/convert/convert_source.h"
#include "host/json/json.h"

namespace nf {

// The files beside config.json and the weights that conversion reads, where they exist.
inline constexpr const char* kCheckpointExtras[] = {
    "tokenizer.json",          "tokenizer.model",        "tokenizer_config.json", "added_tokens.json",
    "special_tokens_map.json", "generation_config.json", "chat_template.jinja",   "chat_template.json"};

// A file beside the weights that changes what those mean, and so is refused.
struct Companion {
  const char* name;
  const char* complaint;
};
inline constexpr Companion kCheckpointCompanions[] = {
    {"adapter_config.json", "describes an adapter, which would be left out: merge it, or remove the file"},
    {"hadamard_packing.json", "marks weights that are rotated, which is not supported: convert the original"}};

// Null for a file that does not exist.
JsonDocument read_if_present(const std::string& path);
// An encoder's further files, where they exist. The list is whole once the folder holds the first of them.
std::vector<std::string> encoder_files(const std::string& folder);

ConvertSource open_checkpoint(const std::string& folder);
// Throws what open_checkpoint would for all but the weights, which need not be there.
void check_without_weights(const std::string& folder);

}  // namespace nf
