// host/hashing.h: SHA-256 of large things, with the CPU's own instructions where it has them.
#pragma once

#include <string>

#include "fixedpoint/sha256.h"
#include "host/model_files.h"

namespace nf {

Sha256 fast_sha256();
// Of the values in little-endian order.
Digest hash_row(Span<const int32_t> logits);
// What sha256sum prints for the file, or for the parts of a split one joined in order.
Digest hash_model(const ModelFiles& files);

std::string to_hex(Bytes bytes);

}  // namespace nf
