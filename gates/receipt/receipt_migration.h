// gates/receipt/receipt_migration.h: works out what a receipt of format 1 left unsaid.
#pragma once

#include <vector>

#include "gguf/reader.h"
#include "tokenizer/token.h"

namespace nf {

// The tokens that `ignore_eos` banned when format 1 was written, in rising order, of a model with this many rows.
std::vector<Token> format_1_end_tokens(const gguf::File& file, uint32_t vocabulary);

}  // namespace nf
