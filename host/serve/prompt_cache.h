// host/serve/prompt_cache.h: a saved state on disk, which spares a prompt the part that it shares with an earlier one.
#pragma once

#include "host/session.h"

namespace nf {

// Takes an empty session to the end of the prompt, and returns how many tokens came from the file. The file then holds
// the whole prompt, unless it held that and more already. One that is absent or empty is made; one that is damaged or
// foreign is an Error, and is left alone. Only its owner may read it.
uint32_t evaluate_cached(const Session& session, Span<const Token> prompt, const std::string& path);

}  // namespace nf
