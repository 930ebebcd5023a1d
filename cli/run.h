// cli/run.h: nofloat run, for another command to call.
#pragma once

#include <functional>

#include "cli/arguments.h"
#include "host/session.h"

namespace nf::cli {

inline constexpr Flag kReceipt{"", "--receipt", "FILE", "write a receipt for nofloat verify; never overwrites"};

using RunReader = std::function<void(const Session& session, size_t prompt_size, const std::string& text)>;

// Prints the reply; or, if there is a reader, shows it to that instead. Returns the exit status.
int run_text(const Arguments& arguments, const RunReader& reader);

}  // namespace nf::cli
