// runtime/grammar/repeated_keys.h: the one rule of a JSON schema that no grammar can state, that keys differ.
#pragma once

#include "tokenizer/tokenizer.h"

namespace nf {

// A grammar that starts with this comment also forbids a JSON object to repeat a key.
constexpr char kDistinctKeysLine[] = "# distinct keys\n";
bool wants_distinct_keys(Text gbnf);

// Whether `next`, after the reply's tokens so far, would close a key that its object already has. JSON starts at `{"`,
// and ends with its last bracket, its line or a control token. Keys are compared as they are spelled, by a 64-bit hash.
bool repeats_key(const Tokenizer& tokenizer, Span<const Token> reply, Token next);

}  // namespace nf
