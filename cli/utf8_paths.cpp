// cli/utf8_paths.cpp: makes std::filesystem read a narrow path as UTF-8 on Windows, as it already writes one.
//
// GCC 12's library reads it with mbrtowc, and msvcrt.dll has no UTF-8 locale. The linker sends those calls here.
#ifdef _WIN32
#define NOMINMAX 1
#include <windows.h>

#include <cwchar>

// A character of four bytes is two units, so it takes two calls, each of which uses up two bytes.
extern "C" size_t __wrap_mbrtowc(wchar_t* unit, const char* text, size_t size, std::mbstate_t* /*state*/) {
  if (size >= 2 && (text[0] & 0xC0) == 0x80) {
    *unit = static_cast<wchar_t>(0xDC00 | (text[0] & 0x0F) << 6 | (text[1] & 0x3F));
    return 2;
  }
  for (size_t length = 1; length <= size && length <= 4; ++length) {
    wchar_t units[2];
    const int count = MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, text, static_cast<int>(length), units, 2);
    if (count == 0) continue;
    *unit = units[0];
    return count == 2 ? 2 : length;
  }
  return static_cast<size_t>(-1);
}
#endif
