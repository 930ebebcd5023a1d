// cli/reply.h: a reply on its way to standard output.
#pragma once

#include "host/serve/request_engine.h"

namespace nf::cli {

// For a line of timings: ", 40 drafted and 31 accepted".
std::string draft_summary(DraftCounts drafts);

// Says so if the reply filled its context, or ended short of its constraint. `remedy` is for a context that had all the
// `capacity` that was asked for.
void note_cut_reply(const Completion& completion, uint32_t capacity, const std::string& remedy = "");

// Runs one request, and calls `done` with its completion; a failure is thrown. If `streamed`, the reply is printed as
// it is generated, as ids if the model has no tokenizer, and then any log-probabilities. Returns false if standard
// output has been closed.
bool reply(RequestEngine& engine, Request request, bool streamed, const std::function<void(const Completion&)>& done);

}  // namespace nf::cli
