// cli/completions/candidates.h: what a shell may offer at Tab, from the commands' tables.
#pragma once

#include "cli/arguments.h"

namespace nf::cli {

// `words` follow the program's name, and the last is the one being typed. The first line is "files", "folders" or
// "words". After "words", each line is a candidate, a tab and its description. For --flag=value, it is the value alone.
std::string completions(const std::vector<Command>& commands, const std::vector<std::string>& words);

}  // namespace nf::cli
