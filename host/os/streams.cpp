// host/os/streams.cpp: a Windows console speaks UTF-16, whatever its code page, and anything else takes bytes.
#include "host/os/streams.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>

#include "host/os/files.h"

#ifdef _WIN32
#define NOMINMAX 1
#include <io.h>
#include <windows.h>
#endif

namespace nf {
namespace {

constexpr unsigned kChunkBytes = 1 << 16;

#ifdef _WIN32

HANDLE handle_of(int descriptor) { return reinterpret_cast<HANDLE>(_get_osfhandle(descriptor)); }

// Null for anything else.
HANDLE console_of(int descriptor) {
  const HANDLE handle = handle_of(descriptor);
  DWORD mode = 0;
  return GetConsoleMode(handle, &mode) ? handle : nullptr;
}

std::string read_console(HANDLE console) {
  constexpr DWORD kUnits = 4096;
  constexpr wchar_t kControlZ = 0x1A;
  wchar_t units[kUnits + 1];
  DWORD count = 0;
  if (!ReadConsoleW(console, units, kUnits, &count, nullptr) || count == 0 || units[0] == kControlZ) return {};
  if (DWORD more = 0; IS_HIGH_SURROGATE(units[count - 1]) && ReadConsoleW(console, units + count, 1, &more, nullptr))
    count += more;
  char bytes[3 * (kUnits + 1)];
  return {bytes, bytes + WideCharToMultiByte(CP_UTF8, 0, units, static_cast<int>(count), bytes, sizeof bytes, nullptr,
                                             nullptr)};
}

bool write_console(HANDLE console, std::string_view text) {
  std::wstring units(text.size(), L'\0');
  const auto size = static_cast<int>(text.size());
  const auto count = static_cast<DWORD>(MultiByteToWideChar(CP_UTF8, 0, text.data(), size, units.data(), size));
  errno = EIO;
  for (DWORD at = 0, written = 0; at < count; at += written) {
    if (!WriteConsoleW(console, &units[at], count - at, &written, nullptr)) return false;
  }
  return true;
}

#endif

}  // namespace

std::string read_chunk(int descriptor, std::string_view name) {
#ifdef _WIN32
  if (const HANDLE console = console_of(descriptor)) return read_console(console);
  _setmode(descriptor, _O_BINARY);
#endif
  for (char chunk[kChunkBytes];;) {
    if (const auto size = read(descriptor, chunk, kChunkBytes); size >= 0) return {chunk, static_cast<size_t>(size)};
    if (errno != EINTR) fail_on_file("read", name);
  }
}

bool write_text(std::FILE* stream, std::string_view text) {
  if (text.empty()) return true;
#ifdef _WIN32
  if (const HANDLE console = console_of(fileno(stream))) return write_console(console, text);
#endif
  if (std::fwrite(text.data(), 1, text.size(), stream) == text.size() && std::fflush(stream) == 0) return true;
#ifdef _WIN32
  if (errno == EINVAL && GetFileType(handle_of(fileno(stream))) == FILE_TYPE_PIPE) errno = EPIPE;
#endif
  return false;
}

}  // namespace nf
