// runtime/model/pooling.h: the ways in which a text's positions become one vector.
#pragma once

#include <stdint.h>

namespace nf {

// As the key pooling_type numbers them. kRank takes the first position of an encoder, or the last of a decoder, through
// the ranking head.
enum class Pooling : uint8_t { kNone, kMean, kFirst, kLast, kRank };
inline constexpr const char* kPoolingNames[] = {"none", "mean", "cls", "last", "rank"};

}  // namespace nf
