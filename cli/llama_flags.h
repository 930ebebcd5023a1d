// cli/llama_flags.h: what becomes of a flag that someone brings from llama.cpp.
#pragma once

#include <string>
#include <string_view>

#include "host/settings/settings.h"

namespace nf::cli {

inline constexpr Flag kEscape{"-e", "--escape", "", R"(in typed text, read \n, \r, \t, \', \", \\ and \xHH)"};
inline constexpr Flag kNoEscape{"", "--no-escape", "", "take it as it is (the default)"};
inline constexpr Flag kJinja{"", "--jinja", "", "changes nothing: chat templates always run"};
inline constexpr Flag kGpuLayers{"-ngl", "--n-gpu-layers", "0", "changes nothing: all runs on the CPU"};

// Those of the four that suit a command with these flags.
FlagGroup llama_flags(const std::vector<Flag>& own);

// The long name here of a flag that llama.cpp also spells in this way. Any other name is returned as it is.
std::string_view our_spelling(std::string_view name);

// For a flag of llama.cpp that has no counterpart here, why not or what to do instead. Empty for any other name.
std::string_view why_lacking(std::string_view name);

}  // namespace nf::cli
