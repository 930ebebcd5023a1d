// runtime/generate/draft_vocabulary.h: whether one model's token ids mean the same to another.
#pragma once

#include "gguf/reader.h"

namespace nf {

// Names the first token that the two files spell differently. Padding is not compared, and a few tokens may be in only
// one file, as the markers that a fine-tune adds are. A file that lists no tokens passes.
Status check_draft_vocabulary(const gguf::File& target, const gguf::File& drafter);

}  // namespace nf
