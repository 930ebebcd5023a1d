// host/os/streams.h: moves bytes through files and pipes as they are, and through a Windows console as UTF-8.
#pragma once

#include <cstdio>
#include <string>
#include <string_view>

namespace nf {

// Waits for more of the input, and returns what has come: nothing at its end. A failure is an Error that names it.
std::string read_chunk(int descriptor, std::string_view name);

// Writes at once. False, with errno set, if that fails; EPIPE means that the reader has gone.
bool write_text(std::FILE* stream, std::string_view text);

}  // namespace nf
