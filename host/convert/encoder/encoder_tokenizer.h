// host/convert/encoder/encoder_tokenizer.h: an encoder's tokenizer files, as GGUF keys.
#pragma once

#include "host/convert/checkpoint_tokenizer.h"
#include "host/convert/encoder/encoder_settings.h"

namespace nf {

// WordPiece, Unigram or byte-level BPE. `rows` is the embedding's.
CheckpointTokenizer read_encoder_tokenizer(const std::string& folder, const EncoderSettings& encoder, uint32_t rows);

}  // namespace nf
