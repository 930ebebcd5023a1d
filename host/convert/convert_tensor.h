// host/convert/convert_tensor.h: one tensor, from the way its source stores it to a GGUF type.
#pragma once

#include "host/convert/convert_source.h"

namespace nf {

// Hands `emit` the new bytes in pieces, on the caller's thread, and gives back the source's memory as it goes.
void convert_tensor(const SourceTensor& tensor, TensorType type, const Executor& executor,
                    const std::function<void(Bytes)>& emit);

}  // namespace nf
