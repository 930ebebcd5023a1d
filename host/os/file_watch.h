// host/os/file_watch.h: finds out that a mapped file was written to, before anything made from it is given out.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

namespace nf {

// Watches every file that is mapped from now on. A crash that a change causes then ends the process with one line and
// status 2. It installs signal handlers, so it is for a program, not a library. Windows needs no watch.
void watch_mapped_files();

// Throws if a watched file changed while it was mapped, even if it no longer is. Call it between computing a result and
// giving it out.
void check_mapped_files();

// The same, but ends the process as a crash would, so that only one thread reports it.
void exit_if_mapped_file_changed();

#ifndef _WIN32

struct FileStamp {
  uint64_t device;
  uint64_t number;
  uint64_t size;
  uint64_t written;  // mtime, in nanoseconds
  uint64_t touched;  // ctime, which a new name or mode moves too

  static std::optional<FileStamp> of(int descriptor);
};

// For MappedFile. The watch lasts as long as the result, which is null if files are not watched.
std::shared_ptr<const void> watch_file(const std::string& path, int descriptor, const FileStamp& stamp,
                                       const void* mapped_at);

#endif

}  // namespace nf
