// runtime/graph/convolution.h: a causal convolution of each channel with its own few taps, and the inputs that it
// keeps.
#pragma once

#include "runtime/graph/pass.h"
#include "simd/lanes.h"

namespace nf {

// A layer's `conv_channels` and `conv_taps` give its sizes.
struct Convolution {
  static constexpr uint32_t kMaxTaps = 16;

  static uint32_t read_tap_count(KeyReader& keys, Text key);

  // Its state is the last inputs, and comes first in the layer's.
  static const Recurrence kHistory;

  // Loading makes [tap][channel] in Q24 from the file's [channel][tap].
  static uint64_t tap_bytes(const LayerSpec& spec) {
    return uint64_t{spec.conv_taps} * spec.conv_channels * sizeof(int64_t);
  }
  static Status read_taps(const Matrix& weights, int64_t* taps, Poll poll);

  static constexpr uint32_t kSlice = 256;  // the most channels of one task, whose taps stay in the CPU's cache
  static constexpr uint64_t kScratchBytes = kSlice * sizeof(int64_t);
  // Also checks the range of `out`, which is not x. then(token, channels, worker) follows for each slice that is in
  // range; a slice is whole heads of `head_size`.
  static void run(Pass& pass, const Layer& layer, const int64_t* taps, Vectors x, Vectors out, uint32_t head_size,
                  FunctionRef<uint32_t, RowRange, Pass::Worker&> then);
};

// A loop that takes a short part of each token's vector is too scattered for the CPU to foresee.
inline void prefetch_part(const int64_t* values, uint32_t count) {
  if constexpr (kHasVectorKernels) simd::prefetch(reinterpret_cast<uintptr_t>(values), count * sizeof(int64_t));
}

// For a recurrent state: numbers to little-endian bytes, and back. Null stands for zeros.
template <class T>
void save_numbers(Span<const T> numbers, FunctionRef<Bytes> out) {
  constexpr size_t kPiece = 64;
  for (size_t first = 0; first < numbers.size(); first += kPiece) {
    uint8_t bytes[kPiece * sizeof(T)];
    const size_t count = min(kPiece, numbers.size() - first);
    for (size_t i = 0; i < count; ++i) store_le(&bytes[i * sizeof(T)], numbers[first + i]);
    out({bytes, count * sizeof(T)});
  }
}
template <class Bits, class T>
void load_numbers(const uint8_t* saved, Span<T> numbers) {
  if (saved == nullptr) return fill(numbers.data(), numbers.size(), 0);
  for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = static_cast<T>(load_le<Bits>(saved + i * sizeof(T)));
}

}  // namespace nf
