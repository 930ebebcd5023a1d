// gates/npy.cpp: the header, which is a Python dictionary, and the values.
#include "gates/npy.h"

#include <array>
#include <charconv>
#include <vector>

#include "fixedpoint/wide.h"

namespace nf {
namespace {

// What follows a key in the header, past any quote or bracket and up to one of `ends`.
std::string_view entry(std::string_view header, std::string_view key, std::string_view ends) {
  const size_t start = header.find_first_not_of(" :'\"(", header.find(':', header.find(key)));
  return start < header.size() ? header.substr(start, header.find_first_of(ends, start) - start) : "";
}

}  // namespace

NpyMatrix read_npy(Bytes file, const std::string& name) {
  constexpr size_t kSizeAt = 8;
  const std::string cut_short = name + " is cut short or damaged";
  if (file.size() < kSizeAt + 4) throw Error(cut_short);
  const bool is_first_version = file[kNpyMagic.size()] == 1;
  const size_t size = is_first_version ? load_le<uint16_t>(&file[kSizeAt]) : load_le<uint32_t>(&file[kSizeAt]);
  file = file.from(kSizeAt + (is_first_version ? 2 : 4));
  if (size > file.size()) throw Error(cut_short);
  const std::string_view header = view(file.first(size));

  const std::string type(entry(header, "descr", "'\""));
  if (type != "<f2" && type != "<f4" && type != "<f8" && type != "<i4") {
    throw Error(name + " holds \"" + printable(type) + "\", not little-endian float16, float32, float64 or int32");
  }
  if (entry(header, "fortran_order", " ,}") != "False") {
    throw Error(name + " is in Fortran order: save numpy.ascontiguousarray of it");
  }
  const std::string_view axes = entry(header, "shape", ")");
  std::vector<uint64_t> shape;
  for (size_t at = 0; (at = axes.find_first_not_of(", ", at)) < axes.size(); at = axes.find(',', at)) {
    std::from_chars(&axes[at], axes.data() + axes.size(), shape.emplace_back());
  }
  while (shape.size() > 2 && shape[0] == 1) shape.erase(shape.begin());
  if (shape.size() != 2) throw Error(name + " has the shape (" + printable(axes) + "), not (tokens, vocabulary)");
  const Bytes values = file.from(size);
  const auto item = static_cast<size_t>(type[2] - '0');
  if (values.size() % item != 0 || multiply_unsigned(shape[0], shape[1]) != Wide{values.size() / item, 0}) {
    throw Error(cut_short);
  }
  return {type, shape[0], shape[1], values};
}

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
