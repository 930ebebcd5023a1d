// gates/npy.cpp: writes the header and the values.
#include "gates/npy.h"

#include <array>

#include "fixedpoint/basics.h"

namespace nf {

void write_npy_header(OutputFile& file, uint64_t rows, uint64_t columns) {
  // The magic, the version, and the size of the rest, which is padded so that the values start at byte 128.
  std::string header("\x93NUMPY\x01\x00\x76\x00", 10);
  header += "{'descr': '<i4', 'fortran_order': False, 'shape': (" + std::to_string(rows) + ", " +
            std::to_string(columns) + "), }";
  header.resize(127, ' ');
  file.write(header + '\n');
}

void write_npy_values(OutputFile& file, Span<const int32_t> values) {
  std::array<uint8_t, 1 << 16> bytes;
  while (!values.empty()) {
    const size_t count = min(values.size(), bytes.size() / sizeof(int32_t));
    for (size_t i = 0; i < count; ++i) store_le(&bytes[i * sizeof(int32_t)], static_cast<uint32_t>(values[i]));
    file.write(Bytes{bytes.data(), count * sizeof(int32_t)});
    values = values.from(count);
  }
}

}  // namespace nf
