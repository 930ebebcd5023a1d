// gates/npy.h: NumPy's .npy format, version 1.0.
#pragma once

#include "host/files.h"

namespace nf {

// Starts a matrix of little-endian int32, whose rows must follow.
void write_npy_header(OutputFile& file, uint64_t rows, uint64_t columns);
void write_npy_values(OutputFile& file, Span<const int32_t> values);

}  // namespace nf
