// simd/kernel_set.h: makes a table of kernels from the shared loops and one instruction set's primitives.
#pragma once

#include "simd/attention/attention.h"
#include "simd/kernels.h"

namespace nf::simd {

template <class Isa, class Inputs, class Multiplies>
constexpr Kernels kernel_set(const char* name, CpuFeatures needs, Kernels::Probes probes = {}) {
  using Loops = Elementwise<Isa>;
  using Narrow = Attend<Isa, Codes16<Isa>>;
  using Broad = Attend<Isa, Codes32<Isa>>;
  return {.name = name,
          .needs = needs,
          .row_tile = Multiplies::kRowTile,
          .panel_bytes_per_column = Multiplies::kPanelBytesPerColumn,
          .rough_head = Multiplies::kRoughHead,
          .form_for = Multiplies::form_for,
          .prepare = Inputs::prepare,
          .multiply = Multiplies::multiply,
          .store = {Narrow::store_position, Broad::store_position},
          .attend = {Narrow::attend, Broad::attend},
          .magnitudes = Loops::magnitudes,
          .add = Loops::add,
          .multiply_each = Loops::multiply_each,
          .scale = Loops::scale,
          .normalise = Loops::normalise,
          .rotate = Loops::rotate,
          .activate = Loops::activate,
          .decode_floats = Loops::decode_floats,
          .narrow = Loops::narrow,
          .largest = Loops::largest,
          .find = Loops::find,
          .probes = probes};
}

}  // namespace nf::simd
