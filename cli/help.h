// cli/help.h: the help, made from the commands' tables, in 80 columns.
#pragma once

#include "cli/arguments.h"

namespace nf::cli {

std::string overview(const std::vector<Command>& commands);
std::string help_for(const Command& command);

}  // namespace nf::cli
