// host/seeded_file.h: writes a model with random weights to disk.
#pragma once

#include <string>

#include "runtime/selftest/seeded_model.h"

namespace nf {

// Writes it whole or not at all, and returns its size. A shape that would not load is an Error.
uint64_t write_seeded_file(const Recipe& recipe, const std::string& path);

}  // namespace nf
