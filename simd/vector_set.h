// simd/vector_set.h: NF_VECTOR_SET(Isa, name, needs), which defines k<Isa>Kernels from an instruction set's primitives.
//
// By default, a set's file compiles all its kernels. Products take most of that time, so cmake/flags.cmake compiles the
// file several times. With NF_PRODUCT_TYPES it gives only the products of that list of types; with NF_PRODUCTS_APART it
// gives all the rest, and does not read the descriptors. Each object exports one table and no code.
#pragma once

#include "simd/kernels.h"
#include "simd/primitives.h"

namespace nf::simd {

// The products of one list of types. It does nothing with a matrix of another type.
struct ProductKernels {
  void (*multiply)(const Product& product);
};

}  // namespace nf::simd

#ifdef NF_PRODUCT_TYPES
#include "simd/product/products.h"

#define NF_JOIN(Isa, Types) k##Isa##Types##Kernels
#define NF_PRODUCT_TABLE(Isa, Types) NF_JOIN(Isa, Types)
#define NF_VECTOR_SET(Isa, name, needs)                                     \
  extern constexpr ProductKernels NF_PRODUCT_TABLE(Isa, NF_PRODUCT_TYPES) { \
    Products<Isa>::multiply<blocks::NF_PRODUCT_TYPES>                       \
  }

#elif defined(NF_PRODUCTS_APART)
#include "simd/vector_table.h"

#define NF_VECTOR_SET(Isa, name, needs)                                                                          \
  extern const ProductKernels k##Isa##FloatTypesKernels, k##Isa##ScaledTypesKernels, k##Isa##AffineTypesKernels, \
      k##Isa##Group16TypesKernels;                                                                               \
  extern constexpr Kernels k##Isa##Kernels =                                                                     \
      vector_table<Isa, k##Isa##FloatTypesKernels, k##Isa##ScaledTypesKernels, k##Isa##AffineTypesKernels,       \
                   k##Isa##Group16TypesKernels>(name, needs)

#else
#include "gguf/blocks.h"
#include "simd/product/products.h"
#include "simd/vector_table.h"

#define NF_VECTOR_SET(Isa, name, needs)                                              \
  constexpr ProductKernels k##Isa##Products{Products<Isa>::multiply<blocks::Types>}; \
  extern constexpr Kernels k##Isa##Kernels = vector_table<Isa, k##Isa##Products>(name, needs)
#endif
