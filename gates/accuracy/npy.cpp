// gates/accuracy/npy.cpp: the header, which is a Python dictionary, and the values.
#include "gates/accuracy/npy.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "fixedpoint/wide.h"

namespace nf {
namespace {

constexpr size_t kMaxAxes = 64;  // as in NumPy

// What follows a key in the header, past any quote or bracket and up to one of `ends`.
std::string_view entry(std::string_view header, std::string_view key, std::string_view ends) {
  const size_t start = header.find_first_not_of(" :'\"(", header.find(':', header.find(key)));
  return start < header.size() ? header.substr(start, header.find_first_of(ends, start) - start) : "";
}

bool is_number_type(std::string_view type) {
  if (type.size() != 3 || type.find_first_of("<>|") != 0 || type.find_first_of("1248") != 2) return false;
  return type[1] == 'i' || type[1] == 'u' || (type[1] == 'f' && type[2] != '1');
}

// Where Fortran order keeps the value that C order keeps at `index`.
size_t fortran_index(const Shape& shape, uint64_t index) {
  uint64_t place = 0;
  for (size_t axis = shape.size(); axis-- > 0; index /= shape[axis]) place = place * shape[axis] + index % shape[axis];
  return static_cast<size_t>(place);
}

template <class Word>
void load_words(const NpyArray& array, size_t first, Span<int64_t> out) {
  const bool big_endian = array.type[0] == '>';
  for (size_t i = 0; i < out.size(); ++i) {
    const size_t place = array.fortran_order ? fortran_index(array.shape, first + i) : first + i;
    const uint64_t word = load_le<Word>(&array.values[place * sizeof(Word)]);
    out[i] = static_cast<int64_t>(big_endian ? __builtin_bswap64(word) >> (64 - 8 * sizeof(Word)) : word);
  }
}

}  // namespace

std::string shape_text(const Shape& shape) {
  std::string text;
  for (const uint64_t size : shape) text.append(text.empty() ? "" : ", ").append(std::to_string(size));
  return std::string("(").append(text).append(shape.size() == 1 ? ",)" : ")");
}

void NpyArray::read(size_t first, int shift, int max_bits, Span<int64_t> out) const {
  constexpr std::array kLoaders{load_words<uint8_t>, load_words<uint16_t>, load_words<uint32_t>, load_words<uint64_t>};
  kLoaders[static_cast<size_t>(bit_width(value_bytes()) - 1)](*this, first, out);
  const int64_t limit = int64_t{1} << max_bits;
  const auto scaled = [&](Dyadic value) {
    if (value.mantissa == 0 || value.integer_bits() + shift <= max_bits) return value.to_fixed(shift);
    return value.mantissa < 0 ? -limit : limit;
  };
  if (is_float()) {
    const FloatFormat layout = format();
    for (int64_t& value : out) {
      const auto bits = static_cast<uint64_t>(value);
      value = layout.is_finite(bits) ? scaled(layout.decode(bits)) : limit;
    }
    return;
  }
  const bool is_signed = type[1] == 'i';
  const size_t unused = is_signed ? 64 - 8 * value_bytes() : 0;
  for (int64_t& value : out) {
    value = value << unused >> unused;
    value = scaled({!is_signed && value < 0 ? kSaturated : std::clamp(value, -kSaturated, kSaturated), 0});
  }
}

NpyArray read_npy(Bytes file, const std::string& name) {
  if (!view(file).starts_with(kNpyMagic)) throw Error(name + " is not a .npy file");
  constexpr size_t kSizeAt = 8;
  const std::string cut_short = name + " is cut short or damaged";
  if (file.size() < kSizeAt + 4) throw Error(cut_short);
  const bool is_first_version = file[kNpyMagic.size()] == 1;
  const size_t size = is_first_version ? load_le<uint16_t>(&file[kSizeAt]) : load_le<uint32_t>(&file[kSizeAt]);
  file = file.from(kSizeAt + (is_first_version ? 2 : 4));
  if (size > file.size()) throw Error(cut_short);
  const std::string_view header = view(file.first(size));

  NpyArray array{.type = std::string(entry(header, "descr", "'\"")),
                 .fortran_order = entry(header, "fortran_order", " ,}") != "False",
                 .shape = {},
                 .values = file.from(size)};
  if (!is_number_type(array.type)) {
    throw Error(name + " holds \"" + printable(array.type) + "\", not float16, float32, float64 or integers");
  }
  const std::string_view axes = entry(header, "shape", ")");
  Wide bytes{array.value_bytes(), 0};
  for (size_t at = 0; (at = axes.find_first_not_of(", ", at)) < axes.size(); at = axes.find(',', at)) {
    const auto parsed = std::from_chars(&axes[at], axes.data() + axes.size(), array.shape.emplace_back());
    bytes = multiply_unsigned(bytes.low, array.shape.back());
    if (parsed.ec != std::errc{} || bytes.high != 0 || array.shape.size() > kMaxAxes) throw Error(cut_short);
  }
  if (bytes.low != array.values.size()) throw Error(cut_short);
  return array;
}

std::string npy_header(std::string_view type, const Shape& shape) {
  // The magic, the version, and the size of the rest.
  std::string header("\x93NUMPY\x01\x00\x76\x00", 10);
  header.append("{'descr': '").append(type).append("', 'fortran_order': False, 'shape': " + shape_text(shape) + ", }");
  header.resize(127, ' ');
  return header + '\n';
}

void write_npy_header(OutputFile& file, uint64_t rows, uint64_t columns) {
  file.write(npy_header("<i4", {rows, columns}));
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
