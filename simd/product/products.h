// simd/product/products.h: picks the loop and the kind of slice for a product, by its type, inputs and tokens.
//
// One token is bound by memory, and goes to stream.h. More tokens share the unpacking, through panel.h.
#pragma once

#include "simd/product/folded.h"
#include "simd/product/gemv.h"
#include "simd/product/panel.h"
#include "simd/product/split_limbs.h"
#include "simd/product/stream.h"
#include "simd/product/two_by_two.h"

namespace nf::simd {

template <class Isa>
class Products {
 public:
  // For inputs in a packed form. Does nothing unless the matrix's type is one of `Types`.
  template <class Types>
  static void multiply(const Product& product) {
    Types::visit(product.matrix.type, [&]<class Type>(Type) {
      if constexpr (MultipliesTwoByTwo<Isa>) {
        multiply_two_by_two<Type>(product);
      } else if constexpr (Type::kIsFloat) {
        product.inputs->form == Form::kInt32 ? multiply_floats<Type, 1>(product) : multiply_floats<Type, 2>(product);
      } else {
        product.inputs->form == Form::kInt8 ? multiply_eight_bit<Type>(product) : multiply_limbs<Type>(product);
      }
    });
  }

 private:
  template <class Type>
  static void multiply_two_by_two(const Product& product) {
    if constexpr (!Type::kIsFloat) {
      using Codes = PanelCodes<Type>;
      using EightBit = TwoByTwoSlice<Isa, Codes::kGroup, panel_correction<Codes>(), Int8Block>;
      using Split = TwoByTwoSlice<Isa, Codes::kGroup, panel_correction<Codes>(), SplitBlock>;
      if (input_count(product) > 1) {
        return product.inputs->form == Form::kInt8 ? PanelGemm<Isa, EightBit, 1>::template multiply<Type>(product)
                                                   : PanelGemm<Isa, Split, 2>::template multiply<Type>(product);
      }
    }
    Isa::for_other_products().multiply(product);
  }

  template <class Type, uint32_t Limbs>
  static void multiply_floats(const Product& product) {
    if (product.tokens > 1) return PanelGemm<Isa, FloatSlice<Isa>, Limbs>::template multiply<Type>(product);
    if (Limbs == 1 && FloatGemv<Isa, Type>::fits(product.matrix))
      return Stream<Isa, Type>::multiply_along_rows(product);
    Stream<Isa, Type>::template multiply<FloatSlice<Isa>, Limbs>(product);
  }

  template <class Type>
  static void multiply_eight_bit(const Product& product) {
    using Streamed = Int8GemvSlice<Isa, Type::kGroup, correction<Type>(kCentres<Type>), kAccumulatorSteps<Type>>;
    if (product.tokens == 1) return Stream<Isa, Type>::template multiply<Streamed, 1>(product);
    using Codes = PanelCodes<Type>;
    using Tiled = Int8Slice<Isa, Codes::kGroup, panel_correction<Codes>(), kAccumulatorSteps<Codes>>;
    PanelGemm<Isa, Tiled, 1>::template multiply<Type>(product);
  }

  template <class Type>
  static void multiply_limbs(const Product& product) {
    if constexpr (Isa::kSplitsLimbs) {
      multiply_limbs<Type, SplitSlice<Isa, Type::kGroup, correction<Type>(true)>,
                     SplitSlice<Isa, PanelCodes<Type>::kGroup, panel_correction<PanelCodes<Type>>()>>(product);
    } else {
      using Streamed = Int16GemvSlice<Isa, Type::kGroup, correction<Type>(Type::kZero == 128)>;
      if constexpr (Type::kValues == kStripColumns) {
        multiply_limbs<Type, Streamed, FoldedSlice<Isa>>(product);
      } else {
        multiply_limbs<Type, Streamed, Int16Slice<Isa, Type::kOffset.max_factor != 0>>(product);
      }
    }
  }

  template <class Type, class Streamed, class Tiled>
  static void multiply_limbs(const Product& product) {
    using Loop = Stream<Isa, Type>;
    if constexpr (Isa::kApproximateHead) {
      if (product.tokens == 1 && product.inputs->form == Form::kInt16)
        return Loop::template multiply<Streamed, 1>(product);
    }
    if (input_count(product) == 1) return Loop::template multiply<Streamed, 2>(product);
    // Two tokens do not repay a panel of 16-bit weights, unless it joins groups of 16 or the vectors are narrow.
    if constexpr (sizeof(typename Isa::I32) > 16 && Type::kGroup == kBlockValues) {
      if (input_count(product) == 2) return Loop::template multiply<Streamed, 2, 2>(product);
    }
    PanelGemm<Isa, Tiled, 2>::template multiply<Type>(product);
  }

  template <class Type>
  static constexpr Correction correction(bool centred) {
    return Type::kOffset.max_factor != 0 ? Correction::kOffset : centred ? Correction::kNone : Correction::kZeroPoint;
  }

  // Signed codes always lose their zero point in a panel, since that is paid once for all tokens.
  template <class Type>
  static constexpr Correction panel_correction() {
    if (FactorsOffsets<Type>) return Isa::kSignedCodes ? Correction::kNone : Correction::kLater;
    return correction<Type>(Isa::kSignedCodes || kCentres<Type> ||
                            (Isa::kStationaryWeights && Type::kGroup == kBlockValues));
  }

  // With 8-bit inputs: whether the zero point comes off the codes or the accumulators, and not the sums.
  template <class Type>
  static constexpr bool kCentres = Isa::kSignedCodes ? Type::kCodeBits == 8
                                                     : Isa::centres_accumulators(Type::kCodeBits);
  template <class Type>
  static constexpr uint32_t kAccumulatorSteps = min<uint32_t>(Isa::int8_steps(Type::kCodeBits), Type::kGroup / 4);
};

}  // namespace nf::simd
