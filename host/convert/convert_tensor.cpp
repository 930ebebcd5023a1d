// host/convert/convert_tensor.cpp: gathers rows in GGUF's order and quantises them, a few million weights at a time.
#include "host/convert/convert_tensor.h"

#include <algorithm>
#include <atomic>

#include "gguf/quantise.h"

namespace nf {
namespace {

constexpr size_t kValuesPerTask = size_t{1} << 16;
constexpr size_t kTasksPerPiece = 64;

// The nearest F32 to 1 + x, for an F32 below 2^28.
uint32_t plus_one(uint32_t bits) {
  const Dyadic x = kFloat32.decode(bits);
  if (x.exponent < -60) return static_cast<uint32_t>(kFloat32.encode({1, 0}));
  const int fraction_bits = std::max(-x.exponent, 0);
  return static_cast<uint32_t>(
      kFloat32.encode({x.to_fixed(fraction_bits) + (int64_t{1} << fraction_bits), -fraction_bits}));
}

class TensorConverter {
 public:
  TensorConverter(const SourceTensor& tensor, TensorType type)
      : tensor_(tensor),
        type_(type),
        // A vector's values count as rows where they are to be reordered.
        columns_(static_cast<size_t>(tensor.shape.size() == 1 && tensor.split_head_size != 0 ? 1 : tensor.shape[0])),
        rows_(static_cast<size_t>(tensor.values() / columns_)),
        stored_row_bytes_(static_cast<size_t>(type_info(tensor.type).bytes(columns_))),
        row_bytes_(static_cast<size_t>(type_info(type).bytes(columns_))),
        rows_per_task_(round_up<size_t>(divide_up(kValuesPerTask, columns_), std::max(tensor.split_head_size, 16U))) {}

  // Hands `emit` the new bytes, in pieces.
  void run(const Executor& executor, const std::function<void(Bytes)>& emit) const {
    std::vector<uint8_t> piece(std::min(rows_, rows_per_task_ * kTasksPerPiece) * row_bytes_);
    // Made here, so that no task allocates and none can throw.
    std::vector<std::vector<uint32_t>> scratch(std::max(executor.workers, 1U));
    for (std::vector<uint32_t>& floats : scratch) floats.resize(std::min(rows_, rows_per_task_) * columns_);
    if (tensor_.transposed) check_finite(tensor_.data);
    for (size_t first = 0; first < rows_; first += rows_per_task_ * kTasksPerPiece) {
      const size_t count = std::min(rows_ - first, rows_per_task_ * kTasksPerPiece);
      const Bytes stored = tensor_.data.slice(first * stored_row_bytes_, count * stored_row_bytes_);
      if (!tensor_.transposed) check_finite(stored);
      std::atomic<bool> fits = true;
      check(executor.for_each(static_cast<uint32_t>(divide_up(count, rows_per_task_)),
                              [&](uint32_t task, uint32_t worker) {
                                const size_t row = task * rows_per_task_;
                                if (!convert_rows(first + row, std::min(rows_per_task_, count - row), scratch[worker],
                                                  &piece[row * row_bytes_])) {
                                  fits = false;
                                }
                              }));
      if (!fits) fail(std::string("has a weight too large for ") + type_info(type_).name + ": convert to f32");
      emit({piece.data(), count * row_bytes_});
      if (!tensor_.transposed) tensor_.file.release(stored);
    }
    tensor_.file.release(tensor_.data);
  }

 private:
  [[noreturn]] void fail(const std::string& complaint) const {
    throw Error("tensor " + printable(tensor_.name) + " " + complaint);
  }

  void check_finite(Bytes stored) const {
    if (weight_bound(tensor_.type, stored) >> kWeightBits != 0)
      fail("holds an infinity, a NaN or a weight of 2^28 or more");
  }

  const uint8_t* stored_row(size_t row) const {
    if (const size_t size = tensor_.split_head_size; size != 0) {
      row = row / size * size + row % size / 2 + row % 2 * (size / 2);
    }
    return &tensor_.data[row * stored_row_bytes_];
  }

  // Transposes by tiles, so that reads and writes both use whole cache lines.
  void gather_transposed(size_t first, size_t count, Span<uint32_t> floats) const {
    constexpr size_t kTile = 32;
    const size_t value_bytes = stored_row_bytes_ / columns_;
    uint32_t tile[kTile][kTile];
    for (size_t column = 0; column < columns_; column += kTile) {
      for (size_t row = 0; row < count; row += kTile) {
        const size_t width = std::min(kTile, columns_ - column);
        const size_t height = std::min(kTile, count - row);
        for (size_t x = 0; x < width; ++x) {
          widen_weights(tensor_.type, &tensor_.data[((column + x) * rows_ + first + row) * value_bytes],
                        {tile[x], height});
        }
        for (size_t y = 0; y < height; ++y) {
          uint32_t* out = &floats[(row + y) * columns_ + column];
          for (size_t x = 0; x < width; ++x) out[x] = tile[x][y];
        }
      }
    }
  }

  bool convert_rows(size_t first, size_t count, Span<uint32_t> scratch, uint8_t* out) const {
    if (type_ == tensor_.type && !tensor_.transposed && !tensor_.stored_minus_one) {
      for (size_t row = 0; row < count; ++row) copy(stored_row(first + row), row_bytes_, out + row * row_bytes_);
      return true;
    }
    const Span<uint32_t> floats = scratch.first(count * columns_);
    if (tensor_.transposed) {
      gather_transposed(first, count, floats);
    } else {
      for (size_t row = 0; row < count; ++row) {
        widen_weights(tensor_.type, stored_row(first + row), floats.slice(row * columns_, columns_));
      }
    }
    if (tensor_.stored_minus_one) std::transform(floats.begin(), floats.end(), floats.begin(), plus_one);
    return quantise(type_, floats, out);
  }

  const SourceTensor& tensor_;
  TensorType type_;
  size_t columns_;
  size_t rows_;
  size_t stored_row_bytes_;
  size_t row_bytes_;
  size_t rows_per_task_;  // whole heads, so that each piece reads only its own part of the source
};

}  // namespace

void convert_tensor(const SourceTensor& tensor, TensorType type, const Executor& executor,
                    const std::function<void(Bytes)>& emit) {
  for (const SourceTensor& matrix : tensor.matrices) TensorConverter(matrix, type).run(executor, emit);
  if (tensor.matrices.empty() && tensor.values() != 0) TensorConverter(tensor, type).run(executor, emit);
}

}  // namespace nf
