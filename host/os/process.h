// host/os/process.h: runs another program, with no shell.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace nf {

// Finds `command[0]` in the PATH's absolute folders, so never by way of the current one. Gives it `input` (at most 8
// KiB) and hands on its output as it comes. Its errors are discarded. Returns its exit status, or -1 if a signal ended
// it. No argument may hold a space or a quote.
int run_program(const std::vector<std::string>& command, std::string_view input,
                const std::function<void(std::string_view)>& take_output);

}  // namespace nf
