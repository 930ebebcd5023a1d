// gates/accuracy/npy.h: NumPy's .npy format, for floats and integers: writes version 1.0, and reads 1.0 to 3.0.
#pragma once

#include <vector>

#include "fixedpoint/ieee.h"
#include "host/os/files.h"

namespace nf {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

using Shape = std::vector<uint64_t>;

// As Python prints it: "(3, 4)" or "(3,)".
std::string shape_text(const Shape& shape);

// A view of a file's bytes.
struct NpyArray {
  std::string type;  // the byte order, the kind (f, i or u) and the bytes of a value, as in "<f4"
  bool fortran_order = false;
  Shape shape;
  Bytes values;

  bool is_float() const { return type[1] == 'f'; }
  size_t value_bytes() const { return static_cast<size_t>(type[2] - '0'); }
  size_t size() const { return values.size() / value_bytes(); }
  FloatFormat format() const { return value_bytes() == 2 ? kFloat16 : value_bytes() == 4 ? kFloat32 : kFloat64; }

  // The values from index `first` on, counted with the last axis fastest, times 2^shift and rounded. A result beyond
  // ±2^max_bits, an infinity or a NaN becomes ±2^max_bits, which is at most 2^60.
  void read(size_t first, int shift, int max_bits, Span<int64_t> out) const;
};

// Any other type, or a size that disagrees with the shape, is an Error that starts with `name`.
NpyArray read_npy(Bytes file, const std::string& name);

// Always 128 bytes, for up to three axes. The values must follow, with the last axis fastest.
std::string npy_header(std::string_view type, const Shape& shape);

// Starts a matrix of little-endian int32, whose rows must follow.
void write_npy_header(OutputFile& file, uint64_t rows, uint64_t columns);
void write_npy_values(OutputFile& file, Span<const int32_t> values);

}  // namespace nf
