// simd/product/results.h: from a product's 64-bit totals to its rounded results.
#pragma once

#include "simd/kernels.h"
#include "simd/product/tiles.h"

namespace nf::simd {

// How many inputs the loops see. Two approximate inputs count as one: they reuse the two-limb kernel, one in each limb.
NF_INLINE uint32_t input_count(const Product& product) {
  return product.inputs->form == Form::kInt16 ? (product.tokens + 1) / 2 : product.tokens;
}

// Rounds the totals of a vector of rows and stores them. Joining the limbs drops the low total's last bits, which
// cannot reach the result, so it is still rounded only once.
template <uint32_t Limbs, int LimbBits = Int16Block::kLimbBits, class Isa>
NF_INLINE void write_results(const Product& product, uint32_t token, uint32_t row, Totals<Isa> low, Totals<Isa> high) {
  using I64 = typename Isa::I64;
  const auto put = [&](uint32_t which, int exponent, I64 first, I64 second) {
    int64_t* out = product.out + product.result(which) * product.stride + row;
    const int shift = product.shift - exponent;
    store(out, Isa::round_totals(first, shift));
    store(out + kLanes<I64>, Isa::round_totals(second, shift));
  };
  const auto put_column = [&](uint32_t which, const Totals<Isa>& total) {
    put(which, product.inputs->tokens[product.input(which)].exponent, as<I64>(total.first), as<I64>(total.second));
  };
  if constexpr (Limbs == 1) {
    put_column(token, high);
  } else if (product.inputs->form == Form::kInt16) {
    put_column(2 * token, low);
    if (2 * token + 1 < product.tokens) put_column(2 * token + 1, high);
  } else {
    put(token, LimbBits, as<I64>(high.first) + (as<I64>(low.first) >> LimbBits),
        as<I64>(high.second) + (as<I64>(low.second) >> LimbBits));
  }
}

}  // namespace nf::simd
