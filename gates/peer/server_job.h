// gates/peer/server_job.h: `gate peer` on a server, or on its saved responses.
#pragma once

#include "gates/report/gate.h"

namespace nf {

inline constexpr Flag kUrl{"", "--url", "URL", "a server with OpenAI's API, which gives top log-probabilities"};
inline constexpr Flag kResponses{"", "--responses", "FILE",
                                 "its saved responses; with --url, those of a run to finish"};

FlagGroup server_flags();
GateResult run_on_server(const Settings& settings, const GateOutput& output);

}  // namespace nf
