// simd/kernel_set.h: fills a table of kernels from the shared loops and one instruction set's primitives.
#pragma once

#include "simd/attention/attention.h"
#include "simd/attention/text_attention.h"
#include "simd/delta_rule.h"
#include "simd/kernels.h"
#include "simd/primitives.h"

namespace nf::simd {

// Adds attention and the element-wise loops to a table that has its name, capabilities and products.
template <ElementwisePrimitives Isa>
constexpr Kernels with_shared_loops(Kernels kernels) {
  using Loops = Elementwise<Isa>;
  using Attend16 = Attend<Isa, Codes16<Isa>>;
  using Attend32 = Attend<Isa, Codes32<Isa>>;
  kernels.store[0] = Attend16::store_position;
  kernels.store[1] = Attend32::store_position;
  kernels.attend[0] = Attend16::attend;
  kernels.attend[1] = Attend32::attend;
  if constexpr (kIsVector<typename Isa::I64>) {
    kernels.delta_step = DeltaRule<Isa>::step;
    kernels.attend_text = TextAttention<Isa>::attend;
    kernels.coarse_gelu = Loops::coarse_gelu;
    kernels.add_bias = Loops::add_bias;
  }
  kernels.magnitudes = Loops::magnitudes;
  kernels.add = Loops::add;
  kernels.multiply_each = Loops::multiply_each;
  kernels.scale = Loops::scale;
  kernels.normalise = Loops::normalise;
  kernels.rotate = Loops::rotate;
  kernels.activate = Loops::activate;
  kernels.decode_floats = Loops::decode_floats;
  kernels.narrow = Loops::narrow;
  kernels.largest = Loops::largest;
  kernels.find = Loops::find;
  return kernels;
}

}  // namespace nf::simd
