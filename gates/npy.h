// gates/npy.h: NumPy's .npy format: writes version 1.0, and reads 1.0 to 3.0.
#pragma once

#include "host/files.h"

namespace nf {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

struct NpyMatrix {
  std::string type;  // "<f2", "<f4", "<f8" or "<i4"
  uint64_t rows = 0;
  uint64_t columns = 0;
  Bytes values;  // row by row
};

// Leading axes of size 1 are dropped. Any other shape or type, or a size that disagrees, is an Error that starts with
// `name`.
NpyMatrix read_npy(Bytes file, const std::string& name);

// Starts a matrix of little-endian int32, whose rows must follow.
void write_npy_header(OutputFile& file, uint64_t rows, uint64_t columns);
void write_npy_values(OutputFile& file, Span<const int32_t> values);

}  // namespace nf
