// cli/startup.cpp: the standard streams, signals and, on Windows, the encoding.
#include "cli/startup.h"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>

#include "host/os/file_watch.h"
#include "host/os/memory.h"

#ifdef _WIN32
#define NOMINMAX 1
#include <windows.h>

int _dowildcard = 0;  // or MinGW's startup code may take a prompt such as * for a pattern of file names
#endif

namespace nf::cli {
namespace {

#ifdef _WIN32

void prepare_system() {
  _setmode(STDOUT_FILENO, _O_BINARY);
  if (GetACP() == CP_UTF8) return;  // as nofloat.manifest asks
  for (const wchar_t unit : std::wstring_view(GetCommandLineW())) {
    if (unit > 0x7F) throw Error("an argument that is not ASCII needs Windows 10 version 1903 or later: use -f FILE");
  }
}

#else

void prepare_system() {
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
}

#endif

}  // namespace

void prepare_process() {
  prepare_system();
  watch_mapped_files();
  commit_memory_on_first_use();
}

}  // namespace nf::cli
