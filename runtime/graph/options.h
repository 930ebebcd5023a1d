// runtime/graph/options.h: the modes, and the settings of a forward pass.
#pragma once

#include "fixedpoint/executor.h"
#include "runtime/graph/steps.h"
#include "runtime/model/config.h"
#include "simd/kernels.h"

namespace nf {

// docs/arithmetic.md defines it, and it is frozen: stored receipts, golden runs and states depend on every bit.
inline constexpr uint32_t kArithmeticVersion = 1;

enum class Mode : uint8_t { kLossless, kW8a8, kHybrid };
inline constexpr const char* kModeNames[] = {"lossless", "w8a8", "hybrid"};

// Only the mode changes a bit.
struct ContextOptions {
  static constexpr uint32_t kDefaultBatch = 256;

  Mode mode = Mode::kLossless;
  uint32_t capacity = 0;           // the most tokens in a sequence
  uint32_t batch = kDefaultBatch;  // the most tokens in one pass; it costs memory, and speeds up prompts
  const Kernels* kernels = &kPortableKernels;
  Executor executor{};
  Observer observer{};

  bool observed() const { return kObserversBuilt && observer.callback != nullptr; }
  // Whether attention and GELU are the coarse ones, with which no keys or values are kept.
  bool is_fast_encoder(const Config& config) const { return config.is_encoder() && mode == Mode::kW8a8; }
  CacheCodes cache_codes() const { return mode == Mode::kW8a8 ? CacheCodes::k16Bit : CacheCodes::k32Bit; }
};

}  // namespace nf
