// host/settings/logit_bias.h: logit biases, as llama.cpp's flag and as OpenAI's object spell them.
#pragma once

#include "host/json/json.h"
#include "host/settings/settings.h"
#include "runtime/nofloat.h"

namespace nf {

inline constexpr Flag kLogitBias{"-l", "--logit-bias", "ID+X",
                                 "add to a token's logit, as in 13+1.5 or 13-2; 13-inf bans it; may be repeated",
                                 Flag::kRepeats};

std::vector<nf_logit_bias> read_logit_bias(const Settings& settings);
// {"13": 1.5, "14": false}, where false is a ban. A token may come more than once.
std::vector<nf_logit_bias> read_logit_bias(const Json& object);
// As a list of the flag's values, which read_logit_bias_list reads.
std::vector<std::string> format_logit_bias(Span<const nf_logit_bias> biases);
std::vector<nf_logit_bias> read_logit_bias_list(const Json& list);

}  // namespace nf
